//! The chain of functions by which layers, in either role, see a call's notifications.

use std::sync::Arc;

use compere_types::jsonrpc::Notification;

type Tap = Arc<dyn Fn(Notification) -> Option<Notification> + Send + Sync>;

/// The taps of the layers that a call has passed. Each may change a notification, or drop it.
#[derive(Clone, Default)]
pub struct Taps(Option<Tap>);

impl Taps {
    /// Adds the tap of a layer further in, which sees a notification before those that are there.
    pub fn add(
        &mut self,
        inner: impl Fn(Notification) -> Option<Notification> + Send + Sync + 'static,
    ) {
        self.0 = Some(match self.0.take() {
            Some(outer) => Arc::new(move |notification| outer(inner(notification)?)),
            None => Arc::new(inner),
        });
    }

    /// What is left of `notification` after every tap.
    pub fn apply(&self, notification: Notification) -> Option<Notification> {
        match &self.0 {
            Some(taps) => taps(notification),
            None => Some(notification),
        }
    }
}
