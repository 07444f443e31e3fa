//! How our server agrees on a revision, and keeps the two eras apart.

use compere::client::Error;
use compere::types::jsonrpc::Params;
use compere::types::{ProtocolVersion, Versions};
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
