//! Questions before a task is made, and in its midst.

use std::sync::atomic::{AtomicUsize, Ordering};

use compere::types::{ElicitResult, ErrorCode, InputKind, InputResponses};
use compere::{Ask, JsonSchema, Resolved, Tool, ToolError, schemars};
use compere_ext_tasks::CurrentTask;
use serde::Deserialize;

use super::*;
use crate::support::refusal;

#[derive(Deserialize, JsonSchema)]
struct Address {
    street: String,
    #[schemars(range(min = 1))]
    number: u32,
}

async fn price(ask: Ask) -> Result<u32, ToolError> {
    ask.confirm("pay", "Pay 40?").await.map(|()| 40)
}

/// Asks before it starts, and twice under one key afterwards.
#[tool(resolver = price)]
async fn order(
    Resolved(price): Resolved<u32>,
    State(runs): State<Arc<AtomicUsize>>,
    #[extract] task: CurrentTask,
) -> Result<String, ToolError> {
    runs.fetch_add(1, Ordering::SeqCst);
    for parcel in 1..=2 {
        task.ask().confirm("send", format!("Send parcel {parcel}?")).await?;
    }
    Ok(format!("Paid {price}."))
}

/// Asks two things at once.
#[tool]
async fn ship(#[extract] task: CurrentTask) -> Result<String, ToolError> {
    let (to, ()) = tokio::try_join!(
        task.form::<Address>().ask("address", "Where to?"),
        task.ask().confirm("rush", "Rush it?"),
    )?;
    Ok(format!("{} {}", to.number, to.street))
}

fn asker(answer: impl Fn(&str) -> ElicitResult + Send + Sync + 'static) -> ClientBuilder {
    follower().on_elicitation(move |asked| std::future::ready(Ok(answer(&asked.message))))
}

fn yes() -> ElicitResult {
    ElicitResult::accept(json!({ "confirm": true }))
}

fn answers(key: &str, content: Value) -> InputResponses {
    InputResponses::from_iter([(key.into(), json!(ElicitResult::accept(content)))])
}

fn keys(task: &Task) -> Vec<&str> {
    task.input_requests.iter().flatten().map(|(key, _)| key.as_str()).collect()
}

fn shipping() -> Server {
    shop(Tasks::new()).0.tool(ship().task()).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_resolver_finishes_first_and_the_body_runs_once_through_its_own_questions() {
    let (runs, asked) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let server = shop(Tasks::new()).0.state(runs.clone()).tool(order().task()).build().unwrap();
    let counter = asked.clone();
    let client = asker(move |_| (counter.fetch_add(1, Ordering::SeqCst), yes()).1);
    let client = client.connect(server).await.unwrap();

    let task = start(&client, "order").await;
    assert_eq!(asked.load(Ordering::SeqCst), 1);
    assert_eq!(task.wait().await.unwrap().text(), "Paid 40.");
    assert_eq!((asked.load(Ordering::SeqCst), runs.load(Ordering::SeqCst)), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn answers_may_come_one_by_one_and_a_bad_one_is_asked_for_again_under_a_new_key() {
    let client = asker(|_| yes()).connect(shipping()).await.unwrap();
    let task = start(&client, "ship").await;
    let both = until(&task, |state| keys(state).len() == 2).await;
    assert_eq!(keys(&both), ["1-address", "2-rush"]);

    task.answer(answers("never-asked", json!({}))).await.unwrap();
    task.answer(answers("2-rush", json!({ "confirm": true }))).await.unwrap();
    task.answer(answers("2-rush", json!({ "confirm": false }))).await.unwrap();
    let state = task.get().await.unwrap();
    assert_eq!((state.status, keys(&state)), (TaskStatus::InputRequired, vec!["1-address"]));

    task.answer(answers("1-address", json!({ "street": "Mill Lane", "number": 0 }))).await.unwrap();
    until(&task, |state| keys(state) == ["3-address"]).await;
    let again = task.get().await.unwrap().input_requests.unwrap().remove("3-address").unwrap();
    let InputKind::Elicit(again) = again.kind else { panic!("expected a form") };
    assert!(again.message.contains("The last answer was not valid: number"));
    let form = again.requested_schema.unwrap();
    assert!(form.properties.0.iter().map(|(name, _)| name).eq(["street", "number"]));

    task.answer(answers("3-address", json!({ "street": "Mill Lane", "number": 4 }))).await.unwrap();
    assert_eq!(task.wait().await.unwrap().text(), "4 Mill Lane");
}

#[tokio::test(start_paused = true)]
async fn a_decline_ends_the_body_and_does_not_claim_that_nothing_was_done() {
    let answer =
        |message: &str| if message == "Rush it?" { yes() } else { ElicitResult::decline() };
    let client = asker(answer).connect(shipping()).await.unwrap();
    assert_eq!(
        client.call_tool("ship", ()).await.unwrap().text(),
        "Error executing tool ship: The user declined the question 'address'. The work stopped there."
    );
}

#[tokio::test(start_paused = true)]
async fn answers_that_are_never_valid_end_the_task() {
    let client = asker(|_| yes()).connect(shipping()).await.unwrap();
    assert!(refusal(client.call_tool("ship", ()).await).message.contains("`max_rounds`"));
}

#[tokio::test(start_paused = true)]
async fn a_question_that_cannot_reach_the_client_is_refused() {
    let no_tasks = host().on_elicitation(|_| async { Ok(yes()) });
    for (client, lacks) in [(follower(), "elicitation"), (no_tasks, "extensions")] {
        let error = refusal(client.connect(shipping()).await.unwrap().call_tool("ship", ()).await);
        assert_eq!(error.code, ErrorCode::MISSING_CAPABILITY);
        assert!(error.detail("requiredCapabilities").unwrap().get(lacks).is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_that_the_body_gives_up_is_withdrawn() {
    let impatient = Tool::new("impatient", |task: CurrentTask| async move {
        let _ = tokio::time::timeout(5 * SECOND, task.ask().confirm("go", "Go?")).await;
        std::future::pending::<()>().await;
    });
    let server = shop(Tasks::new()).0.tool(impatient.task()).build().unwrap();
    let task = start(&asker(|_| yes()).connect(server).await.unwrap(), "impatient").await;
    until_status(&task, TaskStatus::InputRequired).await;
    assert_eq!(until_status(&task, TaskStatus::Working).await.input_requests, None);
}

#[tokio::test(start_paused = true)]
async fn the_clock_stops_while_a_person_answers() {
    let slow = follower().total_timeout(10 * SECOND).on_elicitation(|_| async {
        tokio::time::sleep(60 * SECOND).await;
        Ok(ElicitResult::accept(json!({ "confirm": true, "street": "Quay", "number": 1 })))
    });
    let client = slow.connect(shipping()).await.unwrap();
    assert_eq!(client.call_tool("ship", ()).await.unwrap().text(), "1 Quay");
}
