use compere::types::{ReadResourceResult, ResourceContents};
use compere::{
    Args, Ask, Call, Form, JsonSchema, Prompt, Resolved, Resource, Server, Tool, schemars,
};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{COMPERE, bistro, command, run, run_in, run_with, serve};

#[derive(serde::Deserialize, JsonSchema)]
struct Party {
    name: String,
    size: u8,
}

fn server() -> Server {
    let schema = json!({
        "type": "object",
        "$defs": { "count": { "type": "integer" } },
        "properties": {
            "zip": { "type": "string" }, "days": { "$ref": "#/$defs/count" },
            "tags": { "type": "array" }, "wet": { "anyOf": [{ "type": "boolean" }, { "type": "null" }] },
        },
    });
    let sent =
        |call: Call| async move { call.params().fields.get("arguments").unwrap().to_string() };
    let party =
        |ask: Ask| async move { Form::<Party>::from(ask).ask("party", "Who is coming?").await };
    let seat =
        |Resolved(party): Resolved<Party>| async move { format!("{} x{}", party.name, party.size) };
    let bytes = ReadResourceResult::new([ResourceContents::new("b:logo").binary(b"PNG")]);
    let greet = |Args(it): Args<Party>| async move { format!("Hello, {}.", it.name) };
    bistro()
        .tool(Tool::new("echo", sent).input_schema(schema).strict_arguments())
        .tool(Tool::new("seat", seat).resolver(party))
        .tool(Tool::new("evil", || async { "\x1b]0;a\x07\u{9b}\r\u{202e}" }).description("\x1b[2J"))
        .resource(Resource::new("b:menu", "menu", || async { "Soup" }))
        .resource(Resource::new("b:logo", "logo", move || std::future::ready(bytes.clone())))
        .prompt(Prompt::new("greet", greet))
        .build()
        .unwrap()
}

#[tokio::test]
async fn lists_reads_and_prompts_work_on_a_url_and_on_a_command() {
    let url = serve(server()).await;
    for target in [&[url.as_str()][..], &["--", COMPERE, "bridge", &url]] {
        let run = async |words: &[&str]| run(&[words, target].concat()).await;
        run(&["list"])
            .await
            .check(0, &["Tools\n  book_table(date)\n      Books a table.\n", "b:menu"]);
        let listed: Value = run(&["list", "--json"]).await.out.parse().unwrap();
        assert_eq!(listed["prompts"][0]["name"], "greet");
        assert_eq!(run(&["read", "b:menu"]).await.out, "Soup");
        assert_eq!(run(&["read", "b:logo"]).await.out, "PNG");
        assert_eq!(
            run(&["prompt", "greet", "name=a=b", "size=2"]).await.out,
            "User: Hello, a=b.\n"
        );
    }
}

#[tokio::test]
async fn arguments_are_typed_by_the_schema_or_come_as_json() {
    let url = serve(server()).await;
    let words =
        ["call", "echo", "zip=01", "days=12345678901234567890123", "tags=[1]", "wet=true", &url];
    let sent = r#"{"zip":"01","days":12345678901234567890123,"tags":[1],"wet":true}"#;
    assert_eq!(run(&words).await.out.trim(), sent);

    let input = "\u{feff}{\r\n\"zip\": \"1\", \"days\": 2}\r\n";
    let ran = run_with(&["call", "echo", "--input", "-", "zip=true", &url], input).await;
    assert_eq!(ran.out.trim(), r#"{"zip":"true","days":2}"#);
}

#[tokio::test]
async fn the_exit_status_tells_a_failed_tool_from_wrong_usage() {
    let url = serve(server()).await;
    for (words, status, text) in [
        (&["call", "echo", "days=many", &url][..], 1, "Error executing tool echo"),
        (&["call", "ecko", &url], 1, "Did you mean 'echo'?"),
        (&["read", "b:none", &url], 1, "Resource not found"),
        (&["call", "echo", "days", &url], 2, "Argument 1 is not key=value"),
        (&["call", "echo", "--input", "absent.json", &url], 2, "absent.json"),
        (&["list", "--protocol", "1999", &url], 2, "2025-06-18"),
        (&["list", "node", "server.js"], 2, "No server was given."),
        (&["list", "--json", "--", "no-such-program"], 2, r#"{"error":"Cannot start the server"#),
        (&["--help"], 0, "Examples:"),
        (&["completions", "bash"], 0, "--protocol"),
    ] {
        run(words).await.check(status, &[text]);
    }
}

#[tokio::test]
async fn a_servers_control_characters_are_escaped_in_lists_and_json() {
    let url = serve(server()).await;
    for words in [&["list"][..], &["call", "evil", "--json"]] {
        let out = run(&[words, &[&url]].concat()).await.out;
        assert!(
            out.contains("\\u001b") && !out.contains(['\x1b', '\x07', '\u{9b}', '\r', '\u{202e}']),
            "{out:?}"
        );
    }
}

#[tokio::test]
async fn questions_are_asked_in_either_era() {
    let url = serve(server()).await;
    for protocol in ["2025-11-25", "2026-07-28"] {
        for (tool, input, status, text) in [
            (&["book_table", "date=Friday"][..], "what\ny\n", 0, "Booked for Friday."),
            (&["book_table", "date=Friday"], "n\n", 1, "declined"),
            (&["book_table", "date=Friday"], "", 1, "Nothing was done"),
            (&["seat"], "y\n\n007\n999\n4\n", 0, "007 x4"),
        ] {
            let words = [&["call", "--protocol", protocol], tool, &[&url]].concat();
            run_with(&words, input).await.check(status, &["The server asks: ", text]);
        }
    }
}

#[tokio::test]
async fn listen_prints_each_change() {
    let (home, server) = (tempfile::tempdir().unwrap(), server());
    let url = serve(server.clone()).await;
    let mut child = command(home.path(), &["listen", "b:menu", &url]).spawn().unwrap();
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines();
    let mut changes = BufReader::new(child.stdout.take().unwrap()).lines();
    assert_eq!(notes.next_line().await.unwrap().unwrap(), "Listening. Ctrl-C stops.");
    server.resource_updated("b:menu");
    server.remove_tool("echo");
    for expected in ["Resource updated: b:menu", "Tools changed"] {
        assert_eq!(changes.next_line().await.unwrap().unwrap(), expected);
    }
}

#[tokio::test]
async fn a_command_gets_only_the_variables_that_it_is_given() {
    let folder = tempfile::tempdir().unwrap();
    let script = crate::script(
        folder.path(),
        "echo \"[$CARGO_PKG_NAME]\" >&2",
        "@echo [%CARGO_PKG_NAME%] 1>&2",
    );
    let script: Vec<_> = script.iter().map(String::as_str).collect();
    for (options, seen) in [
        (&[][..], "[]"),
        (&["--env", "CARGO_PKG_NAME=a b"], "[a b]"),
        (&["--env", "CARGO_PKG_NAME"], "[compere-cli]"),
        (&["--inherit-env"], "[compere-cli]"),
    ] {
        run(&[&["list"], options, &["--"], &script].concat()).await.check(2, &[seen]);
    }
}

#[tokio::test]
async fn a_config_files_servers_are_listed_together() {
    let (home, url) = (tempfile::tempdir().unwrap(), serve(server()).await);
    let run = async |words: &[&str]| run_in(home.path(), words, "").await;
    run(&["install", "a", "--file", "mcp.json", "--", COMPERE, "bridge", &url]).await.check(0, &[]);
    run(&["install", "b", "--file", "mcp.json", &url]).await.check(0, &[]);
    run(&["list", "--config", "mcp.json"]).await.check(0, &["a_seat()", "b_seat()"]);
    run(&["install", "c", "--file", "mcp.json", "--allow-missing", "--", "no-such-program"])
        .await
        .check(0, &[]);
    run(&["list", "--config", "mcp.json"]).await.check(1, &["a_seat()", "Server 'c' failed"]);
}

#[tokio::test]
async fn null_clears_a_field_that_allows_it_and_choices_show_their_labels() {
    #[compere::tool(resolver = pick)]
    async fn edit(note: compere::Patch<String>, title: String) -> String {
        format!("{note:?} {title:?}")
    }

    async fn pick(ask: Ask) -> Result<String, compere::ToolError> {
        ask.choose("which", "Which?", [(17, "Website")]).await
    }

    let url = serve(bistro().tool(edit).build().unwrap()).await;
    let ran = run_with(&["call", "edit", "note=null", "title=null", &url], "y\n17\n").await;
    ran.check(0, &["[17 (Website)]", r#"Null "null""#]);
}

#[tokio::test]
async fn a_key_that_the_schema_does_not_name_is_not_sent() {
    let url = serve(server()).await;
    run(&["call", "echo", "Zip=1", &url])
        .await
        .check(2, &["no argument `Zip`", "Did you mean `zip`?"]);
    run(&["call", "echo", "Zip=1", "--allow-unknown-keys", &url])
        .await
        .check(0, &[r#"{"Zip":"1"}"#]);
    run(&["doctor", "--call", "echo", "Zip=1", &url]).await.check(1, &["Did you mean `zip`?"]);
    run(&["doctor", "--call", "nosuch", &url]).await.check(1, &["lists no tool"]);
}

#[tokio::test]
async fn a_pipe_or_a_file_gets_the_exact_bytes_and_never_a_failure() {
    use compere::types::{CallToolResult, Content};

    let image = |bytes: &'static str| Content::image(bytes, "image/png");
    let server = bistro()
        .tool(Tool::new("text", || async { "a\r\n\x1b[0m" }))
        .tool(Tool::new("image", move || async move { image("PNG") }))
        .tool(Tool::new("album", move || async move {
            vec![Content::text("Two."), image("1"), image("2")]
        }))
        .tool(Tool::new("fail", || async { CallToolResult::error("No ink.") }));
    let url = serve(server.build().unwrap()).await;
    for (tool, status, out, err) in [
        ("text", 0, "a\r\n\x1b[0m", ""),
        ("image", 0, "PNG", ""),
        ("album", 0, "Two.", "--output"),
        ("fail", 1, "", "No ink."),
    ] {
        let ran = run(&["call", tool, &url]).await;
        ran.check(status, &[err]);
        assert_eq!(ran.out, out);
    }

    let folder = tempfile::tempdir().unwrap();
    for tool in ["image", "album", "fail"] {
        run_in(folder.path(), &["call", tool, "--output", "it.png", &url], "").await;
    }
    let saved = ["it.png", "it-1.png", "it-2.png"]
        .map(|name| std::fs::read_to_string(folder.path().join(name)).unwrap());
    assert_eq!(saved, ["PNG", "1", "2"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_terminal_gets_a_results_control_characters_as_escapes() {
    use std::io::Read;

    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let name = ptsname(&screen, Vec::new()).unwrap().into_string().unwrap();
    let terminal = std::fs::File::options().write(true).open(name).unwrap();

    let home = tempfile::tempdir().unwrap();
    let mut call = command(home.path(), &["call", "evil", &serve(server()).await]);
    assert!(call.stdout(terminal).status().await.unwrap().success());
    let mut shown = [0; 256];
    let length = std::fs::File::from(screen).read(&mut shown).unwrap();
    assert!(
        shown[..length].starts_with(br"\u001b]0;a\u0007\u009b\u000d\u202e"),
        "{}",
        shown.escape_ascii()
    );
}
