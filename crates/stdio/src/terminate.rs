//! Makes SIGTERM the end of a server's input, so that it stops in the same order at either.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, ReadBuf};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Reads `R` until it ends, or until it has nothing more to give after a SIGTERM.
pub(crate) struct UntilTerminated<R> {
    input: R,
    /// `None` once the signal has come.
    signal: Option<Signal>,
}

impl<R> UntilTerminated<R> {
    pub(crate) fn new(input: R) -> io::Result<Self> {
        Ok(Self { input, signal: Some(signal(SignalKind::terminate())?) })
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for UntilTerminated<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { input, signal } = &mut *self;
        let Some(waiting) = signal else { return Poll::Ready(Ok(())) };
        let read = Pin::new(input).poll_read(context, buffer);
        if read.is_pending() && waiting.poll_recv(context).is_ready() {
            *signal = None;
            return Poll::Ready(Ok(()));
        }
        read
    }
}
