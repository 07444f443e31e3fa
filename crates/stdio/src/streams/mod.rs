//! Takes stdin and stdout away from the rest of the process.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
mod until_stopped;

use std::sync::atomic::{AtomicBool, Ordering};

use compere_transport::{Cause, Error};
use tokio::io::{AsyncRead, AsyncWrite};

type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;

pub(crate) fn take() -> Result<(Input, Output), Error> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if TAKEN.swap(true, Ordering::Relaxed) {
        return Err(Error::setup("stdio can be served only once in a process"));
    }
    system::private_streams()
        .map_err(|error| Error::setup(Cause::new(format!("Cannot serve on stdio: {error}"), error)))
}
