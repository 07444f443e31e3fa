//! How peers agree on a revision, what each revision brings, and how the two eras are kept apart.

use axum::response::IntoResponse;
use compere::client::Error;
use compere::types::jsonrpc::Params;
use compere::types::{ProtocolVersion, Versions};
use compere::{Call, Server, Tool};
use serde_json::{Value, json};

use crate::support::*;

fn wire() -> Wire {
    Wire::start(demo(&Gate::default()))
}

#[tokio::test]
async fn a_client_finds_the_newest_revision_that_the_server_has() {
    for &newest in ProtocolVersion::ALL {
        let server =
            demo(&Gate::default()).protocol_versions(Versions::until(newest)).build().unwrap();
        let app = axum::Router::new().nest_service("/mcp", compere::http::service(server.clone()));
        for connecting in
            [client().connect(server), client().connect(serve_app(app).await + "/mcp")]
        {
            assert_eq!(connecting.await.unwrap().protocol_version(), newest);
        }
    }
}

#[tokio::test]
async fn peers_that_share_no_revision_say_so() {
    let oldest = Versions::only(ProtocolVersion::V2024_11_05);
    for (ours, theirs) in [
        (Versions::MODERN, Versions::LEGACY),
        (Versions::LEGACY, Versions::MODERN),
        (LEGACY.into(), oldest),
    ] {
        let server = demo(&Gate::default()).protocol_versions(theirs).build().unwrap();
        assert!(matches!(
            client().protocol_versions(ours).connect(server).await,
            Err(Error::NoCommonVersion(_))
        ));
    }
}

#[tokio::test]
async fn initialize_echoes_a_legacy_revision_and_otherwise_offers_the_newest() {
    for (wish, chosen) in [
        ("2024-11-05", "2024-11-05"),
        ("2099-01-01", "2025-11-25"),
        ("2026-07-28", "2025-11-25"),
        ("", "2025-11-25"),
    ] {
        assert_eq!(wire().ask(initialize(wish)).await["result"]["protocolVersion"], chosen);
    }
}

#[tokio::test]
async fn a_probe_does_not_fix_the_era_and_requests_may_overtake_initialized() {
    let wire = wire();
    let discovered = wire.ask(modern(1, "server/discover", json!({}))).await;
    assert_eq!(discovered["result"]["supportedVersions"], json!(Versions::ALL));
    let mut hello = initialize(LEGACY);
    hello["params"]["capabilities"] = json!({ "roots": true, "telepathy": [1] });
    hello["params"]["later"] = json!({});
    assert_eq!(wire.ask(hello).await["result"]["serverInfo"]["name"], "demo");

    let extras = |answer: Value| {
        json!(["resultType", "ttlMs", "cacheScope"].map(|key| answer["result"][key].clone()))
    };
    assert_eq!(
        extras(wire.ask(request(2, "tools/list", json!({}))).await),
        json!([null, null, null])
    );
    assert_eq!(
        extras(wire.ask(modern(3, "tools/list", json!({}))).await),
        json!(["complete", 0, "private"])
    );
}

#[tokio::test]
async fn a_request_with_no_handshake_needs_a_known_revision_and_capabilities() {
    let wire = wire();
    let with = |key: &str, value: Value| {
        let mut request = modern(1, "tools/list", json!({}));
        request["params"]["_meta"][format!("io.modelcontextprotocol/{key}")] = value;
        request
    };
    for (key, value) in [
        ("protocolVersion", Value::Null),
        ("clientCapabilities", Value::Null),
        ("logLevel", json!("loud")),
    ] {
        assert_eq!(wire.ask(with(key, value)).await["error"]["code"], -32602, "{key}");
    }
    let error = &wire.ask(with("protocolVersion", json!("2099-01-01"))).await["error"];
    assert_eq!(error["code"], -32022);
    assert_eq!(error["data"], json!({ "requested": "2099-01-01", "supported": Versions::ALL }));
}

#[tokio::test]
async fn capabilities_follow_what_is_registered_and_the_rest_is_not_found() {
    matrix(async |cell| {
        let client = cell.start(demo(&Gate::default())).await;
        let offers = client.server_capabilities();
        assert_eq!(
            [offers.tools(), offers.resources(), offers.prompts(), offers.completions()],
            [true, true, false, false]
        );

        let (foreign, home) = match cell.version.is_modern() {
            true => ("logging/setLevel", Versions::LEGACY),
            false => ("server/discover", Versions::MODERN),
        };
        for (method, data) in [
            ("prompts/list", json!({ "method": "prompts/list" })),
            ("no/such", json!({ "method": "no/such" })),
            (foreign, json!({ "method": foreign, "availableIn": home })),
        ] {
            let error = protocol_error(client.request_raw(method, Params::default()).await);
            assert_eq!(
                json!(error),
                json!({ "code": -32601, "message": "Method not found", "data": data })
            );
        }
        client.roots_changed().await.unwrap();
        client.ping().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_server_with_no_resources_does_not_find_their_lists_and_carries_on() {
    matrix(async |cell| {
        let client = cell.start(shop(&Runs::default())).await;
        assert!(!client.server_capabilities().resources());
        assert_eq!(protocol_error(client.list_resources().await).code.0, -32601);
        assert_eq!(protocol_error(client.list_resource_templates().await).code.0, -32601);
        assert_eq!(client.list_tools().await.unwrap()[0].name, "buy");
    })
    .await;
}

#[tokio::test]
async fn a_modern_error_to_the_probe_is_reported_and_does_not_lead_to_initialize() {
    for code in [-32020_i64, -32021] {
        let mock = Mock::start(LEGACY, move |seen| {
            let error = json!({ "code": code, "message": "No." });
            let answer = json!({ "jsonrpc": "2.0", "id": seen.body["id"], "error": error });
            (seen.method == "server/discover")
                .then(|| (http::StatusCode::BAD_REQUEST, answer.to_string()).into_response())
        })
        .await;
        assert_eq!(protocol_error(client().connect(&mock.url).await).code.0, code);
        assert!(mock.seen("initialize").is_empty());
    }
}

#[tokio::test]
async fn a_handler_sees_capabilities_that_no_revision_has() {
    matrix(async |cell| {
        let range = Tool::new("range", |call: Call| async move {
            json!(call.client_capabilities().get(&["telepathy", "range"])).to_string()
        });
        let gifted = client().capabilities(|none| none.with_setting(&["telepathy"], "range", 3));
        let server = Server::builder("s", "1").tool(range).build().unwrap();
        let client = cell.connect(gifted, &server).await;
        assert_eq!(client.call_tool("range", ()).await.unwrap().text(), "3");
    })
    .await;
}

#[tokio::test]
async fn a_client_keeps_the_unknown_capabilities_and_fields_of_a_server() {
    let offers = json!({ "tools": true, "prompts": null, "telepathy": { "range": [3] } });
    let info = json!({ "name": "odd", "version": "1", "build": 9 });
    for &version in ProtocolVersion::ALL {
        let mut hello = handshake(version);
        hello["capabilities"] = offers.clone();
        hello["serverInfo"] = info.clone();
        hello["_meta"] = json!({ "io.modelcontextprotocol/serverInfo": info });
        hello["later"] = json!([1]);
        let (wire, far) = Wire::new();
        let connecting = client().protocol_versions(version).connect(far);
        let client = tokio::join!(settles(connecting), wire.answer(hello)).0.unwrap();
        let kept = client.server_capabilities();
        assert_eq!(json!(kept), offers, "{version}");
        assert!(kept.tools() && !kept.prompts(), "{version}");
        assert_eq!(json!(client.server_info()), info, "{version}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_takes_answers_notifications_and_requests_from_one_batch_on_a_pipe() {
    let (wire, client) = Wire::from(client(), ProtocolVersion::V2025_03_26).await;
    let heard = Runs::default();
    let hears = heard.clone();
    let first = client.read_resource("app://1").on_progress(move |_| _ = hears.add());
    let first = tokio::spawn(first.into_future());
    let one = wire.receive().await;
    let second = tokio::spawn(client.read_resource("app://2").into_future());
    let two = wire.receive().await;

    let read = |text: &str| json!({ "contents": [{ "uri": "app://x", "text": text }] });
    wire.send(json!([
        result_for(&two, read("two")),
        notification("progress", json!({ "progressToken": one["id"], "progress": 1 })),
        request("alive?", "ping", json!({})),
        result_for(&one, read("one")),
    ]))
    .await;
    assert_eq!(first.await.unwrap().unwrap().text(), "one");
    assert_eq!(second.await.unwrap().unwrap().text(), "two");
    assert_eq!(heard.count(), 1);
    assert_has(wire.receive().await, r#""id":"alive?""#);
}

/// What our client reads when its answer comes at `place` in a batch of two, framed by `frame`.
async fn read_from_batch(
    place: usize,
    frame: fn(Value) -> axum::response::Response,
) -> Result<String, Error> {
    let mock = Mock::start(ProtocolVersion::V2025_03_26, move |seen| {
        let read = json!({ "contents": [{ "uri": "app://x", "text": "found" }] });
        let mut batch = vec![notification("message", json!({ "level": "info", "data": "hi" }))];
        batch.insert(place, result_for(&seen.body, read));
        (seen.method == "resources/read").then(|| frame(batch.into()))
    })
    .await;
    let client = client().connect(&mock.url).await.unwrap();
    settles(client.read_resource("app://x")).await.map(|read| read.text())
}

#[tokio::test]
async fn a_client_finds_its_answer_anywhere_in_a_batch_that_is_an_event() {
    for place in [1, 0] {
        let read = read_from_batch(place, |batch| events(format!("data: {batch}\n\n")));
        assert_eq!(read.await.unwrap(), "found");
    }
}

#[tokio::test]
async fn a_client_finds_its_answer_anywhere_in_a_batch_that_is_a_json_body() {
    for place in [1, 0] {
        let read = read_from_batch(place, |batch| {
            ([("content-type", "application/json")], batch.to_string()).into_response()
        });
        assert_eq!(read.await.unwrap(), "found");
    }
}

#[tokio::test]
async fn the_error_that_asks_for_a_visit_does_not_reach_a_modern_client() {
    use compere::types::{ErrorCode, ErrorObject};

    let refuse = || async {
        let error = ErrorObject::new(ErrorCode::URL_ELICITATION_REQUIRED, "Log in first.");
        Err::<String, compere::HandlerError>(error.into())
    };
    matrix(async |cell| {
        let client = cell
            .start(compere::Server::builder("s", "1").tool(compere::Tool::new("t", refuse)))
            .await;
        let code = if cell.version.is_modern() { -32603 } else { -32042 };
        assert_eq!(protocol_error(client.call_tool("t", ()).await).code.0, code);
    })
    .await;
}
