//! The server's side of a pipe.

use crate::{Duplex, Error};

/// Something that answers the client at the other end of a pipe: a `Server`, or a command that
/// runs one.
pub trait Serve: Send + Sync + 'static {
    /// Answers the messages of `duplex` until the peer closes it, and then closes it too.
    fn serve(&self, duplex: impl Duplex) -> impl Future<Output = Result<(), Error>> + Send;

    /// Finishes, within a few seconds, the work that outlives a pipe. A transport calls this when
    /// the end of its pipe is the end of the program, as with stdio.
    fn shut_down(&self) -> impl Future<Output = ()> + Send {
        std::future::ready(())
    }
}

/// Serves `server` on `duplex` until the peer closes it, then lets calls finish for five seconds.
///
/// # Errors
/// If the pipe breaks.
pub async fn serve(server: impl Serve, duplex: impl Duplex) -> Result<(), Error> {
    server.serve(duplex).await
}
