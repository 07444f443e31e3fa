//! What the environment and a Redis URL may hold. None of this needs a Redis to be there.

use std::process::Command;

use compere_redis::Redis;
use serde_json::json;
use tokio::net::TcpListener;

use crate::support::{Replica, bistro, keys, says};

const PASSWORD: &str = "hunter2";

#[test]
fn build_names_what_is_wrong_with_the_environment() {
    let key = "k".repeat(32);
    let (two_keys, short_second) = (format!("{key}, {key}2"), format!("{key},short"));
    // The program stops at its address, which is no address, once `build()` has passed.
    let built = "Cannot listen on 'nowhere'";
    for (keys, url, expected) in [
        (None, None, built),
        (Some(&*two_keys), Some("redis://:hunter2@127.0.0.1"), built),
        (Some(&*key), None, "the replicas share keys but no store"),
        (Some(&*short_second), None, "keys[1] is 5 bytes"),
        (Some(""), None, "keys[0] is 0 bytes"),
        (None, Some("redis://:hunter2@127.0.0.1"), "A shared backend needs shared keys"),
        (Some(&*key), Some(""), "Cannot use the Redis URL"),
        (Some(&*key), Some("http://:hunter2@127.0.0.1"), "Cannot use the Redis URL"),
    ] {
        let mut replica = Command::new(env!("CARGO_BIN_EXE_fleet-rig"));
        replica.args(["replica", "--http", "nowhere"]);
        replica.env("LEDGER", concat!(env!("CARGO_TARGET_TMPDIR"), "/ledger.txt"));
        for (name, value) in [("COMPERE_KEYS", keys), ("COMPERE_REDIS_URL", url)] {
            match value {
                Some(value) => replica.env(name, value),
                None => replica.env_remove(name),
            };
        }
        let said = String::from_utf8(replica.output().unwrap().stderr).unwrap();
        assert!(said.contains(expected), "{keys:?} and {url:?} gave {said}");
        assert!(!said.contains(PASSWORD) && !said.contains(&key), "{said}");
    }
}

#[test]
fn a_url_never_shows_its_password() {
    for (url, address) in [
        ("redis://127.0.0.1", Some("127.0.0.1:6379")),
        ("redis://user:hunter2@127.0.0.1:7000/3", Some("127.0.0.1:7000")),
        ("valkey://:hunter2%2F@localhost", Some("localhost:6379")),
        ("hunter2@127.0.0.1", None),
        ("redis://user:hunter2/@127.0.0.1", None),
        ("redis://hunter2#@127.0.0.1", None),
        ("redis://:hunter2@127.0.0.1/first", None),
    ] {
        let shown = format!("{:?}", Redis::new(url));
        assert!(shown.contains(address.unwrap_or("Cannot use the Redis URL")), "{url}: {shown}");
        assert!(!shown.contains(PASSWORD), "{shown}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_redis_that_never_answers_fails_a_call_in_its_time_limit() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let redis = Redis::new(&format!("redis://{}", silent.local_addr().unwrap())).unwrap();
    let (replica, started) =
        (Replica::new(bistro(keys().backend(redis))), tokio::time::Instant::now());
    says(&replica.round(&json!({ "name": "greet" })).await, "Hello");
    says(
        &replica.round(&json!({ "name": "book" })).await,
        "Cannot make sure that this action runs",
    );
    assert_eq!(started.elapsed().as_secs(), 2);
}
