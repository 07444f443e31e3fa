//! Messages from a server that wait for one reader, bounded in number and in bytes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};

use crate::queue::Queue;

pub(crate) const MOST_MESSAGES: usize = 4096;
const MOST_BYTES: usize = 32 << 20;

pub(crate) struct Inbox<T> {
    queue: Queue<(T, usize)>,
    bytes: AtomicUsize,
}

impl<T> Inbox<T> {
    /// Adds an `item` that keeps `size` bytes in memory, unless the inbox is full or closed.
    pub(crate) fn offer(&self, item: T, size: usize) -> bool {
        let is_taken = self.bytes.fetch_add(size, Ordering::Relaxed) < MOST_BYTES
            && self.queue.push_within(MOST_MESSAGES, (item, size)).is_ok();
        if !is_taken {
            self.bytes.fetch_sub(size, Ordering::Relaxed);
        }
        is_taken
    }

    /// Takes no more but `last`, for which there is always room.
    pub(crate) fn close(&self, last: Option<T>) {
        if let Some(last) = last {
            self.queue.push((last, 0));
        }
        self.queue.close();
    }

    pub(crate) fn poll_pop(&self, context: &mut Context<'_>) -> Poll<Option<T>> {
        self.queue.poll_pop(context).map(|next| {
            let (item, size) = next?;
            self.bytes.fetch_sub(size, Ordering::Relaxed);
            Some(item)
        })
    }
}

impl<T> Default for Inbox<T> {
    fn default() -> Self {
        Self { queue: Queue::default(), bytes: AtomicUsize::new(0) }
    }
}
