//! A call that is about to be made, and the loop that takes it through its rounds.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use compere_transport::BoxFuture;
use compere_types::jsonrpc::Params;
use compere_types::methods::{CallTool, Method};
use compere_types::{InputRequired, InputResponses, ProgressUpdate, RawJson, RawObject, excerpt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::send::{Options, Sending};
use crate::{Client, Error, undecodable};

/// How long to wait after a round that asked nothing, and only said to call again. It doubles.
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// A call, to be awaited. The client's handlers answer whatever the server asks on the way.
///
/// Dropping its future cancels the call.
#[must_use = "a call is not made until it is awaited"]
pub struct PendingCall<T> {
    pub(crate) client: Client,
    pub(crate) method: Cow<'static, str>,
    pub(crate) params: Result<Params, Error>,
    pub(crate) read: fn(RawObject) -> Result<T, Error>,
    options: Options,
}

/// What one request came to.
pub(crate) enum Answer {
    Complete(RawObject),
    Asked(InputRequired),
}

impl<T> PendingCall<T> {
    pub(crate) fn new(
        client: &Client,
        method: Cow<'static, str>,
        params: Result<Params, Error>,
        read: fn(RawObject) -> Result<T, Error>,
    ) -> Self {
        Self { client: client.clone(), method, params, read, options: client.options() }
    }

    /// Gives the server's progress to `callback`, which must not block.
    pub fn on_progress(mut self, callback: impl FnMut(ProgressUpdate) + Send + 'static) -> Self {
        self.options.on_progress = Some(Box::new(callback));
        self
    }

    /// Sets how long this call may go without progress.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeouts.idle = timeout;
        self
    }

    /// Sets how long this call may take in all.
    pub fn total_timeout(mut self, timeout: Duration) -> Self {
        self.options.timeouts.total = timeout;
        self
    }

    /// Adds a key to the request's `_meta`.
    pub fn meta(mut self, key: impl Into<Cow<'static, str>>, value: impl Into<Value>) -> Self {
        if let Ok(params) = &mut self.params {
            params.meta.insert(key, value.into());
        }
        self
    }

    /// Sends the request as it stands.
    pub(crate) async fn step(&mut self) -> Result<Answer, Error> {
        let params = self.params.as_ref().map_err(Clone::clone)?;
        if self.method == CallTool::NAME {
            return self.client.send_tool_call(params, &mut self.options).await;
        }
        classify(
            &self.client.send(&self.method, params, &Sending::default(), &mut self.options).await?,
        )
    }

    async fn run(mut self) -> Result<T, Error> {
        let settings = self.client.0.settings.clone();
        let (mut rounds, mut pause) = (0, FIRST_PAUSE);
        loop {
            let asked = match self.step().await? {
                Answer::Complete(members) => return (self.read)(members),
                Answer::Asked(asked) => asked,
            };
            rounds += 1;
            if rounds > settings.max_rounds {
                return Err(Error::BadAnswer(format!(
                    "it still has questions after {} rounds. To allow more, raise `max_rounds`.",
                    settings.max_rounds
                )));
            }
            let mut answers = InputResponses::new();
            for (key, question) in asked.input_requests.unwrap_or_default() {
                let answer = Box::pin(crate::answer::answer(&settings, question)).await;
                answers.insert(key, answer.map_err(Error::Unanswered)?);
            }
            if answers.is_empty() {
                tokio::time::sleep(pause).await;
                pause = (2 * pause).min(Duration::from_secs(5));
            }
            if let Ok(params) = &mut self.params {
                set_round(params, answers, asked.request_state);
            }
        }
    }
}

/// Makes `params` the retry of a round. Nothing of an earlier round stays.
pub(crate) fn set_round(params: &mut Params, answers: InputResponses, state: Option<String>) {
    let answers = (!answers.is_empty()).then(|| Value::from(answers));
    for (key, value) in [("inputResponses", answers), ("requestState", state.map(Value::from))] {
        match value {
            Some(value) => params.fields.insert(key, value),
            None => drop(params.fields.remove(key)),
        }
    }
}

/// Reads a result by its `resultType`. One that has none is complete.
pub(crate) fn classify(result: &RawJson) -> Result<Answer, Error> {
    let mut members = result.members().map_err(|error| undecodable(&error))?;
    let kind = members.remove("resultType").filter(|kind| !kind.is_null());
    match kind.as_ref().map(|kind| kind.to_str().unwrap_or_default()).as_deref() {
        None | Some("complete") => Ok(Answer::Complete(members)),
        Some("input_required") => decode(members).map(Answer::Asked),
        Some(other) => Err(Error::BadAnswer(format!(
            "its resultType is {:?}, which belongs to no extension of this client",
            excerpt(other)
        ))),
    }
}

pub(crate) fn decode<T: DeserializeOwned>(members: RawObject) -> Result<T, Error> {
    members.to_json().decode().map_err(|error| undecodable(&error))
}

impl<T: Send + 'static> IntoFuture for PendingCall<T> {
    type Output = Result<T, Error>;
    type IntoFuture = BoxFuture<'static, Result<T, Error>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

impl<T> fmt::Debug for PendingCall<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingCall").field("method", &self.method).finish_non_exhaustive()
    }
}
