//! Takes stdin and stdout away from the rest of the process.

use std::io;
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
    private_streams()
        .map_err(|error| Error::setup(Cause::new(format!("Cannot serve on stdio: {error}"), error)))
}

#[cfg(unix)]
fn private_streams() -> io::Result<(Input, Output)> {
    use std::fs::File;
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::fs::FileTypeExt;

    use tokio::net::unix::pipe;

    use crate::terminate::UntilTerminated;

    fn socket(file: File) -> io::Result<tokio::net::UnixStream> {
        let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
        socket.set_nonblocking(true)?;
        tokio::net::UnixStream::from_std(socket)
    }

    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;

    // Hosts give pipes, or sockets if they run on Node. Those need no thread to block on them.
    let input: Input = match input.metadata()?.file_type() {
        kind if kind.is_fifo() => {
            Box::new(UntilTerminated::new(pipe::Receiver::from_file(input)?)?)
        }
        kind if kind.is_socket() => Box::new(UntilTerminated::new(socket(input)?)?),
        // A read of a terminal cannot be given up, so there a signal must still end the process.
        _ => Box::new(tokio::fs::File::from_std(input)),
    };
    let output: Output = match output.metadata()?.file_type() {
        kind if kind.is_fifo() => Box::new(pipe::Sender::from_file(output)?),
        kind if kind.is_socket() => Box::new(socket(output)?),
        _ => Box::new(tokio::fs::File::from_std(output)),
    };
    Ok((input, output))
}

#[cfg(not(unix))]
fn private_streams() -> io::Result<(Input, Output)> {
    Ok((Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout())))
}
