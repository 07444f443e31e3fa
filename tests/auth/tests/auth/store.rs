//! The token file.

use std::fs;

use compere::auth::{Credentials, FileStore, MemoryStore, OAuth, Record, TokenStore};
use futures_util::FutureExt;
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::pages::documented;
use crate::support::*;

/// Written by the first release. Every later one must read it.
const VERSION_1: &str = include_str!("../tokens-v1.json");

#[tokio::test]
async fn a_file_of_version_1_keeps_its_user_logged_in() {
    let ((provider, url), folder) = (stage().await, tempfile::tempdir().unwrap());
    let path = folder.path().join("tokens.json");
    let here = VERSION_1.replace("https://mcp.example.com/mcp", &url);
    fs::write(&path, here.replace("https://login.example.com", &provider.issuer)).unwrap();
    provider.books().grants.insert("stored-refresh".into(), json!({ "scope": "read" }));
    let client = connect(&url, &user().store(FileStore::new(&path))).await.unwrap();
    assert_eq!(text(&client, "whoami").await, "user-1");
    let [refresh] = provider.seen("/token").try_into().unwrap();
    assert_eq!(refresh["refresh_token"], "stored-refresh");
    assert_eq!(
        [&refresh["client_id"], &refresh["client_secret"]],
        ["stored-client", "stored-secret"]
    );
}

#[tokio::test]
async fn records_are_written_in_the_format_of_version_1() {
    let (pinned, folder) = (VERSION_1.parse::<Value>().unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("tokens.json");
    for (key, record) in pinned["records"].as_object().unwrap() {
        let record: Record = serde_json::from_value(record.clone()).unwrap();
        assert!(!format!("{record:?}").contains("stored-"));
        FileStore::new(&path).save(key, Some(&record)).await.unwrap();
    }
    assert_eq!(fs::read_to_string(path).unwrap().parse::<Value>().unwrap(), pinned);
}

#[cfg(unix)]
#[tokio::test]
async fn the_file_is_replaced_whole_and_is_its_owners_alone() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/tokens.json");
    let store = FileStore::new(&path);
    store.save("first", Some(&Record::default())).await.unwrap();
    assert_eq!(fs::metadata(path.parent().unwrap()).unwrap().mode() & 0o077, 0);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    let reader = fs::File::open(&path).unwrap();
    store.save("second", Some(&Record::default())).await.unwrap();
    assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o600);
    assert!(!std::io::read_to_string(reader).unwrap().contains("second"));
}

#[cfg(windows)]
#[tokio::test]
async fn the_file_has_an_access_list_of_its_own_that_names_only_its_owner() {
    use windows_permissions::constants::{SeObjectType, SecurityInformation};
    use windows_permissions::{utilities, wrappers};

    let folder = tempfile::tempdir().unwrap();
    // Wine merges the folder's list into every other, so `cargo xtask windows` makes one that is private.
    let path = if cfg!(wine) { "C:/private".as_ref() } else { folder.path() }.join("tokens.json");
    FileStore::new(&path).save("first", Some(&Record::default())).await.unwrap();
    let kind = SeObjectType::SE_FILE_OBJECT;
    let security = wrappers::GetNamedSecurityInfo(&path, kind, SecurityInformation::Dacl).unwrap();
    let list = security.dacl().unwrap();
    let named =
        (0..list.len()).map(|place| list.get_ace(place).unwrap().sid().unwrap().to_string());
    let mut named: Vec<_> = named.collect();
    // Wine keeps a Unix mode, and makes a list from it that always has the system's account.
    named.retain(|account| !cfg!(wine) || account != "S-1-5-18");
    assert_eq!(named, [utilities::current_process_sid().unwrap().to_string()]);
}

#[tokio::test]
async fn a_save_outlasts_another_program_that_has_the_file_open() {
    let folder = tempfile::tempdir().unwrap();
    let (path, record) = (folder.path().join("tokens.json"), Record::default());
    let store = FileStore::new(&path);
    store.save("first", Some(&record)).await.unwrap();
    let reader = fs::File::open(&path).unwrap();
    let read_slowly = async {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        std::io::read_to_string(reader).unwrap()
    };
    let (saved, old) = tokio::join!(store.save("second", Some(&record)), read_slowly);
    saved.unwrap();
    assert!(old.contains("first") && !old.contains("second"));
    assert_eq!(store.keys().await.unwrap(), ["first", "second"]);
}

#[tokio::test]
async fn writers_at_once_lose_no_record_and_a_lock_holds_only_its_key() {
    let folder = tempfile::tempdir().unwrap();
    let store = || FileStore::new(folder.path().join("tokens.json"));
    let keys: Vec<_> = (0..8).map(|number| number.to_string()).collect();
    join_all(
        keys.iter().map(async |key| store().save(key, Some(&Record::default())).await.unwrap()),
    )
    .await;
    let (first, second) = (store(), store());
    let held = first.lock("0").await.unwrap();
    let mut waiting = second.lock("0");
    for key in &keys[1..] {
        assert!((&mut waiting).now_or_never().is_none());
        drop(second.lock(key).await.unwrap());
        assert!(second.load(key).await.unwrap().is_some());
    }
    drop(held);
    assert!(waiting.await.is_ok());
}

#[tokio::test]
async fn a_file_that_cannot_be_read_is_left_alone_and_not_quoted() {
    let ((_provider, url), folder) = (stage().await, tempfile::tempdir().unwrap());
    let path = folder.path().join("tokens.json");
    let outcome = async |contents: &str| {
        fs::write(&path, contents).unwrap();
        assert!(FileStore::new(&path).save("key", None).await.is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), contents);
        failure(&url, &user().store(FileStore::new(&path))).await
    };
    documented(
        "Cannot use the token store: …: it has format version …",
        outcome(r#"{"version":2,"records":[]}"#).await,
    );
    for contents in ["stored-secret", "[]", r#"{"version":1,"records":"stored-secret"}"#] {
        let error = outcome(contents).await;
        documented("Cannot use the token store: …: it is damaged, or is not a token file…", &error);
        assert!(!error.contains("stored-secret"));
    }
}

#[tokio::test]
async fn an_expiry_is_stored_as_a_date_and_not_as_a_lifetime() {
    let ((_provider, url), folder) = (stage().await, tempfile::tempdir().unwrap());
    let (path, before) = (folder.path().join("tokens.json"), now());
    connect(&url, &user().store(FileStore::new(&path))).await.unwrap();
    let stored: Value = fs::read_to_string(path).unwrap().parse().unwrap();
    let record = stored["records"].as_object().unwrap().values().next().unwrap();
    let expiry = record["tokens"]["expires_at"].as_u64().unwrap();
    assert!((before + 3600..=now() + 3600).contains(&expiry), "{expiry}");
}

#[tokio::test]
async fn logging_out_of_all_revokes_every_login_to_one_server_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    log_out_of_all(FileStore::new(folder.path().join("tokens.json"))).await;
    log_out_of_all(MemoryStore::new()).await;
}

async fn log_out_of_all(store: impl TokenStore + Clone) {
    let (provider, url) = stage().await;
    provider.books().metadata = json!({
        "revocation_endpoint": format!("{}/revoke", provider.issuer),
        "token_endpoint_auth_methods_supported": ["client_secret_post"],
    });
    provider.answer("/revoke", 200, "");
    let job = Credentials::secret("job", "job-secret");
    for oauth in [
        user(),
        user().credentials(Credentials::public("desktop app")),
        OAuth::client_credentials(job.clone()),
    ] {
        connect(&url, &oauth.store(store.clone())).await.unwrap();
    }
    let neighbour = format!("{url}2 login Test host");
    store.save(&neighbour, Some(&Record::default())).await.unwrap();

    let oauth = user().credentials(job).store(store.clone());
    assert_eq!(oauth.log_out_all(&url).await.unwrap(), 3);
    assert_eq!(store.keys().await.unwrap(), [neighbour]);
    let mut clients = Vec::new();
    for sent in provider.seen("/revoke") {
        let id = sent["client_id"].as_str().unwrap().trim_end_matches(char::is_numeric);
        clients.push(format!("{id}:{}", sent["client_secret"].as_str().unwrap_or_default()));
    }
    clients.sort();
    assert_eq!(clients, ["client-:", "client-:", "desktop app:", "desktop app:", "job:job-secret"]);
    assert_eq!(oauth.log_out_all(&url).await.unwrap(), 0);
}
