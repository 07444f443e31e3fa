//! Keeps the result of a confirmed body that blocks, when its call is cancelled.
//!
//! Nothing can stop such a body, so it does all its work. A client whose connection broke sends the
//! round again, and must get that result.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use compere_types::ErrorObject;
use futures_util::FutureExt;

use crate::core::{Answer, Call, Reply};

/// The `work` of `call`. If it is dropped after a confirmed body has started, it goes on in the background.
pub(crate) fn outliving(call: Call, work: Answer) -> Answer {
    Box::pin(Outliving { call, work: Some(work) })
}

struct Outliving {
    call: Call,
    /// `None` once it has ended.
    work: Option<Answer>,
}

impl Future for Outliving {
    type Output = Result<Reply, ErrorObject>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Some(work) = &mut self.work else { return Poll::Pending };
        let answer = ready!(work.poll_unpin(context));
        self.work = None;
        Poll::Ready(answer)
    }
}

impl Drop for Outliving {
    fn drop(&mut self) {
        if let Some(work) = self.work.take()
            && self.call.outbox.facts().has_started_confirmed_body()
        {
            (self.call.core().flows.spawn)(Box::pin(work.map(drop)));
        }
    }
}
