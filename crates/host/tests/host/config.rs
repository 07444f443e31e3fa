use compere::http::{Listener, service};
use compere::{Call, Server, Tool};
use compere_host::{Config, Group};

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
