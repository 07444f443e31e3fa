//! Opens the listening socket, with room for a burst of connections and for many that stay.

use std::io;

use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// Connections that wait to be accepted. The system may allow fewer.
const BACKLOG: u32 = 4096;

/// Listens at the first of the addresses that `address` names which can be bound.
pub(crate) async fn listen(address: &str) -> io::Result<TcpListener> {
    let mut bound = Err(io::Error::new(io::ErrorKind::InvalidInput, "it names no address"));
    for address in tokio::net::lookup_host(address).await? {
        bound = bound.or_else(|_: io::Error| {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            // On Windows this would let another program take the port.
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        });
    }
    bound
}

/// Sets up a connection that was accepted. If the system refuses an option, it works without.
pub(crate) fn tune(stream: &TcpStream) {
    // Without this, a small answer can wait 40 ms for an acknowledgement.
    let _ = stream.set_nodelay(true);
    // Linux would otherwise take 4 MiB of an answer that it cannot send yet, where the memory budget
    // does not count it. This does not limit what is on its way.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(stream).set_tcp_notsent_lowat(128 << 10);
}

/// Raises the limit on open files as far as the process may, and gives it. The usual one is 1,024.
#[cfg(unix)]
pub(crate) fn raise_limit_on_files() -> usize {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    /// Children inherit the limit, and some close every descriptor up to it.
    const ENOUGH: u64 = 65_536;

    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(ENOUGH).min(ENOUGH);
    if current.is_some_and(|current| current < wanted) {
        // If that is refused, the limit stays as it was.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
    let limit = getrlimit(Resource::Nofile).current;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

#[cfg(not(unix))]
pub(crate) fn raise_limit_on_files() -> usize {
    usize::MAX
}
