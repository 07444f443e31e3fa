//! What can go wrong in asking, on the wire and in the log.

use std::time::Duration;

use compere::types::ElicitResult;
use compere::{Ask, State};
use serde_json::{Value, json};

use super::failure;
use crate::support::*;

pub(super) async fn reproduce() -> Vec<String> {
    let runs = Runs::default();
    let restless = compere::Tool::new("restless", || async {}).resolver(changing);
    let server = shop(&runs).tool(restless).build().unwrap();
    let call = async |client: compere::client::ClientBuilder, server: &compere::Server, tool| {
        client.connect(server.clone()).await.unwrap().call_tool(tool, ()).await
    };
    let handless = || client().capabilities(|none| none.with(&["elicitation"]));
    let absent = client().protocol_versions(LEGACY).on_elicitation(|_| std::future::pending());
    let declining = client().on_elicitation(|_| async { Ok(ElicitResult::decline()) });
    let mut texts = vec![
        call(declining, &server, "buy").await.unwrap().text(),
        failure(call(client(), &server, "buy").await),
        failure(call(handless(), &server, "buy").await),
        failure(call(handless().protocol_versions(LEGACY), &server, "buy").await),
        failure(call(absent, &shop(&runs).round_timeout(Duration::from_millis(1)).build().unwrap(), "buy").await),
        failure(call(agreeing(), &server, "restless").await),
    ];
    for small in [shop(&runs).max_rounds(0), shop(&runs).max_state_size(1), shop(&runs).fleet(without_store())] {
        texts.push(failure(call(agreeing(), &small.build().unwrap(), "buy").await));
    }

    let wordy = compere::Tool::new("wordy", || async { "x".repeat(300_000) }).resolver(confirm);
    let web = Web::start(shop(&runs).tool(wordy));
    let mut round = json!({ "name": "wordy", "inputResponses": { "pay": yes() } });
    let send = async |round: &Value| web.post_modern(modern(1, "tools/call", round.clone())).await;
    round["requestState"] = send(&round).await.message().await["result"]["requestState"].take();
    send(&round).await;
    texts.push(send(&round).await.error_text().await);

    let sessionless = Web::with(shop(&runs), |http| http.sessionless());
    texts.push(sessionless.post(request(1, "tools/call", json!({ "name": "buy" }))).await.error_text().await);

    for (_, body, logged) in crate::sealed_state::rejections().await {
        let body: Value = serde_json::from_str(&body).unwrap();
        texts.extend([body["error"]["message"].as_str().unwrap(), message_of(&logged)].map(Into::into));
    }
    texts
}

async fn changing(ask: Ask, State(runs): State<Runs>) -> Result<(), compere::HandlerError> {
    ask.confirm("pay", format!("Pay order {}?", runs.add())).await
}

fn without_store() -> compere::server::Fleet {
    let store = compere::server::backend::MemoryBackend::default();
    store.set_down(true);
    compere::server::Fleet::with_keys([[7; 32]]).spent_flows(store)
}
