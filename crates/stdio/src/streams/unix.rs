//! On Unix, descriptors 0 and 1 are replaced.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;

use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};

use super::until_stopped::UntilStopped;
use super::{Input, Output};

pub(super) fn private_streams() -> io::Result<(Input, Output)> {
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;

    // Hosts give pipes, or sockets if they run on Node. Those need no thread to block on them.
    let input: Input = match input.metadata()?.file_type() {
        kind if kind.is_fifo() => {
            Box::new(UntilStopped::new(pipe::Receiver::from_file(input)?, sigterm()?))
        }
        kind if kind.is_socket() => Box::new(UntilStopped::new(socket(input)?, sigterm()?)),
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

fn socket(file: File) -> io::Result<tokio::net::UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
    socket.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(socket)
}

fn sigterm() -> io::Result<impl Future<Output = ()> + Send + 'static> {
    let mut signals = signal(SignalKind::terminate())?;
    Ok(async move {
        signals.recv().await;
    })
}
