use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::{COMPERE, command, finish, run_in};

const URL: &str = "https://mcp.example.com/mcp";

fn read_json(path: impl AsRef<Path>) -> Value {
    fs::read_to_string(path).unwrap().parse().unwrap()
}

#[tokio::test]
async fn install_keeps_everything_else_in_the_file() {
    let home = tempfile::tempdir().unwrap();
    let before = "\u{feff}// Mine\r\n{\r\n\t\"z\": 1.50,\r\n\t\"mcpServers\": {\r\n\
                  \t\t\"old\": {\"command\":\"x\"}, // Keep\r\n";
    let after = "\t},\r\n\t\"a\": [ ],\r\n}\r\n";
    let file = home.path().join("mcp.json");
    fs::write(&file, [before, after].concat()).unwrap();
    let words = [
        "install",
        "a\"b\\",
        "--file",
        "mcp.json",
        "--allow-missing",
        "--",
        "run",
        "C:\\a \"b\"\n\x01",
    ];
    run_in(home.path(), &words, "").await.check(0, &["Added"]);

    let text = fs::read_to_string(&file).unwrap();
    let added = text.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).expect(&text);
    assert!(!added.replace("\r\n", "").contains('\n'), "{added:?}");
    let added: Value =
        format!("{{{}}}", added.replace(",\r\n\t\t}", "}").trim_end().trim_end_matches(','))
            .parse()
            .expect(added);
    assert_eq!(added, json!({ "a\"b\\": { "command": "run", "args": ["C:\\a \"b\"\n\x01"] } }));

    run_in(home.path(), &["uninstall", "a\"b\\", "--file", "mcp.json"], "")
        .await
        .check(0, &["Removed"]);
    assert_eq!(fs::read_to_string(&file).unwrap(), [before, after].concat());
    run_in(home.path(), &["uninstall", "a", "--file", "mcp.json"], "")
        .await
        .check(2, &["no server named a"]);
}

#[tokio::test]
async fn install_leaves_alone_what_it_cannot_change_safely() {
    let home = tempfile::tempdir().unwrap();
    let (file, words) = (home.path().join("f"), ["install", "a", "--file", "f", URL]);
    for (text, cause) in [
        (&b"{\n\"a\": 1\n\"b\": 2}"[..], "line "),
        (b"[]", "it must hold an object"),
        (br#"{"mcpServers": []}"#, "`mcpServers` is not an object"),
        (b"\xff\xfe{\0}\0", "UTF-8"),
        (br#"{"name": "a package"}"#, "does not look like a file of MCP servers"),
        (br#"{"servers": {"db": {"host": "x"}}}"#, "are not MCP servers"),
        (br#"{"mcpServers": {}, "mcpServers": {}}"#, "`mcpServers` is there twice"),
        (br#"{"mcpServers": {"b": {"command": "C:\Users"}}}"#, "single backslashes"),
        (br#"{"servers": {"a": {"url": "x"}}}"#, "Pass --replace"),
    ] {
        fs::write(&file, text).unwrap();
        run_in(home.path(), &words, "").await.check(2, &["Cannot change f: ", cause]);
        assert_eq!(fs::read(&file).unwrap(), text);
    }
    run_in(home.path(), &[&words[..], &["--replace"]].concat(), "").await.check(0, &[]);
    let config: Value = fs::read_to_string(&file).unwrap().parse().unwrap();
    assert_eq!(config, json!({ "servers": { "a": { "type": "http", "url": URL } } }));
}

#[tokio::test]
async fn install_knows_each_hosts_place_and_form() {
    let home = tempfile::tempdir().unwrap();
    for (host, end, pointer, value) in [
        ("vscode", ".vscode/mcp.json", "/servers/a/headers/X-Team", "blue"),
        ("cursor", ".cursor/mcp.json", "/mcpServers/a/url", URL),
        ("gemini", ".gemini/settings.json", "/mcpServers/a/type", "http"),
        ("windsurf", ".codeium/windsurf/mcp_config.json", "/mcpServers/a/serverUrl", URL),
        (
            "zed",
            if cfg!(windows) { "Zed/settings.json" } else { "zed/settings.json" },
            "/context_servers/a/headers/X-Team",
            "blue",
        ),
        ("claude-code", ".mcp.json", "/mcpServers/a/type", "http"),
        ("claude-desktop", "Claude/claude_desktop_config.json", "/mcpServers/a/args/0", "bridge"),
    ] {
        let words = ["install", "a", "--json", "--host", host, "-H", "X-Team: blue", URL];
        let said: Value = run_in(home.path(), &words, "").await.out.parse().unwrap();
        let file = home.path().join(said["file"].as_str().unwrap());
        assert!(file.starts_with(&home) && file.ends_with(end), "{file:?}");
        let config: Value = fs::read_to_string(file).unwrap().parse().unwrap();
        assert_eq!(config.pointer(pointer).unwrap(), value);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn install_keeps_a_link_and_its_files_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let home = tempfile::tempdir().unwrap();
    let (real, link) = (home.path().join("real"), home.path().join("link"));
    fs::write(&real, "{}").unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    run_in(home.path(), &["install", "a", "--file", "link", URL], "").await.check(0, &[]);
    assert!(link.is_symlink() && fs::read_to_string(&real).unwrap().contains(URL));
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
}

#[tokio::test]
async fn a_missing_program_another_hosts_file_and_a_dry_run_change_nothing() {
    let home = tempfile::tempdir().unwrap();
    let before = r#"{"servers": {"a": {"url": "x"}}}"#;
    fs::write(home.path().join("f"), before).unwrap();
    for (words, status, text) in [
        (&["install", "b", "--", "no-such-program"][..], 2, "there is no program"),
        (&["install", "b", "--host", "zed", URL], 2, "Zed reads `context_servers`"),
        (&["install", "b", "--dry-run", "-H", "X-Key: hunter2", URL], 0, r#""X-Key": "(hidden)""#),
        (&["uninstall", "a", "--dry-run"], 0, "Would remove a from f."),
    ] {
        let words = [&words[..2], &["--file", "f"], &words[2..]].concat();
        run_in(home.path(), &words, "").await.check(status, &[text]);
        assert_eq!(fs::read_to_string(home.path().join("f")).unwrap(), before);
    }
}

#[tokio::test]
async fn replacing_keeps_other_keys_but_sends_no_credential_to_another_origin() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("f");
    let old =
        json!({ "httpUrl": URL, "timeout": 5, "headers": { "x-key": "old", "X-Team": "blue" } });
    fs::write(&file, json!({ "mcpServers": { "a": old } }).to_string()).unwrap();
    let replace = async |words: &[&str]| {
        let words = [&["install", "a", "--file", "f", "--replace"], words].concat();
        run_in(home.path(), &words, "").await.check(0, &["Changed a"]);
        read_json(&file)["mcpServers"]["a"].take()
    };
    let headers = json!({ "X-Key": "new", "X-Team": "blue" });
    assert_eq!(
        replace(&["-H", "X-Key: new", URL]).await,
        json!({ "type": "http", "url": URL, "timeout": 5, "headers": headers })
    );
    let other = "https://other.example.com/mcp";
    assert_eq!(replace(&[other]).await, json!({ "type": "http", "url": other, "timeout": 5 }));
    assert_eq!(
        replace(&["--", COMPERE]).await,
        json!({ "command": std::path::absolute(COMPERE).unwrap(), "args": [], "timeout": 5 })
    );
}

#[tokio::test]
async fn a_file_that_people_commit_gets_references_and_no_secret() {
    let home = tempfile::tempdir().unwrap();
    let install = async |file: &str, words: &[&str]| {
        let words = [&["install", "my-db", "--replace", "--file", file], words].concat();
        let ran = run_in(home.path(), &words, "").await;
        let written = fs::read_to_string(home.path().join(file)).unwrap_or_default();
        assert!(![&ran.out, &ran.err, &written].iter().any(|it| it.contains("hunter2")), "{ran:?}");
        (ran, written)
    };
    let variables = [
        "-e",
        "API_KEY=hunter2",
        "-e",
        "DB=pg://a:hunter2@b",
        "-e",
        "SHELLS",
        "-e",
        "LOG=debug",
        "--",
        COMPERE,
    ];
    let header = ["-H", "Authorization: Bearer hunter2", "-H", "X-Key: hunter2", URL];
    fs::create_dir_all(home.path().join("repository/.git")).unwrap();
    for (file, words, texts) in [
        (".mcp.json", &variables[..], &["${API_KEY}", "${DB}", "${SHELLS}", "debug"][..]),
        (".vscode/mcp.json", &header, &["Bearer ${env:MY_DB_TOKEN}", "${env:MY_DB_X_KEY}"]),
        ("p/.gemini/settings.json", &header, &["Bearer ${MY_DB_TOKEN}"]),
        ("repository/servers.json", &variables, &["${API_KEY}"]),
        ("p/.codex/config.toml", &variables, &[r#"env_vars = ["API_KEY", "DB", "SHELLS"]"#]),
        (
            "p/.codex/config.toml",
            &header,
            &[r#"bearer_token_env_var = "MY_DB_TOKEN""#, r#"X-Key = "MY_DB_X_KEY""#],
        ),
    ] {
        let (ran, written) = install(file, words).await;
        ran.check(0, &["The file refers to"]);
        assert!(texts.iter().all(|text| written.contains(text)), "{written}");
    }
    for (file, words, advice) in [
        ("p/.zed/settings.json", &variables[..], "--plain API_KEY"),
        (".mcp.json", &["https://example.com/mcp?api_key=hunter2"], "--plain url"),
        (".mcp.json", &["--", COMPERE, "--token", "hunter2"], "--plain args"),
    ] {
        install(file, words).await.0.check(2, &[advice]);
    }
    let (_, written) =
        install(".mcp.json", &["-e", "KEY_ORDER=asc", "--plain", "KEY_ORDER", "--", COMPERE]).await;
    assert!(written.contains(r#""KEY_ORDER": "asc""#), "{written}");
}

#[tokio::test]
async fn the_packaged_claude_desktop_is_found_and_its_bridge_has_no_secret_in_its_arguments() {
    let home = tempfile::tempdir().unwrap();
    let package = home.path().join("Packages/Claude_abc");
    fs::create_dir_all(&package).unwrap();
    let mut install = command(
        home.path(),
        &["install", "a", "--host", "claude-desktop", "-H", "X-Key: hunter2", URL],
    );
    install.env("LOCALAPPDATA", home.path());
    finish(install, "").await.check(0, &[]);
    let config = read_json(package.join("LocalCache/Roaming/Claude/claude_desktop_config.json"));
    let entry = &config["mcpServers"]["a"];
    assert_eq!(entry["args"], json!(["bridge", "--header-env=X-Key=A_X_KEY", URL]));
    assert_eq!(entry["env"], json!({ "A_X_KEY": "hunter2" }));

    let file = package.join("LocalCache/Roaming/Claude/claude_desktop_config.json");
    let moved = format!("{URL}/v2");
    let words = ["install", "a", "--replace", "--file", file.to_str().unwrap(), &moved];
    run_in(home.path(), &words, "").await.check(0, &[]);
    assert_eq!(
        read_json(file)["mcpServers"]["a"]["args"],
        json!(["bridge", "--header-env=X-Key=A_X_KEY", moved])
    );
}

#[tokio::test]
async fn codex_keeps_the_rest_of_its_file() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join("config.toml");
    let before = "# Mine\r\nmodel = 'o' # Keep\r\n\r\n[mcp_servers.old]\r\ncommand = 'x'\r\n";
    fs::write(&file, before).unwrap();
    let run = async |words: &[&str]| {
        let words = [&words[..1], &["a.b", "--file", "config.toml"], &words[1..]].concat();
        run_in(home.path(), &words, "").await.check(0, &[]);
        fs::read_to_string(&file).unwrap()
    };
    let added = format!(
        "\r\n[mcp_servers.\"a.b\"]\r\nurl = \"{URL}\"\r\nhttp_headers = {{ A = \"b\" }}\r\n"
    );
    assert_eq!(run(&["install", "-H", "A: b", URL]).await, before.to_owned() + &added);
    // Codex refuses its whole file if an entry has keys of both transports.
    let as_command = run(&["install", "--replace", "--", COMPERE]).await;
    assert!(!as_command.contains("url") && !as_command.contains("http_headers"), "{as_command}");
    assert_eq!(run(&["uninstall"]).await, before);
}

#[tokio::test]
async fn installs_at_the_same_time_all_last() {
    let home = tempfile::tempdir().unwrap();
    let install =
        async |name| run_in(home.path(), &["install", name, "--file", "f", URL], "").await;
    futures_util::future::join_all(["a", "b", "c", "d", "e", "f"].map(install)).await;
    assert_eq!(read_json(home.path().join("f"))["mcpServers"].as_object().unwrap().len(), 6);
}
