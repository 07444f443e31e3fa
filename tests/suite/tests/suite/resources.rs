//! Resources, templates, and a directory that nothing can leave.

use std::time::Duration;

use compere::server::Directory;
use compere::types::{CacheHint, CacheScope, ResourceInfo};
use compere::{HandlerError, Json, Resource, Server, resource};
use serde_json::json;

use crate::support::*;

#[resource("notes://{+path}{?line}", mime_type = "text/markdown", list = recent)]
async fn note(path: String, line: Option<u32>) -> String {
    format!("{path} at {line:?}")
}

async fn recent() -> Result<Vec<ResourceInfo>, HandlerError> {
    Ok(vec![ResourceInfo::new("notes://today", "today"), ResourceInfo::new("notes://old", "old")])
}

fn notes() -> compere::server::ServerBuilder {
    let cached = CacheHint::public(Duration::from_secs(1));
    Server::builder("notes", "1")
        .resource(note)
        .resource(Resource::new("notes://index", "index", || async { Json([1]) }).cache(cached))
        .resource(Resource::new("urn:Logo", "logo", || async { vec![0, 255] }))
}

#[tokio::test]
async fn resources_and_templates_are_listed_across_pages() {
    matrix(async |cell| {
        let client = cell.start(notes().page_size(1)).await;
        let uris = Vec::from_iter(client.list_resources().await.unwrap().into_iter().map(|one| one.uri));
        assert_eq!(uris, ["notes://index", "urn:Logo", "notes://today", "notes://old"]);
        let template = json!({ "uriTemplate": "notes://{+path}{?line}", "name": "note", "mimeType": "text/markdown" });
        assert_eq!(json!(client.list_resource_templates().await.unwrap()), json!([template]));
    })
    .await;
}

#[tokio::test]
async fn a_read_gives_its_uri_unchanged_and_an_exact_resource_beats_a_template() {
    matrix(async |cell| {
        let client = cell.start(notes()).await;
        for (uri, kind, key, value) in [
            ("notes://A/b%20é?line=3", "text/markdown", "text", "A/b é at Some(3)"),
            ("notes://a", "text/markdown", "text", "a at None"),
            ("notes://index", "application/json", "text", "[1]"),
            ("urn:Logo", "application/octet-stream", "blob", "AP8="),
        ] {
            let read = client.read_resource(uri).await.unwrap();
            assert_eq!(json!(read.contents), json!([{ "uri": uri, "mimeType": kind, key: value }]));
            let hint = if uri == "notes://index" {
                (1000, CacheScope::Public)
            } else {
                (0, CacheScope::Private)
            };
            assert_eq!(read.ttl_ms.zip(read.cache_scope), cell.version.is_modern().then_some(hint));
        }
        assert_eq!(protocol_error(client.read_resource("notes://a?line=x").await).code.0, -32602);
    })
    .await;
}

#[tokio::test]
async fn a_missing_resource_has_the_code_of_its_era() {
    matrix(async |cell| {
        let absent = Resource::new("app://absent", "absent", || async { None::<String> });
        let client = cell.start(demo(&Gate::default()).resource(absent)).await;
        for (uri, message) in [
            ("weather://Atlantis", "No forecast for 'Atlantis'."),
            ("app://absent", "Resource not found"),
            ("other://x", "Resource not found"),
        ] {
            let error = protocol_error(client.read_resource(uri).await);
            let code = if cell.version.is_modern() { -32602 } else { -32002 };
            assert_eq!(
                json!(error),
                json!({ "code": code, "message": message, "data": { "uri": uri } })
            );
            assert!(error.is_resource_not_found());
        }
    })
    .await;
}

#[tokio::test]
async fn a_panic_in_a_resource_is_an_internal_error_without_its_text() {
    #[resource("app://broken")]
    async fn broken() -> String {
        panic!("secret")
    }

    matrix(async |cell| {
        let client = cell.start(notes().resource(broken)).await;
        let error = protocol_error(client.read_resource("app://broken").await);
        assert_eq!(error.to_string(), "Error reading resource app://broken (-32603)");
        client.ping().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_uri_may_be_as_long_as_the_limit_and_no_longer() {
    let client = client().connect(notes().build().unwrap()).await.unwrap();
    let uri = format!("{:a<8192}", "notes://");
    assert_eq!(client.read_resource(&uri).await.unwrap().contents[0].uri, uri);
    assert_has(protocol_error(client.read_resource(&(uri + "a")).await), "max_uri_length");
}

/// A served folder `root`, beside a file that must stay out of reach.
fn folder() -> tempfile::TempDir {
    let outer = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(outer.path().join("root/sub")).unwrap();
    let files: [(_, &[u8]); 4] = [
        ("secret.txt", b"no"),
        ("root/.env", b"no"),
        ("root/a b%.txt", b"one\r\n"),
        ("root/sub/logo.png", &[137, 0]),
    ];
    for (path, bytes) in files {
        std::fs::write(outer.path().join(path), bytes).unwrap();
    }
    #[cfg(unix)]
    for (link, target) in
        [("out", "../secret.txt"), ("up", ".."), ("env", ".env"), ("loop", "loop")]
    {
        std::os::unix::fs::symlink(target, outer.path().join("root").join(link)).unwrap();
    }
    outer
}

async fn serving(directory: Directory) -> compere::Client {
    client()
        .connect(Server::builder("files", "1").resource(directory).build().unwrap())
        .await
        .unwrap()
}

#[tokio::test]
async fn a_directory_lists_its_files_at_uris_that_read_back_exactly() {
    let outer = folder();
    matrix(async |cell| {
        let files = Directory::new("docs://", outer.path().join("root"));
        let client = cell.start(Server::builder("files", "1").resource(files)).await;
        let mut read = Vec::new();
        for file in client.list_resources().await.unwrap() {
            read.extend(client.read_resource(&file.uri).await.unwrap().contents);
        }
        let expected = json!([
            { "uri": "docs://a%20b%25.txt", "mimeType": "text/plain", "text": "one\r\n" },
            { "uri": "docs://sub/logo.png", "mimeType": "image/png", "blob": "iQA=" },
        ]);
        assert_eq!(json!(read), expected);
    })
    .await;
}

#[tokio::test]
async fn no_path_or_link_leaves_a_directory() {
    let outer = folder();
    let directory = || Directory::new("docs://", outer.path().join("root"));
    let (plain, exposing) =
        (serving(directory()).await, serving(directory().expose_hidden_files()).await);
    let absolute = outer.path().join("secret.txt").display().to_string();
    let ways_out = [
        "../secret.txt",
        "..%2Fsecret.txt",
        "%2e%2e/secret.txt",
        "sub/../../secret.txt",
        &absolute,
        "out",
        "up/secret.txt",
    ];
    for path in ways_out.into_iter().chain(["loop", "sub", "a%00", "absent"]) {
        for client in [&plain, &exposing] {
            let error = protocol_error(client.read_resource(&format!("docs://{path}")).await);
            assert_eq!(error.message, "Resource not found", "{path}");
        }
    }
    for hidden in ["docs://.env", "docs://env", "docs://sub/../.env"] {
        assert_eq!(protocol_error(plain.read_resource(hidden).await).message, "Resource not found");
    }
    assert_eq!(exposing.read_resource("docs://.env").await.unwrap().text(), "no");
}

#[cfg(any(windows, target_vendor = "apple"))]
#[tokio::test]
async fn no_other_name_for_a_file_or_a_device_is_served() {
    let outer = folder();
    let root = outer.path().join("root");
    // On NTFS this is a second stream of the file. Elsewhere it would be a file of its own.
    if cfg!(windows) && !cfg!(wine) {
        std::fs::write(root.join("sub/logo.png:note"), "no").unwrap();
    }
    let client = serving(Directory::new("docs://", &root)).await;
    assert!(client.read_resource("docs://sub/logo.png").await.is_ok());
    let whole = root.join("sub").join("logo.png").display().to_string();
    let names = [
        r"..\secret.txt",
        "..%5Csecret.txt",
        r"sub\logo.png",
        r"sub\..\.env",
        r"\\.\NUL",
        "C:secret.txt",
        &whole,
        "NUL",
        "con.txt",
        "CONIN$",
        "sub/COM1",
        "sub/logo.png::$DATA",
        "sub/logo.png:note",
        "sub/logo.png.",
        "sub/logo.png%20",
        "sub./logo.png",
        "SUB/LOGO.PNG",
        "ENV~1",
    ];
    for name in names {
        let error = protocol_error(client.read_resource(&format!("docs://{name}")).await);
        assert_eq!(error.message, "Resource not found", "{name}");
    }
}

#[tokio::test]
async fn a_file_past_the_size_limit_is_refused() {
    let outer = folder();
    let client =
        serving(Directory::new("docs://", outer.path().join("root")).max_file_size(2)).await;
    assert!(client.read_resource("docs://sub/logo.png").await.is_ok());
    assert_has(protocol_error(client.read_resource("docs://a b%25.txt").await), "max_file_size");
}

#[tokio::test]
async fn a_read_that_carries_answers_is_not_for_caching() {
    let hint = compere::types::CacheHint::public(std::time::Duration::from_secs(1));
    let page = Resource::new("app://page", "page", || async { "Text." }).cache(hint);
    let wire = Wire::start(Server::builder("s", "1").resource(page));
    for (answers, ttl) in [(json!(null), 1000), (json!({ "key": {} }), 0)] {
        let read = json!({ "uri": "app://page", "inputResponses": answers });
        assert_eq!(wire.ask(modern(1, "resources/read", read)).await["result"]["ttlMs"], ttl);
    }
}
