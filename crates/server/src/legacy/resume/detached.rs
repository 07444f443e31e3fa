//! Calls that have no connection give way when memory is needed.

use crate::core::{Charge, Standing};

/// Offers the `charge` of a call whose client has left. The future completes if it must give way.
pub(super) fn offer(charge: &mut Charge, standing: Standing) -> impl Future<Output = ()> + use<> {
    let must_give_way = charge.offer_and_wait(standing);
    async move {
        must_give_way.await;
        tracing::warn!(
            "Stopped a call or a stream whose client had left, for room in `memory_budget`"
        );
    }
}
