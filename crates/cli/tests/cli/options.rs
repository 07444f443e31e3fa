//! The options that every command shares, and what scripts rely on.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use compere::tasks::{AsTask, Tasks};
use compere::{Ask, Call, Resolved, Server, Tool};
use serde_json::{Value, json};

use crate::{COMPERE, command, fake, finish, run, run_in, serve};

fn server() -> Server {
    let header = |call: Call| async move { call.headers()["x-key"].to_str().unwrap().to_owned() };
    let meta = |call: Call| async move { call.params().meta.to_json().to_string() };
    let roots = |ask: Ask| async move { ask.roots("roots").await };
    let first_root =
        |Resolved(roots): Resolved<Vec<compere::types::Root>>| async move { roots[0].uri.clone() };
    let schema = json!({
        "type": "object",
        "$defs": { "node": { "type": "object", "properties": { "next": { "$ref": "#/$defs/node" } } } },
        "properties": {
            "unit": { "enum": ["c", "f"], "default": "c", "description": "The scale." },
            "days": { "anyOf": [{ "type": "integer", "maximum": 7 }, { "type": "null" }] },
            "route": { "type": "array", "items": { "$ref": "#/$defs/node" } },
        },
        "required": ["route"],
    });
    Server::builder("options", "1.0")
        .extension(Tasks::new())
        .tool(Tool::new("header", header))
        .tool(Tool::new("meta", meta))
        .tool(Tool::new("root", first_root).resolver(roots))
        .tool(Tool::new("backup", || async { "Copied." }).task_only())
        .tool(
            Tool::new("plan", |_: Call| async {})
                .description("Plans.")
                .input_schema(schema)
                .destructive(true),
        )
        .build()
        .unwrap()
}

#[tokio::test]
async fn a_server_is_taken_from_a_config_file_by_every_command() {
    let (home, url) = (tempfile::tempdir().unwrap(), serve(server()).await);
    let entry =
        json!({ "url": url, "headers": { "X-Key": "${input:key}" }, "excludeTools": ["meta"] });
    let servers = json!({ "a": entry, "b": { "url": url }, "c": { "command": COMPERE, "args": ["bridge", url] } });
    fs::write(home.path().join("f"), json!({ "servers": servers }).to_string()).unwrap();
    let run = async |words: &str| {
        let words = [words.split(' ').collect(), vec!["--config", "f"]].concat();
        run_in(home.path(), &words, "").await
    };
    run("call header --server a --var input:key=blue").await.check(0, &["blue"]);
    run("call header --server a")
        .await
        .check(2, &["${input:key} has no value", "--var NAME=VALUE"]);
    run("call meta --server a --var input:key=").await.check(1, &["does not allow it"]);
    run("call header --server b -H X-Key:red").await.check(0, &["red"]);
    run("call header").await.check(2, &["one of these names: a, b, c"]);
    run("list --server d").await.check(2, &["has no server \"d\""]);
    run("list -H X-Key:red").await.check(2, &["Name that server with --server"]);
    run("list b_plan").await.check(1, &["Destructive.", "Server 'a' failed"]);
    run("doctor --server c").await.check(0, &["ok    stdout"]);
    run("logout --server b").await.check(0, &["No login was kept"]);
    run("install copy --file g --server b").await.check(0, &["Added copy"]);
    run("install copy --file h --server a --var input:key=").await.check(2, &["list of tools"]);

    let bridged =
        ["list", "--", COMPERE, "bridge", "--config", "f", "--server", "a", "--var", "input:key="];
    let listed = run_in(home.path(), &bridged, "").await.out;
    assert!(listed.contains("  header()") && !listed.contains("meta"), "{listed}");
}

#[tokio::test]
async fn headers_come_from_a_file_or_a_variable_and_are_never_printed() {
    let (home, url) = (tempfile::tempdir().unwrap(), serve(server()).await);
    for (text, status, shown) in [
        (&b"\xef\xbb\xbf# Keys\r\n\r\nX-Key:  a:b \r\n"[..], 0, "a:b"),
        (b"X-Key: a\n\"X-Key\": \"hunter2\"", 2, "line 2: write `Name: value`"),
        (b"# Keys\rX-Key: old Mac\r", 0, "old Mac"),
        (b"\xff\xfeX\0", 2, "Save it as UTF-8"),
    ] {
        fs::write(home.path().join("f"), text).unwrap();
        let ran = run_in(home.path(), &["call", "header", "--header-file", "f", &url], "").await;
        ran.check(status, &[shown]);
        assert!(!ran.err.contains("hunter2"));
    }
    let mut call = command(home.path(), &["call", "header", "--header-env", "X-Key=KEY", &url]);
    call.env("KEY", "blue");
    assert_eq!(finish(call, "").await.out, "blue");
}

#[tokio::test]
async fn roots_meta_and_the_folder_reach_the_server_in_either_era() {
    let (home, url) = (tempfile::tempdir().unwrap(), serve(server()).await);
    fs::create_dir(home.path().join("my notes")).unwrap();
    for revision in ["2025-06-18", "2026-07-28"] {
        let call = async |words: &[&str]| {
            run_in(home.path(), &[&["call", "--protocol", revision], words, &[&url]].concat(), "")
                .await
                .out
        };
        let root = call(&["root", "--root", "my notes"]).await;
        assert!(root.starts_with("file:///") && root.ends_with("/my%20notes"), "{root}");
        let meta: Value =
            call(&["meta", "--meta", "a=1", "--meta", "b:=[1]"]).await.parse().unwrap();
        assert_eq!([&meta["a"], &meta["b"]], [&json!("1"), &json!([1])]);
    }
    fs::write(home.path().join("my notes/headers"), "X-Key: inside").unwrap();
    let words = [
        "call",
        "header",
        "--cwd",
        "my notes",
        "--",
        COMPERE,
        "bridge",
        "--header-file",
        "headers",
        &url,
    ];
    assert_eq!(run_in(home.path(), &words, "").await.out, "inside");

    run(&["list", "--transport", "http", &url]).await.check(0, &["header()"]);
    run(&["list", "--transport", "sse", &url]).await.check(2, &["HTTP 40"]);
}

#[tokio::test]
async fn list_shows_one_tool_whole() {
    let url = serve(server()).await;
    let whole = "plan\n  Plans.\nEffects\n  Destructive.\nArguments\n  \
                 unit: \"c\" | \"f\", optional, default \"c\"\n      The scale.\n  \
                 days: integer | null, optional, at most 7\n  \
                 route: array of object, required\n      next: object, optional\n";
    assert_eq!(run(&["list", "plan", &url]).await.out, whole);
    run(&["list", "meta", &url]).await.check(0, &["May be destructive"]);
    run(&["list", "plam", &url]).await.check(2, &["Did you mean `plan`?"]);
}

#[tokio::test]
async fn call_follows_a_task_of_either_kind() {
    assert_eq!(run(&["call", "backup", &serve(server()).await]).await.out, "Copied.");

    let cancellations = Arc::new(AtomicUsize::new(0));
    let counted = cancellations.clone();
    let old = fake::legacy(move |request| {
        let params = &request["params"];
        let task =
            |id: &Value, status| json!({ "taskId": id, "status": status, "pollInterval": 1 });
        let tool = |name| json!({ "name": name, "inputSchema": {}, "execution": { "taskSupport": "required" } });
        match request["method"].as_str().unwrap() {
            "tools/list" => json!({ "tools": [tool("short"), tool("endless")] }),
            "tools/call" if params["task"].is_object() => {
                json!({ "task": task(&params["name"], "working") })
            }
            "tasks/get" if params["taskId"] == "short" => task(&params["taskId"], "completed"),
            "tasks/get" => task(&params["taskId"], "working"),
            "tasks/result" => json!({ "content": [{ "type": "text", "text": "Done." }] }),
            "tasks/cancel" => json!({ "count": counted.fetch_add(1, Ordering::Relaxed) }),
            _ => json!({}),
        }
    });
    let old = old.await;
    assert_eq!(run(&["call", "short", &old]).await.out, "Done.");
    run(&["call", "endless", "--total-timeout", "1", &old])
        .await
        .check(1, &["raise --total-timeout"]);
    assert_eq!(cancellations.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn under_json_every_error_is_json_with_a_code() {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("f"), r#"{"servers": {"a": {"command": "no-such-program"}}}"#)
        .unwrap();
    let (url, forbidden) = (serve(server()).await, fake::refusing(403).await);
    for (words, pointer, value) in [
        (&["call"][..], "/code", json!("usage")),
        (&["list", "--no-such-flag"], "/code", json!("usage")),
        (&["list", "--config", "absent"], "/code", json!("config")),
        (&["list", "--config", "f"], "/server", json!("a")),
        (&["list", &forbidden], "/httpStatus", json!(403)),
        (&["prompt", "absent", &url], "/code", json!("protocol")),
        (&["read", "a:b", &url], "/rpcError/code", json!(-32601)),
    ] {
        let ran = run_in(home.path(), &[words, &["--json"]].concat(), "").await;
        let error: Value = ran.err.parse().unwrap_or_else(|_| panic!("{ran:?}"));
        assert!(error["error"].is_string() && error["code"].is_string(), "{error}");
        assert_eq!(error.pointer(pointer), Some(&value), "{error}");
    }
}

#[tokio::test]
async fn errors_name_flags_and_show_what_the_server_gave() {
    let list = json!({ "tools": [{ "name": "t", "inputSchema": {}, "outputSchema": { "type": "object" } }] });
    let page =
        json!({ "mode": "url", "url": "https://pay.example.com/1", "message": "Pay first." });
    let error =
        json!({ "code": -32042, "message": "Visit a page", "data": { "elicitations": [page] } });
    let url = fake::answering(list.clone(), Err(error)).await;
    run(&["call", "t", &url]).await.check(1, &["Pay first.\n  https://pay.example.com/1"]);
    run(&["list", "--max-list-size", "1", &url]).await.check(1, &["Raise --max-list-size."]);

    let text = json!({ "content": [{ "type": "text", "text": "Sent." }] });
    let ran = run(&["call", "t", &fake::answering(list, Ok(text)).await]).await;
    ran.check(1, &["gave no structured output"]);
    assert_eq!(ran.out, "Sent.");

    let image = json!({ "content": [{ "type": "image", "data": "!", "mimeType": "image/png" }] });
    let ran = run(&["call", "t", &fake::answering(json!({ "tools": [] }), Ok(image)).await]).await;
    ran.check(1, &["not valid Base64"]);
    assert_eq!(ran.out, "");
}

#[tokio::test]
async fn a_programs_path_starts_from_here_or_else_from_its_cwd() {
    let home = tempfile::tempdir().unwrap();
    let url = crate::serve(crate::bistro().build().unwrap()).await;
    let program = std::path::Path::new(crate::COMPERE);
    let (folder, above) = (program.parent().unwrap(), program.ancestors().nth(2).unwrap());
    let below = format!("{}/compere", folder.file_name().unwrap().display());
    for (here, cwd) in [(above, home.path()), (home.path(), above)] {
        let words = ["list", "--cwd", cwd.to_str().unwrap(), "--", &below, "bridge", &url];
        let mut list = crate::command(home.path(), &words);
        list.current_dir(here);
        crate::finish(list, "").await.check(0, &["book_table"]);
    }
}
