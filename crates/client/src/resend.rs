//! Sends a confirmed round again when its answer is lost, if the server has said that it runs each
//! flow at most once and answers a copy with the first result.

use std::time::Duration;

use compere_types::{InputRequired, meta};

use crate::pending::Answer;
use crate::{Error, PendingCall};

/// The pause before each further try, in milliseconds. Together they outlast a replica's restart.
const PAUSES: [u64; 6] = [20, 200, 500, 1000, 2000, 4000];

/// Whether the round that answers `asked` may be sent more than once.
pub(crate) fn is_resendable(asked: &InputRequired) -> bool {
    let flag = asked.meta.as_ref().and_then(|members| members.get(meta::RESENDABLE));
    asked.request_state.is_some() && flag.is_some_and(|flag| flag == true)
}

impl<T: Send + 'static> PendingCall<T> {
    pub(crate) async fn step_or_resend(&mut self) -> Result<Answer, Error> {
        match self.step().await {
            // Boxed, so that a plain call's future does not carry the room for this.
            Err(error) if self.may_resend && is_broken(&error) => {
                Box::pin(self.resend(error)).await
            }
            answer => answer,
        }
    }

    /// If no try gets through, the error is one that says the server may have acted, if it may.
    async fn resend(&mut self, mut failure: Error) -> Result<Answer, Error> {
        for pause in PAUSES {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            match self.step().await {
                Err(Error::Unreachable(_)) => {}
                Err(error) if is_broken(&error) => failure = error,
                // Its store may be down for a moment.
                Err(error @ Error::Protocol(_)) if error.is_transient() => {}
                // It has lost its keys or its records, and so cannot say whether the round has run.
                Err(Error::Protocol(error))
                    if error.detail("reason").is_some_and(|it| it == "invalid_request_state") =>
                {
                    break;
                }
                answer => return answer,
            }
        }
        if let Error::Unreachable(_) = failure {
            return Err(failure);
        }
        let lost = format!(
            "the answer to a confirmed call was lost, so check whether it has run before you \
             repeat it ({failure})"
        );
        Err(Error::closed(compere_transport::CloseReason::Lost, lost))
    }
}

/// Whether `error` is of the way to the server, and not the server's own answer.
fn is_broken(error: &Error) -> bool {
    let is_of_the_way = matches!(
        error,
        Error::Unreachable(_) | Error::Closed(_) | Error::Status { status: 502..=504, .. }
    );
    is_of_the_way && error.is_transient()
}
