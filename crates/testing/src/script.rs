//! The answers that a test's user and model will give.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use compere_client::{ClientBuilder, Target};
use compere_types::{CreateMessageResult, ElicitResult, ProtocolVersion, Role, Root};
use serde_json::{Value, json};

use crate::TestClient;

/// Answers, in the order in which the server will ask. The client declares only the kinds of
/// question that it has answers for.
///
/// ```
/// use compere_testing::Script;
/// use serde_json::json;
///
/// let script = Script::new().fill(json!({ "name": "Room 4" })).accept().sample("A short poem.");
/// ```
#[derive(Debug, Clone, Default)]
pub struct Script {
    pub(crate) user: VecDeque<ElicitResult>,
    pub(crate) model: VecDeque<CreateMessageResult>,
    pub(crate) roots: Option<Vec<Root>>,
    pub(crate) changes: Vec<BuilderChange>,
}

#[derive(Clone)]
pub(crate) struct BuilderChange(
    pub(crate) Arc<dyn Fn(ClientBuilder) -> ClientBuilder + Send + Sync>,
);

impl fmt::Debug for BuilderChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("BuilderChange")
    }
}

impl Script {
    /// A script with no answers.
    pub fn new() -> Self {
        Self::default()
    }

    /// The user says yes to a confirmation, or agrees to visit a URL.
    #[must_use]
    pub fn accept(self) -> Self {
        self.fill(json!({ "confirm": true }))
    }

    /// The user fills in a form with the members of `values`.
    #[must_use]
    pub fn fill(self, values: Value) -> Self {
        self.user(ElicitResult::accept(values))
    }

    /// The user picks `choice`: a value for `ask.choose`, or a list of them for `ask.choose_many`.
    #[must_use]
    pub fn choose(self, choice: impl Into<Value>) -> Self {
        self.fill(json!({ "choice": choice.into() }))
    }

    /// The user says no.
    #[must_use]
    pub fn decline(self) -> Self {
        self.user(ElicitResult::decline())
    }

    /// The user closes the dialog.
    #[must_use]
    pub fn cancel(self) -> Self {
        self.user(ElicitResult::cancel())
    }

    /// The model says `text`.
    #[must_use]
    pub fn sample(self, text: &str) -> Self {
        self.sample_result(CreateMessageResult::new(Role::Assistant, text, "scripted"))
    }

    /// The model gives `result`, such as a use of a tool.
    #[must_use]
    pub fn sample_result(mut self, result: CreateMessageResult) -> Self {
        self.model.push_back(result);
        self
    }

    /// The client has these roots, however often it is asked.
    #[must_use]
    pub fn roots(mut self, uris: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.roots = Some(uris.into_iter().map(Root::new).collect());
        self
    }

    /// Has `change` finish the client's builder, as with an extension or a time-out.
    #[must_use]
    pub fn client(
        mut self,
        change: impl Fn(ClientBuilder) -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        self.changes.push(BuilderChange(Arc::new(change)));
        self
    }

    /// Connects to `server` at `version`, with these answers.
    ///
    /// # Panics
    /// If it cannot connect.
    pub async fn connect<K>(self, server: impl Target<K>, version: ProtocolVersion) -> TestClient {
        TestClient::open(server, version, self).await
    }

    fn user(mut self, answer: ElicitResult) -> Self {
        self.user.push_back(answer);
        self
    }
}
