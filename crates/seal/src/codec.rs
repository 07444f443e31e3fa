//! The part of sealing that can be replaced: authenticated encryption.

use std::fmt;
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
#[derive(Debug)]
#[non_exhaustive]
pub enum CodecError {
    /// The token names a key that the codec lacks.
    UnknownKey,
    /// The token was changed, or never was one.
    Malformed,
    /// The codec itself failed.
    Failed(Box<dyn std::error::Error + Send + Sync>),
}

impl fmt::Display for CodecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownKey => f.write_str("unknown key"),
            Self::Malformed => f.write_str("malformed"),
            Self::Failed(cause) => write!(f, "codec error: {cause}"),
        }
    }
}

impl std::error::Error for CodecError {}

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
