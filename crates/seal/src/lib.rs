#![doc = include_str!("../README.md")]
//!
//! A [`Codec`] encrypts. A [`Sealer`] puts the bindings inside what is encrypted and checks them
//! itself, so they hold with any codec.

mod clock;
mod codec;
mod key_ring;
mod sealer;

pub use clock::{Clock, ManualClock, SystemClock};
pub use codec::{BoxFuture, Codec, CodecError};
pub use key_ring::{KeyError, KeyRing};
pub use sealer::{Binding, Opened, Rejection, Sealer};

/// `N` bytes from the operating system's secure generator.
///
/// # Panics
/// If the system has none. Nothing could be sealed safely then.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system supplies randomness");
    bytes
}

/// The SHA-256 digest of `parts`, each after its length, so that no two lists share one.
pub fn digest(parts: &[&[u8]]) -> [u8; 32] {
    use sha2::Digest;

    let mut hasher = sha2::Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hasher.finalize().into()
}
