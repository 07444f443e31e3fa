use std::fs;

use compere::http::{Listener, service};
use compere::{Call, Client, Server, Tool};
use compere_host::{Config, Gateway, Group, Launch, Remote};
use serde_json::json;

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "{\n\"mcpServers\": {\n\"b\": {\"command\": \"x\", \"args\": [80]},\n\
                 \"off\": {\"disabled\": true},\n\"a\": {\"url\": \"http://localhost\"}\n}\n}";
    for text in [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("// Mine\n{}", clean.replace("\n}", ", /* more */\n}")),
        clean.replace("mcpServers", "servers"),
        format!("{{\"mcp\": {}}}", clean.replace("mcpServers", "servers")),
    ] {
        assert_eq!(Vec::from_iter(Config::parse(&text).unwrap().names()), ["b", "a"], "{text}");
    }
}

#[tokio::test]
async fn a_fault_has_its_line_and_cause_but_no_value() {
    for (entry, cause) in [
        (r#""a": {"command": "secret" "args": []}"#, "Expected comma"),
        (r#""a": {"command": "x", "args": "secret"}"#, "`args` must be a list"),
        (r#""a": {"command": "x", "env": {"K": ["secret"]}}"#, "`K` must be a string"),
        (r#""a": {"comand": "secret"}"#, "`a` must have either `command` or `url`"),
        (r#""a": {"url": "secret"}, "a": {"url": "y"}"#, "`a` is there twice"),
        (r#""a": {"url": "secret", "disabled": "true"}"#, "`disabled` must be true or false"),
        (r#""a": "secret""#, "`a` must be an object"),
    ] {
        let text = match Config::parse(&format!("{{\r\n\"mcpServers\": {{\r\n{entry}\r\n}}}}")) {
            // A fault in one entry fails only that server.
            Ok(config) => Group::builder().config(config).connect().await.problems()[0].to_string(),
            Err(error) => error.to_string(),
        };
        assert_eq!(
            text.starts_with("Server 'a' failed"),
            cause != "Expected comma" && !cause.contains("twice")
        );
        assert!(text.contains("Cannot read the config, line 3: "), "{text}");
        assert!(text.contains(cause) && !text.contains("secret"), "{text}");
    }
    assert_eq!(Config::parse(&"[".repeat(100_000)).unwrap_err().line(), Some(1));
}

#[test]
fn another_encoding_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, b"\xff\xfe{\0}\0").unwrap();
    assert!(Config::load(&file).unwrap_err().to_string().ends_with("Save it as UTF-8"));
}

#[tokio::test]
async fn variables_are_filled_in_and_a_missing_one_fails_only_its_server() {
    let key = |call: Call| async move { call.headers()["x-key"].to_str().unwrap().to_owned() };
    let server = Server::builder("s", "1.0").tool(Tool::new("key", key)).build().unwrap();
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let text = r#"{"servers": {
        "good": {"url": "${input:url}",
                 "headers": {"x-key": "${env:CARGO_PKG_NAME} ${NOT_SET:-fallback} ${input:odd}"}},
        "bad": {"command": "x", "env": {"KEY": "${NOT_SET}"}},
    }}"#;
    let config = Config::parse(text).unwrap().variable("input:url", listener.url());
    let config = config.variable("input:odd", "${HOME}");
    assert_eq!(format!("{config:?}"), r#"["good", "bad"]"#);
    tokio::spawn(listener.serve(service(server)));

    let group = Group::builder().config(config).connect().await;
    let sent = group.call_tool("good_key", ()).await.unwrap().text();
    assert_eq!(sent, "compere-host fallback ${HOME}");
    let problem = group.problems()[0].to_string();
    assert!(problem.starts_with("Server 'bad' failed: ${NOT_SET} has no value."), "{problem}");
}

#[test]
fn backslashes_and_curly_quotes_are_named_as_the_cause() {
    for (entry, cause) in [
        (r#"{"command": "C:\Users\ada\server.exe"}"#, "single backslashes"),
        (r#"{"command": "x", "args": ["C:\tools\new"]}"#, "single backslashes"),
        (r#"{“command”: “x”}"#, "curly quotes"),
        (r#"{"command": “C:\\x”}"#, "curly quotes"),
        (r#"{"command": "x", "sandboxEnabled": true}"#, "there is no sandbox here"),
        (r#"{"command": "x", "excludeTools": ["write_*"]}"#, "`excludeTools` has a pattern"),
        (r#"{"command": "x", "includeTools": "read"}"#, "`includeTools` must be a list"),
    ] {
        let error = match Config::parse(&format!("{{\"servers\": {{\n\"a\": {entry}}}}}")) {
            Ok(config) => config.server("a").unwrap_err().to_string(),
            Err(error) => error.to_string(),
        };
        assert!(error.contains("line 2") && error.contains(cause), "{error}");
    }
    let error = Config::parse_toml("[mcp_servers.a]\ncommand = \"C:\\Users\"").unwrap_err();
    assert!(error.line() == Some(2) && error.cause().contains("single backslashes"), "{error}");
}

#[test]
fn a_projects_entry_starts_in_the_project_with_its_own_variables() {
    let project = tempfile::tempdir().unwrap();
    let file = project.path().join(".vscode/mcp.json");
    fs::create_dir(file.parent().unwrap()).unwrap();
    let variables = "\u{feff}# Keys\r\nexport A=1 # one\r\nB = \"a # $b\\n\"\r\nC='x'\r\n";
    fs::write(project.path().join(".env"), variables).unwrap();
    let entry = json!({
        "command": "./run",
        "args": ["${A}", "--name=$CARGO_PKG_NAME", "echo $A ${C}", "pa$A", "$NOT_SET"],
        "envFile": ".env",
        "env": { "C": "Bearer $A", "CARGO_PKG_NAME": "${CARGO_PKG_NAME}!" },
    });
    let servers = json!({ "a": entry, "b": { "command": "x", "envFile": "absent" } });
    fs::write(&file, json!({ "servers": servers }).to_string()).unwrap();

    let config = Config::load(&file).unwrap();
    let entry = config.server("a").unwrap();
    let Launch::Child { program, arguments, env, directory, .. } = entry.launch() else { panic!() };
    assert_eq!(directory.as_deref(), Some(project.path()));
    assert_eq!(*program, project.path().join("./run").to_str().unwrap());
    assert_eq!(*arguments, ["1", "--name=compere-host!", "echo $A Bearer 1", "pa$A", "$NOT_SET"]);
    let env = Vec::from_iter(env.iter().map(|(name, value)| format!("{name}={value}")));
    assert_eq!(env, ["A=1", "B=a # $b\n", "C=Bearer 1", "CARGO_PKG_NAME=compere-host!"]);
    assert!(config.server("b").unwrap_err().to_string().starts_with("Cannot read the `envFile`"));
    assert!(config.server("c").unwrap_err().to_string().ends_with("It has: a, b"));
}

#[test]
fn each_hosts_way_to_switch_a_server_off_holds() {
    let gemini = r#"{"mcp": {"allowed": ["a", "b"], "excluded": ["B"]},
        "mcpServers": {"a": {"url": "u"}, "b": {"url": "u"}, "c": {"url": "u"}}}"#;
    let zed = r#"{"theme": "x", "context_servers": {"a": {"url": "u"}, "b": {"enabled": false}}}"#;
    let codex = "model = 'x'\n[mcp_servers.a]\nurl = 'u'\n[mcp_servers.b]\nenabled = false";
    for config in [Config::parse(gemini), Config::parse(zed), Config::parse_toml(codex)] {
        assert_eq!(Vec::from_iter(config.unwrap().names()), ["a"]);
    }
}

#[test]
fn codex_names_its_variables_and_fills_in_no_others() {
    let text = "[mcp_servers.a]\nurl = '${X}'\nbearer_token_env_var = 'CARGO_PKG_NAME'\n\
                env_http_headers = { One = 'CARGO_PKG_NAME', Two = 'NOT_SET' }";
    let entry = Config::parse_toml(text).unwrap().server("a").unwrap();
    let Launch::Http { url, headers, .. } = entry.launch() else { panic!() };
    assert_eq!(
        json!([url, headers]),
        json!(["${X}", [["One", "compere-host"], ["Authorization", "Bearer compere-host"]]])
    );
}

#[tokio::test]
async fn tools_that_an_entry_excludes_are_neither_listed_nor_called() {
    let mut server = Server::builder("s", "1.0");
    for name in ["read", "write", "erase"] {
        server = server.tool(Tool::new(name, || async { "Ran." }));
    }
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let entry = json!({ "url": listener.url(), "includeTools": ["read", "write"], "excludeTools": ["write"] });
    let config = Config::parse(&json!({ "mcpServers": { "s": entry } }).to_string()).unwrap();
    tokio::spawn(listener.serve(service(server.build().unwrap())));

    let gateway = Gateway::new(|_| Remote::builder());
    gateway.update(&config).await;
    let mounted = gateway.mount(Server::builder("gateway", "1.0")).build().unwrap();
    let through_gateway = Client::connect(mounted).await.unwrap();
    let group = Group::builder().config(config).connect().await;
    for (client, prefix) in [(&through_gateway, "s_"), (group.client("s").unwrap(), "")] {
        let listed = client.list_tools().await.unwrap();
        assert_eq!(Vec::from_iter(listed.into_iter().map(|it| it.name)), [format!("{prefix}read")]);
        for (name, runs) in [("read", true), ("write", false), ("erase", false)] {
            let result = client.call_tool(&format!("{prefix}{name}"), ()).await;
            assert_eq!(result.is_ok_and(|it| it.text() == "Ran."), runs, "{prefix}{name}");
        }
    }
}
