//! The recent events of one stream, as a state machine that does no I/O.
//!
//! A client that is connected loses nothing: when the log is full, the writer waits for it. One that
//! is away loses the oldest events.

use std::collections::VecDeque;

/// What one log keeps. Its newest event stays whatever its size.
const MOST_EVENTS: usize = 1024;
const MOST_BYTES: usize = 1 << 20;

pub(super) struct ReplayLog {
    /// The JSON of each event, oldest first.
    events: VecDeque<String>,
    bytes: usize,
    /// The number of the newest event.
    newest: u64,
    /// The number of the last event that a connection took.
    sent: u64,
    reader: Reader,
    connections_so_far: u64,
    writer: Writer,
}

/// Which connection may read. A new one takes over from the old.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    Away,
    /// It was released, and has gone.
    Polling,
    Attached(ConnectionId),
    /// It gets the events that are there, and is then told to go and poll.
    Released(ConnectionId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Writer {
    Running,
    Finished,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct ConnectionId(u64);

impl ReplayLog {
    /// An empty log, whose first event has the number after `start`.
    pub(super) fn new(start: u64) -> Self {
        Self {
            events: VecDeque::new(),
            bytes: 0,
            newest: start,
            sent: start,
            reader: Reader::Away,
            connections_so_far: 0,
            writer: Writer::Running,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn next_number(&self) -> u64 {
        self.newest + 1
    }

    pub(super) fn is_attached(&self) -> bool {
        matches!(self.reader, Reader::Attached(_) | Reader::Released(_))
    }

    pub(super) fn was_released(&self) -> bool {
        self.reader == Reader::Polling
    }

    /// Whether a client that has the event `number` can still get another.
    pub(super) fn has_more_after(&self, number: u64) -> bool {
        self.writer == Writer::Running || number < self.newest
    }

    /// Whether the stream is still running, and has every event after `number`. With no number,
    /// that is every event that no connection has taken.
    pub(super) fn can_go_on_from(&self, number: Option<u64>) -> bool {
        let kept = self.before_oldest()..=self.newest;
        self.writer == Writer::Running && kept.contains(&number.unwrap_or(self.sent))
    }

    /// Whether [`push`](Self::push) would drop nothing that a connected client has yet to read.
    pub(super) fn has_room(&self) -> bool {
        !self.is_attached() || !self.is_full() || self.sent == self.newest
    }

    pub(super) fn push(&mut self, json: String) {
        while self.is_full()
            && (!self.is_attached() || self.before_oldest() < self.sent)
            && let Some(oldest) = self.events.pop_front()
        {
            self.bytes -= oldest.len();
        }
        self.bytes += json.len();
        self.newest += 1;
        self.events.push_back(json);
    }

    pub(super) fn release_reader(&mut self) {
        if let Reader::Attached(connection) = self.reader {
            self.reader = Reader::Released(connection);
        }
    }

    pub(super) fn finish(&mut self) {
        self.writer = Writer::Finished;
    }

    /// Makes a new connection the reader, from after the event `after` or from where the last one
    /// stopped. Gives it, and the number after which it really starts.
    pub(super) fn attach(&mut self, after: Option<u64>) -> (ConnectionId, u64) {
        self.sent = after.unwrap_or(self.sent).clamp(self.before_oldest(), self.newest);
        self.connections_so_far += 1;
        let connection = ConnectionId(self.connections_so_far);
        self.reader = Reader::Attached(connection);
        (connection, self.sent)
    }

    pub(super) fn detach(&mut self, connection: ConnectionId) {
        if self.reader == Reader::Attached(connection) {
            self.reader = Reader::Away;
        } else if self.reader == Reader::Released(connection) {
            self.reader = Reader::Polling;
        }
    }

    /// Whether `connection` has read everything, and should stay for more.
    pub(super) fn must_wait(&self, connection: ConnectionId) -> bool {
        self.reader == Reader::Attached(connection)
            && self.sent == self.newest
            && self.writer == Writer::Running
    }

    /// The next event for `connection`, with its number.
    pub(super) fn take(&mut self, connection: ConnectionId) -> Option<(u64, String)> {
        if !self.is_reader(connection) {
            return None;
        }
        let index = usize::try_from(self.sent - self.before_oldest()).ok()?;
        let json = self.events.get(index)?.clone();
        self.sent += 1;
        Some((self.sent, json))
    }

    fn is_reader(&self, connection: ConnectionId) -> bool {
        self.reader == Reader::Attached(connection) || self.reader == Reader::Released(connection)
    }

    /// The number just before that of the oldest event.
    fn before_oldest(&self) -> u64 {
        self.newest - self.events.len() as u64
    }

    fn is_full(&self) -> bool {
        self.events.len() >= MOST_EVENTS || self.bytes >= MOST_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn push(log: &mut ReplayLog, count: usize) {
        for _ in 0..count {
            log.push(log.next_number().to_string());
        }
    }

    #[test]
    fn a_connected_client_holds_the_writer_up_and_loses_nothing() {
        let mut log = ReplayLog::new(0);
        let (connection, _) = log.attach(None);
        push(&mut log, MOST_EVENTS);
        assert!(!log.has_room());
        for number in 1..=MOST_EVENTS as u64 {
            assert_eq!(log.take(connection), Some((number, number.to_string())));
        }
        assert!(log.has_room() && log.must_wait(connection));
    }

    #[test]
    fn a_client_that_is_away_loses_the_oldest_and_the_log_knows_it() {
        let mut log = ReplayLog::new(0);
        push(&mut log, MOST_EVENTS);
        assert!(log.can_go_on_from(None) && log.can_go_on_from(Some(0)));
        push(&mut log, 1);
        assert!(!log.can_go_on_from(None) && !log.can_go_on_from(Some(0)));
        assert!(log.can_go_on_from(Some(1)));
        assert!(!log.can_go_on_from(Some(log.next_number())), "that event is of another log");
    }

    #[test]
    fn a_new_connection_takes_over_and_the_old_one_cannot_detach_it() {
        let mut log = ReplayLog::new(10);
        let (old, _) = log.attach(None);
        push(&mut log, 2);
        let (new, start) = log.attach(Some(11));
        assert_eq!(start, 11);
        assert!(!log.must_wait(old) && log.take(old).is_none());
        log.detach(old);
        assert_eq!(log.take(new), Some((12, "12".into())));
    }

    #[test]
    fn a_released_connection_gets_what_is_there_and_then_goes() {
        let mut log = ReplayLog::new(0);
        let (connection, _) = log.attach(None);
        push(&mut log, 1);
        log.release_reader();
        assert!(log.take(connection).is_some());
        assert!(!log.must_wait(connection) && log.take(connection).is_none());

        let (poll, _) = log.attach(Some(1));
        assert!(log.must_wait(poll));
        log.finish();
        assert!(!log.must_wait(poll) && !log.has_more_after(1) && log.has_more_after(0));
    }
}
