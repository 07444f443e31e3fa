//! What a session remembers, as a state machine that does no I/O.
//!
//! In a fleet, a replica learns a session's subscriptions in two ways: by loading its stored row,
//! and from edits on the bus. Either may be late, so the state of the session's stream decides which
//! of the two is believed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use compere_types::{Change, LogLevel, RawJson};

use super::handshake::Handshake;
use crate::changes::{Interest, StreamCloser};
use crate::core::Peer;

/// One change to what a session remembers.
#[derive(Debug, Clone)]
pub(crate) enum Edit {
    Handshake(Handshake),
    LogLevel(LogLevel),
    Subscribe(String),
    Unsubscribe(String),
}

impl Edit {
    fn uri(&self) -> Option<&str> {
        match self {
            Self::Subscribe(uri) | Self::Unsubscribe(uri) => Some(uri),
            Self::Handshake(_) | Self::LogLevel(_) => None,
        }
    }
}

#[derive(Default)]
pub(super) struct SessionState {
    phase: Phase,
    /// The stream of changes that this replica holds. A session has at most one in the whole fleet.
    stream: Option<Box<OpenStream>>,
    interest: Arc<Interest>,
}

#[derive(Default)]
enum Phase {
    #[default]
    AwaitingHandshake,
    Initialized(Peer),
    Closed,
}

struct OpenStream {
    /// Tells this stream from others of the same session, on any replica.
    claim: u64,
    closer: StreamCloser,
    stage: StreamStage,
    /// For each URI, the edits of this replica that have not come back on the bus. Whatever arrives
    /// before them is older.
    unechoed: HashMap<String, usize>,
}

enum StreamStage {
    /// The stored row is being read. It may predate the edits to these URIs.
    Loading { edited: HashSet<String> },
    /// Its claim is on its way round the bus. Claims that arrive before it are older.
    Claiming,
    /// Any other claim is newer, and ends it.
    Current,
}

impl SessionState {
    pub(super) fn interest(&self) -> &Arc<Interest> {
        &self.interest
    }

    pub(super) fn peer(&self) -> Option<&Peer> {
        match &self.phase {
            Phase::Initialized(peer) => Some(peer),
            Phase::AwaitingHandshake | Phase::Closed => None,
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed)
    }

    /// Whether the stream that this replica holds was opened for another tenant than `tenant`.
    pub(super) fn has_stream_of_other_tenant(&self, tenant: Option<&str>) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.closer.tenant() != tenant)
    }

    /// Whether this replica holds the session's stream of notifications.
    pub(super) fn has_stream(&self) -> bool {
        self.stream.is_some()
    }

    /// About how many bytes the session takes.
    pub(super) fn size(&self) -> usize {
        const FIXED: usize = 1536;

        let text = |json: &RawJson| json.as_str().len();
        let peer =
            self.peer().map_or(0, |it| text(&it.capabilities) + it.info.as_ref().map_or(0, text));
        FIXED + peer + self.interest.size()
    }

    /// The handshake as it is stored, once there has been one.
    pub(super) fn handshake(&self) -> Option<Handshake> {
        let mut lists = vec![Change::Tools, Change::Prompts, Change::Resources];
        lists.retain(|list| self.interest.contains(list));
        Some(Handshake::of(self.peer()?.clone(), Some(lists)))
    }

    pub(super) fn initialize(&mut self, peer: Peer, lists: &[Change]) {
        if self.is_closed() {
            return;
        }
        self.phase = Phase::Initialized(peer);
        for list in lists {
            self.interest.insert(list.clone());
        }
    }

    pub(super) fn close(&mut self) {
        self.phase = Phase::Closed;
        self.close_stream();
    }

    pub(super) fn apply(&mut self, edit: Edit) {
        if let Some(uri) = edit.uri()
            && let Some(stream) = &mut self.stream
            && let StreamStage::Loading { edited } = &mut stream.stage
        {
            edited.insert(uri.to_owned());
        }
        match edit {
            Edit::Handshake(handshake) => {
                let (peer, lists) = handshake.into_parts();
                self.initialize(peer, &lists);
            }
            Edit::LogLevel(level) => {
                if let Phase::Initialized(peer) = &mut self.phase {
                    peer.log_level = Some(level);
                }
            }
            Edit::Subscribe(uri) => self.interest.insert(Change::Resource(uri)),
            Edit::Unsubscribe(uri) => self.interest.remove_resource(&uri),
        }
    }

    /// Applies an edit that this replica has stored, and is about to put on the bus.
    pub(super) fn apply_own(&mut self, edit: Edit) {
        if let Some(uri) = edit.uri()
            && let Some(stream) = &mut self.stream
        {
            *stream.unechoed.entry(uri.to_owned()).or_default() += 1;
        }
        self.apply(edit);
    }

    /// Takes in an edit from the bus.
    pub(super) fn hear_edit(&mut self, edit: Edit, is_own: bool) {
        let Some(uri) = edit.uri() else {
            if !is_own {
                self.apply(edit);
            }
            return;
        };
        // With no stream here, subscriptions are loaded when they are next needed.
        let Some(stream) = &mut self.stream else { return };
        match stream.unechoed.get_mut(uri) {
            None => self.apply(edit),
            Some(_) if !is_own => {}
            Some(1) => drop(stream.unechoed.remove(uri)),
            Some(count) => *count -= 1,
        }
    }

    /// Takes in a stored row that was read for an ordinary request.
    pub(super) fn load(&mut self, row: Vec<Edit>) {
        // While a stream is open, the bus keeps its subscriptions current, and this row may be older.
        let takes_subscriptions = self.stream.is_none();
        if takes_subscriptions {
            self.interest.retain(|change| !matches!(change, Change::Resource(_)));
        }
        for edit in row {
            let is_wanted = match &edit {
                Edit::Handshake(_) => matches!(self.phase, Phase::AwaitingHandshake),
                Edit::LogLevel(_) => true,
                Edit::Subscribe(_) | Edit::Unsubscribe(_) => takes_subscriptions,
            };
            if is_wanted {
                self.apply(edit);
            }
        }
    }

    /// Makes the stream that `closer` ends the session's one stream here.
    pub(super) fn open_stream(&mut self, claim: u64, closer: StreamCloser) {
        self.close_stream();
        if self.is_closed() {
            return closer.close();
        }
        let stage = StreamStage::Loading { edited: HashSet::new() };
        self.stream = Some(Box::new(OpenStream { claim, closer, stage, unechoed: HashMap::new() }));
    }

    /// Takes in the stored row that was read after the stream `claim` had opened.
    pub(super) fn load_for_stream(&mut self, claim: u64, row: Vec<Edit>) {
        let Some(stream) = self.stream_of(claim) else { return };
        let StreamStage::Loading { edited } =
            std::mem::replace(&mut stream.stage, StreamStage::Claiming)
        else {
            return;
        };
        let stored: HashSet<_> = row.iter().filter_map(Edit::uri).collect();
        self.interest.retain(|change| match change {
            Change::Resource(uri) => edited.contains(uri) || stored.contains(uri.as_str()),
            _ => true,
        });
        for uri in stored {
            if !edited.contains(uri) {
                self.interest.insert(Change::Resource(uri.to_owned()));
            }
        }
    }

    /// Takes in the claim of a stream that has opened, this replica's own included. Another claim
    /// of its own is that of a stream which the present one has already replaced.
    pub(super) fn hear_claim(&mut self, claim: u64, is_own: bool) {
        let Some(stream) = &mut self.stream else { return };
        if stream.claim == claim {
            stream.stage = StreamStage::Current;
        } else if !is_own && matches!(stream.stage, StreamStage::Current) {
            self.close_stream();
        }
    }

    /// Notes that whoever read the stream `claim` has dropped it.
    pub(super) fn forget_stream(&mut self, claim: u64) {
        if self.stream_of(claim).is_some() {
            self.stream = None;
        }
    }

    pub(super) fn close_stream(&mut self) {
        if let Some(stream) = self.stream.take() {
            stream.closer.close();
        }
    }

    fn stream_of(&mut self, claim: u64) -> Option<&mut OpenStream> {
        self.stream.as_deref_mut().filter(|stream| stream.claim == claim)
    }
}

#[cfg(test)]
mod tests {
    use compere_types::ProtocolVersion;

    use super::*;

    fn subscribe(uri: &str) -> Edit {
        Edit::Subscribe(uri.into())
    }

    fn unsubscribe(uri: &str) -> Edit {
        Edit::Unsubscribe(uri.into())
    }

    fn uris(state: &SessionState) -> Vec<String> {
        let mut uris = Vec::new();
        for change in state.interest.all() {
            if let Change::Resource(uri) = change {
                uris.push(uri);
            }
        }
        uris.sort();
        uris
    }

    fn with_stream(claim: u64) -> (SessionState, StreamCloser) {
        let mut state = SessionState::default();
        let closer = StreamCloser::default();
        state.open_stream(claim, closer.clone());
        (state, closer)
    }

    #[test]
    fn edits_that_are_heard_while_the_row_is_read_outrank_it() {
        let (mut state, _) = with_stream(1);
        state.hear_edit(subscribe("new"), false);
        state.hear_edit(unsubscribe("dropped"), false);
        state.load_for_stream(1, vec![subscribe("dropped"), subscribe("kept")]);
        assert_eq!(uris(&state), ["kept", "new"]);
    }

    #[test]
    fn an_old_row_does_not_undo_the_subscriptions_of_an_open_stream() {
        let (mut state, _) = with_stream(1);
        state.load_for_stream(1, vec![subscribe("a")]);
        state.load(vec![subscribe("gone")]);
        assert_eq!(uris(&state), ["a"]);

        state.forget_stream(1);
        state.load(vec![subscribe("b")]);
        assert_eq!(uris(&state), ["b"]);
    }

    #[test]
    fn a_late_edit_from_the_bus_does_not_undo_a_newer_one_made_here() {
        let (mut state, _) = with_stream(1);
        state.load_for_stream(1, Vec::new());
        state.apply_own(subscribe("a"));
        state.hear_edit(unsubscribe("a"), false);
        assert_eq!(uris(&state), ["a"]);

        state.hear_edit(subscribe("a"), true);
        state.hear_edit(unsubscribe("a"), false);
        assert!(uris(&state).is_empty());
    }

    #[test]
    fn of_two_streams_that_open_at_once_the_later_on_the_bus_stays() {
        let (mut first, first_closer) = with_stream(1);
        let (mut second, second_closer) = with_stream(2);
        first.load_for_stream(1, Vec::new());
        second.load_for_stream(2, Vec::new());
        for claim in [1, 2] {
            first.hear_claim(claim, claim == 1);
            second.hear_claim(claim, claim == 2);
        }
        assert!(first_closer.is_closed() && !second_closer.is_closed());
    }

    #[test]
    fn a_new_stream_ends_the_one_before_it_and_outlives_its_drop() {
        let (mut state, old) = with_stream(1);
        let new = StreamCloser::default();
        state.open_stream(2, new.clone());
        state.forget_stream(1);
        assert!(old.is_closed() && !new.is_closed());
        state.close();
        assert!(new.is_closed());
    }

    #[test]
    fn a_closed_session_takes_no_handshake_and_no_stream() {
        let mut state = SessionState::default();
        state.close();
        state.initialize(Peer::unknown(ProtocolVersion::V2025_11_25), &[Change::Tools]);
        let closer = StreamCloser::default();
        state.open_stream(1, closer.clone());
        assert!(state.peer().is_none() && closer.is_closed());
    }
}
