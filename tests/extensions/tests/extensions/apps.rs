//! The Apps extension.

use std::collections::BTreeMap;

use compere::client::ClientExtension;
use compere::types::{ErrorCode, JsonObject, ResourceContents, ToolInfo, Versions};
use compere::{Client, Resource, Server, Tool};
use compere_ext_apps::{
    Apps, AppsClient, Audience, ID, LoadedView, MIME_TYPE, Permission, ToolUi, View, ViewMeta,
    WithText,
};
use serde_json::{Value, json};

use crate::support::{documented, host, refusal};

const PAGE: &str = include_str!("../../../../docs/extensions/apps.md");
const MAP: &str = "ui://maps/route";
const HTML: &str = "<!doctype html><title>Route</title>";

fn maps() -> Server {
    let view = View::new(MAP, "route", HTML)
        .connect_to("wss://live.example.com")
        .load_from("https://*.example.com")
        .embed("https://video.example.com:8443")
        .base_uri("https://example.com/maps/")
        .permit(Permission::Geolocation)
        .permit(Permission::ClipboardWrite)
        .domain("maps.example.com")
        .prefers_border(false);
    let route = || async { WithText("Go north.".into(), BTreeMap::from([("km", 4)])) };
    let apps = Apps::new()
        .tool(Tool::new("route", route), MAP)
        .tool_for(Audience::App, Tool::new("pan", || async { "Panned." }), MAP)
        .tool_for(Audience::Model, Tool::new("book", || async { "Booked." }), MAP)
        .view(view);
    Server::builder("maps", "1.0").extension(apps).build().unwrap()
}

fn policy(meta: Value) -> String {
    serde_json::from_value::<ViewMeta>(meta).unwrap().content_security_policy()
}

#[tokio::test]
async fn a_host_finds_the_view_of_a_tool_and_its_policy_in_every_revision() {
    for version in Versions::ALL.iter() {
        let client = host().extension(AppsClient::new()).protocol_versions(version);
        let client = client.connect(maps()).await.unwrap();
        let tools = client.list_tools().await.unwrap();
        let metas: Vec<_> = tools.iter().map(|tool| json!(tool.meta)["ui"].clone()).collect();
        let audiences = [json!(["model", "app"]), json!(["app"]), json!(["model"])];
        assert_eq!(metas, audiences.map(|it| json!({ "resourceUri": MAP, "visibility": it })));
        assert_eq!(client.call_tool("pan", ()).await.unwrap().text(), "Panned.");

        let view = LoadedView::read(&client, MAP).await.unwrap();
        let meta = json!({
            "csp": {
                "connectDomains": ["wss://live.example.com"],
                "resourceDomains": ["https://*.example.com"],
                "frameDomains": ["https://video.example.com:8443"],
                "baseUriDomains": ["https://example.com/maps/"],
            },
            "permissions": { "geolocation": {}, "clipboardWrite": {} },
            "domain": "maps.example.com",
            "prefersBorder": false,
        });
        assert_eq!((view.html.as_str(), &json!(view.meta)), (HTML, &meta));
        let listed = client.list_resources().await.unwrap().remove(0);
        assert_eq!(
            (listed.mime_type.unwrap().as_str(), &json!(listed.meta)["ui"]),
            (MIME_TYPE, &meta)
        );

        assert_eq!(
            view.meta.allow(&[Permission::Camera, Permission::ClipboardWrite]),
            "clipboard-write"
        );
        assert_eq!(
            view.meta.content_security_policy(),
            "default-src 'none'; script-src 'self' 'unsafe-inline' https://*.example.com; \
             style-src 'self' 'unsafe-inline' https://*.example.com; \
             img-src 'self' data: https://*.example.com; media-src 'self' data: https://*.example.com; \
             font-src https://*.example.com; connect-src wss://live.example.com; \
             frame-src https://video.example.com:8443; base-uri https://example.com/maps/; \
             form-action 'none'"
        );
    }
}

#[tokio::test]
async fn a_host_without_views_gets_text_and_none_of_the_views_own_tools() {
    let other_type = ClientExtension::new(ID).setting("mimeTypes", ["text/uri-list"]);
    for client in [host(), host().extension(other_type)] {
        let client = client.connect(maps()).await.unwrap();
        let tools = client.list_tools().await.unwrap();
        assert!(tools.iter().map(|tool| &tool.name).eq(["route", "book"]));
        assert!(tools[0].output_schema.is_some());

        let result = client.call_tool("route", ()).await.unwrap();
        assert_eq!(result.text(), "Go north.");
        assert_eq!(result.structured_content.unwrap(), json!({ "km": 4 }));

        let error = refusal(client.call_tool("pan", ()).await);
        assert_eq!(error.code, ErrorCode::MISSING_CAPABILITY);
        let heading = "Client did not declare the 'io.modelcontextprotocol/ui' extension \
                       capability required by tool '…'";
        documented(PAGE, heading, error);
    }
}

#[test]
fn what_is_not_an_origin_never_reaches_a_policy() {
    let closed = policy(json!({}));
    assert!(closed.contains("connect-src 'none'; frame-src 'none'; base-uri 'self'"));
    let entries = json!([
        "*",
        "https:",
        "https://*",
        "'unsafe-eval'",
        "data:",
        "example.com",
        "ftp://example.com",
        "",
        "https://example.com; script-src *",
        "https://example.com *",
        "https://example.com/\r\nX: y",
        "https://example.com/\"><script>",
        "https://example.com,x",
        "https://a@example.com",
        "https://example.com:+80",
        "https://a.*.com",
    ]);
    let keys = ["connectDomains", "resourceDomains", "frameDomains", "baseUriDomains"];
    let csp: JsonObject = keys.into_iter().map(|key| (key.into(), entries.clone())).collect();
    assert_eq!(policy(json!({ "csp": csp })), closed);
}

#[test]
fn a_tools_metadata_is_read_in_both_forms_and_fails_closed() {
    let read = |key: &str, value| {
        let ui = ToolUi::of(&ToolInfo::new("x", JsonObject::new()).meta(key, value));
        (ui.resource_uri.is_some(), ui.is_for(Audience::Model), ui.is_for(Audience::App))
    };
    assert_eq!(read("other", json!(1)), (false, true, true));
    assert_eq!(read("ui/resourceUri", json!(MAP)), (true, true, true));
    assert_eq!(read("ui", json!({ "resourceUri": "file:///x" })), (false, true, true));
    assert_eq!(read("ui", json!({ "visibility": ["app", "robot"] })), (false, false, true));
    assert_eq!(read("ui", json!({ "visibility": "model" })), (false, false, false));
}

#[test]
fn build_names_each_fault_of_a_view_or_a_tool() {
    let apps = Apps::new()
        .view(View::new("https://example.com", "x", "map.html").connect_to("example.com"))
        .tool(Tool::new("route", || async {}), MAP);
    let error = Server::builder("maps", "1.0").extension(apps).build().unwrap_err();
    let [tool, views @ ..] = error.faults() else { panic!("no faults") };
    documented(PAGE, "Extension 'io.modelcontextprotocol/ui': tool …: there is no view …", tool);
    assert_eq!(views.len(), 3);
    for (fault, cause) in views.iter().zip(["is not an origin", "is not HTML", "must be `ui://`"]) {
        assert!(fault.contains(cause), "{fault}");
        documented(PAGE, "Extension 'io.modelcontextprotocol/ui': view …", fault);
    }
}

#[tokio::test]
async fn a_host_takes_a_view_as_a_blob_and_refuses_what_is_not_one() {
    let view = |uri| ResourceContents::new(uri).mime_type("text/html; profile=mcp-app");
    let parts = [
        view("ui://blob").binary(HTML),
        view("ui://binary").binary([0xff]),
        view("ui://plain").text(HTML).mime_type("text/html"),
        view("ui://meta").text(HTML).meta("ui", json!({ "csp": 7 })),
        view("web://page").text(HTML),
    ];
    let server = parts.iter().cloned().fold(Server::builder("odd", "1.0"), |server, part| {
        server.resource(Resource::new(part.uri.clone(), "x", move || {
            std::future::ready(part.clone())
        }))
    });
    let client = Client::connect(server.build().unwrap()).await.unwrap();
    assert_eq!(LoadedView::read(&client, "ui://blob").await.unwrap().html, HTML);
    for part in &parts[1..] {
        let error = LoadedView::read(&client, &part.uri).await.unwrap_err();
        documented(PAGE, "The server's answer cannot be used: … is not a view: …", error);
    }
}
