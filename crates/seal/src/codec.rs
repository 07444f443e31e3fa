//! The part of sealing that can be replaced: authenticated encryption.

use std::pin::Pin;
use std::sync::Arc;

/// A boxed future that can move between threads.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Authenticated encryption between bytes and text, such as a key ring or a call to a KMS.
///
/// `decrypt` must fail for any text that `encrypt` did not give. Expiry and every other binding are
/// inside the bytes, and are checked outside the codec.
pub trait Codec: Send + Sync + 'static {
    /// Encrypts `plain` to visible ASCII. `purpose` may choose a key.
    fn encrypt<'a>(
        &'a self,
        purpose: &'a str,
        plain: &'a [u8],
    ) -> BoxFuture<'a, Result<String, CodecError>>;

    /// Checks and decrypts `token`, which a stranger may have written.
    fn decrypt<'a>(
        &'a self,
        purpose: &'a str,
        token: &'a str,
    ) -> BoxFuture<'a, Result<Vec<u8>, CodecError>>;
}

/// Why a codec failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CodecError {
    /// The token names a key that the codec lacks.
    #[error("unknown key")]
    UnknownKey,
    /// The token was changed, or never was one.
    #[error("malformed")]
    Malformed,
    /// The codec itself failed.
    #[error("codec error: {0}")]
    Failed(Box<dyn std::error::Error + Send + Sync>),
}

impl<C: Codec + ?Sized> Codec for Arc<C> {
    fn encrypt<'a>(
        &'a self,
        purpose: &'a str,
        plain: &'a [u8],
    ) -> BoxFuture<'a, Result<String, CodecError>> {
        C::encrypt(self, purpose, plain)
    }

    fn decrypt<'a>(
        &'a self,
        purpose: &'a str,
        token: &'a str,
    ) -> BoxFuture<'a, Result<Vec<u8>, CodecError>> {
        C::decrypt(self, purpose, token)
    }
}
