use std::fs;
use std::path::Path;

use compere::server::ServerBuilder;
use serde_json::{Value, json};

use crate::{COMPERE, bistro, command, finish, run_in, serve};

fn described() -> ServerBuilder {
    bistro().title("The Bistro").description("Books tables.")
}

fn read_json(path: impl AsRef<Path>) -> Value {
    fs::read_to_string(path).unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_bundle_has_each_program_and_what_the_server_says_of_itself() {
    let (home, url) = (tempfile::tempdir().unwrap(), serve(described().build().unwrap()).await);
    fs::write(home.path().join("a.exe"), "MZ..").unwrap();
    fs::write(home.path().join("a"), "\x7fELF..").unwrap();
    let fill = async |options: &[&str]| {
        let words =
            [&["manifest", "mcpb", "b", "--author=Me"], options, &["--", COMPERE, "bridge", &url]];
        run_in(home.path(), &words.concat(), "").await
    };

    fill(&["--windows=a.exe", "--linux=a", "--secret", "API_KEY", "Your key"])
        .await
        .check(0, &["Wrote"]);
    let manifest = read_json(home.path().join("b/manifest.json"));
    for (pointer, expected) in [
        ("/name", json!("bistro")),
        ("/display_name", json!("The Bistro")),
        ("/tools", json!([{ "name": "book_table", "description": "Books a table." }])),
        ("/compatibility/platforms", json!(["win32", "linux"])),
        ("/server/mcp_config/command", json!("${__dirname}/server/windows.exe")),
        ("/server/mcp_config/platform_overrides/linux/args/2", json!("${__dirname}/server/linux")),
        ("/server/mcp_config/env", json!({ "API_KEY": "${user_config.api_key}" })),
        ("/user_config/api_key/sensitive", json!(true)),
    ] {
        assert_eq!(manifest.pointer(pointer), Some(&expected), "{pointer}");
    }
    assert_eq!(fs::read(home.path().join("b/server/windows.exe")).unwrap(), b"MZ..");

    fs::write(home.path().join("b/keys.json"), "").unwrap();
    fill(&["--linux=a"]).await.check(0, &["will also publish", "keys.json"]);
    assert!(!home.path().join("b/server/windows.exe").exists());
    fill(&["--macos=a"]).await.check(2, &["--macos a is not a program for that system"]);
}

#[tokio::test]
async fn a_registry_entry_names_each_package_and_no_value_of_a_variable() {
    let (home, url) = (tempfile::tempdir().unwrap(), serve(described().build().unwrap()).await);
    fs::write(home.path().join("b.mcpb"), "PK").unwrap();
    let release = "https://github.com/me/b/releases/download/v1/b.mcpb";
    let words = [
        "manifest",
        "registry",
        "io.github.me/b",
        "--npm=b",
        "--mcpb=b.mcpb",
        "--mcpb-url",
        release,
    ];
    let server = [
        "--setting",
        "CITY",
        "Where",
        "--optional=CITY",
        "--env=CITY=Paris",
        "--",
        COMPERE,
        "bridge",
        &url,
    ];
    run_in(home.path(), &[&words[..], &server].concat(), "").await.check(0, &["Wrote server.json"]);

    let variables =
        json!([{ "name": "CITY", "description": "Where", "isRequired": false, "isSecret": false }]);
    let stdio = json!({ "type": "stdio" });
    let hash = "fcab7fcc2b4cffd9bb45003bfc2e468a04ef6f77ca8200a7341f027631584d25";
    let expected = json!({
        "$schema": "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json",
        "name": "io.github.me/b",
        "title": "The Bistro",
        "description": "Books tables.",
        "version": "1.0",
        "icons": [],
        "packages": [
            { "registryType": "npm", "identifier": "b", "version": "1.0", "transport": stdio, "environmentVariables": variables },
            { "registryType": "mcpb", "identifier": release, "fileSha256": hash, "transport": stdio, "environmentVariables": variables },
        ],
    });
    assert_eq!(read_json(home.path().join("server.json")), expected);
}

#[tokio::test]
async fn what_the_registry_would_refuse_and_a_secrets_value_are_not_written() {
    let home = tempfile::tempdir().unwrap();
    for (server, words, text) in [
        (bistro(), &["a.b/c"][..], "has no description"),
        (bistro().description("é".repeat(101)), &["a.b/c"], "has 101 characters"),
        (described(), &["weather"], "a namespace, a slash and a name"),
        (described(), &["a.b/c", "--remote=http://example.com"], "must start with https://"),
        (described(), &["io.github.OWNER/c"], "in place of OWNER"),
        (described(), &["a.b/c", "--pypi=./c.whl"], "no version or path"),
        (described(), &["a.b/c", "--repository=https://github.com/a/c/tree/main"], "own page"),
        (
            described(),
            &["a.b/c", "--remote=https://example.com/mcp?api_key=x"],
            "seems to hold a secret",
        ),
        (described(), &["a.b/c", "--secret", "KEY", "hunter2"], "seems to hold a secret"),
        (
            described(),
            &["a.b/c", "--secret", "OTHER", "sk-9f8e7d6c5b4a39281706aabb"],
            "seems to hold a secret",
        ),
        (
            described(),
            &["a.b/c", "--secret", "OTHER=x", "Your key"],
            "a name and then a description",
        ),
    ] {
        let url = serve(server.build().unwrap()).await;
        let mut command =
            command(home.path(), &[&["manifest", "registry", "--npm=c"], words, &[&url]].concat());
        command.env("KEY", "hunter2");
        finish(command, "").await.check(2, &[text]);
        assert!(!home.path().join("server.json").exists());
    }
}
