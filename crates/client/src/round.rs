//! Rounds by hand, for a host that cannot keep a call open while its user thinks.

use std::marker::PhantomData;

use compere_types::jsonrpc::Params;
use compere_types::methods::{CallTool, GetPrompt, Method, ReadResource};
use compere_types::{
    CallToolResult, GetPromptResult, InputRequests, InputResponses, RawObject, ReadResourceResult,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::pending::{Answer, decode_tolerantly, read, read_tool_result, set_round, unclaimed};
use crate::resend::is_resendable;
use crate::{Client, Error, PendingCall};

/// The version of [`Paused`]'s JSON. What an earlier release stored must load in every later one.
const FORMAT: u32 = 1;

/// The result of a method in which a server may ask: a tool call, a prompt or a resource. It is
/// sealed.
pub trait Resumable: sealed::Resumable {}

impl<T: sealed::Resumable> Resumable for T {}

/// Other crates cannot name this, and so cannot implement [`Resumable`].
pub(crate) mod sealed {
    use super::{DeserializeOwned, Error, RawObject, decode_tolerantly};

    pub trait Resumable: DeserializeOwned + Send + 'static {
        const METHOD: &'static str;

        fn read(members: RawObject) -> Result<Self, Error> {
            decode_tolerantly(members)
        }
    }
}

impl sealed::Resumable for CallToolResult {
    const METHOD: &'static str = CallTool::NAME;

    /// Keeps the structured output as the server wrote it, to the last digit.
    fn read(members: RawObject) -> Result<Self, Error> {
        read_tool_result(members)
    }
}

impl sealed::Resumable for GetPromptResult {
    const METHOD: &'static str = GetPrompt::NAME;
}

impl sealed::Resumable for ReadResourceResult {
    const METHOD: &'static str = ReadResource::NAME;
}

/// What one round came to.
#[derive(Debug, Clone)]
pub enum Round<T> {
    /// The call is complete.
    Done(T),
    /// The server has questions.
    Paused(Paused<T>),
}

/// A call that waits for answers. It can be stored as JSON, and resumed in another process.
///
/// It holds the call's arguments, so store it as carefully as those.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Paused<T> {
    format: u32,
    method: String,
    /// As text, so that the retry has the very same arguments.
    params: String,
    questions: InputRequests,
    state: Option<String>,
    /// Whether the server has said that the next round may be sent more than once.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    resendable: bool,
    #[serde(skip)]
    result: PhantomData<fn() -> T>,
}

impl<T> Paused<T> {
    /// The questions, by the keys that their answers must have.
    pub fn questions(&self) -> &InputRequests {
        &self.questions
    }
}

impl<T: Resumable> PendingCall<T> {
    /// Makes one round of the call, and hands any questions back. The client must declare that it
    /// can answer them, with a handler or with [`capabilities`](crate::ClientBuilder::capabilities).
    ///
    /// A legacy server cannot wait between rounds, so the handlers still answer its questions.
    pub async fn round(mut self) -> Result<Round<T>, Error> {
        let asked = match self.step_or_resend().await? {
            Answer::Complete(members) => return read(members, self.read).await.map(Round::Done),
            Answer::Other(result) => return Err(unclaimed(&result)),
            Answer::Asked(asked) => asked,
        };
        let mut params = self.params?;
        set_round(&mut params, InputResponses::new(), None);
        Ok(Round::Paused(Paused {
            format: FORMAT,
            method: T::METHOD.into(),
            params: params.to_json().to_string(),
            resendable: is_resendable(&asked),
            questions: asked.input_requests.unwrap_or_default(),
            state: asked.request_state,
            result: PhantomData,
        }))
    }
}

impl Client {
    /// Goes on with a paused call. Await it to let the handlers answer any later rounds, or take
    /// one [`round`](PendingCall::round) again.
    pub fn resume<T: Resumable>(
        &self,
        paused: &Paused<T>,
        answers: InputResponses,
    ) -> PendingCall<T> {
        let unfit = |reason: String| Error::setup(format!("Cannot resume this call: {reason}"));
        let params = if paused.format != FORMAT {
            Err(unfit(format!("it was stored by a later release, in format {}", paused.format)))
        } else if paused.method != T::METHOD {
            Err(unfit(format!("it is a '{}', but was loaded as a '{}'", paused.method, T::METHOD)))
        } else {
            let raw = serde_json::from_str::<&serde_json::value::RawValue>(&paused.params);
            raw.and_then(Params::encode).map_err(|error| unfit(error.to_string()))
        };
        let params = params.map(|mut params| {
            set_round(&mut params, answers, paused.state.clone());
            params
        });
        let mut call = PendingCall::new(self, T::METHOD.into(), params, T::read);
        call.may_resend = paused.resendable;
        call
    }
}
