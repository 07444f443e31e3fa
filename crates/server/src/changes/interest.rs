//! The changes that one stream or session wants.

use std::collections::HashSet;
use std::sync::Mutex;

use compere_transport::__private::lock;
use compere_types::{Change, ErrorObject, SubscriptionFilter};

use crate::core::Settings;

/// A set of changes. It can be edited while a stream is open.
#[derive(Debug, Default)]
pub(crate) struct Interest(Mutex<HashSet<Change>>);

impl Interest {
    /// The lists that `filter` names.
    pub(crate) fn lists_in(filter: &SubscriptionFilter) -> Vec<Change> {
        let lists = [Change::Tools, Change::Prompts, Change::Resources];
        lists.into_iter().filter(|list| filter.wants(list)).collect()
    }

    pub(super) fn of(filter: &SubscriptionFilter) -> Self {
        let resources = filter.uris().iter().cloned().map(Change::Resource);
        Self(Mutex::new(resources.chain(Self::lists_in(filter)).collect()))
    }

    pub(crate) fn contains(&self, change: &Change) -> bool {
        lock(&self.0).contains(change)
    }

    pub(crate) fn all(&self) -> Vec<Change> {
        lock(&self.0).iter().cloned().collect()
    }

    /// About how many bytes its subscriptions take.
    pub(crate) fn size(&self) -> usize {
        let size = |change: &Change| match change {
            Change::Resource(uri) => 128 + 2 * uri.len(),
            _ => 0,
        };
        lock(&self.0).iter().map(size).sum()
    }

    pub(crate) fn insert(&self, change: Change) {
        lock(&self.0).insert(change);
    }

    pub(crate) fn retain(&self, keep: impl FnMut(&Change) -> bool) {
        lock(&self.0).retain(keep);
    }

    pub(crate) fn remove_resource(&self, uri: &str) {
        lock(&self.0).remove(&Change::Resource(uri.into()));
    }

    /// Adds a resource, unless that would be one subscription too many.
    pub(crate) fn add_resource(&self, uri: &str, limits: &Settings) -> Result<(), ErrorObject> {
        let change = Change::Resource(uri.into());
        let mut wanted = lock(&self.0);
        if wanted.contains(&change) {
            return Ok(());
        }
        let mut count = 1;
        let mut bytes = uri.len();
        for held in wanted.iter() {
            if let Change::Resource(uri) = held {
                count += 1;
                bytes += uri.len();
            }
        }
        limits.check_subscriptions(count, bytes)?;
        wanted.insert(change);
        Ok(())
    }
}
