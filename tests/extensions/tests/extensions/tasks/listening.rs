//! `notifications/tasks` on a listen stream.

use compere::types::methods::Notice;
use compere::types::{Change, ErrorCode, meta};
use compere_ext_tasks::TaskChanged;
use tokio::sync::mpsc;

use super::*;
use crate::support::{documented, over_http, refusal};

#[tokio::test]
async fn each_change_is_announced_as_a_poll_would_show_it_beside_the_cores_changes() {
    let (server, signals) = shop(Tasks::new());
    let (server, (sender, mut heard)) = (server.build().unwrap(), mpsc::unbounded_channel());
    let client = follower().on_notification(move |notice| drop(sender.send(notice.clone())));
    let client = client.connect(over_http(server.clone()).await).await.unwrap();
    let task = start(&client, "work").await;
    until(&task, |state| state.status_message.is_some()).await;
    while heard.try_recv().is_ok() {}

    let ids = json!([task.id(), "unknown", task.id()]);
    let mut listener = client.listen(naming(SubscriptionFilter::lists(), ids)).await.unwrap();
    assert_eq!(listener.accepted().extra["taskIds"], json!([task.id()]));
    let changes = tokio::spawn(async move { listener.next().await });

    for status in [TaskStatus::Working, TaskStatus::Completed] {
        let notice = heard.recv().await.unwrap();
        assert_eq!(notice.method(), TaskChanged::NAME);
        assert!(notice.params.meta.get(meta::SUBSCRIPTION_ID).is_some());
        let (told, polled) = (notice.read::<TaskChanged>().unwrap(), task.get().await.unwrap());
        assert_eq!(told.status, status);
        assert_eq!(json!(without_meta(told)), json!(without_meta(polled)));
        signals.finish.notify_one();
    }
    server.publish(Change::Tools);
    assert_eq!(changes.await.unwrap().unwrap().unwrap(), Change::Tools);
}

fn without_meta(mut task: Task) -> Task {
    task.extra.remove("_meta");
    task
}

#[tokio::test(start_paused = true)]
async fn a_watch_ends_with_the_task_or_with_an_error() {
    let (server, signals) = shop(Tasks::new());
    let server = server.build().unwrap();
    let client = follower().connect(server.clone()).await.unwrap();
    let task = start(&client, "work").await;
    signals.finish.notify_one();
    let states: Vec<_> = task.watch().try_collect().await.unwrap();
    assert_eq!(states.last().unwrap().status, TaskStatus::Completed);

    let mut states = start(&client, "work").await.watch();
    states.next().await.unwrap().unwrap();
    server.end_streams();
    assert!(states.try_collect::<Vec<_>>().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_listen_for_tasks_needs_the_extension_a_list_and_room() {
    let server = shop(Tasks::new().max_listened(2)).0.build().unwrap();
    let listen = async |client: ClientBuilder, ids| {
        let client = client.connect(server.clone()).await.unwrap();
        refusal(client.listen(naming(SubscriptionFilter::new(), ids)).await)
    };
    assert_eq!(listen(host(), json!(["a"])).await.code, ErrorCode::MISSING_CAPABILITY);
    assert_eq!(listen(follower(), json!("a")).await.code, ErrorCode::INVALID_PARAMS);
    let error = listen(follower(), json!(["a", "b", "c"])).await;
    assert!(error.message.contains("`max_listened`"));
    documented(PAGE, "Too many tasks on one stream: …", error);
}
