//! The Tasks extension.

mod asking;
mod following;
mod lifecycle;
mod listening;
mod replicas;

use std::sync::Arc;
use std::time::Duration;

use compere::client::ClientBuilder;
use compere::server::{Next, ServerBuilder, from_fn};
use compere::types::{Principal, SubscriptionFilter};
use compere::{Call, Cancellation, Client, Progress, Server, State, tool};
use compere_ext_tasks::{AsTask, Launched, Task, TaskHandle, TaskStatus, Tasks, TasksClient};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::support::host;

const PAGE: &str = include_str!("../../../../../docs/extensions/tasks.md");
const SECOND: Duration = Duration::from_secs(1);

/// How a test and the body of `work` signal each other.
#[derive(Default)]
struct Signals {
    finish: Notify,
    stopped: Notify,
}

/// Works until it is told to finish.
#[tool]
async fn work(
    State(signals): State<Arc<Signals>>,
    progress: Progress,
    cancellation: Cancellation,
) -> &'static str {
    let watcher = signals.clone();
    tokio::spawn(async move {
        cancellation.cancelled().await;
        watcher.stopped.notify_one();
    });
    progress.report(1, 3);
    signals.finish.notified().await;
    "Done."
}

/// A server with `work`, which takes the caller from `_meta`.
fn shop(tasks: Tasks) -> (ServerBuilder, Arc<Signals>) {
    let signals = Arc::new(Signals::default());
    let login = from_fn(|mut call: Call, next: Next| {
        if let Some(user) = call.params().meta.get_str("test/user").map(Principal::new) {
            call.extensions_mut().insert(user);
        }
        next.run(call)
    });
    let builder = Server::builder("shop", "1.0").layer(login).state(signals.clone());
    (builder.extension(tasks).tool(work().task()), signals)
}

fn follower() -> ClientBuilder {
    host().extension(TasksClient::new())
}

async fn connect(server: ServerBuilder) -> Client {
    follower().connect(server.build().unwrap()).await.unwrap()
}

async fn connect_as(user: &'static str, server: &Server) -> Client {
    let login = compere::client::from_fn(move |mut request: compere::client::Outgoing, next| {
        request.params.meta.insert("test/user", user);
        next.run(request)
    });
    follower().layer(login).connect(server.clone()).await.unwrap()
}

async fn start(client: &Client, tool: &str) -> TaskHandle {
    match TaskHandle::start(client, client.call_tool(tool, ())).await.unwrap() {
        Launched::Task(task) => task,
        Launched::Done(result) => panic!("expected a task, got {result:?}"),
    }
}

/// The first state of the task that passes `test`.
async fn until(task: &TaskHandle, test: impl Fn(&Task) -> bool) -> Task {
    let mut states = task.watch().try_filter(|state| std::future::ready(test(state)));
    states.next().await.expect("the task never came to that").unwrap()
}

async fn until_status(task: &TaskHandle, status: TaskStatus) -> Task {
    until(task, |state| state.status == status).await
}

fn naming(mut filter: SubscriptionFilter, ids: Value) -> SubscriptionFilter {
    filter.extra.insert("taskIds".into(), json!(ids));
    filter
}
