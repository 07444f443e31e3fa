use std::fs;

use crate::run_in;

#[tokio::test]
async fn new_makes_a_project_but_overwrites_nothing() {
    let home = tempfile::tempdir().unwrap();
    let new = async |name| run_in(home.path(), &["new", name], "").await;
    new("weather").await.check(0, &["cargo test"]);
    let manifest = fs::read_to_string(home.path().join("weather/Cargo.toml")).unwrap();
    assert!(manifest.contains("name = \"weather\""), "{manifest}");
    new("weather").await.check(2, &["weather is not empty"]);
    for name in ["a\"b", "1st", "tokio", "Con"] {
        new(name).await.check(2, &["cannot name a project"]);
    }
}
