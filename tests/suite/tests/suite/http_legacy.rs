//! Raw HTTP to our service from a legacy client: sessions, streams and their resumption.

use std::time::Duration;

use compere::types::Change;
use compere::types::ProtocolVersion::{V2024_11_05, V2025_03_26, V2025_06_18};
use compere::types::jsonrpc::Limits;
use compere::{Server, Tool};
use serde_json::{Value, json};
use tokio::time::{Instant, advance};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

fn call(name: &str, arguments: Value) -> Value {
    request(
        1,
        "tools/call",
        json!({ "name": name, "arguments": arguments, "_meta": { "progressToken": 1 } }),
    )
}

fn wait() -> Value {
    call("wait", json!({}))
}

async fn ping(session: &Web) -> u16 {
    session.post(request(1, "ping", json!({}))).await.status
}

#[tokio::test]
async fn a_session_lasts_from_initialize_to_delete() {
    let gate = Gate::default();
    let session = Web::start(demo(&gate)).session(LEGACY).await;
    let mut told = session.post(notification("initialized", json!({}))).await;
    assert_eq!((told.status, told.chunk().await), (202, None));
    assert_eq!(ping(&session.without("mcp-protocol-version")).await, 200);
    assert_eq!(ping(&session.header("mcp-protocol-version", "1999-01-01")).await, 400);
    assert_eq!(ping(&session.without("mcp-session-id")).await, 400);

    let (mut changes, _call) = (session.get().await, session.post(wait()).await);
    assert_eq!(session.send("DELETE", ()).await.status, 200);
    settles(gate.abandoned.take()).await;
    assert_eq!(changes.event().await, None);
    for gone in [session.clone(), session.header("mcp-session-id", "never")] {
        assert_eq!(gone.post(wait()).await.refusal().await, (404, -32600));
        assert_eq!((gone.get().await.status, gone.send("DELETE", ()).await.status), (404, 404));
    }
}

#[tokio::test]
async fn a_session_does_not_exist_for_another_principal() {
    let session = Web::start(demo(&Gate::default())).as_user(Some("user-1")).session(LEGACY).await;
    for other in [session.as_user(Some("user-2")), session.as_user(None)] {
        assert_eq!(
            [ping(&other).await, other.get().await.status, other.send("DELETE", ()).await.status],
            [404; 3]
        );
    }
    assert_eq!(ping(&session).await, 200);
}

#[tokio::test(start_paused = true)]
async fn a_session_is_not_idle_during_a_call_or_a_stream() {
    let slow = Tool::new("slow", || tokio::time::sleep(Duration::from_secs(10)));
    let web =
        Web::start(demo(&Gate::default()).tool(slow).session_idle_timeout(Duration::from_secs(5)));
    let (listening, calling) = (web.session(LEGACY).await, web.session(LEGACY).await);
    let _stream = listening.get().await;
    assert_eq!(calling.post(call("slow", json!({}))).await.status, 200);
    assert_eq!((ping(&listening).await, ping(&calling).await), (200, 200));
}

#[tokio::test]
async fn posts_that_share_an_id_get_their_own_answers_and_cannot_be_cancelled() {
    let gate = Gate::default();
    let session = Web::start(demo(&gate).limits(Limits::default().max_calls_in_flight(3)))
        .session(LEGACY)
        .await;
    let slow = [session.post(wait()).await, session.post(wait()).await];
    assert_has(session.post(call("echo", json!({ "text": "mine" }))).await.message().await, "mine");
    session.post(notification("cancelled", json!({ "requestId": 1 }))).await;
    let third = session.post(wait()).await;
    assert_has(session.post(wait()).await.error_text().await, "max_calls_in_flight");

    (0..3).for_each(|_| gate.open.give());
    for mut answer in slow.into_iter().chain([third]) {
        answer.message().await;
        answer.message().await;
        assert_has(answer.message().await, "passed");
    }
}

#[tokio::test]
async fn a_call_goes_on_after_a_disconnect_and_its_stream_resumes() {
    for version in [V2025_03_26, LEGACY] {
        let gate = Gate::default();
        let web = Web::start(demo(&gate));
        let session = web.session(version).await;
        let (id, first) = session.post(wait()).await.event().await.unwrap();
        assert_eq!(first["params"]["progress"], 1.0);
        gate.open.give();
        settles(gate.passed.take()).await;

        assert_eq!(web.session(version).await.header("last-event-id", &id).get().await.status, 400);
        let mut rest = session.header("last-event-id", &id).get().await;
        assert_eq!(rest.message().await["params"]["progress"], 2.0);
        assert_has(rest.message().await, "passed");
        assert_eq!(rest.event().await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_client_left_is_stopped_at_its_deadline() {
    for is_streaming in [true, false] {
        let gate = Gate::default();
        let accept = if is_streaming { "*/*" } else { "application/json" };
        let session = Web::start(demo(&gate)).session(LEGACY).await.header("accept", accept);
        drop(tokio::time::timeout(Duration::from_secs(1), session.post(wait())).await);
        tokio::time::timeout(HOUR - Duration::from_secs(1), gate.abandoned.take())
            .await
            .unwrap_err();
        settles(gate.abandoned.take()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_finished_stream_is_kept_only_within_its_time_and_size() {
    for (is_room_needed, wait_for) in [(true, 0), (false, 301)] {
        let gate = Gate::default();
        gate.open.give();
        let server = demo(&gate).build().unwrap();
        let session = Web::of(&server).session(LEGACY).await;
        let _keeps_the_session = session.get().await;
        let mut answer = session.post(wait()).await;
        let (id, _) = answer.event().await.unwrap();
        while answer.event().await.is_some() {}
        advance(Duration::from_secs(wait_for)).await;
        if is_room_needed {
            crate::support::make_room(&server);
        }
        assert_has(
            session.header("last-event-id", &id).get().await.error_text().await,
            "Cannot resume",
        );
    }
}

#[tokio::test]
async fn only_2025_11_25_is_primed_and_can_be_told_to_poll() {
    for (version, polls) in [(V2025_06_18, false), (LEGACY, true)] {
        let gate = Gate::default();
        let session = Web::start(demo(&gate)).session(version).await;
        let mut answer = session.post(call("wait", json!({ "release": true }))).await;
        let opening = answer.chunk().await.unwrap();
        assert_eq!((opening.contains("data: \n"), opening.contains("retry: ")), (polls, polls));
        answer.message().await;
        if !polls {
            gate.open.give();
        }
        assert_eq!(answer.event().await.is_none(), polls);
    }
}

#[tokio::test]
async fn changes_that_a_client_missed_are_replayed_on_its_get_stream() {
    let server = Server::builder("s", "1").dynamic().build().unwrap();
    let session = Web::of(&server).session(LEGACY).await;
    let mut stream = session.get().await;
    server.publish(Change::Tools);
    let (id, _) = stream.event().await.unwrap();
    drop(stream);
    server.publish(Change::Prompts);
    let mut resumed = session.header("last-event-id", &id).get().await;
    assert_eq!(resumed.message().await["method"], "notifications/prompts/list_changed");
}

#[tokio::test]
async fn a_batch_is_answered_as_one_array_on_2025_03_26_alone() {
    let web = Web::start(demo(&Gate::default()));
    let told = notification("initialized", json!({}));
    let batch = json!([request(1, "ping", json!({})), told, initialize(V2025_03_26)]);
    let session = web.session(V2025_03_26).await;
    let answers = session.post(&batch).await.message().await;
    let mut outcomes = Vec::from_iter(
        answers
            .as_array()
            .unwrap()
            .iter()
            .map(|one| (one["id"].to_string(), one.get("result").is_some())),
    );
    outcomes.sort();
    assert_eq!(outcomes, [(r#""hello""#.into(), false), ("1".into(), true)]);
    assert_eq!(session.post(json!([told])).await.status, 202);
    assert_eq!(web.session(V2025_06_18).await.post(batch).await.refusal().await, (400, -32600));
}

#[tokio::test]
async fn only_its_own_session_can_answer_a_question() {
    let web = Web::start(shop(&Runs::default()));
    let (session, other) = (web.session(LEGACY).await, web.session(LEGACY).await);
    let mut stream = session.post(call("buy", json!({}))).await;
    let question = stream.message().await;
    other.post(result_for(&question, json!(yes()))).await;
    assert_eq!(
        session.post(result_for(&question, json!({ "action": "decline" }))).await.status,
        202
    );
    assert_has(stream.message().await, "declined");
}

#[tokio::test]
async fn an_answer_that_cannot_be_read_still_settles_its_call() {
    let session = Web::start(shop(&Runs::default())).session(LEGACY).await;
    let mut stream = session.post(call("buy", json!({}))).await;
    session
        .post(json!({ "jsonrpc": "2.0", "id": stream.message().await["id"], "error": "no" }))
        .await;
    assert_has(stream.message().await, "The client did not answer");
}

#[tokio::test]
async fn a_sessionless_server_keeps_nothing_and_promises_nothing() {
    let web = Web::with(demo(&Gate::default()), |http| http.sessionless());
    let mut hello = web.post(initialize(LEGACY)).await;
    assert!(!hello.headers.contains_key("mcp-session-id"));
    assert_eq!(
        hello.message().await["result"]["capabilities"],
        json!({ "tools": {}, "resources": {} })
    );
    assert_has(web.post(call("echo", json!({ "text": "served" }))).await.message().await, "served");
    assert_eq!(web.header("mcp-session-id", "any").get().await.status, 405);
    assert_has(
        web.post(request(1, "resources/subscribe", json!({ "uri": "a:b" })))
            .await
            .error_text()
            .await,
        "keeps no state",
    );
}

#[tokio::test]
async fn asking_without_a_back_channel_fails_and_the_log_names_the_setting() {
    let (logs, runs) = (Logs::start(), Runs::default());
    for (web, setting) in [
        (Web::with(shop(&runs), |http| http.sessionless()), "`sessionless`"),
        (Web::with(shop(&runs), |http| http.json_only()).session(LEGACY).await, "`json_only`"),
        (
            Web::start(shop(&runs)).session(LEGACY).await.header("accept", "application/json"),
            "`Accept`",
        ),
    ] {
        assert_has(
            web.post(call("buy", json!({}))).await.error_text().await,
            "has no back-channel",
        );
        assert_has(logs.take(), setting);
    }
    assert_eq!(runs.count(), 0);
}

#[tokio::test]
async fn the_old_sse_transport_is_opt_in_and_its_session_lives_with_its_stream() {
    assert_eq!(Web::start(demo(&Gate::default())).get().await.status, 405);

    let web = Web::with(demo(&Gate::default()), |http| http.old_sse());
    let mut stream = web.get().await;
    let opening = stream.chunk().await.unwrap();
    let query = opening.strip_prefix("event: endpoint\ndata: ?").expect("the endpoint is relative");
    let posts = web.at(&format!("/mcp?{}", query.trim()));
    assert_eq!(posts.post(initialize(V2024_11_05)).await.status, 202);
    assert_eq!(stream.message().await["result"]["protocolVersion"], "2024-11-05");
    assert_eq!(ping(&posts.as_user(Some("user-2"))).await, 404);
    drop(stream);
    assert_eq!(ping(&posts).await, 404);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_get_stream_is_not_buffered_and_gets_a_comment_every_15_seconds() {
    let session = Web::start(demo(&Gate::default())).session(V2025_06_18).await;
    let mut stream = session.get().await;
    assert_eq!(stream.headers["x-accel-buffering"], "no");
    let _opening = stream.chunk().await.unwrap();
    for _ in 0..3 {
        let since = Instant::now();
        assert_eq!(stream.chunk().await.unwrap(), ":\n\n");
        assert_eq!(since.elapsed().as_secs(), 15);
    }
}

#[tokio::test]
async fn a_repeated_session_or_version_header_is_refused() {
    let web = Web::start(demo(&Gate::default()));
    let hello = web.post(initialize(LEGACY)).await;
    let id = hello.headers["mcp-session-id"].to_str().unwrap();
    let session = web.header("mcp-session-id", id).header("mcp-protocol-version", LEGACY.as_str());
    for (name, value) in [("mcp-session-id", id), ("mcp-protocol-version", LEGACY.as_str())] {
        let twice = session.repeat(name, value);
        assert_eq!(
            [ping(&twice).await, twice.get().await.status, twice.send("DELETE", ()).await.status],
            [400; 3],
            "{name}"
        );
    }
    assert_eq!(ping(&session).await, 200);
}
