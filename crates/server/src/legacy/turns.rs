//! Keeps calls in the order that they arrived in, although each is polled by a task of its own.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Mutex;
use std::task::Poll;

use compere_transport::__private::lock;
use tokio::sync::oneshot;

/// A line of calls. It holds the signal that the last of them will give.
#[derive(Default)]
pub(crate) struct Turns(Mutex<Option<oneshot::Receiver<()>>>);

/// One place in the line. Dropping it lets the next call go.
pub(crate) struct Turn {
    previous: Option<oneshot::Receiver<()>>,
    _own: oneshot::Sender<()>,
}

impl Turns {
    pub(crate) fn take(&self) -> Turn {
        let (own, signal) = oneshot::channel();
        Turn { previous: lock(&self.0).replace(signal), _own: own }
    }
}

impl Turn {
    /// Runs all of `work` after the call before it, and before the next.
    pub(super) async fn run<T>(mut self, work: impl Future<Output = T>) -> T {
        self.wait().await;
        work.await
    }

    /// Starts `work` after the call before it. The next may start as soon as this one waits.
    pub(crate) async fn start<T>(mut self, work: impl Future<Output = T>) -> T {
        self.wait().await;
        let mut work = pin!(work);
        let first_step = poll_fn(|context| Poll::Ready(work.as_mut().poll(context))).await;
        drop(self);
        match first_step {
            Poll::Ready(output) => output,
            Poll::Pending => work.await,
        }
    }

    async fn wait(&mut self) {
        if let Some(previous) = self.previous.take() {
            let _ = previous.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join;

    use super::*;

    #[tokio::test]
    async fn work_runs_in_the_order_of_its_turns_whichever_is_polled_first() {
        let turns = Turns::default();
        let steps = Mutex::new(Vec::new());
        let work = async |name| {
            lock(&steps).push((name, "start"));
            tokio::task::yield_now().await;
            lock(&steps).push((name, "end"));
        };

        let first = turns.take().run(work("a"));
        join(turns.take().run(work("b")), first).await;
        assert_eq!(*lock(&steps), [("a", "start"), ("a", "end"), ("b", "start"), ("b", "end")]);
    }

    #[tokio::test]
    async fn work_that_only_starts_in_turn_does_not_hold_up_the_next() {
        let turns = Turns::default();
        let never_ends = turns.take().start(std::future::pending::<()>());
        tokio::select! {
            biased;
            () = turns.take().start(async {}) => {}
            () = never_ends => unreachable!(),
        }
    }
}
