//! What the HTTP service refuses, and what it logs then.

use std::time::Duration;

use axum::body::Body;
use serde_json::json;

use crate::support::*;

pub(super) async fn reproduce() -> Vec<String> {
    let logs = Logs::start();
    let web = Web::with(demo(&Gate::default()), |http| http.body_timeout(Duration::from_millis(1)));
    let sessionless = Web::with(demo(&Gate::default()), |http| http.sessionless());
    let (list, ping) = (modern(1, "tools/list", json!({})), request(1, "ping", json!({})));
    let stalled = futures_util::stream::pending::<std::io::Result<String>>();
    let answers = [
        web.header("host", "mcp.example.com").post(&ping).await,
        web.header("origin", "https://app.example.com").post(&ping).await,
        web.header("mcp-session-id", "gone").post(&ping).await,
        web.post(&ping).await,
        web.mirroring(&list).without("mcp-method").post(&list).await,
        web.without("content-type").post(&ping).await,
        web.header("accept", "text/html").post(&ping).await,
        web.get().await,
        web.send("POST", Body::from_stream(stalled)).await,
        web.session(LEGACY).await.header("last-event-id", "9-9").get().await,
        sessionless.post(request(1, "resources/subscribe", json!({ "uri": "a:b" }))).await,
    ];
    let mut texts = Vec::from_iter(logs.take().lines().map(|line| message_of(line).to_owned()));
    for answer in answers {
        texts.push(answer.error_text().await);
    }
    texts
}
