//! Small servers, and the signals by which a test steps through their handlers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use compere::client::ClientBuilder;
use compere::server::ServerBuilder;
use compere::types::ElicitResult;
use compere::{Ask, Call, HandlerError, Progress, Server, State, resource, tool};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

/// Each `give` lets one `take` through, in either order.
#[derive(Clone)]
pub(crate) struct Signal(Arc<Semaphore>);

impl Default for Signal {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(0)))
    }
}

impl Signal {
    pub(crate) fn give(&self) {
        self.0.add_permits(1);
    }

    pub(crate) async fn take(&self) {
        self.0.acquire().await.unwrap().forget();
    }

    pub(crate) fn is_given(&self) -> bool {
        self.0.available_permits() > 0
    }
}

/// A place at which a handler waits for the test.
#[derive(Clone, Default)]
pub(crate) struct Gate {
    pub(crate) reached: Signal,
    pub(crate) open: Signal,
    pub(crate) passed: Signal,
    /// Given when a handler is dropped while it waits.
    pub(crate) abandoned: Signal,
}

impl Gate {
    pub(crate) async fn pass(&self) {
        struct Leaving<'a>(&'a Signal);

        impl Drop for Leaving<'_> {
            fn drop(&mut self) {
                self.0.give();
            }
        }

        let mut leaving = Leaving(&self.abandoned);
        self.reached.give();
        self.open.take().await;
        leaving.0 = &self.passed;
    }

    /// Starts `call` on a task, and waits until its handler is at the gate.
    pub(crate) async fn hold<F>(&self, call: F) -> tokio::task::JoinHandle<F::Output>
    where
        F: IntoFuture<IntoFuture: Send + 'static, Output: Send + 'static>,
    {
        let task = tokio::spawn(call.into_future());
        self.reached.take().await;
        task
    }
}

/// How often something has run.
#[derive(Clone, Default)]
pub(crate) struct Runs(Arc<AtomicUsize>);

impl Runs {
    /// Counts one more, and gives the count.
    pub(crate) fn add(&self) -> usize {
        self.0.fetch_add(1, Ordering::SeqCst) + 1
    }

    pub(crate) fn count(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}

#[tool(read_only)]
async fn echo(text: String) -> String {
    text
}

/// Today's forecast for one city.
#[tool(read_only)]
async fn forecast(
    /// A city's English name.
    city: String,
) -> Result<&'static str, HandlerError> {
    match city.as_str() {
        "London" => Ok("Rain."),
        _ => Err(HandlerError::not_found(format!("No forecast for '{city}'."))),
    }
}

#[resource("weather://{city}")]
async fn report(city: String) -> Result<&'static str, HandlerError> {
    (city == "Cairo")
        .then_some("Sun.")
        .ok_or(HandlerError::not_found(format!("No forecast for '{city}'.")))
}

/// Reports progress on each side of the gate.
#[tool]
async fn wait(
    release: Option<bool>,
    State(gate): State<Gate>,
    progress: Progress,
    call: Call,
) -> &'static str {
    progress.report(1, 2);
    if release == Some(true) {
        call.release_connection();
    }
    gate.pass().await;
    progress.report(2, 2);
    "passed"
}

/// A server with the tools `echo`, `forecast` and `wait`, and the template `weather://{city}`.
pub(crate) fn demo(gate: &Gate) -> ServerBuilder {
    let server = Server::builder("demo", "1.0").state(gate.clone());
    server.tool(echo).tool(forecast).tool(wait).resource(report)
}

pub(crate) async fn confirm(ask: Ask) -> Result<(), HandlerError> {
    ask.confirm("pay", "Pay?").await
}

#[tool(resolver = confirm)]
async fn buy(_order: Option<Value>, _note: Option<String>, State(runs): State<Runs>) -> String {
    tokio::task::yield_now().await;
    format!("Purchase {}.", runs.add())
}

/// A server whose tool `buy` asks the question `pay`, and then counts its runs.
pub(crate) fn shop(runs: &Runs) -> ServerBuilder {
    Server::builder("shop", "1.0").state(runs.clone()).tool(buy)
}

pub(crate) fn yes() -> ElicitResult {
    ElicitResult::accept(json!({ "confirm": true }))
}

/// A client whose user confirms everything.
pub(crate) fn agreeing() -> ClientBuilder {
    super::client().on_elicitation(|_| async { Ok(yes()) })
}
