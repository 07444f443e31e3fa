//! One session on two replicas, whose backend delays and reorders its answers. Each race is run
//! with many seeds, on tokio's paused clock.

use std::sync::Arc;
use std::time::Duration;

use compere_types::jsonrpc::{Limits, Packet};
use compere_types::{Change, headers};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::{Extensions, HeaderMap};
use serde_json::{Value, json};

use crate::backend::laggy::{LaggyBackend, MOST_LAG};
use crate::{
    Call, Endpoint, Events, Fleet, HandlerError, Reply, RequestContext, Server, ServerBuilder,
    Source, StreamItem, Subscription,
};

const SEEDS: u64 = 200;
const URI: &str = "app://menu";
/// Long enough for whatever is on its way to arrive.
const SETTLE: Duration = MOST_LAG.saturating_mul(25);

struct Race {
    backend: LaggyBackend,
    replicas: [Endpoint; 2],
    session: RequestContext,
}

impl Race {
    async fn start(seed: u64) -> Self {
        Self::between([Server::builder("shop", "1"), Server::builder("shop", "1")], seed).await
    }

    async fn between(servers: [ServerBuilder; 2], seed: u64) -> Self {
        let backend = LaggyBackend::new(seed);
        let replicas = servers.map(|server| {
            let fleet = Fleet::with_keys([[7; 32]]).backend(backend.clone());
            let server = server.dynamic();
            Endpoint::new(server.fleet(fleet).build().unwrap())
        });
        tokio::time::sleep(SETTLE).await;
        let client = json!({ "name": "guest", "version": "1" });
        let params =
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
        let mut race = Self { backend, replicas, session: RequestContext::new() };
        let events = race.send(0, "initialize", params).await;
        let mut sent = HeaderMap::new();
        sent.insert(headers::SESSION_ID, events.new_session_id().unwrap().parse().unwrap());
        race.session = RequestContext::from_parts(sent, Extensions::new());
        race
    }

    async fn send(&self, replica: usize, method: &str, params: Value) -> Events {
        self.backend.lag().await;
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let packet = Packet::parse(request.to_string().into(), &Limits::default());
        self.replicas[replica].receive(packet, self.session.clone()).await.unwrap()
    }

    /// Sends a request about the one resource, and waits until it is acknowledged.
    async fn acknowledged(&self, replica: usize, method: &str) {
        let mut events = self.send(replica, method, json!({ "uri": URI })).await;
        let response = events.next().await.unwrap().encode().unwrap();
        assert!(response.contains(r#""result""#), "{response}");
    }

    async fn open_stream(&self, replica: usize) -> BoxStream<'static, StreamItem> {
        self.backend.lag().await;
        self.replicas[replica].open_stream(&self.session).await.unwrap()
    }

    /// Lets things settle, changes the resource, and counts the messages that `streams` then carry.
    async fn deliveries(&self, streams: Vec<BoxStream<'static, StreamItem>>) -> usize {
        tokio::time::sleep(SETTLE).await;
        self.replicas[0].server().publish(Change::Resource(URI.into()));
        let items =
            futures_util::stream::select_all(streams).take_until(tokio::time::sleep(SETTLE));
        items
            .filter(|item| std::future::ready(matches!(item, StreamItem::Message { .. })))
            .count()
            .await
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_that_races_the_stream_and_other_requests_is_not_lost() {
    for seed in 0..SEEDS {
        let race = Race::start(seed).await;
        let subscriber = seed as usize % 2;
        let (stream, (), ()) = tokio::join!(
            race.open_stream(1),
            race.acknowledged(subscriber, "resources/subscribe"),
            race.acknowledged(1, "ping"),
        );
        assert_eq!(race.deliveries(vec![stream]).await, 1, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_of_several_edits_holds_wherever_each_was_made() {
    for seed in 0..SEEDS {
        let race = Race::start(seed).await;
        let ends_subscribed = seed % 2 == 0;
        let edits = async {
            race.acknowledged(0, "resources/subscribe").await;
            race.acknowledged(seed as usize / 2 % 2, "resources/unsubscribe").await;
            if ends_subscribed {
                race.acknowledged(seed as usize / 4 % 2, "resources/subscribe").await;
            }
        };
        let (stream, ()) = tokio::join!(race.open_stream(1), edits);
        assert_eq!(
            race.deliveries(vec![stream]).await,
            usize::from(ends_subscribed),
            "seed {seed}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn of_two_streams_that_open_at_once_exactly_one_gets_a_change() {
    for seed in 0..SEEDS {
        let race = Race::start(seed).await;
        race.acknowledged(0, "resources/subscribe").await;
        let (one, other) = tokio::join!(race.open_stream(seed as usize % 2), race.open_stream(1));
        assert_eq!(race.deliveries(vec![one, other]).await, 1, "seed {seed}");
    }
}

/// Each subscription holds a clone of its `Arc`.
struct Watcher(Arc<()>);

impl Source for Watcher {
    async fn read_resource(&self, _: &Call, _: &str) -> Result<Option<Reply>, HandlerError> {
        Ok(Some(Reply::empty()))
    }

    async fn subscribe(&self, _: &Call, to: &mut Subscription) -> Result<(), HandlerError> {
        to.hold(self.0.clone());
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_watches_where_the_stream_is_until_the_client_unsubscribes() {
    for seed in 0..SEEDS {
        let watchers = [Arc::new(()), Arc::new(())];
        // The test has one clone, and the source another.
        let watches = || watchers.each_ref().map(|watcher| Arc::strong_count(watcher) - 2);
        let servers = watchers.clone().map(|it| Server::builder("shop", "1").source(Watcher(it)));
        let race = Race::between(servers, seed).await;
        let (stream, ()) =
            tokio::join!(race.open_stream(1), race.acknowledged(0, "resources/subscribe"));
        let reading = tokio::spawn(stream.count());
        tokio::time::sleep(SETTLE).await;
        assert_eq!(watches()[1], 1, "seed {seed}");

        race.acknowledged(seed as usize % 2, "resources/unsubscribe").await;
        tokio::time::sleep(SETTLE).await;
        assert_eq!(watches(), [0, 0], "seed {seed}");
        reading.abort();
    }
}
