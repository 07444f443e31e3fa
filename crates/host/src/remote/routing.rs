//! Whose a message is, when it names no call. This does no I/O.
//!
//! On a pipe, and on a legacy server's own stream, a log message or a question does not say which
//! call caused it. On a caller's own connection any of its calls will do. On a shared one it goes to
//! a call only if no other caller can have caused it.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::callers::Caller;

/// A server need not say that a cancelled call has stopped. For this long it may still be at work.
const AFTER_CANCELLING: Duration = Duration::from_secs(60);

/// The calls in flight on one connection, each with a `T` that reaches its caller.
pub(super) struct OpenCalls<T> {
    /// By number, so the newest comes last.
    calls: BTreeMap<u64, OpenCall<T>>,
    next_number: u64,
    /// Until when each caller's ended calls may still cause messages.
    doubts: BTreeMap<Caller, Doubt>,
    served: Served,
}

/// Whose calls have run a handler of a legacy server, which may log about one at any later time.
enum Served {
    Nobody,
    Only(Caller),
    Several,
}

pub(super) struct OpenCall<T> {
    pub(super) caller: Caller,
    pub(super) effects: Effects,
    pub(super) route: T,
}

/// What a call may make the upstream send.
#[derive(Clone, Copy)]
pub(super) struct Effects {
    pub(super) logs: bool,
    /// It runs a handler of a legacy server, which may ask, and may log even after its answer.
    pub(super) questions: bool,
}

#[derive(Default, Clone, Copy)]
struct Doubt {
    logs: Option<Instant>,
    questions: Option<Instant>,
}

impl<T> Default for OpenCalls<T> {
    fn default() -> Self {
        Self {
            calls: BTreeMap::new(),
            next_number: 0,
            doubts: BTreeMap::new(),
            served: Served::Nobody,
        }
    }
}

impl<T> OpenCalls<T> {
    pub(super) fn start(&mut self, call: OpenCall<T>) -> u64 {
        self.next_number += 1;
        self.calls.insert(self.next_number, call);
        self.next_number
    }

    /// Ends a call. One that is not `was_answered` has been cancelled.
    pub(super) fn end(&mut self, number: u64, was_answered: bool, now: Instant) -> Option<T> {
        let OpenCall { caller, effects, route } = self.calls.remove(&number)?;
        self.doubts.retain(|_, doubt| doubt.logs.max(doubt.questions) > Some(now));
        if effects.questions {
            self.served = match &self.served {
                Served::Nobody => Served::Only(caller.clone()),
                Served::Only(first) if first.is(&caller) => Served::Only(caller.clone()),
                _ => Served::Several,
            };
        }
        let doubt = self.doubts.entry(caller).or_default();
        if !was_answered && effects.logs {
            doubt.logs = Some(now + AFTER_CANCELLING);
        }
        if !was_answered && effects.questions {
            doubt.questions = Some(now + AFTER_CANCELLING);
        }
        Some(route)
    }

    pub(super) fn get(&self, number: u64) -> Option<&T> {
        Some(&self.calls.get(&number)?.route)
    }

    pub(super) fn get_mut(&mut self, number: u64) -> Option<&mut T> {
        Some(&mut self.calls.get_mut(&number)?.route)
    }

    pub(super) fn may_ask(&self, number: u64) -> bool {
        self.calls.get(&number).is_some_and(|call| call.effects.questions)
    }

    /// The newest call that `is_fit`.
    pub(super) fn newest(&self, is_fit: impl Fn(&OpenCall<T>) -> bool) -> Option<u64> {
        self.calls.iter().rev().find(|(_, call)| is_fit(call)).map(|(number, _)| *number)
    }

    /// The call that a log message is certainly for.
    pub(super) fn owner_of_log(&self, now: Instant) -> Option<u64> {
        let number = self.certain_owner(|effects| effects.logs, |doubt| doubt.logs > Some(now))?;
        match &self.served {
            Served::Nobody => Some(number),
            Served::Only(caller) => caller.is(&self.calls.get(&number)?.caller).then_some(number),
            Served::Several => None,
        }
    }

    /// Whether a handler of a legacy server has run to its end, so that it may remember something.
    pub(super) fn has_served(&self) -> bool {
        !matches!(self.served, Served::Nobody)
    }

    /// The call that a question is certainly for.
    pub(super) fn owner_of_question(&self, now: Instant) -> Option<u64> {
        self.certain_owner(|effects| effects.questions, |doubt| doubt.questions > Some(now))
    }

    fn certain_owner(
        &self,
        may_cause: impl Fn(Effects) -> bool,
        still_may: impl Fn(&Doubt) -> bool,
    ) -> Option<u64> {
        let mut causes = self.calls.iter().filter(|(_, call)| may_cause(call.effects));
        let (number, only) = causes.next()?;
        let may_be_anothers =
            self.doubts.iter().any(|(caller, doubt)| still_may(doubt) && !caller.is(&only.caller));
        (causes.next().is_none() && !may_be_anothers).then_some(*number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOOL: Effects = Effects { logs: true, questions: true };
    const LIST: Effects = Effects { logs: true, questions: false };
    const QUIET: Effects = Effects { logs: false, questions: false };

    fn start(calls: &mut OpenCalls<()>, caller: &Caller, effects: Effects) -> u64 {
        calls.start(OpenCall { caller: caller.clone(), effects, route: () })
    }

    #[test]
    fn a_message_has_an_owner_only_while_one_call_can_have_caused_it() {
        let now = Instant::now();
        let mut calls = OpenCalls::default();
        assert_eq!(calls.owner_of_log(now), None);
        let tool = start(&mut calls, &Caller::named("ada"), TOOL);
        start(&mut calls, &Caller::named("bob"), QUIET);
        assert_eq!(calls.owner_of_log(now), Some(tool));

        start(&mut calls, &Caller::named("bob"), LIST);
        assert_eq!((calls.owner_of_log(now), calls.owner_of_question(now)), (None, Some(tool)));
        start(&mut calls, &Caller::named("bob"), TOOL);
        assert_eq!(calls.owner_of_question(now), None);
    }

    #[test]
    fn a_cancelled_call_casts_doubt_for_a_while_but_not_on_its_own_caller() {
        let now = Instant::now();
        let ada = Caller::named("ada");
        for (first, second, is_certain) in [
            (&ada, &ada, true),
            (&ada, &Caller::named("bob"), false),
            (&Caller::ANONYMOUS, &Caller::ANONYMOUS, false),
        ] {
            let mut calls = OpenCalls::default();
            let cancelled = start(&mut calls, first, TOOL);
            calls.end(cancelled, false, now);
            let next = start(&mut calls, second, TOOL);
            assert_eq!(calls.owner_of_log(now).is_some(), is_certain);
            assert_eq!(calls.owner_of_question(now).is_some(), is_certain);
            assert_eq!(calls.owner_of_question(now + AFTER_CANCELLING), Some(next));
        }
    }

    #[test]
    fn a_log_after_anothers_answer_has_no_owner_but_a_question_has() {
        let now = Instant::now();
        let mut calls = OpenCalls::default();
        let answered = start(&mut calls, &Caller::named("ada"), TOOL);
        calls.end(answered, true, now);
        let next = start(&mut calls, &Caller::named("bob"), TOOL);
        assert_eq!((calls.owner_of_log(now), calls.owner_of_question(now)), (None, Some(next)));
        assert_eq!(calls.owner_of_log(now + 10 * AFTER_CANCELLING), None);
    }
}
