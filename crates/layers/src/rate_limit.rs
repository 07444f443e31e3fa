//! Limits how many calls each caller makes in a period.

use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use compere_server::{Call, Charge, Next, Reply, from_fn};
use compere_types::ErrorObject;
use compere_types::methods::{CallTool, GetPrompt, Method, ReadResource};
use tokio::time::Instant;
use tower_layer::Layer;

use crate::window::Window;

/// What one caller's counts take at the most, beside its rounds.
const COST_OF_CALLER: usize = 3 << 10;
/// How often one round may be sent before it counts as a new call. A client resends a round whose
/// answer was lost, but one that loops must not run a tool for nothing.
const FREE_SENDINGS: u8 = 8;
/// The rounds that are remembered for one caller. Past this they are all forgotten.
const MOST_ROUNDS: usize = 128;

type Key = dyn Fn(&Call) -> Option<String> + Send + Sync;

/// A layer that refuses a caller's calls past a limit, with [`ErrorObject::rate_limited`]. Over HTTP
/// that is 429, with `Retry-After`.
///
/// It counts `tools/call`, `resources/read` and `prompts/get`, each once: the later rounds of a call
/// that asks, the polls of a task, and lists are free. A call that is refused does not count. The
/// counts are those of one process, and are shared by the layer's clones.
///
/// ```
/// use compere_layers::RateLimit;
/// use compere_server::Server;
///
/// Server::builder("shop", "1.0").layer(RateLimit::per_minute(1000)).build()?;
/// # Ok::<(), compere_server::BuildError>(())
/// ```
#[derive(Clone)]
pub struct RateLimit {
    limit: u32,
    period: Duration,
    key: Arc<Key>,
    callers: Arc<Mutex<Callers>>,
}

#[derive(Default)]
struct Callers {
    /// By a digest of the caller's key, since a key may be of any length.
    by_key: HashMap<u64, Caller>,
    digests: RandomState,
    swept: Option<Instant>,
}

struct Caller {
    window: Window,
    /// How often each round has been sent, by a digest of its state.
    rounds: HashMap<u64, u8>,
    _charge: Charge,
}

/// A request that says that it is a later round. It is counted in the end, if it was not one.
struct Unproven {
    limit: RateLimit,
    key: u64,
    call: Call,
}

impl RateLimit {
    /// Lets each caller make `calls` in any stretch of `period`.
    pub fn new(calls: u32, period: Duration) -> Self {
        Self { limit: calls, period, key: Arc::new(Call::identity), callers: Arc::default() }
    }

    /// Lets each caller make `calls` in any minute.
    pub fn per_minute(calls: u32) -> Self {
        Self::new(calls, Duration::from_secs(60))
    }

    /// Says whose count a call goes to. The default is [`Call::identity`]. All calls for which it
    /// is `None` share one count.
    #[must_use]
    pub fn key(self, key: impl Fn(&Call) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { key: Arc::new(key), ..self }
    }

    /// Gives all the callers of one tenant one count. A caller with no tenant has its own.
    #[must_use]
    pub fn per_tenant(self) -> Self {
        self.key(|call| match call.tenant_name() {
            Some(tenant) => Some(format!("tenant {tenant}")),
            None => call.identity().map(|caller| format!("caller {caller}")),
        })
    }

    async fn run(self, call: Call, next: Next) -> Result<Reply, ErrorObject> {
        let is_counted =
            matches!(call.method(), CallTool::NAME | ReadResource::NAME | GetPrompt::NAME);
        if !is_counted || call.is_later_subscription_check() {
            return next.run(call).await;
        }
        let _unproven = self.admit(&call)?;
        next.run(call).await
    }

    fn admit(self, call: &Call) -> Result<Option<Unproven>, ErrorObject> {
        let key = (self.key)(call);
        let now = Instant::now();
        let mut callers = self.lock();
        callers.sweep(now, self.period);
        let key = callers.digests.hash_one(key);
        let state = call.params().fields.get("requestState");
        let round = state.map(|state| callers.digests.hash_one(state.as_str()));
        if !callers.by_key.contains_key(&key) {
            // Making room runs other code, which must not wait for this lock.
            drop(callers);
            let mut charge = call.new_charge();
            charge.resize(COST_OF_CALLER);
            callers = self.lock();
            let caller =
                Caller { window: Window::default(), rounds: HashMap::new(), _charge: charge };
            callers.by_key.entry(key).or_insert(caller);
        }
        let Some(caller) = callers.by_key.get_mut(&key) else { return Ok(None) };

        let limit = u64::from(self.limit);
        let calls = caller.window.calls(now, self.period);
        // Only requests that falsely said that they were rounds can take a caller past the limit.
        if calls <= limit && round.is_some_and(|round| caller.is_free(round)) {
            drop(callers);
            return Ok(Some(Unproven { limit: self, key, call: call.clone() }));
        }
        if calls >= limit {
            let message = format!("Too many calls: the limit is {limit} in {:?}.", self.period);
            return Err(ErrorObject::rate_limited(
                message,
                caller.window.wait(now, self.period, limit),
            ));
        }
        caller.window.add(now, self.period);
        Ok(None)
    }

    fn lock(&self) -> MutexGuard<'_, Callers> {
        self.callers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Callers {
    /// Forgets the callers who have made no call for a `period`, once in each.
    fn sweep(&mut self, now: Instant, period: Duration) {
        if now - *self.swept.get_or_insert(now) >= period {
            self.swept = Some(now);
            self.by_key.retain(|_, caller| caller.window.calls(now, period) > 0);
            self.by_key.shrink_to_fit();
        }
    }
}

impl Caller {
    /// Notes a sending of `round`, and says whether it is one of the first few.
    fn is_free(&mut self, round: u64) -> bool {
        if self.rounds.len() >= MOST_ROUNDS {
            self.rounds.clear();
        }
        let sendings = self.rounds.entry(round).or_default();
        *sendings = sendings.saturating_add(1);
        *sendings <= FREE_SENDINGS
    }
}

impl Drop for Unproven {
    fn drop(&mut self) {
        if !self.call.was_resumed()
            && let Some(caller) = self.limit.lock().by_key.get_mut(&self.key)
        {
            caller.window.add(Instant::now(), self.limit.period);
        }
    }
}

impl Layer<Next> for RateLimit {
    type Service = Next;

    fn layer(&self, inner: Next) -> Next {
        let limit = self.clone();
        from_fn(move |call, next| limit.clone().run(call, next)).layer(inner)
    }
}

impl fmt::Debug for RateLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimit")
            .field("calls", &self.limit)
            .field("period", &self.period)
            .finish()
    }
}
