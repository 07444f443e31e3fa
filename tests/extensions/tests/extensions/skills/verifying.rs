//! A client, against a server whose entries and files need not agree.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use compere::server::{Extension, Next, Reply, from_fn};
use compere::types::{RawJson, ReadResourceResult, ResourceContents};
use compere::{Call, Resource};
use compere_ext_skills::{ID, SkillFile};
use sha2::{Digest, Sha256};

use super::*;

const CHANGED: &str = "The skill has changed since it was listed: …";
const UNUSABLE: &str = "Cannot use the skill …";

fn file(uri: &str, text: &str) -> SkillFile {
    let hex: String = Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect();
    SkillFile::new(uri, format!("sha256:{hex}"), text.len() as u64)
}

fn entry(files: impl Into<Vec<SkillFile>>) -> Skill {
    let frontmatter = json!({ "name": "tea", "description": "Brews it." });
    Skill::new(URI, frontmatter.as_object().cloned().unwrap(), Manifest::Files(files.into()))
}

/// A server that gives `text` for every file, and `result` for the extension's methods. It counts
/// the reads.
async fn foreign(text: &str, result: Value) -> (SkillReader, Arc<AtomicUsize>) {
    let (text, reads) = (text.to_owned(), Arc::new(AtomicUsize::new(0)));
    let count = reads.clone();
    let files = Resource::new("skill://{+path}", "files", move || {
        count.fetch_add(1, Ordering::SeqCst);
        std::future::ready(ReadResourceResult::new([ResourceContents::new("").text(&text)]))
    });
    let result = RawJson::from(result).members().unwrap();
    let methods =
        from_fn(move |call: Call, next: Next| match call.method().starts_with("skills/") {
            true => Box::pin(std::future::ready(Ok(Reply::Other(result.clone())))),
            false => next.run(call),
        });
    let extension = Extension::new(ID).resource(files).layer(methods);
    let server = Server::builder("foreign", "1.0").extension(extension).build().unwrap();
    (SkillReader::new(&Client::connect(server).await.unwrap()), reads)
}

#[tokio::test]
async fn a_skill_md_that_differs_from_its_entry_is_not_loaded() {
    let clean = skill_md("tea");
    let (other, wider) =
        (clean.replace("Brews", "Sells"), clean.replace("name", "allowed-tools: Bash\nname"));
    for (listed, served, reason) in [
        (&clean, clean.replace("Boil", "Burn"), "has another digest"),
        (&clean, format!("{clean}!"), "has 54 bytes, not 53"),
        (&other, other.clone(), "has another `description`"),
        (&wider, wider.clone(), "has another `allowed-tools`"),
    ] {
        let error = foreign(&served, json!({})).await.0.load(&entry([file(URI, listed)])).await;
        let error = error.unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
        documented(PAGE, CHANGED, error);
    }
    let mut promising = entry([file(URI, &clean)]);
    promising.frontmatter.insert("license".into(), "MIT".into());
    let error = foreign(&clean, json!({})).await.0.load(&promising).await.unwrap_err();
    assert!(matches!(error, SkillError::Changed { .. }));
}

#[tokio::test]
async fn another_servers_bom_line_ends_and_numbers_are_no_difference() {
    let clean = skill_md("tea").replace("name", "metadata: { version: 1.0 }\nname");
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let mut entry = entry([file(URI, &saved)]);
    entry.frontmatter.insert("metadata".into(), json!({ "version": 1 }));
    assert_eq!(foreign(&saved, json!({})).await.0.load(&entry).await.unwrap().text(), clean);
}

#[tokio::test]
async fn files_are_fetched_only_when_read_and_only_if_the_entry_has_them() {
    let text = skill_md("tea");
    let entry = entry([file(URI, &text), file("skill://tea/pot.md", "Another text.")]);
    let (reader, reads) = foreign(&text, json!({ "skills": [entry] })).await;
    let listed = reader.list().await.unwrap();
    assert_eq!(reads.load(Ordering::SeqCst), 0);
    let skill = reader.load(&listed[0]).await.unwrap();

    documented(PAGE, CHANGED, skill.read("new.md").await.unwrap_err());
    for outside in ["../cake/SKILL.md", "/etc/x", "%2e%2e/x", "skill://cake/SKILL.md", "a\\..\\x"] {
        documented(PAGE, UNUSABLE, skill.read(outside).await.unwrap_err());
    }
    assert_eq!(reads.load(Ordering::SeqCst), 1);
    documented(PAGE, CHANGED, skill.read("pot.md").await.unwrap_err());
}

#[tokio::test]
async fn an_entry_that_breaks_the_rules_is_refused_before_any_file_is_fetched() {
    let own = file(URI, &skill_md("tea"));
    let beside = |uri: &str, size| entry([own.clone(), SkillFile::new(uri, "", size)]);
    let at = |uri: &str| Skill::new(uri, entry([]).frontmatter, Manifest::Files(vec![own.clone()]));
    let (reader, reads) = foreign("", json!({})).await;
    for (entry, reason) in [
        (entry([]), "lacks its own SKILL.md"),
        (beside(URI, 1), "twice"),
        (beside("skill://teapot/x", 1), "outside its folder"),
        (beside("skill://tea/%2E%2E/x", 1), "outside its folder"),
        (beside("skill://tea/C:/x", 1), "outside its folder"),
        (beside("skill://tea/x", u64::MAX), "16 MiB"),
        (entry(vec![own.clone(); 513]), "513 files"),
        (at("skill://cake/SKILL.md"), "its folder is \"cake\""),
        (at("SKILL.md"), "does not end in /SKILL.md"),
    ] {
        let error = reader.load(&entry).await.unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
        documented(PAGE, UNUSABLE, error);
    }
    assert_eq!(reads.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn a_dynamic_skill_is_loaded_only_on_request_and_within_the_size_limit() {
    let text = skill_md("tea") + &"x".repeat(6 << 20);
    let (reader, _) = foreign(&text, json!({})).await;
    let dynamic = Skill::new(URI, entry([]).frontmatter, Manifest::Dynamic);
    assert!(
        reader.load(&dynamic).await.unwrap_err().to_string().contains("accept_unverified_files")
    );

    let skill = reader.accept_unverified_files().load(&dynamic).await.unwrap();
    assert_eq!(skill.read("any.md").await.unwrap().len(), text.len());
    assert!(skill.read("more.md").await.unwrap_err().to_string().contains("16 MiB"));
}

#[tokio::test]
async fn a_list_survives_a_bad_entry_and_a_cursor_that_repeats() {
    let skills =
        json!([{ "uri": "skill://a/SKILL.md", "frontmatter": {}, "resources": "many" }, entry([])]);
    let (reader, _) = foreign("", json!({ "skills": skills, "nextCursor": "" })).await;
    assert_eq!(reader.list().await.unwrap(), [entry([])]);
}

#[tokio::test]
async fn the_entry_of_another_skill_is_no_answer() {
    let (reader, _) = foreign("", json!({ "skill": entry([]) })).await;
    assert_eq!(reader.get(URI).await.unwrap(), entry([]));
    assert!(reader.get("skill://cake/SKILL.md").await.is_err());
}

#[tokio::test]
async fn nothing_is_asked_that_the_server_did_not_declare() {
    let plain = Client::connect(Server::builder("plain", "1.0").build().unwrap()).await.unwrap();
    let (plain, (partial, _)) = (SkillReader::new(&plain), foreign("", json!({})).await);
    assert!(!plain.is_offered() && partial.is_offered());
    let directory = partial.read_directory("skill://tea").await;
    for error in [plain.list().await.unwrap_err(), directory.unwrap_err()] {
        documented(PAGE, "The server does not offer '…'", error);
    }
}
