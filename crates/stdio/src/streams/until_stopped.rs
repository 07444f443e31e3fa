//! Makes a signal the end of a server's input, so that it stops in the same order at either.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use compere_transport::BoxFuture;
use tokio::io::{AsyncRead, ReadBuf};

/// Reads `R` until it ends, or until it has nothing more to give after the signal.
pub(super) struct UntilStopped<R> {
    input: R,
    /// `None` once the signal has come.
    signal: Option<BoxFuture<'static, ()>>,
}

impl<R> UntilStopped<R> {
    pub(super) fn new(input: R, signal: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { input, signal: Some(Box::pin(signal)) }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for UntilStopped<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { input, signal } = &mut *self;
        let Some(waiting) = signal else { return Poll::Ready(Ok(())) };
        let read = Pin::new(input).poll_read(context, buffer);
        if read.is_pending() && waiting.as_mut().poll(context).is_ready() {
            *signal = None;
            return Poll::Ready(Ok(()));
        }
        read
    }
}
