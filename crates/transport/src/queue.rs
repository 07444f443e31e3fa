//! A queue with one reader that costs nothing until it is used.
//!
//! Every call has one for its notifications, and most calls send none. A channel would allocate
//! for each. Writers never wait, so each states its own bound and what happens past it.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};

use crate::__private::lock;

/// Items on their way to one reader.
#[derive(Debug)]
pub struct Queue<T>(Mutex<State<T>>);

#[derive(Debug)]
struct State<T> {
    items: VecDeque<T>,
    closed: bool,
    reader: Option<Waker>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self(Mutex::new(State { items: VecDeque::new(), closed: false, reader: None }))
    }
}

impl<T> Queue<T> {
    /// Changes the waiting items and wakes the reader. Gives `None` if the queue is closed.
    pub fn edit<R>(&self, edit: impl FnOnce(&mut VecDeque<T>) -> R) -> Option<R> {
        self.change(|state| (!state.closed).then(|| edit(&mut state.items)))
    }

    /// Adds `item`, unless the queue is closed.
    pub fn push(&self, item: T) -> bool {
        self.edit(|items| items.push_back(item)).is_some()
    }

    /// Adds `item`, unless the queue is closed or already holds `bound` items.
    pub fn push_within(&self, bound: usize, item: T) -> Result<(), T> {
        self.change(|state| {
            if state.closed || state.items.len() >= bound {
                return Err(item);
            }
            state.items.push_back(item);
            Ok(())
        })
    }

    /// Takes no more items. The reader still gets those that are waiting.
    pub fn close(&self) {
        self.change(|state| state.closed = true);
    }

    /// Whether [`close`](Self::close) was called.
    pub fn is_closed(&self) -> bool {
        lock(&self.0).closed
    }

    /// The next item, if one is waiting.
    pub fn try_pop(&self) -> Option<T> {
        lock(&self.0).items.pop_front()
    }

    /// The next item, or `None` once the queue is closed and empty.
    pub fn poll_pop(&self, context: &mut Context<'_>) -> Poll<Option<T>> {
        let mut state = lock(&self.0);
        match state.items.pop_front() {
            None if !state.closed => {
                state.reader = Some(context.waker().clone());
                Poll::Pending
            }
            item => Poll::Ready(item),
        }
    }

    /// Waits for the next item, or `None` once the queue is closed and empty.
    pub async fn pop(&self) -> Option<T> {
        std::future::poll_fn(|context| self.poll_pop(context)).await
    }

    fn change<R>(&self, change: impl FnOnce(&mut State<T>) -> R) -> R {
        let mut state = lock(&self.0);
        let result = change(&mut state);
        let reader = state.reader.take();
        drop(state);
        if let Some(reader) = reader {
            reader.wake();
        }
        result
    }
}
