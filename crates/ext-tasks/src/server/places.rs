//! The places in which tasks run. A principal may take three quarters, so it cannot shut the others out.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::lock;

pub(super) struct Places {
    count: usize,
    all: Arc<Semaphore>,
    by_principal: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// The places that one caller may take.
pub(super) struct Share {
    own: Arc<Semaphore>,
    all: Arc<Semaphore>,
}

/// Dropping it frees the place.
pub(super) struct Place {
    _permits: [OwnedSemaphorePermit; 2],
}

impl Places {
    pub(super) fn new(count: usize) -> Self {
        let count = count.min(Semaphore::MAX_PERMITS);
        Self { count, all: Arc::new(Semaphore::new(count)), by_principal: Mutex::default() }
    }

    pub(super) fn share_of(&self, principal: Option<&str>) -> Share {
        let all = self.all.clone();
        let Some(id) = principal else {
            return Share { own: Arc::new(Semaphore::new(self.count)), all };
        };
        let mut shares = lock(&self.by_principal);
        let own = shares.get(id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let own = Arc::new(Semaphore::new(self.count - self.count / 4));
            shares.retain(|_, share| share.strong_count() > 0);
            shares.insert(id.to_owned(), Arc::downgrade(&own));
            own
        });
        Share { own, all }
    }
}

impl Share {
    pub(super) fn try_take(&self) -> Option<Place> {
        let own = self.own.clone().try_acquire_owned().ok()?;
        Some(Place { _permits: [own, self.all.clone().try_acquire_owned().ok()?] })
    }

    pub(super) async fn take(&self) -> Option<Place> {
        let own = self.own.clone().acquire_owned().await.ok()?;
        Some(Place { _permits: [own, self.all.clone().acquire_owned().await.ok()?] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_principal_leaves_a_quarter_to_the_others() {
        let places = Places::new(8);
        let take_all = |id| Vec::from_iter(std::iter::from_fn(|| places.share_of(id).try_take()));
        let (adas, others) = (take_all(Some("ada")), take_all(None));
        assert_eq!((adas.len(), others.len()), (6, 2));
    }
}
