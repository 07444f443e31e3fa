//! The default codec: XChaCha20-Poly1305 under HKDF-SHA256 subkeys of a ring of secrets.
//!
//! A token is `v1.` and then, in unpadded URL-safe Base64, the key id (8 bytes), the nonce (24) and
//! the ciphertext with its tag. Tokens that people have stored depend on every constant here.

use std::fmt;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use hkdf::Hkdf;
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::{BoxFuture, Codec, CodecError, random};

const PREFIX: &str = "v1.";
const SALT: &[u8] = b"compere-seal v1";
const SHORTEST_KEY: usize = 32;

/// Secret keys. The first seals, and every one opens.
///
/// The keys are wiped from memory on drop, and never printed.
pub struct KeyRing(Vec<Key>);

struct Key {
    id: [u8; 8],
    secret: Zeroizing<Vec<u8>>,
}

/// Keys that are not fit to seal with.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyError(String);

impl fmt::Display for KeyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "request-state keys must be at least 32 bytes of secret randomness; {}. \
             Generate one with: openssl rand -base64 32",
            self.0
        )
    }
}

impl std::error::Error for KeyError {}

impl KeyRing {
    /// A ring of `keys`, each at least 32 bytes of secret randomness. Text is used as it is, and
    /// is not decoded first.
    pub fn new(keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Self, KeyError> {
        let key = |(index, secret): (usize, &[u8])| match secret.len() {
            SHORTEST_KEY.. => Ok(Key::new(secret)),
            length => Err(KeyError(format!("keys[{index}] is {length} bytes"))),
        };
        let keys =
            keys.into_iter().enumerate().map(|(index, secret)| key((index, secret.as_ref())));
        match keys.collect::<Result<Vec<_>, _>>()? {
            keys if keys.is_empty() => Err(KeyError("there are none".into())),
            keys => Ok(Self(keys)),
        }
    }

    /// A ring of one new key. What it seals opens only in this process.
    pub fn generate() -> Self {
        Self(vec![Key::new(&*Zeroizing::new(random::<SHORTEST_KEY>()))])
    }

    fn seal(&self, purpose: &str, plain: &[u8]) -> Result<String, CodecError> {
        let key = &self.0[0];
        let nonce = random::<24>();
        let sealed = key
            .cipher(purpose)
            .encrypt(&XNonce::from(nonce), Payload { msg: plain, aad: &key.id })
            .map_err(|_| CodecError::Failed("the payload is too long".into()))?;
        let body = BASE64_URL_SAFE_NO_PAD.encode([&key.id[..], &nonce, &sealed].concat());
        Ok(format!("{PREFIX}{body}"))
    }

    fn open(&self, purpose: &str, token: &str) -> Result<Vec<u8>, CodecError> {
        let body = token.strip_prefix(PREFIX).ok_or(CodecError::Malformed)?;
        let body = BASE64_URL_SAFE_NO_PAD.decode(body).map_err(|_| CodecError::Malformed)?;
        let (id, rest) = body.split_first_chunk::<8>().ok_or(CodecError::Malformed)?;
        let (nonce, sealed) = rest.split_first_chunk::<24>().ok_or(CodecError::Malformed)?;
        let key = self.0.iter().find(|key| key.id == *id).ok_or(CodecError::UnknownKey)?;
        key.cipher(purpose)
            .decrypt(&XNonce::from(*nonce), Payload { msg: sealed, aad: id })
            .map_err(|_| CodecError::Malformed)
    }
}

impl Key {
    fn new(secret: &[u8]) -> Self {
        Self { id: *derive(secret, &[b"key id"]), secret: Zeroizing::new(secret.to_vec()) }
    }

    fn cipher(&self, purpose: &str) -> XChaCha20Poly1305 {
        let subkey = derive::<32>(&self.secret, &[b"purpose ", purpose.as_bytes()]);
        XChaCha20Poly1305::new((&*subkey).into())
    }
}

fn derive<const N: usize>(secret: &[u8], info: &[&[u8]]) -> Zeroizing<[u8; N]> {
    let mut output = Zeroizing::new([0; N]);
    Hkdf::<Sha256>::new(Some(SALT), secret)
        .expand_multi_info(info, &mut *output)
        .expect("HKDF gives far more than 32 bytes");
    output
}

impl Codec for KeyRing {
    fn encrypt<'a>(
        &'a self,
        purpose: &'a str,
        plain: &'a [u8],
    ) -> BoxFuture<'a, Result<String, CodecError>> {
        Box::pin(std::future::ready(self.seal(purpose, plain)))
    }

    fn decrypt<'a>(
        &'a self,
        purpose: &'a str,
        token: &'a str,
    ) -> BoxFuture<'a, Result<Vec<u8>, CodecError>> {
        Box::pin(std::future::ready(self.open(purpose, token)))
    }
}

impl fmt::Debug for KeyRing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeyRing({} keys)", self.0.len())
    }
}
