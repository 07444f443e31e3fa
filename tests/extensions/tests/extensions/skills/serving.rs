//! From a folder to what a client sees.

use std::fs;
use std::time::Duration;

use compere::client::Error;
use compere::types::{CacheHint, CacheScope, ErrorCode, UriParams, Versions};
use compere_ext_skills::{DirectoryParams, GetSkill, ReadDirectory};
use tempfile::TempDir;

use super::*;
use crate::support::{over_http, refusal};

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let root = TempDir::new().unwrap();
    for (path, bytes) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    root
}

#[track_caller]
fn check_fault(skills: Skills, place: &str, cause: &str) {
    let error = build(skills).unwrap_err();
    let [fault] = error.faults() else { panic!("expected one fault:\n{error}") };
    assert!(fault.replace('\\', "/").contains(place) && fault.contains(cause), "{fault}");
    documented(PAGE, "Extension 'io.modelcontextprotocol/skills': …", fault);
}

#[tokio::test]
async fn a_folder_is_listed_loaded_and_read_in_every_revision() {
    let root = folder(&[
        ("README.md", b"In no skill."),
        ("drinks/tea/SKILL.md", skill_md("tea").as_bytes()),
        ("drinks/tea/.env", b"hidden"),
        ("drinks/tea/pots/a b%20é{x}.bin", &[0xff, 0]),
        ("drinks/tea/green/SKILL.md", skill_md("green").replace('\n', "\r\n").as_bytes()),
        ("drinks/tea-cake/SKILL.md", skill_md("tea-cake").as_bytes()),
    ]);
    let url = over_http(build(Skills::new().folder(&root)).unwrap()).await;
    // What is served matches its digest, whatever happens to the folder afterwards.
    drop(root);
    for version in Versions::ALL.iter() {
        let client = host().protocol_versions(version).connect(&url).await.unwrap();
        let reader = SkillReader::new(&client);
        let listed = reader.list().await.unwrap();
        assert!(listed.iter().map(Skill::name).eq(["tea-cake", "tea", "green"]));
        assert_eq!(reader.get("skill://drinks/tea/SKILL.md").await.unwrap(), listed[1]);

        let tea = reader.load(&listed[1]).await.unwrap();
        assert_eq!(tea.instructions(), "Boil water.\n");
        assert!(tea.files().eq(["SKILL.md", "green/SKILL.md", "pots/a b%20é{x}.bin"]));
        assert_eq!(
            tea.read("./green/../green/SKILL.md").await.unwrap(),
            skill_md("green").as_bytes()
        );
        let pots = reader.read_directory("skill://drinks/tea/pots").await.unwrap();
        for reference in ["pots/a b%20é{x}.bin", "pots/a%20b%2520é{x}.bin", &pots[0].uri] {
            assert_eq!(tea.read(reference).await.unwrap(), [0xff, 0]);
        }

        let children = reader.read_directory("skill://drinks/tea").await.unwrap();
        let seen = children.iter().map(|it| (it.name.as_str(), it.mime_type.as_deref().unwrap()));
        let directory = "inode/directory";
        assert!(seen.eq([("tea", "text/markdown"), ("green", directory), ("pots", directory)]));
        assert_eq!(client.list_resources().await.unwrap().len(), 4);
    }
}

#[tokio::test]
async fn an_entry_has_the_sha_256_of_each_file_and_the_whole_front_matter() {
    let more = "metadata: { version: '1.0', stable: no, size: 1_000 }\nx-new: [1, true]\n---\nB";
    let skills = Skills::new().file("tea/SKILL.md", skill_md("tea").replace("---\nB", more));
    let skills = skills.file("tea/z.txt", "abc").cache(CacheHint::public(Duration::from_secs(1)));
    let client = Client::connect(build(skills).unwrap()).await.unwrap();
    let got = client.request::<GetSkill>(UriParams::new(URI)).await.unwrap();
    assert_eq!((got.ttl_ms, got.cache_scope), (1000, CacheScope::Public));

    let entry = json!(got.skill);
    let metadata = json!({ "version": "1.0", "stable": "no", "size": "1_000" });
    assert_eq!(entry["frontmatter"]["metadata"], metadata);
    assert_eq!(entry["frontmatter"]["x-new"], json!([1, true]));
    // The first test vector of FIPS 180.
    let digest = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(
        entry["resources"][1],
        json!({ "uri": "skill://tea/z.txt", "digest": digest, "size": 3 })
    );
}

#[tokio::test]
async fn a_skill_md_with_a_bom_or_other_line_ends_reads_the_same_as_a_clean_one() {
    let clean = "---\nname: tea\ndescription: |\n  Brews it.\n  Pours it.\n---\nBoil water.\n";
    let expected = reader(Skills::new().file("tea/SKILL.md", clean)).await.get(URI).await.unwrap();
    for (bom, end) in [("\u{feff}", "\n"), ("", "\r\n"), ("\u{feff}", "\r\n"), ("", "\r")] {
        let saved = format!("{bom}{}", clean.replace('\n', end));
        let reader =
            reader(Skills::new().folder(folder(&[("tea/SKILL.md", saved.as_bytes())]))).await;
        assert_eq!(reader.get(URI).await.unwrap(), expected);
        assert_eq!(reader.load(&expected).await.unwrap().text(), clean);
    }
}

#[test]
fn a_bad_skill_md_is_named_with_the_cause() {
    let with = |fields: &str| format!("---\n{fields}\n---\n").into_bytes();
    let long = "x".repeat(1025);
    let copies = |name| format!("[{}]", vec![format!("*{name}"); 30].join(","));
    let bomb =
        format!("a: &a {long}\nb: &b {}\nc: &c {}\nd: {}", copies("a"), copies("b"), copies("c"));
    for (text, cause) in [
        (b"".to_vec(), "first line must be `---`"),
        (b"# Tea\n".to_vec(), "first line must be `---`"),
        (b"---\nname: tea\n".to_vec(), "has no end"),
        (b"---\nname: th\xe9\n---\n".to_vec(), "not UTF-8"),
        (skill_md("tea").encode_utf16().flat_map(u16::to_le_bytes).collect(), "not UTF-8"),
        (with("name: tea\ndescription: Use when: thirsty"), "line 3"),
        (with("name: tea\nname: tea"), "not YAML"),
        (with("name: tea\ndescription:\u{a0}Brews.\nlicense: MIT"), "no-break space on line 3"),
        (with("- tea"), "`key: value`"),
        (with(""), "no `name`"),
        (with("name: tea"), "no `description`"),
        (with("name: 7"), "Quote it"),
        (with("name: Tea"), "joined by single hyphens"),
        (with("name: te--a"), "joined by single hyphens"),
        (with("name: coffee"), r#"its name is "coffee", but its folder is "tea""#),
        (with("name: tea\ndescription: ' '"), "1 to 1024 characters"),
        (with(&format!("name: tea\ndescription: {long}")), "1 to 1024 characters"),
        (with(&format!("name: tea\ndescription: x\ncompatibility: {long}")), "1 to 500"),
        (with(&format!("a: {}", long.repeat(64))), "over 64 KiB"),
        (with(&format!("a: {}", "[".repeat(9000))), "not YAML"),
        (with(&bomb), "not YAML"),
    ] {
        check_fault(Skills::new().file("drinks/tea/SKILL.md", text), "drinks/tea/SKILL.md", cause);
    }
}

#[test]
fn a_folder_that_cannot_be_served_is_named_with_the_cause() {
    let (text, large) = (skill_md("tea"), vec![0; 16 << 20]);
    let tea = ("tea/SKILL.md", text.as_bytes());
    let from = |files: &[_]| Skills::new().folder(folder(files));
    check_fault(Skills::new().folder("no/such"), "no/such", "cannot open");
    check_fault(from(&[("tea/notes.md", b"")]), "", "no skill here");
    check_fault(from(&[("SKILL.md", tea.1)]), "", "folder above it");
    check_fault(from(&[tea, ("cake/skill.md", b"")]), "cake/skill.md", "in capitals");
    check_fault(from(&[tea, ("tea/film", &large)]), "tea/SKILL.md", "16 MiB");
    check_fault(from(&[tea]).file(tea.0, tea.1), "tea/SKILL.md", "twice");
    check_fault(from(&[tea]).file("tea/../x", ""), "tea/../x", "Rename it");
    check_fault(from(&[tea]).file("cake/x", ""), "cake/x", "in no skill");

    let full = (1..512).fold(from(&[tea]), |skills, n| skills.file(format!("tea/{n}"), ""));
    check_fault(full.clone().file("tea/512", ""), "tea/SKILL.md", "513 files");
    build(full).unwrap();
}

#[cfg(unix)]
#[test]
fn a_link_is_followed_only_to_a_visible_file_inside_the_folder() {
    let text = skill_md("tea");
    let linked = |target: &str| {
        let tea = ("skills/tea/SKILL.md", text.as_bytes());
        let root = folder(&[tea, ("skills/LICENSE", b""), ("skills/.env", b""), ("secret", b"")]);
        std::os::unix::fs::symlink(target, root.path().join("skills/tea/link")).unwrap();
        Skills::new().folder(root.path().join("skills"))
    };
    assert!(format!("{:?}", linked("../LICENSE")).contains("tea/link"));
    for target in ["../../secret", "../.env", "..", "nowhere"] {
        check_fault(linked(target), "tea/link", "Put a copy there");
    }
}

#[tokio::test]
async fn a_long_list_comes_in_pages_with_each_skill_once() {
    let add = |skills: Skills, n| skills.file(format!("s{n}/SKILL.md"), skill_md(&format!("s{n}")));
    let reader = reader((100..220).fold(Skills::new(), add)).await;
    let listed = reader.list().await.unwrap();
    assert!(listed.iter().map(|it| it.name().to_owned()).eq((100..220).map(|n| format!("s{n}"))));
    let error = reader.max_list_size(1000).list().await.unwrap_err();
    assert!(error.to_string().contains("`SkillReader::max_list_size`"));
}

#[tokio::test]
async fn what_is_not_served_is_invalid_params() {
    let server = build(Skills::new().file("tea/SKILL.md", skill_md("tea"))).unwrap();
    let client = Client::connect(server).await.unwrap();
    let Err(SkillError::Request(error)) = SkillReader::new(&client).get("skill://tea").await else {
        panic!("a folder is not a skill");
    };
    let directory = async |uri, cursor| {
        refusal(client.request::<ReadDirectory>(DirectoryParams::new(uri, cursor)).await)
    };
    let errors = [
        refusal(Err::<(), Error>(error)),
        directory(URI, None).await,
        directory("skill://tea/", None).await,
        directory("skill://tea", Some("9".into())).await,
        refusal(client.read_resource("skill://tea/../tea/SKILL.md").await),
    ];
    assert!(errors.iter().all(|error| error.code == ErrorCode::INVALID_PARAMS));
    documented(PAGE, "Unknown skill: …", &errors[0]);
}

#[test]
fn front_matter_cannot_use_a_key_that_serde_json_reserves() {
    let text = "---\nname: tea\ndescription: Tea.\nmore:\n  \"\\x24serde_json::private::RawValue\": '1'\n---\n";
    check_fault(Skills::new().file("tea/SKILL.md", text), "tea/SKILL.md", "a key may not start");
}
