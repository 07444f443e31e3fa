//! What each caller holds and has offered, and so who gives way first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use super::Standing;

/// A principal's id. All anonymous callers are one owner.
pub(super) type Owner = Option<Arc<str>>;
/// An offer's standing, and its number in the order that offers were made.
pub(super) type OfferKey = (Standing, u64);
pub(super) type GiveWay = Arc<dyn Fn() -> bool + Send + Sync>;

pub(super) struct Offer {
    pub(super) bytes: usize,
    pub(super) give_way: GiveWay,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// The bytes of each principal. The anonymous callers have the rest. A change may be counted
    /// just after one that came later, so for a moment a figure can be below zero.
    held: HashMap<Owner, isize>,
    held_by_principals: isize,
    offers: HashMap<Owner, BTreeMap<OfferKey, Offer>>,
    offers_made: u64,
    streams: HashMap<Owner, usize>,
}

impl Ledger {
    pub(super) fn count(&mut self, principal: &Owner, old: usize, new: usize) {
        let change = new.wrapping_sub(old).cast_signed();
        self.held_by_principals += change;
        let held = self.held.entry(principal.clone()).or_default();
        *held += change;
        if *held == 0 {
            self.held.remove(principal);
        }
    }

    /// Counts a stream that opens or closes, and gives how many `owner` then has.
    pub(super) fn count_stream(&mut self, owner: &Owner, opens: bool) -> usize {
        let before = self.streams.remove(owner).unwrap_or(0);
        let count = if opens { before + 1 } else { before - 1 };
        if count > 0 {
            self.streams.insert(owner.clone(), count);
        }
        count
    }

    /// What `owner` holds, of the `used` bytes.
    pub(super) fn held_by(&self, owner: &Owner, used: usize) -> usize {
        match owner {
            Some(_) => self.held.get(owner).map_or(0, |held| held.max(&0).cast_unsigned()),
            None => used.saturating_sub(self.held_by_principals.max(0).cast_unsigned()),
        }
    }

    pub(super) fn add_offer(
        &mut self,
        owner: &Owner,
        standing: Standing,
        offer: Offer,
    ) -> OfferKey {
        self.offers_made += 1;
        let key = (standing, self.offers_made);
        self.offers.entry(owner.clone()).or_default().insert(key, offer);
        key
    }

    pub(super) fn offer_mut(&mut self, owner: &Owner, key: OfferKey) -> Option<&mut Offer> {
        self.offers.get_mut(owner)?.get_mut(&key)
    }

    pub(super) fn remove_offer(&mut self, owner: &Owner, key: OfferKey) -> Option<Offer> {
        let offers = self.offers.get_mut(owner)?;
        let offer = offers.remove(&key);
        if offers.is_empty() {
            self.offers.remove(owner);
        }
        offer
    }

    /// The oldest of `owner`'s offers of that `standing`, from `after` on.
    pub(super) fn next_offer(
        &self,
        owner: &Owner,
        standing: Standing,
        after: Option<OfferKey>,
    ) -> Option<(OfferKey, GiveWay)> {
        let start = Bound::Excluded(after.unwrap_or((standing, 0)));
        let mut rest = self.offers.get(owner)?.range((start, Bound::Unbounded));
        let (key, offer) = rest.next().filter(|(key, _)| key.0 == standing)?;
        Some((*key, offer.give_way.clone()))
    }

    /// Whose offers give way to `asker`, in order.
    ///
    /// A caller with more than half of the budget comes first. Then what is unattended goes before
    /// what is idle, each from the caller who holds most. Nobody loses what is idle to a caller who
    /// holds more, nor anything to one who holds more than half.
    pub(super) fn order_for(
        &self,
        asker: &Owner,
        used: usize,
        limit: usize,
    ) -> Vec<(Owner, Standing)> {
        let askers = self.held_by(asker, used);
        let mut order = Vec::new();
        for (owner, offers) in &self.offers {
            if askers > limit / 2 && owner != asker {
                continue;
            }
            let held = self.held_by(owner, used);
            let is_within_half = held <= limit / 2;
            let oldest = offers.first_key_value().map(|(key, _)| *key);
            order.push((
                is_within_half,
                Standing::Unattended,
                Reverse(held),
                oldest,
                owner.clone(),
            ));
            // Even if it has nothing idle now: what is found to be in use is offered again as that.
            if held >= askers {
                order.push((is_within_half, Standing::Idle, Reverse(held), oldest, owner.clone()));
            }
        }
        order.sort_unstable();
        order.into_iter().map(|(_, standing, _, _, owner)| (owner, standing)).collect()
    }
}
