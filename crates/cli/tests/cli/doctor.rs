use std::time::Duration;

use compere::http::HttpService;
use compere::server::Fleet;
use compere::types::Versions;
use compere::{Progress, Server, Tool};
use serde_json::{Value, json};

use crate::{COMPERE, bistro, fake, run, serve, serve_app};

const GUIDE: &str = include_str!("../../../../docs/operating/cli.md");

#[track_caller]
fn assert_in_guide(output: &str) {
    assert!(
        GUIDE.replace("\r\n", "\n").contains(output),
        "docs/operating/cli.md must show:\n{output}"
    );
}

#[tokio::test]
async fn a_sound_server_passes_on_both_transports() {
    let url = serve(bistro().build().unwrap()).await;
    let ran = run(&["doctor", "--call", "book_table", "date=Friday", &url]).await;
    ran.check(0, &["0 failures, 0 warnings"]);
    assert_in_guide(&ran.out);

    let ran = run(&["doctor", "--json", "--", COMPERE, "bridge", &url]).await;
    let report: Value = ran.out.parse().unwrap();
    assert_eq!((ran.status, report["revisions"].as_array().unwrap().len()), (0, 5));
    assert!(report["findings"].as_array().unwrap().iter().all(|it| it["level"] == "ok"));
}

#[tokio::test]
async fn only_the_revisions_that_work_are_reported_and_no_tool_is_called() {
    let (called, calls) = std::sync::mpsc::channel();
    let tool = Tool::new("launch", move || std::future::ready(called.send(()).is_ok().to_string()));
    let versions = Versions::until(compere::types::ProtocolVersion::V2025_03_26);
    let url = serve(bistro().tool(tool).protocol_versions(versions).build().unwrap()).await;
    run(&["doctor", &url]).await.check(0, &["revisions   2025-03-26, 2024-11-05\n"]);
    assert!(calls.try_recv().is_err());
}

#[tokio::test]
async fn stray_output_is_quoted() {
    let url = serve(bistro().build().unwrap()).await;
    let folder = tempfile::tempdir().unwrap();
    let script = crate::script(
        folder.path(),
        r#"echo "Starting up..."; exec "$@""#,
        "@echo Starting up...\r\n@%*",
    );
    let script: Vec<_> = script.iter().map(String::as_str).collect();
    let ran = run(&[&["doctor", "--"], &script[..], &[COMPERE, "bridge", &url]].concat()).await;
    ran.check(1, &["FAIL  stdout", "\"Starting up...\""]);
    assert_in_guide(&ran.out);
}

#[tokio::test]
async fn a_child_that_dies_has_its_stderr_shown() {
    let ran = run(&["doctor", "--", COMPERE, "--no-such-flag"]).await;
    ran.check(1, &["FAIL  process", "unexpected argument '--no-such-flag'", "Fix: "]);
    run(&["doctor", "--", "no-such-program"]).await.check(2, &["Cannot start the server"]);
}

#[tokio::test]
async fn faults_in_the_list_of_tools_are_named() {
    let tool = |name: &str, schema| json!({ "name": name, "inputSchema": schema });
    let plain = |name| tool(name, json!({ "type": "object" }));
    let field = |schema| tool("t", json!({ "type": "object", "properties": { "f": schema } }));
    for (tools, status, text) in [
        (json!([]), 1, "Zero tools: its list is empty"),
        (json!([plain("a"), plain("a")]), 1, r#"Duplicate tool: "a" is listed 2 times"#),
        (json!([plain("a.b")]), 1, r#"Hosts refuse the tool name "a.b""#),
        (json!([{ "name": "t" }]), 1, "its input is not an object"),
        (json!([tool("t", json!({ "type": "object", "oneOf": [{}] }))]), 1, "`oneOf` at the root"),
        (json!([field(json!({ "type": "text" }))]), 1, "`inputSchema` is not valid"),
        (json!([field(json!({ "type": "object", "x-mcp-header": "F" }))]), 1, "x-mcp-header"),
        (json!([field(json!({ "$ref": "#" }))]), 0, "`f` is a `$ref`"),
        (json!([field(json!({ "type": ["string", "null"] }))]), 0, "`f` has a list of types"),
        (json!([field(json!({ "type": "array" }))]), 0, "`f` is an array without one `items`"),
        (json!([field(json!(true))]), 0, "`f` is a bare true or false"),
        (
            json!([field(json!({ "type": "integer", "default": "5" }))]),
            0,
            r#"`f` has the default "5""#,
        ),
        (
            json!([tool("t", json!({ "type": "object", "required": ["x"] }))]),
            0,
            r#"its input requires "x""#,
        ),
        (json!([field(json!({ "description": "Hi\u{e0041}" }))]), 0, "invisible character U+E0041"),
        (
            Value::from_iter((0..129).map(|n| plain(format!("t{n}").leak()))),
            0,
            "129 tools, in about",
        ),
        (
            json!([field(json!({ "description": "word ".repeat(21_000) }))]),
            0,
            "too large for a model",
        ),
        (
            json!([{ "name": "t", "inputSchema": { "type": "object" }, "description": null }]),
            1,
            r#"tools/list, at /tools/0/description of "t": null is not of type "string""#,
        ),
    ] {
        let url =
            fake::listing(json!({ "tools": tools, "ttlMs": 0, "cacheScope": "public" })).await;
        run(&["doctor", &url]).await.check(status, &[text, "Fix: "]);
        run(&["doctor", "--strict", &url]).await.check(1, &[text]);
    }
    let url = fake::listing(json!({ "tools": [plain("a")] })).await;
    run(&["doctor", &url]).await.check(1, &["Cache hints are missing from tools/list."]);
    let url = fake::listing(json!({ "tools": [], "nextCursor": "again" })).await;
    run(&["doctor", &url]).await.check(1, &["tools/list has no last page"]);
    let url = serve(Server::builder("empty", "1.0").build().unwrap()).await;
    run(&["doctor", &url]).await.check(1, &["Zero tools: it does not declare any"]);
}

#[tokio::test]
async fn duplicates_in_the_other_lists_and_uris_that_do_not_parse_are_named() {
    let resource = |uri| json!({ "name": "r", "uri": uri });
    let template = json!({ "name": "t", "uriTemplate": "notes://{day}" });
    let url = fake::with_other_lists(json!({
        "prompts": [{ "name": "p" }, { "name": "p" }, { "name": "other" }],
        "resources": [resource("notes://a"), resource("notes://a"), resource("notes.txt")],
        "resourceTemplates": [template, template],
    }));
    let expected = [
        r#"Duplicate prompt: "p" is listed 2 times"#,
        r#"Duplicate resource: "notes://a" is listed 2 times"#,
        r#"Duplicate template: "notes://{day}" is listed 2 times"#,
        r#"Some clients refuse the URI "notes.txt""#,
        "3 failures",
    ];
    run(&["doctor", &url.await]).await.check(1, &expected);
}

#[tokio::test]
async fn refusals_of_the_host_and_the_origin_are_named() {
    let service = HttpService::builder(bistro().build().unwrap()).build().unwrap();
    let url = serve_app(|_| axum::Router::new().nest_service("/mcp", service)).await;
    for (header, status, text) in [
        ("Host: mcp.example.com", 421, "FAIL  host        HTTP 421"),
        ("Origin: https://app.example.com", 403, "FAIL  origin      HTTP 403"),
    ] {
        run(&["doctor", "--header", header, &url]).await.check(1, &[text]);
        run(&["doctor", &fake::refusing(status).await]).await.check(1, &[text]);
    }
}

#[tokio::test]
async fn replicas_that_share_nothing_lose_sessions_and_refuse_state() {
    let doctor = async |url: String| run(&["doctor", "--call", "book_table", "date=x", &url]).await;
    let apart = fake::balancing([(); 2].map(|()| bistro().build().unwrap())).await;
    doctor(apart).await.check(1, &["FAIL  sessions", "FAIL  replicas", "Fleet::with_keys"]);

    let key = run(&["keygen"]).await.out;
    let sharing_keys = || bistro().fleet(Fleet::with_keys([key.trim()]));
    let replica = |()| sharing_keys().dangerously_allow_repeated_actions().build().unwrap();
    doctor(fake::balancing([(); 2].map(replica)).await).await.check(0, &["ok    replicas"]);

    let (first, second) = (serve(replica(())).await, serve(bistro().build().unwrap()).await);
    let words = ["doctor", "--call", "book_table", "date=x", "--replica", &second, &first];
    run(&words).await.check(1, &["FAIL  replicas"]);
}

#[tokio::test]
async fn a_buffering_proxy_is_named_in_either_era() {
    let url = fake::buffering(bistro().build().unwrap()).await;
    run(&["doctor", &url]).await.check(1, &["A buffering proxy: plain answers arrive"]);

    // The command measures real time, so this tool must take some.
    let slow = Tool::new("slow", |progress: Progress| async move {
        progress.report(1, 2);
        tokio::time::sleep(Duration::from_secs(2)).await;
        progress.report(2, 2);
    });
    let url = fake::buffering(bistro().tool(slow).build().unwrap()).await;
    let words = ["doctor", "--protocol", "2025-06-18", "--call", "slow", &url];
    run(&words).await.check(1, &["A buffering proxy: all the progress"]);
}

#[tokio::test]
async fn what_the_client_has_tolerated_is_reported_by_doctor_and_what_it_has_lost_by_list() {
    let odd = json!({ "name": "odd", "inputSchema": { "type": "object" }, "title": 7 });
    let url = fake::listing(json!({ "tools": [odd, { "name": "lost" }] })).await;
    let listed = run(&["list", &url]).await;
    listed.check(0, &["odd()", "warning: An item cannot be used", "lost, of tools/list"]);
    assert!(!listed.err.contains("title"), "{}", listed.err);
    assert!(
        run(&["doctor", &url]).await.out.contains("warn  quirks      A value has the wrong type")
    );
}

#[tokio::test]
async fn strict_passes_a_sound_server_and_a_calls_result_is_checked_too() {
    run(&["doctor", "--strict", &serve(bistro().build().unwrap()).await]).await.check(0, &[]);

    let tools = json!([{ "name": "t", "inputSchema": { "type": "object" } }]);
    let list = json!({ "tools": tools, "ttlMs": 0, "cacheScope": "public" });
    let image = json!({ "type": "image", "data": "data:image/png;base64,AQID" });
    let url =
        fake::answering(list, Ok(json!({ "content": [image], "resultType": "complete" }))).await;
    let ran = run(&["doctor", "--protocol", "2026-07-28", "--call", "t", &url]).await;
    ran.check(1, &[r#"tools/call, at /content/0: "mimeType" is a required"#, "at /content/0/data"]);
}

#[tokio::test]
async fn a_list_is_checked_at_each_revision_that_connects() {
    // Only the older revisions want each property's schema to be an object.
    let schema = json!({ "type": "object", "properties": { "any": true } });
    let tools = json!({ "tools": [{ "name": "t", "inputSchema": schema }] });
    let url = fake::legacy(move |_| tools.clone()).await;
    let refused = "Refused by the schema of 2025-11-25, 2025-06-18, 2025-03-26, 2024-11-05.";
    run(&["doctor", &url]).await.check(1, &["/inputSchema/properties/any", refused]);
}
