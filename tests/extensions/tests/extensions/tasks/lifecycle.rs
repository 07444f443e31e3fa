//! From a call to a task, and to each way in which one ends.

use std::collections::HashSet;

use compere::types::{ErrorCode, ErrorObject, InputRequired, InputResponses, ProtocolVersion};
use compere::{Tool, ToolError};
use compere_ext_tasks::{CurrentTask, ID, MemoryStore, check_store};

use super::*;
use crate::support::{documented, over_http, refusal};

#[tokio::test(start_paused = true)]
async fn the_memory_store_keeps_the_contract() {
    let store = MemoryStore::new();
    check_store(&store, &store.clone()).await;
}

#[tokio::test]
async fn a_task_works_and_then_has_its_result_over_http() {
    let (server, signals) = shop(Tasks::new());
    let client = follower().connect(over_http(server.build().unwrap()).await).await.unwrap();
    let task = start(&client, "work").await;

    let state = task.get().await.unwrap();
    assert_eq!((state.status, state.result), (TaskStatus::Working, None));
    assert_eq!((state.ttl_ms, state.poll_interval_ms), (Some(3_600_000), Some(500)));
    until(&task, |state| state.status_message.as_deref() == Some("1 of 3")).await;

    signals.finish.notify_one();
    until_status(&task, TaskStatus::Completed).await;
    assert_eq!(task.wait().await.unwrap().text(), "Done.");
}

#[tokio::test(start_paused = true)]
async fn a_client_without_the_extension_gets_a_plain_call_where_the_tool_allows_it() {
    let (server, signals) = shop(Tasks::new());
    let server = server.tool(Tool::new("long", || async { "" }).task_only()).build().unwrap();
    // A legacy client cannot be given a task, whatever it declares.
    for builder in [host(), follower().protocol_versions(ProtocolVersion::LATEST_LEGACY)] {
        let client = builder.connect(server.clone()).await.unwrap();
        signals.finish.notify_one();
        let started = TaskHandle::start(&client, client.call_tool("work", ())).await.unwrap();
        assert!(matches!(started, Launched::Done(result) if result.text() == "Done."));

        let error = refusal(client.call_tool("long", ()).await);
        assert_eq!(error.code, ErrorCode::MISSING_CAPABILITY);
        assert_eq!(
            error.detail("requiredCapabilities"),
            Some(&json!({ "extensions": { ID: {} } }))
        );
        let heading = "Client did not declare the 'io.modelcontextprotocol/tasks' extension \
                       capability required by tool '…'";
        documented(PAGE, heading, error);
    }
}

#[tokio::test(start_paused = true)]
async fn bad_arguments_fail_the_call_and_make_no_task() {
    let client = connect(shop(Tasks::new()).0).await;
    let call = client.call_tool("work", json!({ "speed": 1 }));
    let started = TaskHandle::start(&client, call).await.unwrap();
    assert!(matches!(started, Launched::Done(result) if result.failed()));
}

#[tokio::test(start_paused = true)]
async fn a_tools_failure_completes_a_task_and_a_protocol_error_fails_it() {
    let fails = Tool::new("fails", || async { Err::<(), _>(ToolError::new("No.")) });
    let panics = Tool::new("panics", || async { None::<String>.ok_or(()).map_err(drop).unwrap() });
    let breaks = Tool::new("breaks", || async { Err::<(), _>(ErrorObject::invalid_request("No")) });
    let by_hand = Tool::new("by_hand", || async {
        compere::server::Step::<String>::Ask(InputRequired::new().request_state("x"))
    });
    let tools = [fails, panics, breaks, by_hand];
    let server = tools.into_iter().fold(shop(Tasks::new()).0, |shop, tool| shop.tool(tool.task()));
    let client = connect(server).await;

    for (tool, text) in [("fails", "fails: No."), ("panics", "panics")] {
        let task = start(&client, tool).await;
        assert_eq!(task.wait().await.unwrap().text(), format!("Error executing tool {text}"));
        assert_eq!(task.get().await.unwrap().status, TaskStatus::Completed);
    }
    let failed = until_status(&start(&client, "breaks").await, TaskStatus::Failed).await;
    assert_eq!((failed.error, failed.result), (Some(ErrorObject::invalid_request("No")), None));
    let error = refusal(client.call_tool("by_hand", ()).await);
    assert!(error.message.starts_with("A task cannot return `InputRequired`"));
}

#[tokio::test(start_paused = true)]
async fn cancelling_stops_the_body_and_leaves_an_ended_task_as_it_is() {
    let (server, signals) = shop(Tasks::new());
    let client = connect(server).await;
    let task = start(&client, "work").await;
    until(&task, |state| state.status_message.is_some()).await;
    task.cancel().await.unwrap();
    signals.stopped.notified().await;
    documented(PAGE, "The task was cancelled before it was done", task.wait().await.unwrap_err());

    let task = start(&client, "work").await;
    signals.finish.notify_one();
    let done = until_status(&task, TaskStatus::Completed).await;
    task.cancel().await.unwrap();
    assert_eq!(task.get().await.unwrap().result, done.result);
}

#[tokio::test(start_paused = true)]
async fn a_task_lives_for_its_ttl_and_is_then_stopped_and_forgotten() {
    let (server, signals) = shop(Tasks::new().ttl(600 * SECOND));
    let task = start(&connect(server).await, "work").await;
    tokio::time::sleep(599 * SECOND).await;
    assert_eq!(task.get().await.unwrap().status, TaskStatus::Working);

    signals.stopped.notified().await;
    documented(PAGE, "Task not found: …", refusal(task.get().await));
}

#[tokio::test(start_paused = true)]
async fn another_callers_task_looks_like_one_that_never_was() {
    let server = shop(Tasks::new()).0.build().unwrap();
    let owner = connect_as("owner", &server).await;
    let task = start(&owner, "work").await;
    let never = refusal(TaskHandle::new(&owner, "0".repeat(32)).get().await);
    assert_eq!(never.code, ErrorCode::INVALID_PARAMS);
    assert_eq!(refusal(TaskHandle::new(&owner, "a\r\n*").get().await), never);

    let anonymous = follower().connect(server.clone()).await.unwrap();
    for client in [connect_as("other", &server).await, anonymous] {
        let taken = TaskHandle::new(&client, task.id());
        assert_eq!(refusal(taken.get().await), never);
        assert_eq!(refusal(taken.cancel().await), never);
        assert_eq!(refusal(taken.answer(InputResponses::new()).await), never);
        assert!(taken.watch().next().await.unwrap().is_err());
    }
    let again = TaskHandle::new(&connect_as("owner", &server).await, task.id());
    assert_eq!(again.get().await.unwrap().status, TaskStatus::Working);
}

#[tokio::test(start_paused = true)]
async fn every_bit_of_an_id_varies() {
    let (client, mut ids) = (connect(shop(Tasks::new()).0).await, HashSet::new());
    for _ in 0..64 {
        assert!(ids.insert(u128::from_str_radix(start(&client, "work").await.id(), 16).unwrap()));
    }
    assert_eq!(ids.iter().fold(0, |any, id| any | id), u128::MAX);
    assert_eq!(ids.iter().fold(u128::MAX, |all, id| all & id), 0);
}

#[tokio::test(start_paused = true)]
async fn past_max_running_a_call_is_refused_until_a_task_ends() {
    let (server, signals) = shop(Tasks::new().max_running(1));
    let client = connect(server).await;
    let first = start(&client, "work").await;
    let error = refusal(client.call_tool("work", ()).await);
    assert!(error.message.contains("`max_running`"));
    documented(PAGE, "Too many running tasks: …", error);

    signals.finish.notify_one();
    first.wait().await.unwrap();
    assert_ne!(start(&client, "work").await.id(), first.id());
}

#[tokio::test(start_paused = true)]
async fn a_full_store_refuses_a_task_before_its_body_and_fails_one_whose_result_is_too_large() {
    let (server, signals) = shop(Tasks::new());
    let large = Tool::new("large", || async { "x".repeat(1 << 20) }).task();
    let server = server.tool(large).memory_budget(1 << 20).build().unwrap();
    let client = Client::builder("host", "1.0").extension(TasksClient::new());
    let client = client.connect(server.clone()).await.unwrap();

    let lost = refusal(client.call_tool("large", ()).await);
    documented(PAGE, "The task ran, but its result could not be kept. …", lost);
    signals.finish.notify_one();
    let mut others = server.budget().charge_to(None);
    others.resize(900 << 10);
    let full = refusal(client.call_tool("work", ()).await);
    assert!(full.message.contains("`memory_budget`"));
    documented(PAGE, "The task was not started. …", full);

    // The signal is still there to be taken, so the refused call's body did not run.
    drop(others);
    assert_eq!(client.call_tool("work", ()).await.unwrap().text(), "Done.");
}

#[test]
fn build_refuses_a_task_without_the_extension_and_a_time_of_zero() {
    let alone = Server::builder("shop", "1.0").tool(Tool::new("x", || async {}).task()).build();
    let heading = "… it needs the extension 'io.modelcontextprotocol/tasks'…";
    documented(PAGE, heading, alone.unwrap_err());

    let tasks = Tasks::new().lease(Duration::ZERO).ttl(Duration::MAX);
    assert_eq!(shop(tasks).0.build().unwrap_err().faults().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_tasks_and_fails_those_that_it_must_stop() {
    let (server, signals) = shop(Tasks::new());
    let server = server.build().unwrap();
    let client = follower().connect(server.clone()).await.unwrap();
    let tasks = [start(&client, "work").await, start(&client, "work").await];

    let endpoint = compere::server::Endpoint::new(server);
    tokio::join!(endpoint.shut_down(10 * SECOND, async {}), async {
        tokio::time::sleep(5 * SECOND).await;
        signals.finish.notify_one();
    });
    let mut outcomes = Vec::new();
    for task in &tasks {
        let task = task.get().await.unwrap();
        outcomes.push((task.status, task.error.map(|error| error.message)));
    }
    assert!(outcomes.contains(&(TaskStatus::Completed, None)), "{outcomes:?}");
    let stopped = "The server that ran this task stopped before it was done. Some of its work may have happened.";
    assert!(outcomes.contains(&(TaskStatus::Failed, Some(stopped.into()))), "{outcomes:?}");
    signals.stopped.notified().await;
}

#[tokio::test]
async fn a_task_at_a_question_is_not_running_and_gives_way_after_one_that_was_fetched() {
    let asks =
        Tool::new(
            "asks",
            |task: CurrentTask| async move { task.ask().confirm("sure", "Sure?").await },
        );
    let quick = Tool::new("quick", || async { "x".repeat(300_000) });
    let server = Server::builder("shop", "1.0").extension(Tasks::new().max_running(1));
    let server = server.memory_budget(1 << 20).tool(asks.task()).tool(quick.task());
    let server = server.build().unwrap();
    let client = follower().capabilities(|all| all.with(&["elicitation"]));
    let client = client.connect(server.clone()).await.unwrap();
    let waiting = start(&client, "asks").await;
    until_status(&waiting, TaskStatus::InputRequired).await;
    let fetched = start(&client, "quick").await;
    until_status(&fetched, TaskStatus::Completed).await;
    fetched.get().await.unwrap();

    let take = |bytes| server.budget().charge_to(None).try_resize(bytes);
    take(700_000).unwrap();
    assert!(fetched.get().await.unwrap_err().to_string().contains("Task not found"));
    assert_eq!(waiting.get().await.unwrap().status, TaskStatus::InputRequired);
    take(900_000).unwrap();
    until_status(&waiting, TaskStatus::Failed).await;
}
