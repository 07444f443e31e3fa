//! A network that loses replies: a TCP relay that can close a connection in place of passing on what
//! the server has sent. It lasts as long as this process.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use anyhow::Result;

const DROP_ONE_IN: u64 = 12;

pub(super) struct LossyProxy {
    address: SocketAddr,
    losses: Arc<Losses>,
}

#[derive(Default)]
struct Losses {
    is_on: AtomicBool,
    seen: AtomicU64,
    dropped: AtomicU64,
}

impl LossyProxy {
    pub(super) fn start(server: &str) -> Result<Self> {
        let (listener, server) = (TcpListener::bind("127.0.0.1:0")?, server.parse::<SocketAddr>()?);
        let proxy = Self { address: listener.local_addr()?, losses: Arc::default() };
        let losses = proxy.losses.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let losses = losses.clone();
                thread::spawn(move || carry(&near, &TcpStream::connect(server)?, &losses));
            }
        });
        Ok(proxy)
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    /// Gives how many were dropped.
    pub(super) fn drop_replies_during(&self, work: impl FnOnce() -> Result<()>) -> Result<u64> {
        self.losses.is_on.store(true, Relaxed);
        work()?;
        self.losses.is_on.store(false, Relaxed);
        Ok(self.losses.dropped.load(Relaxed))
    }
}

impl Losses {
    fn takes_the_next(&self) -> bool {
        let mut hasher = DefaultHasher::new();
        self.seen.fetch_add(1, Relaxed).hash(&mut hasher);
        let is_lost = self.is_on.load(Relaxed) && hasher.finish().is_multiple_of(DROP_ONE_IN);
        self.dropped.fetch_add(is_lost.into(), Relaxed);
        is_lost
    }
}

fn carry(mut near: &TcpStream, mut far: &TcpStream, losses: &Losses) -> io::Result<()> {
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(move || {
            let _ = io::copy(&mut near, &mut far);
            far.shutdown(Shutdown::Both)
        });
        let mut reply = vec![0; 64 << 10];
        while let Ok(length @ 1..) = far.read(&mut reply) {
            if losses.takes_the_next() || near.write_all(&reply[..length]).is_err() {
                break;
            }
        }
        near.shutdown(Shutdown::Both)
    })
}
