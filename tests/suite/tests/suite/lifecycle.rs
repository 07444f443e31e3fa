//! The end of a session, and background work at shutdown.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use compere::server::{Endpoint, ServerBuilder, SessionId};
use compere::types::ErrorCode;
use compere::{Call, Server, Tool};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::support::{LEGACY, Runs, Web, Wire, initialize, modern, request, settles, shop};

const MINUTE: Duration = Duration::from_secs(60);

/// A server whose tool `which` names the caller's session, and the sessions that have ended on it.
fn tracking() -> (ServerBuilder, mpsc::UnboundedReceiver<String>) {
    let (ended, endings) = mpsc::unbounded_channel();
    let which = |call: Call| async move { format!("{:?}", call.session()) };
    let hook = move |session: SessionId| {
        ended.send(format!("{:?}", Some(session))).unwrap();
        async {}
    };
    (Server::builder("t", "1").tool(Tool::new("which", which)).on_session_end(hook), endings)
}

async fn session_of(web: &Web) -> String {
    let answer =
        web.post(request(1, "tools/call", json!({ "name": "which" }))).await.message().await;
    answer["result"]["content"][0]["text"].as_str().unwrap().to_owned()
}

#[tokio::test(start_paused = true)]
async fn the_hook_hears_once_of_each_session_however_it_ends() {
    let (server, mut endings) = tracking();
    let server = server.session_idle_timeout(10 * MINUTE).build().unwrap();
    let web = Web::of(&server);
    let mut ended = async || tokio::time::timeout(20 * MINUTE, endings.recv()).await.ok().flatten();

    let deleted = web.session(LEGACY).await;
    let name = session_of(&deleted).await;
    deleted.send("DELETE", ()).await;
    assert_eq!(ended().await, Some(name));

    let mut names = Vec::new();
    for number in 0..3 {
        names.push(session_of(&web.session(LEGACY).await).await);
        if number == 0 {
            crate::support::make_room(&server);
        }
        sleep(2 * MINUTE).await;
    }
    // The first has made room. The other two expire, with no request to prompt that.
    for name in names {
        assert_eq!(ended().await, Some(name));
    }

    let name = session_of(&web.session(LEGACY).await).await;
    let started = Instant::now();
    drop(web);
    drop(deleted);
    Endpoint::new(server.clone()).shut_down(MINUTE, async {}).await;
    assert_eq!((ended().await, started.elapsed()), (Some(name), Duration::ZERO));
    assert_eq!(ended().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_connection_is_a_session_in_either_era_and_a_modern_post_is_not() {
    let (server, mut endings) = tracking();
    let server = server.build().unwrap();
    let call = || modern(1, "tools/call", json!({ "name": "which" }));
    let alone = Web::of(&server).post_modern(call()).await.message().await;
    assert_eq!(alone["result"]["content"][0]["text"], "None");

    let wire = Wire::to(&server);
    let name = wire.ask(call()).await["result"]["content"][0]["text"].take();
    wire.ask(initialize(LEGACY)).await;
    let legacy = wire.ask(request(2, "tools/call", json!({ "name": "which" }))).await;
    assert_eq!(legacy["result"]["content"][0]["text"], name);
    wire.close().await;
    assert_eq!(settles(endings.recv()).await.unwrap(), name);
}

/// Starts work that takes `length` once a shutdown has started, and gives what it has noted.
fn start_work(server: &Server, length: Duration) -> Arc<Mutex<Vec<&'static str>>> {
    let notes = Arc::new(Mutex::new(Vec::new()));
    let shared = notes.clone();
    server.spawn(|shutdown| async move {
        let note = |text| shared.lock().unwrap().push(text);
        shutdown.started().await;
        note("told");
        tokio::select! {
            () = sleep(length) => return note("finished"),
            () = shutdown.time_is_up() => note("out of time"),
        }
        sleep(MINUTE).await;
        note("never dropped");
    });
    notes
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_background_work_and_drops_what_outlasts_it() {
    let server = Server::builder("t", "1").build().unwrap();
    let (short, long) = (start_work(&server, MINUTE), start_work(&server, 3 * MINUTE));
    let started = Instant::now();
    compere::http::service(server.clone()).drain_within(2 * MINUTE).await;
    assert_eq!(started.elapsed().as_secs(), 121);
    sleep(2 * MINUTE).await;
    assert_eq!(*short.lock().unwrap(), ["told", "finished"]);
    assert_eq!(*long.lock().unwrap(), ["told", "out of time"]);

    let later = start_work(&server, MINUTE);
    sleep(MINUTE).await;
    assert!(later.lock().unwrap().is_empty(), "a server can be served again");
}

#[tokio::test(start_paused = true)]
async fn background_work_is_stopped_only_with_the_last_transport() {
    let server = Server::builder("t", "1").build().unwrap();
    let notes = start_work(&server, Duration::from_secs(1));
    let _in_process = compere::Client::connect(server.clone()).await.unwrap();
    let [first, last] = [(); 2].map(|()| compere::http::service(server.clone()));
    first.drain().await;
    assert!(notes.lock().unwrap().is_empty());
    last.drain().await;
    assert_eq!(*notes.lock().unwrap(), ["told", "finished"]);
}

#[tokio::test(start_paused = true)]
async fn at_shutdown_a_connection_answers_what_it_has_and_closes() {
    let gate = crate::support::Gate::default();
    let endpoint = Endpoint::new(crate::support::demo(&gate).build().unwrap());
    let (wire, far) = Wire::new();
    let serving = tokio::spawn(endpoint.connect(Default::default()).serve(far));
    wire.ask(modern("stream", "subscriptions/listen", json!({ "notifications": {} }))).await;
    wire.send(modern("call", "tools/call", json!({ "name": "wait" }))).await;
    gate.reached.take().await;

    let started = Instant::now();
    tokio::join!(endpoint.shut_down(MINUTE, async { serving.await.unwrap().unwrap() }), async {
        assert_eq!(wire.receive().await["id"], "stream");
        assert_eq!(wire.receive().await["method"], "notifications/cancelled");
        sleep(MINUTE / 2).await;
        gate.open.give();
        assert_eq!(wire.receive().await["result"]["content"][0]["text"], "passed");
        assert_eq!(wire.line().await, None);
    });
    assert_eq!(started.elapsed(), MINUTE / 2);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_outlasts_a_shutdown_is_answered_and_its_sessions_hook_runs() {
    let (server, mut endings) = tracking();
    let server = server.tool(Tool::new("hang", std::future::pending::<String>)).build().unwrap();
    let endpoint = Endpoint::new(server);
    let (wire, far) = Wire::new();
    let serving = tokio::spawn(endpoint.connect(Default::default()).serve(far));
    wire.send(modern(1, "tools/call", json!({ "name": "hang" }))).await;
    sleep(MINUTE).await;

    endpoint.shut_down(MINUTE, async { serving.await.unwrap().unwrap() }).await;
    assert!(endings.try_recv().is_ok());
    assert_eq!(wire.receive().await["error"]["code"], ErrorCode::INTERNAL_ERROR.0);
}

#[tokio::test(start_paused = true)]
async fn an_open_legacy_question_does_not_hold_up_a_shutdown() {
    let runs = Runs::default();
    let server = shop(&runs).build().unwrap();
    let web = Web::of(&server).session(LEGACY).await;
    let mut answer = web.post(request(1, "tools/call", json!({ "name": "buy" }))).await;
    assert_eq!(answer.message().await["method"], "elicitation/create");
    drop(web);

    let started = Instant::now();
    let endpoint = Endpoint::new(server);
    tokio::join!(endpoint.shut_down(MINUTE, async {}), async {
        assert_eq!(answer.message().await["method"], "notifications/cancelled");
        assert_eq!(answer.message().await["error"]["code"], ErrorCode::INTERNAL_ERROR.0);
    });
    assert_eq!((started.elapsed(), runs.count()), (Duration::ZERO, 0));
}
