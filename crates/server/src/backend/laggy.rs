//! A backend for tests, whose every operation takes effect late and is answered later still. So
//! operations that overlap finish in any order, and each seed picks another.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;

use super::{Bus, MemoryBackend, Sessions, SpentFlows, StoreFuture, Streams};

/// The longest that one step waits.
pub(crate) const MOST_LAG: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(crate) struct LaggyBackend {
    inner: MemoryBackend,
    state: Arc<AtomicU64>,
}

impl LaggyBackend {
    pub(crate) fn new(seed: u64) -> Self {
        Self { inner: MemoryBackend::default(), state: Arc::new(AtomicU64::new(seed << 32)) }
    }

    /// Waits for a time that depends only on the seed and on how many waits came before.
    pub(crate) async fn lag(&self) {
        let step = self.state.fetch_add(1, Ordering::Relaxed);
        let [byte, ..] = compere_seal::digest(&[&step.to_be_bytes()]);
        tokio::time::sleep(MOST_LAG * u32::from(byte) / 255).await;
    }

    fn delayed<'a, T: Send + 'a>(
        &'a self,
        operation: impl FnOnce(&'a MemoryBackend) -> StoreFuture<'a, T> + Send + 'a,
    ) -> StoreFuture<'a, T> {
        Box::pin(async move {
            self.lag().await;
            let outcome = operation(&self.inner).await;
            self.lag().await;
            outcome
        })
    }
}

type Row = BTreeMap<String, String>;

impl Sessions for LaggyBackend {
    fn create<'a>(&'a self, key: &'a str, row: &'a Row, keep: Duration) -> StoreFuture<'a, ()> {
        self.delayed(move |inner| inner.create(key, row, keep))
    }

    fn load<'a>(&'a self, key: &'a str, keep: Duration) -> StoreFuture<'a, Option<Row>> {
        self.delayed(move |inner| inner.load(key, keep))
    }

    fn set<'a>(
        &'a self,
        key: &'a str,
        field: &'a str,
        value: Option<&'a str>,
    ) -> StoreFuture<'a, ()> {
        self.delayed(move |inner| inner.set(key, field, value))
    }

    fn remove<'a>(&'a self, key: &'a str) -> StoreFuture<'a, ()> {
        self.delayed(move |inner| inner.remove(key))
    }
}

impl Bus for LaggyBackend {
    fn publish<'a>(&'a self, topic: &'a str, event: &'a str) -> StoreFuture<'a, ()> {
        self.delayed(move |inner| inner.publish(topic, event))
    }

    fn subscribe<'a>(
        &'a self,
        topics: &'a [String],
    ) -> StoreFuture<'a, BoxStream<'static, String>> {
        Box::pin(async move {
            let events = self.delayed(move |inner| inner.subscribe(topics)).await?;
            let backend = self.clone();
            let late = events.then(move |event| {
                let backend = backend.clone();
                async move {
                    backend.lag().await;
                    event
                }
            });
            Ok(late.boxed())
        })
    }
}

impl Streams for LaggyBackend {
    fn append<'a>(
        &'a self,
        key: &'a str,
        entry: Option<&'a str>,
        keep: Duration,
    ) -> StoreFuture<'a, ()> {
        self.delayed(move |inner| inner.append(key, entry, keep))
    }

    fn read<'a>(
        &'a self,
        key: &'a str,
        after: Option<&'a str>,
    ) -> StoreFuture<'a, Option<Vec<(String, String)>>> {
        self.delayed(move |inner| inner.read(key, after))
    }
}

impl SpentFlows for LaggyBackend {
    fn spend<'a>(&'a self, key: &'a str, keep: Duration) -> StoreFuture<'a, bool> {
        self.delayed(move |inner| inner.spend(key, keep))
    }

    fn is_spent<'a>(&'a self, key: &'a str) -> StoreFuture<'a, bool> {
        self.delayed(move |inner| inner.is_spent(key))
    }
}
