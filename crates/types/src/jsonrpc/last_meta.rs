//! A stateless client says who it is in the `_meta` of every request, in the same words. Each thread
//! keeps the last such text and its members, so that the next costs a comparison and is not read again.

use std::cell::RefCell;

use crate::{RawJson, RawObject, meta};

/// The keys that do not change from call to call. They hold nothing secret.
const LASTING: [&str; 4] =
    [meta::PROTOCOL_VERSION, meta::CLIENT_INFO, meta::CLIENT_CAPABILITIES, meta::LOG_LEVEL];
const MOST_BYTES: usize = 2048;
/// Keeping one costs more than reading it. So where unlike clients take turns, few are kept.
const MISSES_FOR_EACH_KEPT: u8 = 32;

struct LastMeta {
    text: RawJson,
    members: RawObject,
    /// It was read with this many levels of nesting left, so it fits any limit that leaves as many.
    levels_left: usize,
    misses: u8,
}

thread_local!(static LAST: RefCell<Option<LastMeta>> = const { RefCell::new(None) });

/// The members and the length of the object that `rest` starts with, if that is the one kept.
pub(super) fn recall(rest: &[u8], levels_left: usize) -> Option<(RawObject, usize)> {
    let compare = |last: &RefCell<Option<LastMeta>>| {
        let last = last.borrow();
        let last = last.as_ref()?;
        let text = last.text.as_str().as_bytes();
        let is_same = levels_left >= last.levels_left && rest.starts_with(text);
        is_same.then(|| (last.members.clone(), text.len()))
    };
    LAST.try_with(compare).ok()?
}

/// Offers an object that was not recalled, and has been read as `members`.
pub(super) fn offer(text: &str, members: &RawObject, levels_left: usize) {
    if text.len() > MOST_BYTES || !members.iter().all(|(key, _)| LASTING.contains(&key)) {
        return;
    }
    let _ = LAST.try_with(|last| match &mut *last.borrow_mut() {
        Some(last) if last.misses < MISSES_FOR_EACH_KEPT => last.misses += 1,
        last => {
            // A copy, which does not keep the message in memory.
            let text = RawJson::trusted(text.to_owned());
            *last = text.members().ok().map(|members| LastMeta {
                text,
                members,
                levels_left,
                misses: 0,
            });
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jsonrpc::{Limits, Message, Packet};

    fn meta_of(text: &str, limits: Limits) -> Option<RawObject> {
        let request =
            format!(r#"{{"jsonrpc":"2.0","id":1,"method":"m","params":{{"_meta":{text}}}}}"#);
        match Packet::parse(request.into(), &limits) {
            Packet::One(Ok(Message::Request(request))) => Some(request.params.meta),
            _ => None,
        }
    }

    fn client(name: &str) -> String {
        format!(r#"{{"{}":{{"name":"{name}"}}}}"#, meta::CLIENT_INFO)
    }

    #[test]
    fn clients_that_take_turns_each_have_their_own() {
        for text in [client("a"), client("b"), client("b")].iter().cycle().take(200) {
            let expected = RawJson::trusted(text.clone()).members().ok();
            assert_eq!(meta_of(text, Limits::default()), expected);
        }
    }

    #[test]
    fn one_that_is_kept_does_not_pass_a_tighter_limit_on_nesting() {
        meta_of(&client("a"), Limits::default());
        assert!(recall(client("a").as_bytes(), usize::MAX).is_some());
        assert_eq!(meta_of(&client("a"), Limits::default().max_nesting(3)), None);
    }

    #[test]
    fn one_with_any_other_key_is_not_kept() {
        let text = r#"{"example.com/secret":"x"}"#;
        meta_of(text, Limits::default());
        assert!(recall(text.as_bytes(), usize::MAX).is_none());
    }
}
