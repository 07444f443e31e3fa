use std::fs;

use serde_json::{Value, json};

use crate::run_in;

const URL: &str = "https://mcp.example.com/mcp";

#[tokio::test]
async fn install_keeps_everything_else_in_the_file() {
    let home = tempfile::tempdir().unwrap();
    let before = "\u{feff}// Mine\r\n{\r\n\t\"z\": 1.50,\r\n\t\"mcpServers\": {\r\n\
                  \t\t\"old\": {\"command\":\"x\"}, // Keep\r\n";
    let after = "\t},\r\n\t\"a\": [ ],\r\n}\r\n";
    let file = home.path().join("mcp.json");
    fs::write(&file, [before, after].concat()).unwrap();
    let words = ["install", "a\"b\\", "--file", "mcp.json", "--", "run", "C:\\a \"b\"\n\x01"];
    run_in(home.path(), &words, "").await.check(0, &["Added"]);

    let text = fs::read_to_string(&file).unwrap();
    let added = text.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).expect(&text);
    assert!(!added.replace("\r\n", "").contains('\n'), "{added:?}");
    let added: Value =
        format!("{{{}}}", added.replace(",\r\n\t\t}", "}").trim_end().trim_end_matches(','))
            .parse()
            .expect(added);
    assert_eq!(added, json!({ "a\"b\\": { "command": "run", "args": ["C:\\a \"b\"\n\x01"] } }));
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 1);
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
        (br#"{"servers": {"a": {}}}"#, "Pass --replace"),
    ] {
        fs::write(&file, text).unwrap();
        run_in(home.path(), &words, "").await.check(2, &["Cannot change f: ", cause]);
        assert_eq!(fs::read(&file).unwrap(), text);
    }
    run_in(home.path(), &[&words[..], &["--replace"]].concat(), "").await.check(0, &[]);
    let config: Value = fs::read_to_string(&file).unwrap().parse().unwrap();
    assert_eq!(config, json!({ "servers": { "a": { "type": "http", "url": URL } } }));
}

/// Elsewhere the home folder cannot be moved by a variable.
#[cfg(unix)]
#[tokio::test]
async fn install_knows_each_hosts_place_and_form() {
    let home = tempfile::tempdir().unwrap();
    for (host, end, pointer, value) in [
        ("vscode", ".vscode/mcp.json", "/servers/a/headers/X-Team", "blue"),
        ("cursor", ".cursor/mcp.json", "/mcpServers/a/url", URL),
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
async fn new_makes_a_project_but_overwrites_nothing() {
    let home = tempfile::tempdir().unwrap();
    let new = async |name| run_in(home.path(), &["new", name], "").await;
    new("weather").await.check(0, &["cargo test"]);
    let manifest = fs::read_to_string(home.path().join("weather/Cargo.toml")).unwrap();
    assert!(manifest.contains("name = \"weather\""), "{manifest}");
    new("weather").await.check(2, &["weather is not empty"]);
    for name in ["a\"b", "1st", "tokio"] {
        new(name).await.check(2, &["cannot name a project"]);
    }
}
