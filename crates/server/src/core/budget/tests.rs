use super::Standing::{Idle, Unattended};
use super::*;

const K: usize = 1000;

/// A budget of 800 K, of which new work that lasts may fill 700 K.
struct Bench {
    budget: Budget,
    gone: Arc<Mutex<Vec<&'static str>>>,
}

impl Bench {
    fn new() -> Self {
        Self { budget: Budget::new(800 * K), gone: Arc::default() }
    }

    fn hold(&self, owner: Option<&str>, bytes: usize) -> Result<Charge, OverBudget> {
        let mut charge = self.budget.charge_to(owner);
        charge.try_resize(bytes).map(|()| charge)
    }

    fn offer(&self, name: &'static str, owner: &str, standing: Standing, bytes: usize) -> Charge {
        let mut charge = self.hold(Some(owner), bytes).unwrap();
        let gone = self.gone.clone();
        charge.offer(standing, move || {
            lock(&gone).push(name);
            true
        });
        charge
    }

    fn gone(&self) -> Vec<&'static str> {
        lock(&self.gone).clone()
    }
}

#[test]
fn a_small_call_has_room_when_nothing_else_has() {
    let bench = Bench::new();
    let full = bench.hold(None, 700 * K).unwrap();
    assert!(bench.hold(None, K).is_err());
    assert!(full.another().try_resize_for_call(70 * K).is_err());
    assert!(full.another().try_resize_for_call(60 * K).is_ok());
    drop(full);
    assert_eq!(bench.budget.used(), 0);
}

#[test]
fn one_principal_cannot_take_all_the_room() {
    let bench = Bench::new();
    let _most = bench.hold(Some("ada"), 600 * K).unwrap();
    assert!(bench.budget.charge_to(Some("ada")).try_resize_for_call(10 * K).is_err());
    assert!(bench.hold(Some("bob"), 90 * K).is_ok());
}

#[test]
fn what_is_unattended_goes_before_what_is_idle_each_from_whoever_holds_most() {
    let bench = Bench::new();
    let _held = [
        bench.offer("bob's idle", "bob", Idle, 100 * K),
        bench.offer("bob's unattended", "bob", Unattended, 100 * K),
        bench.offer("ada's idle", "ada", Idle, 200 * K),
        bench.offer("ada's unattended", "ada", Unattended, 100 * K),
    ];
    let _new = bench.hold(None, 550 * K).unwrap();
    assert_eq!(bench.gone(), ["ada's unattended", "bob's unattended", "ada's idle"]);
    assert_eq!(bench.budget.used(), 650 * K);
}

#[test]
fn a_caller_who_holds_most_gives_way_to_itself_and_costs_the_others_nothing() {
    let bench = Bench::new();
    let _bobs = [bench.offer("bob's", "bob", Idle, K), bench.offer("bob's", "bob", Unattended, K)];
    let _adas: Vec<_> = (0..100).map(|_| bench.offer("ada's", "ada", Idle, 50 * K)).collect();
    assert!(bench.gone().len() > 80 && !bench.gone().contains(&"bob's"));
}

#[test]
fn an_offer_that_is_in_use_or_withdrawn_stays() {
    let bench = Bench::new();
    let mut in_use = bench.hold(None, 300 * K).unwrap();
    in_use.offer(Unattended, || false);
    let mut withdrawn = bench.offer("withdrawn", "ada", Unattended, 300 * K);
    withdrawn.withdraw();
    assert!(bench.hold(None, 200 * K).is_err());
    assert_eq!((in_use.bytes(), withdrawn.bytes()), (300 * K, 300 * K));
}

#[test]
fn nothing_gives_way_to_what_could_never_fit() {
    let bench = Bench::new();
    let _held = bench.offer("kept", "ada", Unattended, K);
    assert!(bench.hold(None, 701 * K).is_err());
    assert!(bench.gone().is_empty());
}

#[test]
fn nobody_loses_anything_to_a_caller_who_holds_more_than_half() {
    let bench = Bench::new();
    let _held =
        (bench.offer("bob's", "bob", Unattended, 100 * K), bench.hold(Some("ada"), 450 * K));
    assert!(bench.hold(Some("ada"), 100 * K).is_err());
    assert!(bench.gone().is_empty());
}

#[test]
fn only_what_could_fit_is_told_to_come_again() {
    let bench = Bench::new();
    let _held = bench.hold(None, 400 * K).unwrap();
    let refusal = |owner, bytes| bench.hold(owner, bytes).unwrap_err().to_string();
    assert!(refusal(None, 650 * K).contains("Try again later"));
    assert!(refusal(Some("ada"), 650 * K).contains("Send less"));
}
