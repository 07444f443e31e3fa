//! One bound on all the memory that a server holds for its peers.
//!
//! Whatever is held has a [`Charge`]. What could be done without is also *offered*, and gives way
//! when room is needed. `ledger` says whose goes first.

mod ledger;

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use compere_transport::__private::lock;
use compere_types::{ErrorObject, Principal};
use tokio::sync::Notify;

use self::ledger::{Ledger, Offer, OfferKey, Owner};
use super::{Call, StoreError};

/// A call that costs no more than this may use the last eighth of the budget, so that the server
/// can still be talked to when all else is refused.
const SMALL_CALL: usize = 64 << 10;

/// What a stream that stays open is taken to hold, with its connection.
const COST_OF_STREAM: usize = 12 << 10;

/// What a call is taken to hold, for a request of that many bytes: the text, the arguments that are
/// read from it, and what the handler makes of those.
pub(crate) fn cost_of_call(bytes: usize) -> usize {
    (8 << 10) + 4 * bytes
}

/// A server's [memory budget](crate::ServerBuilder::memory_budget), for a transport or an extension
/// that holds memory for a peer. Its clones are handles to the same one.
///
/// ```
/// use compere_server::{Server, Standing};
///
/// let server = Server::builder("shop", "1.0").memory_budget(1 << 20).build()?;
/// let mut cache = server.budget().charge_to(Some("ada"));
/// cache.try_resize(600_000)?;
/// assert!(server.budget().charge_to(Some("bob")).try_resize(600_000).is_err());
///
/// cache.offer(Standing::Unattended, || true); // A real one would drop the cache here.
/// assert!(server.budget().charge_to(Some("bob")).try_resize(600_000).is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Budget(Arc<Shared>);

struct Shared {
    limit: usize,
    used: AtomicUsize,
    /// An anonymous charge that is not offered is only in `used`, so a plain call takes no lock.
    ledger: Mutex<Ledger>,
}

/// How readily something gives way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Standing {
    /// Nobody is likely to come back for it: a session that was never used, a stream whose client
    /// has left, or a result that was fetched.
    Unattended,
    /// Someone may, but nothing is using it now.
    Idle,
}

/// Bytes that count against a [`Budget`], until this is dropped or has given way.
pub struct Charge {
    budget: Budget,
    owner: Owner,
    /// While it is offered the ledger has the bytes, since they are freed when it gives way.
    bytes: usize,
    offer: Option<OfferKey>,
    is_stream: bool,
}

/// The refusal of new work, for which a [`Budget`] has no room.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OverBudget {
    limit: usize,
    is_transient: bool,
}

impl std::error::Error for OverBudget {}

impl OverBudget {
    /// Whether the same work would fit on a server that held less.
    pub fn is_transient(self) -> bool {
        self.is_transient
    }
}

impl fmt::Display for OverBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (when, advice) =
            if self.is_transient { ("now", "Try again later") } else { ("at all", "Send less") };
        write!(
            f,
            "The server has no room for this {when}: its memory budget is {} bytes. {advice}, or \
             raise `memory_budget`.",
            self.limit
        )
    }
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Self {
        Self(Arc::new(Shared { limit, used: AtomicUsize::new(0), ledger: Mutex::default() }))
    }

    /// How many bytes it has.
    pub fn limit(&self) -> usize {
        self.0.limit
    }

    /// How many are charged now.
    pub fn used(&self) -> usize {
        self.0.used.load(Ordering::Relaxed)
    }

    /// A charge of no bytes yet, to the principal with that id or to the anonymous callers.
    pub fn charge_to(&self, principal: Option<&str>) -> Charge {
        Charge::new(self.clone(), principal.map(Arc::from))
    }

    /// How many bytes would have to go for `owner` to take `more`, and leave `reserve` free.
    fn shortfall(&self, owner: &Owner, more: usize, reserve: usize) -> usize {
        // A principal leaves the others a third of what it holds, and so cannot shut them out.
        let for_others = match owner {
            Some(_) => lock(&self.0.ledger).held_by(owner, self.used()).saturating_add(more) / 3,
            None => 0,
        };
        let wanted = self.used().saturating_add(more).saturating_add(reserve.max(for_others));
        wanted.saturating_sub(self.0.limit)
    }

    /// Has offers give way until `owner` can take `more`, and says whether it can.
    #[cold]
    fn make_room(&self, owner: &Owner, more: usize, reserve: usize) -> bool {
        // A little more than is needed, since finding the order takes a look at every holder.
        let slack = self.0.limit / 64;
        let order = lock(&self.0.ledger).order_for(owner, self.used(), self.0.limit);
        for (holder, standing) in order {
            let mut after = None;
            loop {
                let next = lock(&self.0.ledger).next_offer(&holder, standing, after);
                let Some((key, give_way)) = next else { break };
                after = Some(key);
                // Not under the lock, since what goes has charges that are then dropped.
                if give_way() {
                    self.free_offer(&holder, key);
                }
                let margin = if standing == Standing::Unattended { slack } else { slack / 16 };
                if self.shortfall(owner, more + margin, reserve) == 0 {
                    return true;
                }
            }
            if self.shortfall(owner, more, reserve) == 0 {
                return true;
            }
        }
        false
    }

    fn free_offer(&self, owner: &Owner, key: OfferKey) {
        let offer = lock(&self.0.ledger).remove_offer(owner, key);
        if let Some(offer) = offer {
            self.count(owner, offer.bytes, 0);
        }
    }

    fn count(&self, owner: &Owner, old: usize, new: usize) {
        self.0.used.fetch_add(new.wrapping_sub(old), Ordering::Relaxed);
        if owner.is_some() {
            lock(&self.0.ledger).count(owner, old, new);
        }
    }
}

impl Call {
    /// A charge of no bytes yet, to this call's caller.
    pub fn new_charge(&self) -> Charge {
        self.core().budget().charge_to(self.principal().map(Principal::id))
    }
}

impl Charge {
    /// Makes it `bytes`, for new work. Other things may give way to it.
    ///
    /// # Errors
    /// If there is no room. It then stays as it was.
    pub fn try_resize(&mut self, bytes: usize) -> Result<(), OverBudget> {
        self.resize_leaving(bytes, self.budget.limit() / 8)
    }

    /// As [`try_resize`](Self::try_resize), for a call that will soon be over.
    pub(crate) fn try_resize_for_call(&mut self, bytes: usize) -> Result<(), OverBudget> {
        if bytes > SMALL_CALL { self.try_resize(bytes) } else { self.resize_leaving(bytes, 0) }
    }

    /// Makes it `bytes` even past the budget, for what exists already, such as an answer.
    pub fn resize(&mut self, bytes: usize) {
        if self.try_resize(bytes).is_err() {
            self.set(bytes);
        }
    }

    /// Says that what this counts can go when room is needed. `give_way` is then called, on any
    /// thread. It lets go of the memory and gives `true`, or gives `false` if that is in use.
    ///
    /// Of one caller's offers of one standing, the oldest goes first. Offering again makes it new.
    pub fn offer(
        &mut self,
        standing: Standing,
        give_way: impl Fn() -> bool + Send + Sync + 'static,
    ) {
        self.withdraw();
        let offer = Offer { bytes: std::mem::take(&mut self.bytes), give_way: Arc::new(give_way) };
        self.offer = Some(lock(&self.budget.0.ledger).add_offer(&self.owner, standing, offer));
    }

    /// As [`offer`](Self::offer), for what a task holds and can always let go of. The future
    /// completes when it must.
    pub fn offer_and_wait(&mut self, standing: Standing) -> impl Future<Output = ()> + use<> {
        let signal = Arc::new(Notify::new());
        let to_give = signal.clone();
        self.offer(standing, move || {
            to_give.notify_one();
            true
        });
        async move { signal.notified().await }
    }

    /// Takes an offer back. If it has already given way, the charge is now of no bytes.
    pub fn withdraw(&mut self) {
        if let Some(key) = self.offer.take() {
            let offer = lock(&self.budget.0.ledger).remove_offer(&self.owner, key);
            self.bytes = offer.map_or(0, |offer| offer.bytes);
        }
    }

    /// How many bytes it counts.
    pub fn bytes(&self) -> usize {
        let Some(key) = self.offer else { return self.bytes };
        lock(&self.budget.0.ledger).offer_mut(&self.owner, key).map_or(0, |offer| offer.bytes)
    }

    /// The budget that it counts against.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// A new charge to the same caller, of no bytes yet.
    pub fn another(&self) -> Self {
        Self::new(self.budget.clone(), self.owner.clone())
    }

    fn new(budget: Budget, owner: Owner) -> Self {
        Self { budget, owner, bytes: 0, offer: None, is_stream: false }
    }

    /// Makes it the charge of a stream of changes that keeps `bytes`. A caller may have `most`.
    pub(crate) fn open_stream(&mut self, bytes: usize, most: usize) -> Result<(), ErrorObject> {
        self.is_stream = true;
        if lock(&self.budget.0.ledger).count_stream(&self.owner, true) > most {
            return Err(ErrorObject::internal(format!(
                "Too many listen streams: the limit is {most}. Try again later, or raise \
                 `max_listen_streams`."
            )));
        }
        Ok(self.try_resize(COST_OF_STREAM + 4 * bytes)?)
    }

    fn resize_leaving(&mut self, bytes: usize, reserve: usize) -> Result<(), OverBudget> {
        let Self { budget, owner, .. } = &*self;
        let more = bytes.saturating_sub(self.bytes());
        if more > 0 && budget.shortfall(owner, more, reserve) > 0 {
            let (limit, for_others) = (budget.limit(), if owner.is_some() { bytes / 3 } else { 0 });
            let could_fit = bytes.saturating_add(reserve.max(for_others)) <= limit;
            if !could_fit || !budget.make_room(owner, more, reserve) {
                // Nobody can be asked to send less than a small call.
                return Err(OverBudget { limit, is_transient: could_fit || bytes <= SMALL_CALL });
            }
        }
        self.set(bytes);
        Ok(())
    }

    /// Makes it `bytes`, and has nothing give way. So it can be called under a lock.
    pub(crate) fn set(&mut self, bytes: usize) {
        let old = match self.offer {
            None => Some(std::mem::replace(&mut self.bytes, bytes)),
            Some(key) => {
                let mut ledger = lock(&self.budget.0.ledger);
                let offer = ledger.offer_mut(&self.owner, key);
                offer.map(|offer| std::mem::replace(&mut offer.bytes, bytes))
            }
        };
        if let Some(old) = old {
            self.budget.count(&self.owner, old, bytes);
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.withdraw();
        if self.is_stream {
            lock(&self.budget.0.ledger).count_stream(&self.owner, false);
        }
        if self.bytes > 0 {
            self.budget.count(&self.owner, self.bytes, 0);
        }
    }
}

impl From<OverBudget> for ErrorObject {
    fn from(over: OverBudget) -> Self {
        let make = if over.is_transient { Self::internal } else { Self::invalid_request };
        make(over.to_string())
    }
}

impl From<OverBudget> for StoreError {
    fn from(_: OverBudget) -> Self {
        Self::Full("memory_budget")
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget").field("used", &self.used()).field("limit", &self.limit()).finish()
    }
}

impl fmt::Debug for Charge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Charge").field("bytes", &self.bytes()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
