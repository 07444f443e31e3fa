//! Sessions whose every message goes out on one stream, as in the HTTP+SSE transport of 2024-11-05.
//!
//! The session lives exactly as long as that stream. In a fleet, a replica that gets one of its
//! requests leaves the answers as mail in a shared log, for the replica that holds the stream.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use compere_transport::__private::lock;
use compere_types::{ErrorObject, Principal};
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::mpsc;

use super::news::News;
use super::notifications::Notifications;
use super::resume::{Items, message_texts};
use super::store::{SessionKey, SharedLog};
use super::{InUse, Resumption, Retention, Sessions, StreamItem};
use crate::core::{Charge, Event};
use crate::latch::Latch;

/// Messages that wait for a slow client before the calls that made them must wait too.
const BACKLOG: usize = 1;
/// The name of the shared log.
const MAIL: &str = "mail";
const MAIL_KEPT_FOR: Duration = Duration::from_secs(5 * 60);

/// The single streams that one endpoint holds.
pub(crate) struct SingleStreams {
    sessions: Arc<Sessions>,
    senders: Mutex<HashMap<Option<SessionKey>, mpsc::Sender<String>>>,
}

/// The way to a session's stream.
pub(crate) enum Destination {
    Here(mpsc::Sender<String>),
    OtherReplica { log: SharedLog, sessions: Arc<Sessions>, session: InUse },
}

impl SingleStreams {
    pub(crate) fn new(sessions: Arc<Sessions>) -> Arc<Self> {
        Arc::new(Self { sessions, senders: Mutex::default() })
    }

    /// Starts a session, and gives its id and its stream.
    pub(crate) async fn open(
        self: &Arc<Self>,
        principal: Option<&Principal>,
        stop: &Latch,
    ) -> Result<(String, Items), ErrorObject> {
        let session = self.sessions.start(Retention::Everything);
        self.sessions.changes.check_reachable().await?;
        let mut charge = self.sessions.core.budget().charge_to(principal.map(Principal::id));
        charge.open_stream(0, self.sessions.core.settings().max_listen_streams)?;
        let notifications = self.sessions.open_local_notifications(&session, principal, stop);
        let id = self.sessions.store.insert(&session, principal).await?;
        let (sender, answers) = mpsc::channel(BACKLOG);
        lock(&self.senders).insert(session.key(), sender);

        let mail = self.sessions.store.log(&session, MAIL);
        let mail = stream::iter(mail).flat_map({
            let session = session.clone();
            move |log| read_mail(log, session.clone())
        });
        let open = OpenStream {
            streams: self.clone(),
            session,
            notifications: Some(notifications),
            answers,
            mail: mail.chain(stream::pending()).boxed(),
            _charge: charge,
        };
        let items = stream::unfold(open, |mut open| async move {
            let json = open.next().await?;
            Some((StreamItem::Message { id: None, json }, open))
        });
        Ok((id, items.boxed()))
    }

    pub(crate) fn destination(&self, session: &InUse) -> Option<Destination> {
        if let Some(sender) = lock(&self.senders).get(&session.key()) {
            return Some(Destination::Here(sender.clone()));
        }
        let log = self.sessions.store.log(session, MAIL)?;
        Some(Destination::OtherReplica {
            log,
            sessions: self.sessions.clone(),
            session: session.clone(),
        })
    }

    fn take_no_more_calls(&self, session: &InUse) {
        lock(&self.senders).remove(&session.key());
    }
}

impl Destination {
    /// Sends `events` to the stream, from a task of their own.
    pub(crate) fn forward(
        self,
        events: impl Stream<Item = Event> + Send + 'static,
        mut charge: Option<Charge>,
        resumption: &Resumption,
    ) {
        resumption.detached.spawn(async move {
            let mut texts = events.flat_map(|event| stream::iter(message_texts(event))).boxed();
            while let Some(json) = texts.next().await {
                if let Some(charge) = &mut charge {
                    // The answer waits here for as long as the client does not read.
                    charge.resize(charge.bytes().max(json.len()));
                }
                if !self.send(json).await {
                    break;
                }
            }
        });
    }

    /// Says whether the stream could be reached.
    async fn send(&self, json: String) -> bool {
        match self {
            Self::Here(sender) => sender.send(json).await.is_ok(),
            Self::OtherReplica { log, sessions, session } => {
                let is_stored = log.append(Some(&json), MAIL_KEPT_FOR).await.is_ok();
                if is_stored {
                    sessions.store.pass_on(session, None, News::Mail);
                }
                is_stored
            }
        }
    }
}

/// What calls on other replicas have left for this stream. An error means that some may be lost.
fn read_mail(log: SharedLog, session: InUse) -> impl Stream<Item = Result<String, ErrorObject>> {
    // The log is read until it is empty, and then not again before there is news of more.
    let start = (log, session, true);
    let batches = stream::unfold(start, |(mut log, session, was_empty)| async move {
        if was_empty {
            session.has_mail.notified().await;
        }
        let batch: Vec<_> = match log.read().await {
            Ok(entries) => entries.unwrap_or_default().into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        };
        let is_empty = batch.is_empty();
        Some((stream::iter(batch), (log, session, is_empty)))
    });
    batches.flatten()
}

/// The reading end of a session's stream. Dropping it ends the session.
struct OpenStream {
    streams: Arc<SingleStreams>,
    session: InUse,
    /// `None` once the server has ended them. The stream then lasts until its calls have answered.
    notifications: Option<Notifications>,
    answers: mpsc::Receiver<String>,
    mail: stream::BoxStream<'static, Result<String, ErrorObject>>,
    _charge: Charge,
}

impl OpenStream {
    async fn next(&mut self) -> Option<String> {
        loop {
            let notification = async {
                match &mut self.notifications {
                    Some(notifications) => notifications.next().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                notification = notification => match notification {
                    Some(notification) => return Some(notification.encode()),
                    None => {
                        self.notifications = None;
                        self.streams.take_no_more_calls(&self.session);
                    }
                },
                answer = self.answers.recv() => return answer,
                Some(mail) = self.mail.next() => return mail.ok(),
            }
        }
    }
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        self.streams.take_no_more_calls(&self.session);
        let sessions = self.streams.sessions.clone();
        let session = self.session.clone();
        self.streams.sessions.background.spawn(|_| async move {
            // The store has logged a failure, and a row that stays there expires.
            let _ = sessions.store.remove(&session).await;
        });
    }
}
