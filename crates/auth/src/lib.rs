//! OAuth for both sides of MCP over HTTP. Bring your own identity provider.
//!
//! A server checks tokens with a [`Verifier`], inside the tower layer [`Protection`]:
//!
//! ```
//! use compere_auth::{Jwt, Protection};
//!
//! let layer = Protection::builder(Jwt::new("https://login.example.com"))
//!     .public_url("https://mcp.example.com/mcp")
//!     .build()?;
//! # Ok::<(), compere_auth::Error>(())
//! ```
//!
//! A client gives its transport an `OAuth`, which logs in when the server asks, and stays logged in:
//!
//! ```
//! # #[cfg(feature = "client")] {
//! use compere_auth::{FileStore, OAuth};
//! use compere_http_client::HttpTransport;
//!
//! let oauth = OAuth::browser("My host").store(FileStore::new("tokens.json"));
//! let server = HttpTransport::new("https://mcp.example.com/mcp").auth(oauth);
//! # }
//! ```

#[cfg(feature = "client")]
mod client;
mod credentials;
mod error;
mod fetch;
mod jose;
mod provider;
mod server;

#[cfg(feature = "client")]
pub use client::{
    Audience, FileStore, IdentityProvider, Login, MemoryStore, OAuth, Record, StoreLock, TokenStore,
};
pub use compere_security::UrlPolicy;
pub use credentials::Credentials;
pub use error::{BoxError, Error};
pub use futures_util::future::BoxFuture;
/// The HTTP library, for a proxy, certificates or a resolver of your own.
pub use reqwest;
pub use server::{
    Audiences, Introspection, Jwt, Protected, Protection, ProtectionBuilder, Rejection,
    StaticTokens, Verifier,
};

/// Seconds since 1970, in which tokens count time.
fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// No lock here guards anything that a panic could leave half done.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
