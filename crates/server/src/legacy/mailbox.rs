//! The messages that wait for a session's stream of notifications.

use std::sync::Mutex;
use std::task::{Context, Poll};

use compere_transport::__private::{Queue, lock};
use compere_types::jsonrpc::Message;

/// A client may never open that stream. Past either of these, the oldest messages are dropped.
const MOST_MESSAGES: usize = 1024;
const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Mailbox {
    /// Each message, with its size.
    waiting: Queue<(Message, usize)>,
    /// While the handshake is under way, what must come after it.
    held: Mutex<Option<Vec<Message>>>,
}

impl Mailbox {
    pub(super) fn push(&self, message: Message) {
        match &mut *lock(&self.held) {
            Some(held) if held.len() < MOST_MESSAGES => held.push(message),
            Some(_) => {}
            None => self.enqueue(message),
        }
    }

    /// Keeps what is pushed from now on back, until [`release`](Self::release).
    pub(super) fn hold(&self) {
        lock(&self.held).get_or_insert_default();
    }

    pub(super) fn release(&self) {
        let mut held = lock(&self.held);
        for message in held.take().unwrap_or_default() {
            self.enqueue(message);
        }
    }

    pub(super) fn try_pop(&self) -> Option<Message> {
        Some(self.waiting.try_pop()?.0)
    }

    pub(super) fn poll_pop(&self, context: &mut Context<'_>) -> Poll<Option<Message>> {
        self.waiting.poll_pop(context).map(|next| Some(next?.0))
    }

    fn enqueue(&self, message: Message) {
        let size = message.encode().len();
        self.waiting.edit(|waiting| {
            let mut bytes: usize = waiting.iter().map(|(_, size)| size).sum();
            while (waiting.len() >= MOST_MESSAGES || bytes > MOST_BYTES)
                && let Some((_, dropped)) = waiting.pop_front()
            {
                bytes -= dropped;
            }
            waiting.push_back((message, size));
        });
    }
}
