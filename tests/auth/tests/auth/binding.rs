//! What belongs to one caller stays theirs, through a refresh, and no longer than their token.

use std::time::Duration;

use compere::client::{Error, HttpTransport, Round};
use compere::types::{Change, InputResponses, ProtocolVersion, SubscriptionFilter};
use compere::{Ask, Client, Principal, Server, ToolError, tool};
use compere_ext_tasks::{AsTask, Launched, TaskHandle, Tasks, TasksClient};
use http::Method;
use serde_json::json;

use crate::support::*;

#[test]
fn a_principal_is_its_issuer_and_subject() {
    let user = Principal::issued("https://a.example", "x#y");
    assert_eq!((user.issuer(), user.subject()), (Some("https://a.example"), "x#y"));
    assert_ne!(user, Principal::issued("https://b.example", "x#y"));
    assert_ne!(user, Principal::issued("https://a.example#x", "y"));
    assert_eq!((Principal::new("job").issuer(), Principal::new("job").subject()), (None, "job"));
}

#[tokio::test]
async fn a_session_is_refused_to_another_user_and_survives_a_new_token() {
    let (provider, url) = behind_jwt(notes()).await;
    let id = session(&url, &provider.jwt(&url, json!({})), "2025-11-25").await;
    let in_session = |method: &Method, changes| {
        let body = request("tools/call", json!({ "name": "write" })).to_string();
        let request =
            http().request(method.clone(), &url).header("content-type", "application/json");
        let request =
            request.header("mcp-session-id", &id).bearer_auth(provider.jwt(&url, changes));
        Answer::to(request.body(body))
    };
    for method in [Method::POST, Method::GET, Method::DELETE] {
        assert_eq!(
            in_session(&method, json!({ "sub": "user-2", "scope": "write" })).await.status,
            404
        );
    }
    let stepped_up =
        in_session(&Method::POST, json!({ "scope": "write", "exp": now() + 99 })).await;
    assert_eq!(stepped_up.body["result"]["content"][0]["text"], "Written.");
}

#[tokio::test]
async fn a_session_is_no_substitute_for_a_token_and_a_lost_one_is_no_reason_to_log_in() {
    let (provider, url) = behind_jwt(notes()).await;
    let good = provider.jwt(&url, json!({}));
    let expired = provider.jwt(&url, json!({ "exp": now() - 600 }));
    let id = session(&url, &good, "2025-11-25").await;
    let ping = |id: &str| post(&url, request("ping", json!({}))).header("mcp-session-id", id);
    for (sent, status) in [
        (ping(&id), 401),
        (ping(&id).bearer_auth(&expired), 401),
        (ping("lost").bearer_auth(&good), 404),
        (ping(&id).bearer_auth(&good), 200),
    ] {
        let answer = Answer::to(sent).await;
        assert_eq!(answer.status, status);
        assert_eq!(answer.headers.contains_key("www-authenticate"), status == 401);
    }
}

async fn sure(ask: Ask) -> Result<(), ToolError> {
    ask.confirm("sure", "Ship it?").await
}

/// Asks first.
#[tool(resolver = sure)]
async fn ship() -> &'static str {
    "Shipped."
}

#[tokio::test]
async fn sealed_state_is_refused_to_another_user_and_survives_a_new_token() {
    let (provider, url) =
        behind_jwt(Server::builder("shop", "1").tool(ship).build().unwrap()).await;
    let client = async |changes| {
        with_token(&url, &provider.jwt(&url, changes), ProtocolVersion::LATEST).await
    };
    let Round::Paused(paused) =
        client(json!({})).await.call_tool("ship", ()).round().await.unwrap()
    else {
        panic!("it asks first");
    };
    let yes = json!({ "action": "accept", "content": { "confirm": true } });
    let answers = InputResponses::from_iter([("sure".into(), yes)]);
    let stolen = client(json!({ "sub": "user-2" })).await.resume(&paused, answers.clone()).await;
    assert!(stolen.unwrap_err().to_string().contains("requestState"));
    let own = client(json!({ "scope": "more" })).await.resume(&paused, answers).await;
    assert_eq!(own.unwrap().text(), "Shipped.");
}

#[tokio::test]
async fn a_task_is_refused_to_another_user_and_survives_a_new_token() {
    let server = Server::builder("jobs", "1").extension(Tasks::new()).tool(write().task());
    let (provider, url) = behind_jwt(server.build().unwrap()).await;
    let client = async |changes| {
        let transport = HttpTransport::new(&url).bearer(&provider.jwt(&url, changes));
        Client::builder("host", "1").extension(TasksClient::new()).connect(transport).await.unwrap()
    };
    let (reader, writer) = (client(json!({})).await, client(json!({ "scope": "write" })).await);
    let unscoped = TaskHandle::start(&reader, reader.call_tool("write", ())).await;
    assert!(matches!(unscoped, Err(Error::Protocol(error)) if error.required_scopes().is_some()));
    let Ok(Launched::Task(task)) = TaskHandle::start(&writer, writer.call_tool("write", ())).await
    else {
        panic!("it becomes a task");
    };
    let stolen =
        TaskHandle::new(&client(json!({ "sub": "user-2", "scope": "write" })).await, task.id());
    assert!(matches!(stolen.get().await, Err(Error::Protocol(_))));
    assert!(matches!(stolen.cancel().await, Err(Error::Protocol(_))));
    assert_eq!(TaskHandle::new(&reader, task.id()).wait().await.unwrap().text(), "Written.");
}

#[tokio::test]
async fn a_listen_stream_ends_when_its_token_expires() {
    let server = notes();
    let (provider, url) = behind_jwt(server.clone()).await;
    let client = with_token(
        &url,
        &provider.jwt(&url, json!({ "exp": now() + 100 })),
        ProtocolVersion::LATEST,
    )
    .await;
    let mut changes = client.listen(SubscriptionFilter::lists()).await.unwrap();
    skip(Duration::from_secs(60)).await;
    server.publish(Change::Tools);
    assert_eq!(changes.next().await.unwrap().unwrap(), Change::Tools);
    skip(Duration::from_secs(60)).await;
    server.publish(Change::Tools);
    assert!(matches!(changes.next().await, Some(Err(Error::Closed(_)))));
}

#[tokio::test]
async fn a_legacy_stream_ends_when_its_token_expires() {
    let (provider, url) = behind_jwt(notes()).await;
    let token = provider.jwt(&url, json!({ "exp": now() + 100 }));
    let request =
        http().get(&url).header("mcp-session-id", session(&url, &token, "2025-11-25").await);
    let stream = request.bearer_auth(&token).send().await.unwrap();
    assert_eq!(stream.status(), 200);
    skip(Duration::from_secs(101)).await;
    let rest = tokio::time::timeout(Duration::from_secs(20), stream.text()).await;
    assert!(rest.unwrap().is_ok());
}
