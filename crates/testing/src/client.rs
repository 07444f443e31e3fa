//! A client that answers from a script and remembers what it was sent.

use std::future::ready;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use compere_client::{Client, Target};
use compere_transport::__private::lock;
use compere_types::jsonrpc::Notification;
use compere_types::methods::{Logged, Notice, Progressed};
use compere_types::{
    ErrorObject, InputKind, InputRequest, LogLevel, LogMessage, ProgressUpdate, ProtocolVersion,
};
use tokio::sync::watch;

use crate::Script;

const PATIENCE: Duration = Duration::from_secs(30);

/// Connects to `server` at `version`, as a client that cannot be asked anything.
///
/// # Panics
/// If it cannot connect.
pub async fn connect<K>(server: impl Target<K>, version: ProtocolVersion) -> TestClient {
    Script::new().connect(server, version).await
}

/// A [`Client`], which it derefs to, with a record of the server's questions and notifications.
#[derive(Debug, Clone)]
pub struct TestClient {
    client: Client,
    dialogue: Arc<Mutex<Dialogue>>,
    notifications: watch::Receiver<Vec<Notification>>,
}

#[derive(Debug)]
struct Dialogue {
    script: Script,
    asked: Vec<InputRequest>,
}

impl Dialogue {
    fn answer<T>(
        &mut self,
        question: impl Into<InputRequest>,
        next: impl FnOnce(&mut Script) -> Option<T>,
    ) -> Result<T, ErrorObject> {
        self.asked.push(question.into());
        let count = self.asked.len();
        let message = || format!("The script has no answer for question {count}. Add one to it.");
        next(&mut self.script).ok_or_else(|| ErrorObject::internal(message()))
    }
}

impl TestClient {
    pub(crate) async fn open<K>(
        server: impl Target<K>,
        version: ProtocolVersion,
        script: Script,
    ) -> Self {
        let (record, notifications) = watch::channel(Vec::new());
        let mut client = Client::builder("test", "1.0")
            .protocol_versions(version)
            .on_log(LogLevel::Debug, drop)
            .on_notification(move |it| record.send_modify(|all| all.push(it.clone())));
        let dialogue = Arc::new(Mutex::new(Dialogue { script: script.clone(), asked: Vec::new() }));
        let [user, model, roots] = [(); 3].map(|()| dialogue.clone());
        if !script.user.is_empty() {
            client = client
                .on_elicitation(move |it| ready(lock(&user).answer(it, |s| s.user.pop_front())));
        }
        if !script.model.is_empty() {
            client = client
                .on_sampling(move |it| ready(lock(&model).answer(it, |s| s.model.pop_front())))
                .sampling_tools();
        }
        if script.roots.is_some() {
            client = client.on_roots(move || {
                ready(lock(&roots).answer(InputKind::Roots(None), |s| s.roots.clone()))
            });
        }
        for change in &script.changes {
            client = (change.0)(client);
        }
        match client.connect(server).await {
            Ok(client) => Self { client, dialogue, notifications },
            Err(error) => panic!("Cannot connect at revision {version}: {error}"),
        }
    }

    /// Every question so far, in order.
    pub fn questions(&self) -> Vec<InputRequest> {
        lock(&self.dialogue).asked.clone()
    }

    /// The message of each question to the user so far.
    pub fn asked(&self) -> Vec<String> {
        let message = |question: InputRequest| match question.kind {
            InputKind::Elicit(params) => Some(params.message),
            _ => None,
        };
        self.questions().into_iter().filter_map(message).collect()
    }

    /// Checks that the server has asked for every answer in the script.
    ///
    /// # Panics
    /// If some are left.
    #[track_caller]
    pub fn assert_script_done(&self) {
        let Script { user, model, .. } = lock(&self.dialogue).script.clone();
        assert!(user.is_empty() && model.is_empty(), "No one asked for {user:?} and {model:?}");
    }

    /// Every notification so far, in order. Changes come only while the client listens.
    pub fn notifications(&self) -> Vec<Notification> {
        self.notifications.borrow().clone()
    }

    /// The parameters of each `N` so far.
    pub fn received<N: Notice>(&self) -> Vec<N::Params> {
        self.notifications.borrow().iter().filter_map(Notification::read::<N>).collect()
    }

    /// The progress of all calls so far.
    pub fn progress(&self) -> Vec<ProgressUpdate> {
        self.received::<Progressed>()
    }

    /// The log messages so far, of every level.
    pub fn logs(&self) -> Vec<LogMessage> {
        self.received::<Logged>()
    }

    /// The first `N`, waiting for it if it has not come.
    ///
    /// # Panics
    /// If none comes in 30 seconds.
    pub async fn wait_for<N: Notice>(&self) -> N::Params {
        let mut notifications = self.notifications.clone();
        let has_come = notifications.wait_for(|all| all.iter().any(|it| it.method() == N::NAME));
        drop(tokio::time::timeout(PATIENCE, has_come).await);
        let first = self.received::<N>().into_iter().next();
        first.unwrap_or_else(|| panic!("No '{}' came in {PATIENCE:?}", N::NAME))
    }
}

impl Deref for TestClient {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
