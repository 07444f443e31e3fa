//! Binds a payload to where it may be used, and checks that on the way back.
//!
//! What the codec encrypts is: the format version (1 byte), the expiry in Unix milliseconds (8,
//! big-endian), digests of the audience, the principal and the request (32 each), and the payload.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::{Clock, Codec, CodecError, SystemClock, digest};

const FORMAT: u8 = 1;

/// Seals and opens the tokens of one audience.
#[derive(Clone)]
pub struct Sealer {
    codec: Arc<dyn Codec>,
    clock: Arc<dyn Clock>,
    audience: [u8; 32],
}

/// What a token is for. It opens only with an equal binding.
#[derive(Debug, Clone)]
pub struct Binding {
    purpose: &'static str,
    principal: [u8; 32],
    request: [u8; 32],
}

/// What a valid token held.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Opened {
    /// What was sealed.
    pub payload: Vec<u8>,
    /// When the token stops being valid.
    pub expires: SystemTime,
}

/// Why a token was refused. Log it, but give the sender one answer for all.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rejection {
    /// It was sealed under a key that is not in the ring.
    UnknownKey,
    /// It was changed, or never was a token.
    Malformed,
    /// A custom codec failed.
    Codec(String),
    /// It was sealed for another service.
    Audience,
    /// Its time is up.
    Expired,
    /// It was sealed for another caller.
    Principal,
    /// It was sealed for another request.
    Request,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownKey => f.write_str("unknown key"),
            Self::Malformed => f.write_str("malformed"),
            Self::Codec(cause) => write!(f, "codec error: {cause}"),
            Self::Audience => f.write_str("audience"),
            Self::Expired => f.write_str("expired"),
            Self::Principal => f.write_str("principal"),
            Self::Request => f.write_str("request binding"),
        }
    }
}

impl std::error::Error for Rejection {}

impl Binding {
    /// Binds to a `purpose`, such as `"session"`, and so far to no caller and no request.
    pub fn new(purpose: &'static str) -> Self {
        Self { purpose, principal: [0; 32], request: [0; 32] }.principal(None).request(&[])
    }

    /// Binds to a caller. `None` is the anonymous caller.
    #[must_use]
    pub fn principal(self, principal: Option<&str>) -> Self {
        Self { principal: digest(principal.map(str::as_bytes).as_slice()), ..self }
    }

    /// Binds to the request that `parts` describe.
    #[must_use]
    pub fn request(self, parts: &[&[u8]]) -> Self {
        Self { request: digest(&[&[self.purpose.as_bytes()], parts].concat()), ..self }
    }
}

impl Sealer {
    /// A sealer for the service called `audience`. Services that share keys stay apart by it.
    pub fn new(codec: impl Codec, audience: &str) -> Self {
        let audience = digest(&[audience.as_bytes()]);
        Self { codec: Arc::new(codec), clock: Arc::new(SystemClock), audience }
    }

    /// Takes the time from `clock`.
    #[must_use]
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// The time by this sealer's clock.
    pub fn now(&self) -> SystemTime {
        self.clock.now()
    }

    /// Seals `payload`, to be opened with `binding` before `expires`.
    pub async fn seal(
        &self,
        binding: &Binding,
        expires: SystemTime,
        payload: &[u8],
    ) -> Result<String, CodecError> {
        let expires = expires.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let expires = u64::try_from(expires.as_millis()).unwrap_or(u64::MAX).to_be_bytes();
        let parts: [&[u8]; 6] =
            [&[FORMAT], &expires, &self.audience, &binding.principal, &binding.request, payload];
        self.codec.encrypt(binding.purpose, &parts.concat()).await
    }

    /// Opens `token`, if it is whole, in time and sealed for `binding`.
    pub async fn open(&self, binding: &Binding, token: &str) -> Result<Opened, Rejection> {
        let plain =
            self.codec.decrypt(binding.purpose, token).await.map_err(|error| match error {
                CodecError::UnknownKey => Rejection::UnknownKey,
                CodecError::Malformed => Rejection::Malformed,
                CodecError::Failed(cause) => Rejection::Codec(cause.to_string()),
            })?;
        let rest = &mut plain.strip_prefix(&[FORMAT]).ok_or(Rejection::Malformed)?;
        let expires = Duration::from_millis(u64::from_be_bytes(take(rest)?));
        let expires = SystemTime::UNIX_EPOCH.checked_add(expires).ok_or(Rejection::Malformed)?;
        let checks = [
            (take(rest)? == self.audience, Rejection::Audience),
            (take(rest)? == binding.principal, Rejection::Principal),
            (take(rest)? == binding.request, Rejection::Request),
            (self.now() < expires, Rejection::Expired),
        ];
        match checks.into_iter().find(|(holds, _)| !holds) {
            Some((_, rejection)) => Err(rejection),
            None => Ok(Opened { payload: rest.to_vec(), expires }),
        }
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Rejection> {
    let (first, rest) = bytes.split_first_chunk().ok_or(Rejection::Malformed)?;
    *bytes = rest;
    Ok(*first)
}

impl fmt::Debug for Sealer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sealer").finish_non_exhaustive()
    }
}
