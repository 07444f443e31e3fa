//! The bus is Redis's publish and subscribe, with a connection for each subscription.

use std::future::ready;

use compere_server::backend::{Bus, Problem, StoreFuture};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use redis::Value;
use redis::aio::PubSub;

use crate::{Redis, name, script};

/// A replica of Redis takes a bare PUBLISH, and tells only its own subscribers. It refuses a write.
const PUBLISH: &str = "redis.call('DEL', KEYS[1]) redis.call('PUBLISH', KEYS[1], ARGV[1])";

impl Bus for Redis {
    fn publish<'a>(&'a self, topic: &'a str, event: &'a str) -> StoreFuture<'a, ()> {
        self.run(move || script(PUBLISH, topic).arg(event).take())
    }

    fn check<'a>(&'a self, key_prefix: &'a str) -> StoreFuture<'a, Vec<Problem>> {
        Box::pin(self.problems(key_prefix))
    }

    fn subscribe<'a>(
        &'a self,
        topics: &'a [String],
    ) -> StoreFuture<'a, BoxStream<'static, String>> {
        Box::pin(self.in_time(async move {
            let socket = self.address.open().await?;
            let (mut commands, messages) = PubSub::new(&self.address.login, socket).await?.split();
            for topic in topics {
                commands.subscribe(name(topic)).await?;
            }
            // A socket that leads nowhere looks like a quiet bus, until something is sent down it.
            let redis = self.clone();
            let silence = async move {
                while redis.in_time(commands.ping::<Value>()).await.is_ok() {
                    tokio::time::sleep(redis.timeout).await;
                }
            };
            let events = messages.filter_map(|message| ready(message.get_payload().ok()));
            Ok(events.take_until(silence).boxed())
        }))
    }
}
