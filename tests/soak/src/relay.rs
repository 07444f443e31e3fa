//! A network that can fail: a TCP relay whose connections are cut on demand.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;

/// Dropping this cuts every connection, and takes no more.
pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    cut: Arc<Notify>,
    _task: JoinSet<()>,
}

impl Relay {
    pub(crate) async fn to(server: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, cut) = (listener.local_addr()?, Arc::new(Notify::new()));
        let (mut task, order) = (JoinSet::new(), cut.clone());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                tokio::select! {
                    () = order.notified() => connections.abort_all(),
                    Ok((near, _)) = listener.accept() => drop(connections.spawn(carry(near, server))),
                }
            }
        });
        Ok(Self { address, cut, _task: task })
    }

    /// Cuts the connections that are open now.
    pub(crate) fn cut(&self) {
        self.cut.notify_one();
    }
}

async fn carry(mut near: TcpStream, server: SocketAddr) -> std::io::Result<(u64, u64)> {
    let mut far = TcpStream::connect(server).await?;
    for socket in [&near, &far] {
        socket.set_nodelay(true)?;
        // A reset leaves no port waiting, of which a long run would use them all.
        socket.set_zero_linger()?;
    }
    tokio::io::copy_bidirectional(&mut near, &mut far).await
}
