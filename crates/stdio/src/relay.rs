//! Serves a pipe from a child process, by passing each message on as it is.

use std::time::Duration;

use compere_transport::{Duplex, Error, Frame, Serve, single_line};
use compere_types::jsonrpc::{Limits, Malformed, Packet, Response};
use tokio::sync::Mutex;

use crate::ChildCommand;

/// How long the child may go on answering after the host has closed its side.
const DRAIN: Duration = Duration::from_secs(5);

impl Serve for ChildCommand {
    async fn serve(&self, host: impl Duplex) -> Result<(), Error> {
        let host = Side::new(host);
        let child = Side::new(self.spawn()?);
        let outcome = {
            let mut answers = std::pin::pin!(pass_on(&child, &host));
            tokio::select! {
                outcome = &mut answers => outcome,
                outcome = pass_on(&host, &child) => {
                    // Closing the child's input is what tells it to finish and leave.
                    let last_answers = tokio::time::timeout(DRAIN, answers);
                    let _ = tokio::join!(child.duplex.close(), last_answers);
                    outcome
                }
            }
        };
        host.duplex.close().await;
        child.duplex.close().await;
        outcome
    }
}

/// One of the two pipes. Both directions may write to it, and a duplex takes one write at a time.
struct Side<D> {
    duplex: D,
    writing: Mutex<()>,
}

impl<D: Duplex> Side<D> {
    fn new(duplex: D) -> Self {
        Self { duplex, writing: Mutex::new(()) }
    }

    async fn send(&self, json: String) -> Result<(), Error> {
        let _writing = self.writing.lock().await;
        self.duplex.send(&[single_line(json)]).await
    }
}

/// Copies messages until `from` ends. One that cannot be read fails only the call that it is part of.
async fn pass_on(from: &Side<impl Duplex>, to: &Side<impl Duplex>) -> Result<(), Error> {
    let limits = Limits::default();
    while let Some(frame) = from.duplex.receive(limits.max_message_size).await? {
        let text = match &frame {
            Frame::Whole(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            Frame::TooLarge(_) => String::new(),
        };
        match frame.read(limits).await {
            Packet::One(Err(Malformed { id, error, is_response: true, .. })) => {
                to.send(Response { id, outcome: Err(error) }.encode()).await?;
            }
            Packet::One(Err(malformed)) => {
                if let Some(refusal) = malformed.into_response() {
                    from.send(refusal.encode()).await?;
                }
            }
            Packet::One(Ok(_)) | Packet::Batch(_) => to.send(text).await?,
        }
    }
    Ok(())
}
