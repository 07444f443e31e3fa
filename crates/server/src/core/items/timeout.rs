//! The time limit of one item, which its caller reads as a failure of that item.

use std::sync::Arc;
use std::time::Duration;

use super::functions::Start;
use crate::core::handler::Failure;
use crate::core::{Call, HandlerError};

/// Stops `function` after `limit`. `acts` says whether it may have changed anything by then.
pub(super) fn limited<T: 'static>(function: Start<T>, limit: Duration, acts: bool) -> Start<T> {
    Arc::new(move |call: &Call| {
        let work = function(call)?;
        let outbox = call.outbox.clone();
        Ok(Box::pin(async move {
            tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
                outbox.give_up();
                Err(HandlerError(Failure::TimedOut { limit, has_begun: acts }))
            })
        }))
    })
}
