//! The layer that turns a tool call into a task, at the moment that its body would start.

use std::sync::Arc;

use compere_server::{Call, Detached, Next, Reply, StoreError, Tool, from_fn};
use compere_types::methods::{Method, Notice, Progressed};
use compere_types::{ClientCapabilities, ErrorObject, Principal, RawJson, meta};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{Notify, watch};
use tracing::Instrument;

use super::Engine;
use super::channel::TaskChannel;
use super::record::new_id;
use super::run::Run;
use crate::wire::RESULT_TYPE;
use crate::{GetTask, ID};

/// What a task that has not ended is taken to hold, beside its request and its record.
const COST_OF_RUNNING: usize = 32 << 10;

/// Makes a tool run as a task. The server needs the [`Tasks`](crate::Tasks) extension.
///
/// Arguments are checked and the resolver finishes first, within the request. The tool's `timeout`
/// is for the whole task. A layer is around the whole task only if it is added after `.task()`.
///
/// ```
/// use compere_ext_tasks::{AsTask, Tasks};
/// use compere_server::{Server, Tool};
///
/// let backup = Tool::new("backup", || async { "Done." }).task();
/// Server::builder("disks", "1.0").extension(Tasks::new()).tool(backup).build()?;
/// # Ok::<(), compere_server::BuildError>(())
/// ```
pub trait AsTask: sealed::Sealed {
    /// A task for a client that declares the extension, and a plain call for any other.
    #[must_use]
    fn task(self) -> Tool;

    /// A task for a client that declares the extension, and -32021 for any other.
    #[must_use]
    fn task_only(self) -> Tool;
}

/// Other crates cannot name this, and so cannot implement [`AsTask`].
mod sealed {
    pub trait Sealed {}

    impl Sealed for super::Tool {}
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
pub(super) struct CancelOnDrop {
    pub(super) call: Detached,
    pub(super) is_finished: bool,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if !self.is_finished {
            self.call.cancel();
        }
    }
}

async fn launch(request: Call, next: Next) -> Result<Reply, ErrorObject> {
    let engine = Engine::of(&request)?;
    let mut call = request.clone();
    let share = engine.places.share_of(call.principal().map(Principal::id));
    let channel = Arc::new(TaskChannel::new(new_id(), share));
    call.extensions_mut().insert(channel.clone());
    // Progress becomes the status message, whether or not this request asked for any.
    let wants_progress = request.params().meta.get(meta::PROGRESS_TOKEN).is_some();
    if !wants_progress {
        call.params_mut().meta.insert(meta::PROGRESS_TOKEN, channel.id.as_str());
    }
    // The body waits at this gate until the task is in the store.
    let (gate, is_open) = watch::channel(false);
    let at_gate = Arc::new(Notify::new());
    let arrival = at_gate.clone();
    call.before_body(move || {
        arrival.notify_one();
        let mut is_open = is_open.clone();
        async move {
            let opened = is_open.wait_for(|is_open| *is_open).await;
            opened.map(drop).map_err(|_| ErrorObject::internal("The task was not started"))
        }
    });
    let keep_for_resending = call.early_reply();
    let mut detached = CancelOnDrop { call: call.detach(), is_finished: false };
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
            Some(notification) = detached.call.next() => pass_on(notification),
        }
    };
    while let Some(notification) = detached.call.next().now_or_never().flatten() {
        pass_on(notification);
    }
    if let Some(outcome) = outcome {
        detached.is_finished = true;
        return outcome;
    }

    let place = channel.share.try_take().ok_or_else(|| {
        ErrorObject::internal(format!(
            "Too many running tasks: the limit is {}, and three quarters of that for one principal. \
             Try again later, or raise `max_running`.",
            engine.settings.max_running
        ))
    })?;
    let mut charge = call.new_charge();
    let not_started = |error: StoreError| error.refuse("The task was not started.");
    let cost = COST_OF_RUNNING + 3 * call.params().text_len();
    charge.try_resize(cost).map_err(|over| not_started(over.into()))?;
    let task = engine.create(&channel.id, &call).await;
    let task = task.map_err(not_started)?;
    let members = RawJson::encode(&task).and_then(|task| task.members());
    let mut members = members.map_err(|_| ErrorObject::internal("Internal error"))?;
    members.insert("resultType", RESULT_TYPE);

    channel.open(place);
    keep_for_resending(Reply::Other(members.clone()));
    gate.send_replace(true);
    let run = Run { engine, channel, owner: call.identity(), call };
    request
        .server()
        .spawn(|shutdown| run.drive(work, detached, charge, shutdown).in_current_span());
    Ok(Reply::Other(members))
}
