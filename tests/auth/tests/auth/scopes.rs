//! What one scope declaration does: to the call, to the HTTP status, and to lists.

use std::time::Duration;

use compere::client::Error;
use compere::server::{Next, from_fn};
use compere::types::{CacheHint, Reference, ResourceInfo, SubscriptionFilter};
use compere::{
    Call, Client, HandlerError, Principal, Resource, Server, Tool, Toolset, prompt, resource,
};
use serde_json::json;

use crate::challenges::metadata_url;
use crate::pages::documented;
use crate::support::*;

const PUBLIC: Duration = Duration::from_secs(60);

/// Guarded, and listed for all.
#[resource("notes://diary", scopes = ["write"], cache = CacheHint::public(PUBLIC))]
async fn diary() -> &'static str {
    "Dear diary."
}

/// Guarded.
#[prompt(scopes = ["write"])]
async fn draft(topic: String) -> String {
    topic
}

fn library() -> compere::server::ServerBuilder {
    library_that(false)
}

fn library_that(hides: bool) -> compere::server::ServerBuilder {
    let pages =
        Resource::new("notes://pages/{id}", "page", || async { "A page." }).list(|| async {
            Ok::<_, HandlerError>(vec![ResourceInfo::new("notes://pages/1", "first")])
        });
    let pages = pages.complete("id", || async { Ok(Vec::new()) });
    let purge = Tool::new("purge", || async { "Purged." }).scopes(["write", "admin"]);
    let builder = Server::builder("library", "1").list_cache(CacheHint::public(PUBLIC));
    let mut guarded = Toolset::new().tool(purge).prompt(draft).resource(pages.scopes(["write"]));
    if hides {
        guarded = guarded.hide_without_scopes();
    }
    builder.tool(write).resource(diary).toolset(guarded)
}

/// How each way of reaching a guarded item ends.
async fn attempts(client: &Client) -> Vec<Result<(), Error>> {
    vec![
        client.call_tool("write", ()).await.map(drop),
        client.read_resource("notes://diary").await.map(drop),
        client.read_resource("notes://pages/1").await.map(drop),
        client.get_prompt("draft", json!({ "topic": "x" })).await.map(drop),
        client.complete(Reference::prompt("draft"), "topic", "").await.map(drop),
        client.complete(Reference::template("notes://pages/{id}"), "id", "").await.map(drop),
        client.listen(SubscriptionFilter::default().resource("notes://pages/1")).await.map(drop),
    ]
}

async fn all_are_refused(client: &Client) {
    for (index, outcome) in attempts(client).await.into_iter().enumerate() {
        let Err(Error::Protocol(error)) = outcome else {
            panic!("attempt {index} gave {outcome:?}")
        };
        documented("Insufficient scope: this call needs …", &error.message);
        assert!(error.required_scopes().unwrap().eq(["write"]));
    }
}

#[tokio::test]
async fn scopes_guard_every_way_to_an_item_over_http() {
    let (provider, url) = behind_jwt(library().build().unwrap()).await;
    for era in ERAS {
        all_are_refused(&with_token(&url, &provider.jwt(&url, json!({})), era).await).await;
        let writer = with_token(&url, &provider.jwt(&url, json!({ "scope": "write" })), era).await;
        attempts(&writer).await.into_iter().for_each(Result::unwrap);
    }
}

#[tokio::test]
async fn scopes_guard_a_call_with_no_http_until_a_layer_names_its_caller() {
    let as_owner = from_fn(|mut call: Call, next: Next| {
        call.extensions_mut().insert(Principal::new("owner").with_scopes(["write"]));
        next.run(call)
    });
    for era in ERAS {
        let connect =
            |server: Server| Client::builder("host", "1").protocol_versions(era).connect(server);
        all_are_refused(&connect(library().build().unwrap()).await.unwrap()).await;
        let owner = connect(library().layer(as_owner.clone()).build().unwrap()).await.unwrap();
        attempts(&owner).await.into_iter().for_each(Result::unwrap);
    }
}

#[tokio::test]
async fn a_missing_scope_is_a_403_that_names_all_that_are_needed_in_both_eras() {
    let by_hand = |caller: Principal| async move {
        Ok::<_, HandlerError>(caller.require_scopes(&["write", "admin"])?)
    };
    let (provider, url) =
        behind_jwt(library().tool(Tool::new("by_hand", by_hand)).build().unwrap()).await;
    let token = provider.jwt(&url, json!({ "scope": "write" }));
    let id = session(&url, &token, "2025-11-25").await;
    let expected = format!(
        r#"Bearer error="insufficient_scope", scope="admin write", resource_metadata="{}""#,
        metadata_url(&url)
    );
    for params in [json!({ "name": "purge" }), json!({ "name": "by_hand" })] {
        let legacy =
            post(&url, request("tools/call", params.clone())).header("mcp-session-id", &id);
        for request in [legacy, modern(&url, "tools/call", params)] {
            let answer = Answer::to(request.bearer_auth(&token)).await;
            assert_eq!((answer.status, answer.header("www-authenticate")), (403, &*expected));
        }
    }
}

#[tokio::test]
async fn a_batch_gets_a_403_only_if_none_of_it_ran() {
    let (provider, url) = behind_jwt(notes()).await;
    let token = provider.jwt(&url, json!({}));
    let id = session(&url, &token, "2025-03-26").await;
    for (tools, status) in [(["write", "write"], 403), (["write", "whoami"], 200)] {
        let batch = tools.map(|name| request("tools/call", json!({ "name": name })));
        let request = post(&url, json!(batch)).header("mcp-session-id", &id).bearer_auth(&token);
        assert_eq!(Answer::to(request).await.status, status);
    }
}

#[tokio::test]
async fn hidden_items_are_listed_only_for_those_who_may_use_them_and_never_as_public() {
    let server = library_that(true).build().unwrap();
    let (provider, url) = behind_jwt(server.clone()).await;
    let ask = async |scope: &str, method: &str, params| {
        let token = provider.jwt(&url, json!({ "scope": scope }));
        Answer::to(modern(&url, method, params).bearer_auth(token)).await.body["result"].take()
    };
    for (method, key, counts) in [
        ("tools/list", "tools", [1, 2]),
        ("prompts/list", "prompts", [0, 1]),
        ("resources/list", "resources", [1, 2]),
        ("resources/templates/list", "resourceTemplates", [0, 1]),
    ] {
        for (scope, count) in ["read", "write admin"].into_iter().zip(counts) {
            let list = ask(scope, method, json!({})).await;
            assert_eq!(list[key].as_array().unwrap().len(), count, "{method} with {scope}");
            assert_eq!(list["cacheScope"], "private", "{method} with {scope}");
        }
    }
    let read = ask("write", "resources/read", json!({ "uri": "notes://diary" })).await;
    assert_eq!(read["cacheScope"], "private");
    let misspelt = ask("read", "tools/call", json!({ "name": "purgee" })).await;
    assert_eq!(misspelt["content"][0]["text"], "Unknown tool: purgee");

    server.remove_tool("purge");
    assert_eq!(ask("read", "tools/list", json!({})).await["cacheScope"], "public");
}

#[test]
fn a_scope_that_cannot_work_fails_at_build() {
    let builder =
        Server::builder("s", "1").tool(Tool::new("a", || async {}).scopes(["read write"]));
    let error = builder
        .tool(Tool::new("b", || async {}).hide_without_scopes())
        .build()
        .unwrap_err()
        .to_string();
    assert!(error.contains(r#"Tool 'a': "read write" cannot be a scope"#), "{error}");
    assert!(error.contains("Tool 'b': it has `hide_without_scopes`, but no `scopes`"), "{error}");
}
