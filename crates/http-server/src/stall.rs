//! Finds the connections whose client has stopped sending its body or reading its answer, so that
//! what they hold can give way when the memory budget needs room.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use compere_server::{Budget, Charge, Standing};
use compere_transport::__private::lock;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::AbortHandle;
use tokio::time::Instant;

/// How long a client may make no progress before it gives way to one that does.
const PATIENCE: Duration = Duration::from_millis(250);

tokio::task_local! {
    /// The connection that this task serves. Only a `Listener` sets it: in an app of someone else's,
    /// a connection is not ours to close.
    static CONNECTION: Arc<Stall>;
}

/// Since when one connection has been waiting for its client.
pub(crate) struct Stall {
    state: Mutex<State>,
    pub(crate) task: OnceLock<AbortHandle>,
    /// How many of the listener's connections have been told to close, and still hold their memory.
    closing: Arc<AtomicUsize>,
}

#[derive(Clone, Copy)]
enum State {
    Moving,
    WaitingSince(Instant),
    Closing,
}

impl Stall {
    pub(crate) fn new(closing: Arc<AtomicUsize>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::new(State::Moving), task: OnceLock::new(), closing })
    }

    /// Runs `connection`, but never ahead of one that is closing, whose room it may be about to fill.
    pub(crate) async fn run<F: Future>(self: Arc<Self>, connection: F) -> F::Output {
        let _ended = Ended(&self);
        let mut connection = pin!(CONNECTION.scope(self.clone(), connection));
        poll_fn(|context| {
            if self.closing.load(Ordering::Relaxed) > 0 {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            connection.as_mut().poll(context)
        })
        .await
    }

    fn set_waiting(&self, is_waiting: bool) {
        let mut state = lock(&self.state);
        if !matches!(*state, State::Closing) {
            *state = if is_waiting { State::WaitingSince(Instant::now()) } else { State::Moving };
        }
    }

    fn close_if_stalled(&self, budget: &Budget) -> bool {
        // Many small calls can end at once with large answers, which are counted whatever the room.
        let patience = if budget.used() > budget.limit() { Duration::ZERO } else { PATIENCE };
        let mut state = lock(&self.state);
        match (*state, self.task.get()) {
            (State::WaitingSince(since), Some(task)) if since.elapsed() >= patience => {
                *state = State::Closing;
                self.closing.fetch_add(1, Ordering::Relaxed);
                drop(state);
                tracing::warn!("Closed a connection that had stalled, for room in `memory_budget`");
                task.abort();
                true
            }
            (other, _) => matches!(other, State::Closing),
        }
    }
}

struct Ended<'a>(&'a Stall);

impl Drop for Ended<'_> {
    fn drop(&mut self) {
        if let State::Closing = std::mem::replace(&mut *lock(&self.0.state), State::Moving) {
            self.0.closing.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

/// Lets the current connection be closed to free `charge`, whenever it has stalled.
pub(crate) fn offer(charge: &mut Charge) {
    if let Ok(stall) = CONNECTION.try_with(Arc::clone) {
        let budget = charge.budget().clone();
        charge.offer(Standing::Unattended, move || stall.close_if_stalled(&budget));
    }
}

/// Says that the current connection starts to wait for more of a body, or that it has it all.
pub(crate) fn set_waiting(is_waiting: bool) {
    let _ = CONNECTION.try_with(|stall| stall.set_waiting(is_waiting));
}

/// A socket that notes when it cannot write.
pub(crate) struct Watched<S> {
    socket: S,
    stall: Arc<Stall>,
    is_blocked: bool,
}

impl<S: Unpin> Watched<S> {
    pub(crate) fn new(socket: S, stall: Arc<Stall>) -> Self {
        Self { socket, stall, is_blocked: false }
    }

    fn write<T>(&mut self, write: impl FnOnce(Pin<&mut S>) -> Poll<T>) -> Poll<T> {
        let written = write(Pin::new(&mut self.socket));
        if self.is_blocked != written.is_pending() {
            self.is_blocked = written.is_pending();
            self.stall.set_waiting(self.is_blocked);
        }
        written
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.write(|socket| socket.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.write(|socket| socket.poll_write_vectored(context, slices))
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
