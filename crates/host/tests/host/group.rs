use std::process::Command;
use std::time::Duration;

use compere::transport::pair;
use compere_host::Group;
use tokio::time::Instant;

use crate::named;

async fn tools(group: &Group) -> (Vec<String>, Vec<String>) {
    let listing = group.list_tools().await;
    let problems = listing.problems.iter().map(ToString::to_string).collect();
    (listing.items.into_iter().map(|tool| tool.info.name).collect(), problems)
}

#[tokio::test(start_paused = true)]
async fn dead_servers_are_waited_for_together_and_spare_the_rest() {
    let ((first, _mute), (second, _also_mute)) = (pair(), pair());
    let started = Instant::now();
    let group = Group::builder()
        .server("mute", first)
        .server("my files", named("files", &["read"]))
        .server("also mute", second)
        .server("absent", Command::new("no-such-program"))
        .connect()
        .await;
    assert_eq!(started.elapsed(), Duration::from_secs(30));
    let (names, problems) = tools(&group).await;
    assert_eq!(names, ["my_files_read"]);
    assert_eq!(problems.len(), 3);
    assert!(problems[2].starts_with("Server 'absent' failed: Cannot start"), "{problems:?}");
    assert_eq!(group.call_tool("my_files_read", ()).await.unwrap().text(), "files/read");
    assert!(group.client("mute").is_err());
}

#[tokio::test]
async fn names_that_clash_are_reported_and_reach_no_one() {
    let group = Group::builder()
        .server("a", named("a", &["b_c", "b_d"]))
        .server("a_b", named("a_b", &["c", "e"]))
        .connect()
        .await;
    let clash = r#"Name clash: 'a_b_c' comes from ["a", "a_b"]. Rename one of them."#;
    assert_eq!(tools(&group).await, (vec!["a_b_d".into(), "a_b_e".into()], vec![clash.into()]));
    assert_eq!(group.call_tool("a_b_c", ()).await.unwrap_err().to_string(), clash);
    assert_eq!(group.call_tool("a_b_d", ()).await.unwrap().text(), "a/b_d");
    assert_eq!(group.call_tool("a_b_e", ()).await.unwrap().text(), "a_b/e");
    assert_eq!(group.call_tool("z", ()).await.unwrap_err().to_string(), "Unknown tool: z");
}

#[tokio::test]
async fn a_second_server_of_one_name_is_refused() {
    let group = Group::builder().server("a", named("1", &["t"])).server("a", named("2", &["t"]));
    let group = group.connect().await;
    assert!(group.problems()[0].to_string().contains("an earlier server has this name"));
    assert_eq!(group.call_tool("a_t", ()).await.unwrap().text(), "1/t");
}

#[tokio::test(start_paused = true)]
async fn a_call_takes_progress_and_a_timeout() {
    let stall = |progress: compere::Progress| async move {
        progress.report(1, 2);
        std::future::pending::<()>().await;
    };
    let server = compere::Server::builder("jobs", "1").tool(compere::Tool::new("stall", stall));
    let group = Group::builder().server("jobs", server.build().unwrap()).connect().await;
    let (reports, mut reported) = tokio::sync::mpsc::unbounded_channel();
    let call = group.call_tool("jobs_stall", ()).timeout(Duration::from_secs(3));
    let started = Instant::now();
    let outcome = call.on_progress(move |update| reports.send(update.total).unwrap()).await;
    assert!(matches!(outcome, Err(compere::client::Error::Timeout { .. })));
    assert_eq!((started.elapsed().as_secs(), reported.try_recv()), (3, Ok(Some(2.0))));
}
