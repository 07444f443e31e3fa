//! `call_tool`, when its call becomes a task.

use std::sync::Mutex;

use compere::client::{Error, Outgoing};
use compere::server::{Extension, Reply};
use compere::types::methods::{CallTool, GetPrompt, Method};
use compere::types::{Empty, ErrorObject, RawJson};
use compere_ext_tasks::{CancelTask, GetTask, ID};
use tokio::time::Instant;

use super::*;

/// A server of another make, which answers `M` with `seed` and each poll with what `poll` gives.
fn foreign<M: Method>(
    seed: Value,
    poll: impl Fn() -> Result<Value, ErrorObject> + Send + Sync + 'static,
) -> ServerBuilder {
    let seed = RawJson::from(seed).members().unwrap();
    let tasks = Extension::new(ID)
        .intercept::<M>(from_fn(move |_, _| std::future::ready(Ok(Reply::Other(seed.clone())))))
        .raw_method(GetTask::NAME, GetTask::VERSIONS, move |_| {
            let polled = poll().map(|state| RawJson::from(state).members().unwrap());
            std::future::ready(polled.map_err(Into::into))
        })
        .method::<CancelTask, _>(|_, _| async { Ok(Empty::new()) });
    Server::builder("foreign", "1.0").extension(tasks)
}

fn state(status: &str, more: Value) -> Value {
    let mut state = json!({
        "resultType": "task", "taskId": "t", "status": status, "ttlMs": null,
        "createdAt": "2026-01-01T00:00:00Z", "lastUpdatedAt": "2026-01-01T00:00:00Z",
    });
    state.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
    state
}

#[tokio::test(start_paused = true)]
async fn a_call_follows_its_task_past_the_idle_timeout_and_reports_its_status() {
    let (server, signals) = shop(Tasks::new());
    let (client, seen) = (connect(server).await, Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    let call = client.call_tool("work", ()).timeout(5 * SECOND);
    let call = call.on_progress(move |update| log.lock().unwrap().extend(update.message));
    let finish = async {
        tokio::time::sleep(300 * SECOND).await;
        signals.finish.notify_one();
    };
    assert_eq!(tokio::join!(call.into_future(), finish).0.unwrap().text(), "Done.");
    assert_eq!(*seen.lock().unwrap(), ["1 of 3"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_or_times_out_cancels_its_task() {
    let (server, signals) = shop(Tasks::new());
    let (client, began) = (connect(server).await, Instant::now());
    assert!(tokio::time::timeout(SECOND, client.call_tool("work", ())).await.is_err());
    signals.stopped.notified().await;

    let late = client.call_tool("work", ()).total_timeout(9 * SECOND).await;
    assert!(matches!(late, Err(Error::Timeout { setting: "total_timeout", .. })));
    signals.stopped.notified().await;
    assert_eq!(began.elapsed().as_secs(), 10);
}

#[tokio::test(start_paused = true)]
async fn polls_keep_to_the_servers_interval_and_never_spin() {
    for (interval, expected) in [(json!(3000), 3), (json!(null), 10), (json!(0), 504)] {
        let polls = Arc::new(Mutex::new(0));
        let (count, working) =
            (polls.clone(), state("working", json!({ "pollIntervalMs": interval })));
        let server = foreign::<CallTool>(working.clone(), move || {
            *count.lock().unwrap() += 1;
            Ok(working.clone())
        });
        let call = connect(server).await.call_tool("x", ());
        assert!(call.total_timeout(Duration::from_millis(10_090)).await.is_err());
        assert_eq!(*polls.lock().unwrap(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_is_waited_out_and_a_long_one_is_reported() {
    for (failures, is_ok) in [(6, true), (7, false)] {
        let left = Mutex::new(0..failures);
        let server = foreign::<CallTool>(state("working", json!({})), move || {
            let done = state("completed", json!({ "result": { "content": [] } }));
            left.lock().unwrap().next().map_or(Ok(done), |_| Err(ErrorObject::internal("Away")))
        });
        assert_eq!(connect(server).await.call_tool("x", ()).await.is_ok(), is_ok);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_poll_is_tried_again_unless_the_task_is_gone() {
    for (refusal, is_ok) in [
        (ErrorObject::invalid_request("Slow down"), true),
        (ErrorObject::invalid_params("Task not found"), false),
    ] {
        let refusal = Mutex::new(Some(refusal));
        let server = foreign::<CallTool>(state("working", json!({})), move || {
            let done = state("completed", json!({ "result": { "content": [] } }));
            refusal.lock().unwrap().take().map_or(Ok(done), Err)
        });
        assert_eq!(connect(server).await.call_tool("x", ()).await.is_ok(), is_ok);
    }
}

#[tokio::test(start_paused = true)]
async fn progress_arrives_with_its_own_figures_up_to_the_last() {
    #[tool(task)]
    async fn count(progress: Progress) {
        for done in [2, 4, 6] {
            tokio::time::sleep(2 * SECOND).await;
            progress.report(done, 6);
        }
    }

    let client = connect(shop(Tasks::new()).0.tool(count)).await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    let call = client.call_tool("count", ());
    call.on_progress(move |it| log.lock().unwrap().push((it.progress, it.total))).await.unwrap();
    assert_eq!(*seen.lock().unwrap(), [2.0, 4.0, 6.0].map(|done| (done, Some(6.0))));
}

#[tokio::test(start_paused = true)]
async fn a_tools_timeout_ends_its_task() {
    let (server, _) = shop(Tasks::new());
    let stuck = compere::Tool::new("stuck", std::future::pending::<()>).timeout(60 * SECOND).task();
    let result = connect(server.tool(stuck)).await.call_tool("stuck", ()).await.unwrap();
    assert!(result.text().contains("timed out after 60s"), "{result:?}");
}

#[tokio::test(start_paused = true)]
async fn a_question_that_is_still_shown_after_its_answer_is_put_only_once() {
    let asking = json!({ "inputRequests": { "k": { "method": "roots/list" } } });
    let asking = state("input_required", asking);
    let server = foreign::<CallTool>(asking.clone(), move || Ok(asking.clone()));
    let updates = Arc::new(Mutex::new(0));
    let count = updates.clone();
    let swallow = compere::client::from_fn(move |request: Outgoing, next| {
        if request.method() != "tasks/update" {
            return next.run(request);
        }
        *count.lock().unwrap() += 1;
        Box::pin(async { Ok(RawJson::empty_object()) })
    });
    let client = follower().layer(swallow).on_roots(|| async { Ok(Vec::new()) });
    let client = client.connect(server.build().unwrap()).await.unwrap();
    assert!(client.call_tool("x", ()).total_timeout(9 * SECOND).await.is_err());
    assert_eq!(*updates.lock().unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_breaks_the_rules_is_a_bad_answer() {
    let empty = || Ok(state("completed", json!({})));
    let client = connect(foreign::<CallTool>(state("completed", json!({})), empty)).await;
    assert!(matches!(client.call_tool("x", ()).await, Err(Error::BadAnswer(_))));

    let client = connect(foreign::<GetPrompt>(state("working", json!({})), empty)).await;
    let error = client.get_prompt("x", ()).await.unwrap_err();
    assert!(error.to_string().ends_with("'prompts/get' cannot become a task"));
}

#[tokio::test(start_paused = true)]
async fn a_closed_client_stops_waiting_at_once() {
    let client = connect(shop(Tasks::new()).0).await;
    let (task, began) = (start(&client, "work").await, Instant::now());
    client.close().await;
    assert!(matches!(task.wait().await, Err(Error::Closed(_))));
    assert_eq!(began.elapsed(), Duration::ZERO);
}
