//! `requestState`: what it is bound to, how it is refused, and how its keys are rotated.

use std::time::{Duration, SystemTime};

use compere::server::seal::{BoxFuture, Codec, CodecError, ManualClock};
use compere::server::{Fleet, ServerBuilder};
use compere::{Prompt, Tool};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

const OLD: &str = "an old key, of thirty-two bytes.";
const NEW: &str = "a newer key, of thirty-two bytes";
const REFUSAL: &str = r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"Invalid or expired requestState","data":{"reason":"invalid_request_state"}}}"#;

fn replica(keys: &[&str]) -> ServerBuilder {
    shop(&Runs::default()).fleet(Fleet::with_keys(keys)).dangerously_allow_repeated_actions()
}

/// The body of the answer to a call of `buy`, with `arguments` exactly as they are written.
async fn buy(web: &Web, arguments: &str, state: Value) -> String {
    let params = json!({ "name": "buy", "arguments": "@", "requestState": state, "inputResponses": { "pay": yes() } });
    let request = modern(1, "tools/call", params);
    let text = request.to_string().replacen(r#""@""#, arguments, 1);
    let mut answer = web.mirroring(&request).post(text).await;
    assert_eq!(answer.status, 200);
    answer.chunk().await.unwrap()
}

async fn token(web: &Web, arguments: &str) -> Value {
    let answer: Value = serde_json::from_str(&buy(web, arguments, Value::Null).await).unwrap();
    assert!(answer["result"]["requestState"].is_string(), "{answer}");
    answer["result"]["requestState"].clone()
}

struct Unreachable;

impl Codec for Unreachable {
    fn encrypt<'a>(&'a self, _: &'a str, _: &'a [u8]) -> BoxFuture<'a, Result<String, CodecError>> {
        Box::pin(async { Err(CodecError::Failed("the KMS is down".into())) })
    }

    fn decrypt<'a>(
        &'a self,
        purpose: &'a str,
        _: &'a str,
    ) -> BoxFuture<'a, Result<Vec<u8>, CodecError>> {
        Box::pin(async { self.encrypt(purpose, &[]).await.map(Vec::from) })
    }
}

/// For each cause of a rejection: its reason, the body of the answer, and what was logged.
pub(crate) async fn rejections() -> Vec<(&'static str, String, String)> {
    let logs = Logs::start();
    let home = Web::start(replica(&[OLD])).as_user(Some("user-1"));
    let good = token(&home, "{}").await;
    // A first result is kept, and is no more given to the wrong round than a first run would be.
    assert_has(buy(&home, "{}", good.clone()).await, "Purchase 1.");
    let other = |server| Web::start(server).as_user(Some("user-1"));
    let later = ManualClock::at(SystemTime::now() + Duration::from_secs(601));

    let mut found = Vec::new();
    for (reason, web, arguments, state) in [
        ("unknown key", other(replica(&[NEW])), "{}", good.clone()),
        ("unknown key", other(shop(&Runs::default())), "{}", good.clone()),
        ("audience", other(replica(&[OLD]).audience("bank")), "{}", good.clone()),
        ("expired", other(replica(&[OLD]).clock(later)), "{}", good.clone()),
        ("malformed", home.clone(), "{}", json!("")),
        ("malformed", home.clone(), "{}", json!(7)),
        ("malformed", other(replica(&[OLD]).max_state_size(99)), "{}", good.clone()),
        (
            "codec error",
            other(replica(&[OLD]).fleet(Fleet::with_codec(Unreachable))),
            "{}",
            good.clone(),
        ),
        ("request binding", home.clone(), r#"{"order":1}"#, good.clone()),
        ("principal", home.as_user(Some("user-2")), "{}", good.clone()),
        ("principal", home.as_user(None), "{}", good),
    ] {
        found.push((reason, buy(&web, arguments, state).await, logs.take()));
    }
    found
}

#[tokio::test]
async fn each_cause_gets_the_same_bytes_on_the_wire_and_its_own_reason_in_the_log() {
    for (reason, body, logged) in rejections().await {
        assert_eq!(body, REFUSAL, "{reason}");
        assert!(logged.trim().starts_with("WARN") && logged.lines().count() == 1, "{logged}");
        assert_has(logged, &format!("requestState rejected on tools/call: {reason}"));
    }
}

#[tokio::test]
async fn state_is_refused_by_any_other_handler_even_one_that_mints_none() {
    let plain = compere::Resource::new("app://r", "r", || async { "" });
    let server = replica(&[OLD]).tool(Tool::new("plain", || async {})).resource(plain);
    let web = Web::start(server.prompt(Prompt::new("buy", || async { "" }).resolver(confirm)));
    let state = token(&web, "{}").await;
    for (method, key, name) in [
        ("tools/call", "name", "plain"),
        ("prompts/get", "name", "buy"),
        ("resources/read", "uri", "app://r"),
    ] {
        let mut answer =
            web.post_modern(modern(1, method, json!({ key: name, "requestState": state }))).await;
        assert_eq!(answer.chunk().await.unwrap(), REFUSAL, "{method}");
    }
}

#[tokio::test]
async fn a_key_is_rotated_in_three_steps_with_old_and_new_replicas_side_by_side() {
    let steps =
        [&[OLD][..], &[OLD, NEW], &[NEW, OLD], &[NEW]].map(|keys| Web::start(replica(keys)));
    for pair in steps.windows(2) {
        for (from, to) in [(&pair[0], &pair[1]), (&pair[1], &pair[0])] {
            assert_has(buy(to, "{}", token(from, "{}").await).await, "Purchase");
        }
    }
    // So no step can be skipped.
    assert_eq!(buy(&steps[0], "{}", token(&steps[2], "{}").await).await, REFUSAL);
    assert_eq!(buy(&steps[3], "{}", token(&steps[1], "{}").await).await, REFUSAL);
}

#[tokio::test]
async fn the_audience_and_the_principal_can_be_the_authors_own() {
    let tenant =
        |call: &compere::Call| Some(call.headers().get("x-tenant")?.to_str().ok()?.to_owned());
    let web = Web::start(replica(&[OLD]).identify(tenant));
    let state = token(&web.header("x-tenant", "a"), "{}").await;
    let renamed = Web::start(replica(&[OLD]).identify(tenant).audience("shop"));
    assert_eq!(buy(&renamed.header("x-tenant", "b"), "{}", state.clone()).await, REFUSAL);
    assert_has(buy(&renamed.header("x-tenant", "a"), "{}", state).await, "Purchase");
}

/// A tool may take a `u128`, or a decimal with all its digits.
#[tokio::test]
async fn numbers_that_differ_only_past_the_precision_of_a_float_are_different_arguments() {
    let web = Web::start(replica(&[OLD]));
    let state = token(&web, r#"{"order":100000000000000000000001}"#).await;
    assert_eq!(buy(&web, r#"{"order":100000000000000000000002}"#, state).await, REFUSAL);
}

/// A JavaScript client that stores a call and loads it again rewrites its numbers and escapes.
#[tokio::test]
async fn the_same_values_in_another_spelling_are_the_same_arguments() {
    let web = Web::start(replica(&[OLD]));
    let state = token(&web, r#"{"order":[30.0,1e2,0.50,"\u00e9"]}"#).await;
    assert_has(buy(&web, r#"{"order":[30,100,0.5,"é"]}"#, state).await, "Purchase");
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_change_to_a_token_is_refused(at: prop::sample::Index, removed in 0..2_usize, inserted in "[!-~]?") {
        block_on(async {
            let web = Web::start(replica(&[OLD]));
            let good = token(&web, "{}").await;
            let mut changed = good.as_str().unwrap().to_owned();
            let at = at.index(changed.len());
            changed.replace_range(at..at + removed, &inserted);
            let is_changed = good != changed;
            assert_eq!(buy(&web, "{}", changed.into()).await == REFUSAL, is_changed);
        });
    }

    #[test]
    fn reordering_argument_keys_at_any_depth_is_not_a_change(
        (members, shuffled) in prop::collection::btree_map("[a-zé]{0,3}", any::<i32>(), 0..6)
            .prop_map(|map| Vec::from_iter(map.iter().map(|(key, value)| format!(r#""{key}":{value}"#))))
            .prop_flat_map(|members| (Just(members.clone()), Just(members).prop_shuffle())),
    ) {
        block_on(async {
            let web = Web::start(replica(&[OLD]));
            let state = token(&web, &format!(r#"{{"note":"n","order":[{{{}}}]}}"#, members.join(","))).await;
            let reordered = format!(r#"{{ "order": [{{ {} }}], "note": "n" }}"#, shuffled.join(", "));
            assert_has(buy(&web, &reordered, state).await, "Purchase 1.");
        });
    }
}
