//! The bus is Redis's publish and subscribe, with a connection for each subscription.

use std::future::ready;

use compere_server::backend::{Bus, StoreFuture};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use redis::aio::PubSub;
use redis::{Cmd, Value};

use crate::{Redis, name};

impl Bus for Redis {
    fn publish<'a>(&'a self, topic: &'a str, event: &'a str) -> StoreFuture<'a, ()> {
        self.run(Cmd::publish(name(topic), event))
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
