//! Connections to a legacy upstream that serve one call at a time.
//!
//! A legacy question names no call. On a connection with one call it can only be that call's, so no
//! caller ever sees another's.

use std::sync::{Arc, Mutex};

use crate::lock;
use compere_client::{Client, ClientBuilder};
use compere_server::Call;
use compere_types::methods::{Notice, Progressed};
use compere_types::{
    ClientCapabilities, ErrorObject, InputKind, InputRequest, ListRootsResult, LogLevel,
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::Remote;
use super::changes::Source;
use super::forward::{failed, pass_on};
use crate::shared::Shared;

/// Questions that wait their turn on one call.
const MOST_QUESTIONS: usize = 16;

/// What the upstream is told of a caller. Only callers with the same terms reuse a connection.
#[derive(Clone, PartialEq)]
pub(super) struct Terms {
    identity: Option<String>,
    pub(super) capabilities: ClientCapabilities,
    pub(super) log_level: Option<LogLevel>,
}

pub(super) struct Pool {
    target: Shared,
    limit: usize,
    turns: Arc<Semaphore>,
    /// The oldest comes first and is preferred, so calls that do not overlap reach one process.
    connections: Arc<Mutex<Vec<Arc<Connection>>>>,
}

struct Connection {
    terms: Terms,
    client: Client,
    seat: Seat,
    _source: Source,
}

/// Who has a connection now.
#[derive(Clone, Default)]
pub(super) struct Seat(Arc<Mutex<Option<Holder>>>);

struct Holder {
    /// `None` while no round is under way.
    call: Option<Call>,
    questions: mpsc::Sender<Question>,
}

pub(super) struct Question {
    pub(super) request: InputRequest,
    pub(super) answer: oneshot::Sender<Value>,
}

/// A connection, for one call.
pub(super) struct Lease {
    connection: Arc<Connection>,
    pub(super) questions: mpsc::Receiver<Question>,
    /// Whether the upstream has answered the call, and so has nothing more to ask for it.
    pub(super) is_settled: bool,
    pool: Arc<Mutex<Vec<Arc<Connection>>>>,
    _turn: OwnedSemaphorePermit,
}

impl Terms {
    pub(super) fn of(call: &Call) -> Self {
        let client = call.client_capabilities();
        let abilities: [(bool, &[&str]); 6] = [
            (client.form_elicitation(), &["elicitation", "form"]),
            (client.url_elicitation(), &["elicitation", "url"]),
            (client.sampling(), &["sampling"]),
            (client.sampling_tools(), &["sampling", "tools"]),
            (client.has(&["sampling", "context"]), &["sampling", "context"]),
            (client.roots(), &["roots"]),
        ];
        let held = abilities.iter().filter(|(is_held, _)| *is_held);
        let capabilities = held.fold(ClientCapabilities::default(), |all, (_, it)| all.with(it));
        Self { identity: call.identity(), capabilities, log_level: call.log_level() }
    }

    pub(super) fn is_plain(&self) -> bool {
        self.capabilities.0.is_empty() && self.log_level.is_none()
    }

    /// The log level can be changed on a connection that is open, so it is not compared.
    fn suit(&self, other: &Self) -> bool {
        self.identity == other.identity && self.capabilities == other.capabilities
    }
}

impl Pool {
    pub(super) fn new(target: Shared, limit: usize) -> Self {
        Self { target, limit, turns: Arc::new(Semaphore::new(limit)), connections: Arc::default() }
    }
}

impl Remote {
    /// A connection that declares `terms`, even if a call has it.
    pub(super) async fn client_for(&self, terms: Terms) -> Result<Client, ErrorObject> {
        let open = lock(&self.pool.connections).iter().find(|it| it.terms.suit(&terms)).cloned();
        match open {
            Some(connection) => Ok(connection.client.clone()),
            None => self.lease(terms).await.map(|lease| lease.client().clone()),
        }
    }

    pub(super) async fn lease(&self, terms: Terms) -> Result<Lease, ErrorObject> {
        let Pool { limit, turns, connections, .. } = &self.pool;
        let turn = tokio::time::timeout(self.settings.queue_timeout, turns.clone().acquire_owned());
        let turn = turn.await.ok().and_then(Result::ok).ok_or_else(|| {
            ErrorObject::internal(format!(
                "The upstream server is busy: all {limit} of its connections are in use. Try \
                 again later, or raise `max_connections`."
            ))
        })?;
        let (sender, questions) = mpsc::channel(MOST_QUESTIONS);
        let holder = || Some(Holder { call: None, questions: sender.clone() });
        let reused = {
            let mut all = lock(connections);
            let is_free = |it: &Arc<Connection>| lock(&it.seat.0).is_none();
            let reused = all.iter().find(|it| it.terms.suit(&terms) && is_free(it)).cloned();
            match &reused {
                Some(connection) => *lock(&connection.seat.0) = holder(),
                // Each turn that is out has, or is about to have, a connection that is not free.
                None if all.iter().filter(|it| is_free(it)).count() > turns.available_permits() => {
                    all.iter().rposition(is_free).map(|index| all.remove(index));
                }
                None => {}
            }
            reused
        };
        let log_level = terms.log_level;
        let connection = match reused {
            Some(connection) => connection,
            None => {
                let seat = Seat(Arc::new(Mutex::new(holder())));
                let client = seat.client(self.settings.new_client(), &terms);
                let client = client.protocol_versions(self.shared.protocol_version());
                let client = client.connect(self.pool.target.clone()).await.map_err(failed)?;
                let _source = self.changes.add_source(client.clone()).await;
                let connection = Arc::new(Connection { terms, client, seat, _source });
                lock(connections).push(connection.clone());
                connection
            }
        };
        let pool = connections.clone();
        let lease = Lease { connection, questions, is_settled: true, pool, _turn: turn };
        if let Some(level) = log_level
            && let Err(error) = lease.client().set_log_level(level).await
        {
            tracing::warn!(%error, "The upstream server did not take the log level");
        }
        Ok(lease)
    }
}

impl Seat {
    /// Says which round gets the notifications from now on.
    pub(super) fn show_to(&self, call: Option<Call>) {
        if let Some(holder) = &mut *lock(&self.0) {
            holder.call = call;
        }
    }

    pub(super) fn pass_on(&self, notification: &compere_types::jsonrpc::Notification) {
        let call = lock(&self.0).as_ref().and_then(|holder| holder.call.clone());
        call.inspect(|call| pass_on(call, notification));
    }

    fn client(&self, client: ClientBuilder, terms: &Terms) -> ClientBuilder {
        let [forms, samples, roots, notices] = [(); 4].map(|()| self.clone());
        client
            .on_elicitation(move |params| forms.clone().ask(params.into()))
            .on_sampling(move |params| samples.clone().ask(params.into()))
            .on_roots(move || {
                let answer = roots.clone().ask(InputKind::Roots(None).into());
                async { answer.await.map(|result: ListRootsResult| result.roots) }
            })
            .capabilities(|_| terms.capabilities.clone())
            .on_notification(move |notification| {
                // Progress names its call, and comes by way of that.
                if notification.method() != Progressed::NAME {
                    notices.pass_on(notification);
                }
            })
    }

    async fn ask<T: DeserializeOwned>(self, request: InputRequest) -> Result<T, ErrorObject> {
        let no_one = || ErrorObject::invalid_request("No caller is there to answer");
        let (answer, answered) = oneshot::channel();
        let questions = lock(&self.0).as_ref().map(|holder| holder.questions.clone());
        questions
            .ok_or_else(no_one)?
            .try_send(Question { request, answer })
            .map_err(|_| no_one())?;
        serde_json::from_value(answered.await.map_err(|_| no_one())?)
            .map_err(|error| ErrorObject::undecodable_params(&error))
    }
}

impl Lease {
    pub(super) fn client(&self) -> &Client {
        &self.connection.client
    }

    pub(super) fn seat(&self) -> &Seat {
        &self.connection.seat
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut all = lock(&self.pool);
        *lock(&self.connection.seat.0) = None;
        // A call that was given up may still ask, and the next caller must not get its question.
        if !self.is_settled {
            all.retain(|connection| !Arc::ptr_eq(connection, &self.connection));
        }
    }
}
