//! Tests of a method alone, of the server in process, and of the whole HTTP app.

use std::path::Path;
use std::sync::Arc;

use compere::client::{Error as ClientError, reqwest};
use compere::layers::Audit;
use compere::tasks::TasksClient;
use compere::types::{Change, SubscriptionFilter};
use compere::{Principal, Server};
use compere_testing::{
    Caller, ProtocolVersion, Script, TestApp, TestClient, connect, every_revision,
};
use serde_json::{Value, json};

use crate::app::{app, server};
use crate::error::Error;
use crate::issues::{Export, Tracker};
use crate::store::{Issue, Store};

/// A store in memory, where acme has the issues 1 to `count`.
fn store(count: u32) -> Store {
    let store = Store::open(Path::new(":memory:")).unwrap();
    store.set_keys(&[("acme", "acme-key"), ("globex", "globex-key")]).unwrap();
    for number in 1..=count {
        store.create("acme", &format!("Issue {number}"), "2026-03-01".parse().ok()).unwrap();
    }
    store
}

fn in_process(count: u32) -> Server {
    server(Arc::new(Tracker { store: store(count) }), Audit::new(|_| {})).unwrap()
}

fn as_tenant(server: &Server, tenant: &str) -> Caller {
    Caller::of(server).principal(Principal::new(tenant))
}

async fn call(client: &TestClient, tool: &str, arguments: Value) -> Issue {
    client.call_tool(tool, arguments).await.unwrap().into_result().unwrap().json().unwrap()
}

#[test]
fn a_method_can_be_called_with_no_client() {
    let tracker = Tracker { store: store(1) };
    let server = Server::builder("test", "1.0").build().unwrap();
    assert_eq!(tracker.get_issue(1, server.tenant("acme")).unwrap().0.title, "Issue 1");
    assert!(matches!(tracker.get_issue(1, server.tenant("globex")), Err(Error::NoIssue(1))));
}

#[tokio::test]
async fn a_due_date_is_kept_when_absent_and_cleared_by_null() {
    every_revision(async |version| {
        let acme = connect(as_tenant(&in_process(1), "acme"), version).await;
        let renamed = call(&acme, "update_issue", json!({ "id": 1, "title": "Paint" })).await;
        assert!(renamed.due.is_some());
        let cleared = call(&acme, "update_issue", json!({ "id": 1, "due": null })).await;
        assert_eq!(cleared, Issue { id: 1, title: "Paint".into(), due: None });
    })
    .await;
}

#[tokio::test]
async fn a_tenant_neither_sees_nor_hears_of_the_issues_of_another() {
    every_revision(async |version| {
        let server = in_process(1);
        let acme = connect(as_tenant(&server, "acme"), version).await;
        let globex = connect(as_tenant(&server, "globex"), version).await;
        let refused = globex.call_tool("get_issue", json!({ "id": 1 })).await.unwrap();
        assert_eq!(refused.text(), "Error executing tool get_issue: There is no issue 1.");
        assert!(globex.list_resources().await.unwrap().is_empty());

        let filter = SubscriptionFilter::lists().resource("issue://1");
        let mut heard_by_acme = acme.listen(filter.clone()).await.unwrap();
        let mut heard_by_globex = globex.listen(filter).await.unwrap();
        assert!(heard_by_globex.accepted().uris().is_empty());
        call(&acme, "update_issue", json!({ "id": 1, "title": "Secret" })).await;
        server.publish(Change::Tools);
        assert_eq!(
            heard_by_acme.next().await.unwrap().unwrap(),
            Change::Resource("issue://1".into())
        );
        assert_eq!(heard_by_globex.next().await.unwrap().unwrap(), Change::Tools);
    })
    .await;
}

#[tokio::test]
async fn an_issue_is_deleted_only_once_the_user_agrees() {
    let server = in_process(1);
    let script = Script::new().decline().accept();
    let acme = script.connect(as_tenant(&server, "acme"), ProtocolVersion::LATEST).await;
    let delete = async || acme.call_tool("delete_issue", json!({ "id": 1 })).await.unwrap().text();
    assert!(delete().await.ends_with("Nothing was done."));
    assert_eq!(delete().await, "Deleted issue 1.");
    assert!(delete().await.ends_with("There is no issue 1."));
    assert_eq!(acme.asked(), [r#"Delete issue 1, "Issue 1"?"#; 2]);
}

#[tokio::test]
async fn issues_are_listed_a_hundred_to_a_page_and_exported_whole() {
    let script = Script::new().client(|builder| builder.extension(TasksClient::new()));
    let acme = script.connect(as_tenant(&in_process(300), "acme"), ProtocolVersion::LATEST).await;
    let mut cursor = None;
    for has_more in [true, true, false] {
        let page = acme.list_resources_page(cursor.as_deref()).await.unwrap();
        assert_eq!((page.resources.len(), page.next_cursor.is_some()), (100, has_more));
        cursor = page.next_cursor;
    }
    let export: Export = acme.call_tool("export", ()).await.unwrap().json().unwrap();
    assert_eq!(export.issues.len(), 300);
}

#[tokio::test]
async fn one_key_opens_both_the_rest_route_and_mcp() {
    let (router, _) = app(store(0), Audit::new(|_| {})).unwrap();
    let app = TestApp::serve(router).await;
    let acme = connect(app.mcp("/mcp").bearer("acme-key"), ProtocolVersion::LATEST).await;
    let issue = call(&acme, "create_issue", json!({ "title": "Paint" })).await;

    for (key, status) in [("acme-key", 200), ("globex-key", 404), ("wrong", 401)] {
        let request = reqwest::Client::new().get(app.url(&format!("/issues/{}", issue.id)));
        assert_eq!(request.bearer_auth(key).send().await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn each_tenant_has_a_thousand_calls_a_minute() {
    let server = in_process(1);
    let acme = connect(as_tenant(&server, "acme"), ProtocolVersion::LATEST).await;
    let globex = connect(as_tenant(&server, "globex"), ProtocolVersion::LATEST).await;
    for _ in 0..1000 {
        call(&acme, "get_issue", json!({ "id": 1 })).await;
    }
    let refused = acme.call_tool("get_issue", json!({ "id": 1 })).await;
    assert!(matches!(refused, Err(ClientError::Protocol(error)) if error.retry_after().is_some()));
    call(&globex, "create_issue", json!({ "title": "Paint" })).await;
}

#[test]
fn a_bad_list_of_keys_is_refused_without_showing_a_key() {
    assert_eq!(crate::read_keys("a:one, b:t:wo").unwrap(), [("a", "one"), ("b", "t:wo")]);
    for text in ["", "secret", "a:secret,b:secret", "a:secret,"] {
        let error = crate::read_keys(text).unwrap_err().to_string();
        assert!(error.contains("TRACKER_KEYS") && !error.contains("secret"), "{error}");
    }
}
