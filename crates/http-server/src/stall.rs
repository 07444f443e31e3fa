//! Finds the connections whose client has stopped sending its body or reading its answer, so that
//! what they hold can give way when the memory budget needs room.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use compere_server::{Charge, Standing};
use compere_transport::__private::lock;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::task::AbortHandle;
use tokio::time::Instant;

/// How long a client may make no progress before it gives way to one that does.
const PATIENCE: Duration = Duration::from_millis(250);

tokio::task_local! {
    /// The connection that this task serves. Only a `Listener` sets it: in an app of someone else's,
    /// a connection is not ours to close.
    pub(crate) static CONNECTION: Arc<Stall>;
}

/// Since when one connection has been waiting for its client.
#[derive(Default)]
pub(crate) struct Stall {
    since: Mutex<Option<Instant>>,
    pub(crate) task: OnceLock<AbortHandle>,
}

impl Stall {
    fn set_waiting(&self, is_waiting: bool) {
        *lock(&self.since) = is_waiting.then(Instant::now);
    }

    fn close_if_stalled(&self) -> bool {
        let is_stalled = lock(&self.since).is_some_and(|since| since.elapsed() >= PATIENCE);
        let Some(task) = self.task.get().filter(|_| is_stalled) else { return false };
        tracing::warn!("Closed a connection that had stalled, for room in `memory_budget`");
        task.abort();
        true
    }
}

/// Lets the current connection be closed to free `charge`, whenever it has stalled.
pub(crate) fn offer(charge: &mut Charge) {
    if let Ok(stall) = CONNECTION.try_with(Arc::clone) {
        charge.offer(Standing::Unattended, move || stall.close_if_stalled());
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
