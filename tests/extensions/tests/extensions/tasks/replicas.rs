//! Two servers that share only a store, which may fail.

use std::sync::atomic::{AtomicBool, Ordering};

use compere::server::{BoxFuture, StoreError};
use compere::types::ElicitResult;
use compere::{Tool, ToolError};
use compere_ext_tasks::{CurrentTask, MemoryStore, Stored, TaskStore, check_store};
use tokio::time::{Instant, sleep};

use super::*;
use crate::support::{documented, refusal};

/// A way to a store that can be cut, and that announces no changes.
#[derive(Default)]
struct Line {
    store: MemoryStore,
    is_cut: AtomicBool,
    forgets_revisions: bool,
}

type Reached<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

impl Line {
    fn reach<'a, T: 'a>(&'a self, work: impl FnOnce() -> Reached<'a, T>) -> Reached<'a, T> {
        match self.is_cut.load(Ordering::SeqCst) {
            true => Box::pin(std::future::poll_fn(|_| std::task::Poll::Pending)),
            false => work(),
        }
    }
}

impl TaskStore for Line {
    fn create<'a>(
        &'a self,
        id: &'a str,
        text: &'a str,
        ttl: Duration,
        lease: Duration,
    ) -> Reached<'a, ()> {
        self.reach(|| self.store.create(id, text, ttl, lease))
    }

    fn load<'a>(&'a self, id: &'a str) -> Reached<'a, Option<Stored>> {
        self.reach(|| self.store.load(id))
    }

    fn replace<'a>(&'a self, id: &'a str, revision: u64, text: &'a str) -> Reached<'a, bool> {
        self.reach(|| {
            Box::pin(async move {
                let latest = self.store.load(id).await?.filter(|_| self.forgets_revisions);
                self.store.replace(id, latest.map_or(revision, |it| it.revision), text).await
            })
        })
    }

    fn renew<'a>(&'a self, id: &'a str, lease: Duration) -> Reached<'a, ()> {
        self.reach(|| self.store.renew(id, lease))
    }
}

/// A client of the replica that runs tasks, a client of another, and the runner's line.
async fn fleet() -> (Client, Client, Arc<Line>, Arc<Signals>) {
    let line = Arc::new(Line::default());
    let asks = Tool::new("asks", |task: CurrentTask| async move {
        task.ask().confirm("go", "Go?").await?;
        Ok::<_, ToolError>("Went.")
    });
    let (runner, signals) = shop(Tasks::new().store(line.clone()));
    let other = shop(Tasks::new().store(line.store.clone())).0;
    let agree = async |server: ServerBuilder| {
        let yes = |_| async { Ok(ElicitResult::accept(json!({ "confirm": true }))) };
        follower().on_elicitation(yes).connect(server.build().unwrap()).await.unwrap()
    };
    (agree(runner.tool(asks.task())).await, agree(other).await, line, signals)
}

#[tokio::test(start_paused = true)]
async fn a_store_that_announces_nothing_keeps_the_contract() {
    let line = Line::default();
    check_store(&line, &line).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "exactly one `replace` of a revision must win")]
async fn the_contract_catches_a_store_whose_updates_are_not_atomic() {
    let line = Line { forgets_revisions: true, ..Line::default() };
    check_store(&line, &line).await;
}

#[tokio::test(start_paused = true)]
async fn another_replica_polls_answers_watches_and_cancels() {
    let (runner, other, _, signals) = fleet().await;
    let task = TaskHandle::new(&other, start(&runner, "asks").await.id());
    until_status(&task, TaskStatus::InputRequired).await;
    assert_eq!(task.wait().await.unwrap().text(), "Went.");

    let task = TaskHandle::new(&other, start(&runner, "work").await.id());
    sleep(600 * SECOND).await;
    assert_eq!(task.get().await.unwrap().status, TaskStatus::Working);
    let began = Instant::now();
    task.cancel().await.unwrap();
    signals.stopped.notified().await;
    assert!(began.elapsed() < SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_task_whose_replica_falls_silent_fails_and_stays_failed() {
    let (runner, other, line, signals) = fleet().await;
    let task = TaskHandle::new(&other, start(&runner, "work").await.id());
    let began = Instant::now();
    line.is_cut.store(true, Ordering::SeqCst);
    let failed = until_status(&task, TaskStatus::Failed).await;
    assert!((30..=40).contains(&began.elapsed().as_secs()));
    let heading = "The server that ran this task stopped before it was done. …";
    documented(PAGE, heading, failed.error.unwrap());

    line.is_cut.store(false, Ordering::SeqCst);
    signals.stopped.notified().await;
    assert!(began.elapsed() < 60 * SECOND);
    assert_eq!(task.get().await.unwrap().status, TaskStatus::Failed);
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_refuses_new_tasks_and_loses_no_result() {
    let (runner, other, line, signals) = fleet().await;
    let task = TaskHandle::new(&other, start(&runner, "work").await.id());
    line.is_cut.store(true, Ordering::SeqCst);
    signals.finish.notify_one();
    let error = refusal(runner.call_tool("work", ()).await);
    assert!(
        error.message.starts_with("The task was not started. The server's store is unavailable")
    );

    line.is_cut.store(false, Ordering::SeqCst);
    assert_eq!(task.wait().await.unwrap().text(), "Done.");
}

#[tokio::test(start_paused = true)]
async fn a_record_of_format_1_is_read_and_a_later_one_is_left_alone() {
    let (_, client, line, _) = fleet().await;
    let first = r#"{"format":1,"owner":null,"answers":{},"task":{"taskId":"t","status":"completed",
        "createdAt":"2026-01-01T00:00:00.000Z","lastUpdatedAt":"2026-01-01T00:00:01.000Z",
        "ttlMs":60000,"result":{"content":[{"type":"text","text":"Kept."}]}}}"#;
    let (old, new, later) = ("1".repeat(32), "2".repeat(32), r#"{"format":2}"#);
    for (id, record) in [(&old, first), (&new, later)] {
        line.store.create(id, record, 60 * SECOND, Duration::ZERO).await.unwrap();
    }
    assert_eq!(TaskHandle::new(&client, old).wait().await.unwrap().text(), "Kept.");
    let error = refusal(TaskHandle::new(&client, &new).cancel().await);
    documented(PAGE, "The task could not be reached. …", error);
    assert_eq!(line.store.load(&new).await.unwrap().unwrap().record, later);
}
