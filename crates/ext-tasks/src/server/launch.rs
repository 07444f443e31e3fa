//! The layer that turns a tool call into a task, at the moment that its body would start.

use std::sync::Arc;

use compere_server::{Call, Detached, Next, Reply, Tool, from_fn};
use compere_types::methods::{Method, Notice, Progressed};
use compere_types::{ClientCapabilities, ErrorObject, RawJson, meta};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{Notify, watch};
use tracing::Instrument;

use super::Engine;
use super::desk::Desk;
use super::ledger::new_id;
use super::run::Run;
use crate::wire::RESULT_TYPE;
use crate::{GetTask, ID};

/// Makes a tool run as a task. The server needs the [`Tasks`](crate::Tasks) extension.
///
/// Arguments are checked and the resolver finishes first, within the request. Layers that the tool
/// already has see only the task's start; those added afterwards are around its whole run.
///
/// ```
/// use compere_ext_tasks::{AsTask, Tasks};
/// use compere_server::{Server, Tool};
///
/// let backup = Tool::new("backup", || async { "Done." }).task();
/// Server::builder("disks", "1.0").extension(Tasks::new()).tool(backup).build()?;
/// # Ok::<(), compere_server::BuildError>(())
/// ```
pub trait AsTask {
    /// A task for a client that declares the extension, and a plain call for any other.
    #[must_use]
    fn task(self) -> Tool;

    /// A task for a client that declares the extension, and -32021 for any other.
    #[must_use]
    fn task_only(self) -> Tool;
}

impl AsTask for Tool {
    fn task(self) -> Tool {
        self.requires_extension(ID).layer(from_fn(|call: Call, next: Next| {
            if takes_tasks(&call) { launch(call, next).boxed() } else { next.run(call) }
        }))
    }

    fn task_only(self) -> Tool {
        self.requires_extension(ID).layer(from_fn(|call: Call, next: Next| async move {
            if takes_tasks(&call) { launch(call, next).await } else { Err(needs_tasks(&call)) }
        }))
    }
}

/// A legacy client may declare the extension, but has no way to be given a task.
fn takes_tasks(call: &Call) -> bool {
    GetTask::VERSIONS.contains(call.version()) && call.client_capabilities().extension(ID).is_some()
}

pub(super) fn needs_tasks(call: &Call) -> ErrorObject {
    let tool = format!("tool '{}'", call.name().unwrap_or_default());
    let required = ClientCapabilities::default().with(&["extensions", ID]);
    ErrorObject::missing_capability(&format!("'{ID}' extension"), &tool, &required)
}

/// A detached call, which is cancelled if it is dropped before it has finished.
pub(super) struct Leash {
    pub(super) call: Detached,
    pub(super) is_finished: bool,
}

impl Drop for Leash {
    fn drop(&mut self) {
        if !self.is_finished {
            self.call.cancel();
        }
    }
}

async fn launch(request: Call, next: Next) -> Result<Reply, ErrorObject> {
    let (engine, mut call) = (Engine::of(&request)?, request.clone());
    let desk = Arc::new(Desk::new(new_id()));
    call.extensions_mut().insert(desk.clone());
    // Progress becomes the status message, whether or not this request asked for any.
    let wants_progress = request.params().meta.get(meta::PROGRESS_TOKEN).is_some();
    if !wants_progress {
        call.params_mut().meta.insert(meta::PROGRESS_TOKEN, desk.id.as_str());
    }
    let (at_gate, gate) = (Arc::new(Notify::new()), watch::Sender::new(false));
    let (arrival, is_open) = (at_gate.clone(), gate.subscribe());
    call.before_body(move || {
        arrival.notify_one();
        let mut is_open = is_open.clone();
        async move {
            let opened = is_open.wait_for(|is_open| *is_open).await;
            opened.map(drop).map_err(|_| ErrorObject::internal("The task was not started"))
        }
    });
    let mut leash = Leash { call: call.detach(), is_finished: false };
    let mut work = next.run(call.clone());

    // Until the gate this is a plain call, which may fail or end in a round of questions.
    let pass_on = |notification: compere_types::jsonrpc::Notification| {
        if wants_progress || notification.method() != Progressed::NAME {
            request.notify(notification);
        }
    };
    let outcome = loop {
        tokio::select! {
            biased;
            outcome = &mut work => break Some(outcome),
            () = at_gate.notified() => break None,
            Some(notification) = leash.call.next() => pass_on(notification),
        }
    };
    std::iter::from_fn(|| leash.call.next().now_or_never()?).for_each(pass_on);
    if let Some(outcome) = outcome {
        leash.is_finished = true;
        return outcome;
    }

    let turn = engine.running.clone().try_acquire_owned().map_err(|_| {
        ErrorObject::internal(format!(
            "Too many running tasks: the limit is {}. Try again later, or raise `max_running`.",
            engine.settings.max_running
        ))
    })?;
    let task = engine.create(&desk.id, &call).await;
    let task = task.map_err(|error| error.refuse("The task was not started."))?;
    let members = RawJson::encode(&task).and_then(|task| task.members());
    let mut members = members.map_err(|_| ErrorObject::internal("Internal error"))?;
    members.insert("resultType", RESULT_TYPE);

    desk.open();
    gate.send_replace(true);
    let run = Run { engine, desk, owner: call.identity(), call, _turn: turn };
    tokio::spawn(run.drive(work, leash).in_current_span());
    Ok(Reply::Other(members))
}
