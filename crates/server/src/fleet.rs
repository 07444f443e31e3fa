//! What the replicas of one server share.

use std::fmt;
use std::sync::Arc;

use compere_seal::{Codec, KeyError, KeyRing};

use crate::SpentFlows;

/// What replicas share, so that any of them can take the next round of a call.
///
/// ```
/// use compere_server::{Fleet, Server};
///
/// # let (new_key, old_key) = ([1; 32], [2; 32]);
/// let fleet = Fleet::with_keys([new_key, old_key]);
/// Server::builder("shop", "1.0").fleet(fleet).build()?;
/// # Ok::<(), compere_server::BuildError>(())
/// ```
#[derive(Clone)]
pub struct Fleet {
    pub(crate) codec: Result<Arc<dyn Codec>, KeyError>,
    pub(crate) spent: Option<Arc<dyn SpentFlows>>,
}

impl Fleet {
    /// Seals with the first of `keys`, and opens with any. Each is at least 32 bytes of secret
    /// randomness; `build()` refuses a shorter one.
    pub fn with_keys(keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self { codec: KeyRing::new(keys).map(|ring| Arc::new(ring) as _), spent: None }
    }

    /// Seals with `codec`, such as one that calls a KMS.
    pub fn with_codec(codec: impl Codec) -> Self {
        Self { codec: Ok(Arc::new(codec)), spent: None }
    }

    /// Shares the record of finished flows, so that a body runs at most once in the whole fleet.
    /// Without it, that holds for each replica.
    #[must_use]
    pub fn spent_flows(self, store: impl SpentFlows) -> Self {
        Self { spent: Some(Arc::new(store)), ..self }
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet").finish_non_exhaustive()
    }
}
