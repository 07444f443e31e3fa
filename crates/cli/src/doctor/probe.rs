//! A target that notes what a client would put up with in silence.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use compere_transport::__private::lock;
use compere_transport::{BoxFuture, Connect, Duplex, Error, Exchange, Frame, drive};
use compere_types::excerpt;
use compere_types::jsonrpc::{Limits, Packet};

use super::messages::{Checked, Refusals};
use crate::target::Target;

const MOST_STRAY_LINES: usize = 5;

type Lines = Arc<Mutex<Vec<String>>>;

#[derive(Clone)]
pub(super) struct Probe {
    target: Target,
    stray: Lines,
    connections: Arc<AtomicUsize>,
    pub(super) refusals: Arc<Refusals>,
}

impl Probe {
    pub(super) fn new(target: Target) -> Self {
        Self {
            target,
            stray: Lines::default(),
            connections: Arc::default(),
            refusals: Arc::default(),
        }
    }

    /// The first lines on a child's stdout that were not messages.
    pub(super) fn stray_lines(&self) -> Vec<String> {
        lock(&self.stray).clone()
    }

    /// How many connections have been made. A client makes another when its session is lost.
    pub(super) fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}

impl Connect for Probe {
    fn connect(&self, limits: Limits) -> BoxFuture<'_, Result<Arc<dyn Exchange>, Error>> {
        self.connections.fetch_add(1, Ordering::Relaxed);
        Box::pin(async move {
            let exchange = match &self.target {
                Target::Child(command) => {
                    drive(Watched(command.spawn()?, self.stray.clone()), limits)
                }
                Target::Http(transport) => transport.connect(limits).await?,
            };
            Ok(Arc::new(Checked::new(exchange, self.refusals.clone())) as _)
        })
    }
}

struct Watched<D>(D, Lines);

impl<D: Duplex> Duplex for Watched<D> {
    async fn send(&self, messages: &[String]) -> Result<(), Error> {
        self.0.send(messages).await
    }

    async fn receive(&self, limit: usize) -> Result<Option<Frame>, Error> {
        let frame = self.0.receive(limit).await?;
        if let Some(Frame::Whole(bytes)) = &frame
            && let Packet::One(Err(_)) = Packet::parse(bytes.clone(), &Limits::default())
        {
            let line = excerpt(String::from_utf8_lossy(bytes).trim()).into_owned();
            let mut stray = lock(&self.1);
            if stray.len() < MOST_STRAY_LINES && !stray.contains(&line) {
                stray.push(line);
            }
        }
        Ok(frame)
    }

    async fn close(&self) {
        self.0.close().await;
    }
}
