//! A client layer that keeps results for as long as the server says that they stay fresh.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::lock;
use compere_client::{ClientBuilder, Error, Next, Outgoing, from_fn};
use compere_types::methods::{
    CallTool, ListPrompts, ListResourceTemplates, ListResources, ListTools, Method, ReadResource,
};
use compere_types::{CacheScope, Change, ProtocolVersion, RawJson};
use lru::LruCache;
use tokio::time::Instant;

const LONGEST_TTL: Duration = Duration::from_secs(24 * 60 * 60);
/// What an entry counts for beyond its texts, so that tiny ones reach the limit too.
const ENTRY_OVERHEAD: usize = 256;
/// Keys of `_meta` that differ for each request and cannot change its result.
const TRACE_KEYS: [&str; 2] = ["traceparent", "tracestate"];

/// Keeps lists and resources, as their `ttlMs` and `cacheScope` allow. Clones share what is kept.
///
/// ```
/// use compere_client::Client;
/// use compere_host::Cache;
///
/// let cache = Cache::new();
/// // These two share the server's public results, and neither sees the other's private ones.
/// let first = cache.attach("weather", Client::builder("host", "1.0"));
/// let second = cache.attach("weather", Client::builder("host", "1.0"));
/// ```
#[derive(Clone)]
pub struct Cache(Arc<Mutex<Store>>);

struct Store {
    entries: LruCache<Key, Entry>,
    size: usize,
    limit: usize,
    /// Goes up with each removal, so that a result that was under way meanwhile is not kept.
    generation: u64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    server: Arc<str>,
    /// The one client that may see the entry, or `None` if all may.
    owner: Option<u64>,
    version: ProtocolVersion,
    method: String,
    /// The change that makes the entry stale.
    topic: Change,
    params: String,
}

struct Entry {
    result: RawJson,
    expires: Instant,
    size: usize,
}

/// One client's use of a cache.
#[derive(Clone)]
struct View {
    cache: Cache,
    server: Arc<str>,
    owner: u64,
}

impl Cache {
    /// A cache of at most 32 MiB.
    pub fn new() -> Self {
        Self::with_max_size(32 << 20)
    }

    /// A cache of at most that many bytes. When it is full, what was used longest ago goes.
    pub fn with_max_size(bytes: usize) -> Self {
        let store = Store { entries: LruCache::unbounded(), size: 0, limit: bytes, generation: 0 };
        Self(Arc::new(Mutex::new(store)))
    }

    /// Adds this cache to a client, as a layer. Clients that give the same name for `server` share
    /// its public results. A private result goes only to the client that fetched it.
    #[must_use]
    pub fn attach(&self, server: &str, client: ClientBuilder) -> ClientBuilder {
        static OWNERS: AtomicU64 = AtomicU64::new(0);
        let owner = OWNERS.fetch_add(1, Ordering::Relaxed);
        let view = View { cache: self.clone(), server: server.into(), owner };
        let watcher = view.clone();
        client.layer(from_fn(move |request, next| view.clone().run(request, next))).on_notification(
            move |notice| {
                if let Some(change) = Change::from_notification(notice) {
                    watcher.forget(&change);
                }
            },
        )
    }

    /// Forgets everything. Call this when another user logs in on a client that stays connected.
    pub fn clear(&self) {
        lock(&self.0).remove_where(|_| true);
    }
}

impl View {
    async fn run(self, request: Outgoing, next: Next) -> Result<RawJson, Error> {
        let is_tool_call = request.method() == CallTool::NAME;
        let Some(key) = self.key(&request) else {
            let outcome = next.run(request).await;
            // The refusal may mean that the tool's definition has changed.
            if is_tool_call && matches!(outcome, Err(Error::Protocol(_))) {
                self.forget(&Change::Tools);
            }
            return outcome;
        };
        let public = Key { owner: None, ..key.clone() };
        let generation = {
            let mut store = lock(&self.cache.0);
            if request.wants_fresh() {
                store.remove_where(|kept| kept.server == key.server && kept.topic == key.topic);
            } else if let Some(result) = store.fresh(&key).or_else(|| store.fresh(&public)) {
                return Ok(result);
            }
            store.generation
        };
        let has_cursor = request.params.fields.get("cursor").is_some();
        let outcome = next.run(request).await;
        match &outcome {
            Ok(result) => match hint(result) {
                Some((ttl, CacheScope::Public)) => self.keep(public, result, ttl, generation),
                Some((ttl, _)) => self.keep(key, result, ttl, generation),
                None => {}
            },
            // The page that gave this cursor is out of date.
            Err(Error::Protocol(_)) if has_cursor => self.forget(&key.topic),
            Err(_) => {}
        }
        outcome
    }

    /// The private key of a request whose result may be kept. `server/discover` is not one, since it
    /// is how a client pings.
    fn key(&self, request: &Outgoing) -> Option<Key> {
        let topic = match request.method() {
            ListTools::NAME => Change::Tools,
            ListPrompts::NAME => Change::Prompts,
            ListResources::NAME | ListResourceTemplates::NAME => Change::Resources,
            ReadResource::NAME => Change::Resource(request.name()?.into()),
            _ => return None,
        };
        let mut params = request.params.clone();
        if ["inputResponses", "requestState"].iter().any(|key| params.fields.get(key).is_some()) {
            return None;
        }
        for key in TRACE_KEYS {
            params.meta.remove(key);
        }
        Some(Key {
            server: self.server.clone(),
            owner: Some(self.owner),
            version: request.client().protocol_version(),
            method: request.method().into(),
            topic,
            params: params.to_json().to_string(),
        })
    }

    fn keep(&self, key: Key, result: &RawJson, ttl: Duration, generation: u64) {
        let size = ENTRY_OVERHEAD + 2 * key.params.len() + result.as_str().len();
        let mut store = lock(&self.cache.0);
        if generation != store.generation || size > store.limit {
            return;
        }
        store.remove(&key);
        while store.size + size > store.limit
            && let Some((_, oldest)) = store.entries.pop_lru()
        {
            store.size -= oldest.size;
        }
        store.size += size;
        let expires = Instant::now() + ttl;
        store.entries.put(key, Entry { result: result.detached(), expires, size });
    }

    fn forget(&self, change: &Change) {
        let is_stale = |topic: &Change| match (topic, change) {
            // An update may name a part of what was read, or the whole that it is part of.
            (Change::Resource(read), Change::Resource(updated)) => {
                read.starts_with(updated) || updated.starts_with(read)
            }
            _ => topic == change,
        };
        lock(&self.cache.0).remove_where(|key| key.server == self.server && is_stale(&key.topic));
    }
}

/// How long, and for whom, a result may be kept.
fn hint(result: &RawJson) -> Option<(Duration, CacheScope)> {
    let members = result.members().ok()?;
    let is_complete = members.get_str("resultType").is_none_or(|kind| kind == "complete");
    let ttl = members.decode_key::<f64>("ttlMs").ok()?.filter(|&ms| ms >= 1.0 && is_complete)?;
    let scope = members.decode_key("cacheScope").ok().flatten().unwrap_or_default();
    Some((Duration::from_millis(ttl as u64).min(LONGEST_TTL), scope))
}

impl Store {
    fn fresh(&mut self, key: &Key) -> Option<RawJson> {
        let entry = self.entries.get(key)?;
        let left = entry.expires - Instant::now();
        if !left.is_zero() {
            // Whoever keeps it next must not start its time again.
            let mut members = entry.result.members().ok()?;
            members.insert("ttlMs", serde_json::json!(left.as_millis() as u64));
            return Some(members.to_json());
        }
        self.remove(key);
        None
    }

    fn remove(&mut self, key: &Key) {
        self.size -= self.entries.pop(key).map_or(0, |entry| entry.size);
    }

    fn remove_where(&mut self, is_stale: impl Fn(&Key) -> bool) {
        self.generation += 1;
        let keys = self.entries.iter().map(|(key, _)| key);
        let stale: Vec<_> = keys.filter(|key| is_stale(key)).cloned().collect();
        for key in &stale {
            self.remove(key);
        }
    }
}

impl Default for Cache {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("size", &lock(&self.0).size).finish_non_exhaustive()
    }
}
