//! Where tokens are kept between calls, and between runs.

mod file;
mod memory;
mod private_file;
mod record;

pub use file::FileStore;
pub use memory::MemoryStore;
pub use record::Record;
pub(super) use record::Tokens;

use crate::{BoxError, BoxFuture};

/// Holds a store's lock until it is dropped.
pub type StoreLock = Box<dyn Send>;

/// Keeps one [`Record`] under each key. A key names a client and a server, but no user, so give
/// each user a store, or a prefix, of their own.
pub trait TokenStore: Send + Sync + 'static {
    /// The record under `key`, as it is now.
    fn load<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Record>, BoxError>>;

    /// Puts `record` under `key`, or removes what is there.
    fn save<'a>(
        &'a self,
        key: &'a str,
        record: Option<&'a Record>,
    ) -> BoxFuture<'a, Result<(), BoxError>>;

    /// Waits until no one else who shares this store holds `key`. It is held through a refresh or a
    /// login, since a provider that sees one refresh token twice ends the login. `load` must not
    /// wait for it.
    fn lock<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<StoreLock, BoxError>>;

    /// The keys that have a record. Only [`OAuth::log_out_all`](crate::OAuth::log_out_all) needs
    /// them, and by default this fails.
    fn keys(&self) -> BoxFuture<'_, Result<Vec<String>, BoxError>> {
        Box::pin(async { Err("it cannot list its logins. Implement `TokenStore::keys`.".into()) })
    }
}
