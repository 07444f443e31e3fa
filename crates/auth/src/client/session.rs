//! What a client holds for one server, and its dealings with the store.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use url::{Position, Url};

use super::challenge::{Challenge, Scopes};
use super::discovery::Discovered;
use super::dpop::Nonce;
use super::grant::Grant;
use super::oauth::Settings;
use super::{Record, StoreLock};
use crate::{BoxError, Credentials, Error, lock};

/// How long a store may take, on top of any login that holds its lock.
const STORE_TIMEOUT: Duration = Duration::from_secs(120);
/// A refresh is over by then, so whoever still has the lock is waiting for a person.
const QUIET_WAIT: Duration = Duration::from_secs(3);
/// How long a person is spared a login that has just been of no use.
const RESPITE: Duration = Duration::from_secs(5 * 60);
const MOST_REMEMBERED: usize = 32;

pub(super) struct Session {
    pub(super) settings: Arc<Settings>,
    pub(super) server: Url,
    pub(super) server_nonce: Nonce,
    pub(super) state: Mutex<State>,
    key: String,
    /// Callers in this process queue here, so that only one waits for the store's lock.
    gate: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
pub(super) struct State {
    record: Option<Arc<Record>>,
    /// Whether the store has an older record, whose refresh token may be spent.
    is_unsaved: bool,
    pub(super) found: Option<Arc<Discovered>>,
    /// The last grant that failed, and when.
    pub(super) failure: Option<(Instant, Error)>,
    /// Challenges that a new token did not satisfy.
    fruitless: VecDeque<(Instant, Demand)>,
}

/// A provider, whether a step-up was asked for, and the scopes.
type Demand = (String, bool, Scopes);

fn demand(issuer: &str, challenge: &Challenge) -> Demand {
    (issuer.into(), challenge.is_step_up, challenge.scopes.clone())
}

/// What became of a record that has been removed.
pub(super) struct Forgotten {
    pub(super) had_tokens: bool,
    pub(super) revocation: Result<(), Error>,
}

/// The sole right to change this server's record.
pub(super) type Turn = (StoreLock, OwnedMutexGuard<()>);

impl Session {
    pub(super) fn new(settings: Arc<Settings>, server: Url) -> Self {
        let who = match (&settings.credentials, &settings.grant) {
            (Some(credentials), _) => &*credentials.id,
            (None, Grant::Code { app_name, .. }) => app_name,
            (None, _) => "",
        };
        let key = format!("{}{} {who}", key_prefix(&server), settings.grant.name());
        Self::with_key(settings, server, key.trim_end().into())
    }

    fn with_key(settings: Arc<Settings>, server: Url, key: String) -> Self {
        Self {
            settings,
            server,
            server_nonce: Nonce::default(),
            state: Mutex::default(),
            key,
            gate: Arc::default(),
        }
    }

    /// The sessions that other grants and clients have stored for this server. They can only be forgotten.
    pub(super) async fn others_in_store(&self) -> Result<Vec<Self>, Error> {
        let prefix = key_prefix(&self.server);
        let mut others = Vec::new();
        for key in within(STORE_TIMEOUT, self.settings.store.keys()).await? {
            let Some(grant_and_client) = key.strip_prefix(&prefix) else { continue };
            if key == self.key {
                continue;
            }
            // Where the key has an app's name and not a client id, the record has a registration,
            // which is used in place of these credentials.
            let client_id = grant_and_client.split_once(' ').map(|(_, id)| id);
            let mut settings = Settings::clone(&self.settings);
            if settings.credentials.as_ref().map(|own| own.id.as_str()) != client_id {
                settings.credentials = client_id.map(Credentials::public);
            }
            others.push(Self::with_key(Arc::new(settings), self.server.clone(), key));
        }
        Ok(others)
    }

    /// The record as this process last saw it.
    pub(super) async fn current(&self) -> Result<Arc<Record>, Error> {
        if let Some(record) = &lock(&self.state).record {
            return Ok(record.clone());
        }
        let stored = self.stored().await?;
        // One that was saved meanwhile is newer.
        Ok(lock(&self.state).record.get_or_insert(stored).clone())
    }

    /// Waits for this server's turn, and reads what others may have done before it.
    pub(super) async fn take_turn(&self) -> Result<(Turn, Arc<Record>), Error> {
        let turn = self.lock().await?;
        if std::mem::take(&mut lock(&self.state).is_unsaved) {
            let record = self.current().await?;
            if let Err(error) = self.save(Record::clone(&record)).await {
                tracing::warn!(%error, "The login is still only in memory");
            }
            return Ok((turn, record));
        }
        let stored = self.stored().await?;
        Ok((turn, lock(&self.state).record.insert(stored).clone()))
    }

    pub(super) async fn save(&self, record: Record) -> Result<Arc<Record>, Error> {
        let record = lock(&self.state).record.insert(Arc::new(record)).clone();
        lock(&self.state).is_unsaved = true;
        within(STORE_TIMEOUT, self.settings.store.save(&self.key, Some(&record))).await?;
        lock(&self.state).is_unsaved = false;
        Ok(record)
    }

    /// Revokes and removes the record.
    pub(super) async fn forget(&self) -> Result<Forgotten, Error> {
        let _turn = self.lock().await?;
        let is_unsaved = lock(&self.state).is_unsaved;
        let record = if is_unsaved { self.current().await } else { self.stored().await };
        let had_tokens = record.as_ref().is_ok_and(|record| record.tokens.is_some());
        let revocation = async { self.revoke(&*record?).await }.await;
        *lock(&self.state) = State { record: Some(Arc::default()), ..State::default() };
        within(STORE_TIMEOUT, self.settings.store.save(&self.key, None)).await?;
        Ok(Forgotten { had_tokens, revocation })
    }

    pub(super) fn note_fruitless(&self, issuer: &str, challenge: &Challenge) {
        let fruitless = &mut lock(&self.state).fruitless;
        fruitless.truncate(MOST_REMEMBERED);
        fruitless.push_front((Instant::now(), demand(issuer, challenge)));
    }

    pub(super) fn was_fruitless(&self, issuer: &str, challenge: &Challenge) -> bool {
        let state = lock(&self.state);
        let wanted = demand(issuer, challenge);
        state.fruitless.iter().any(|(at, tried)| at.elapsed() < RESPITE && *tried == wanted)
    }

    async fn lock(&self) -> Result<Turn, Error> {
        let limit = self.settings.login_timeout.saturating_add(STORE_TIMEOUT);
        let turn = async {
            let gate = self.gate.clone().lock_owned().await;
            let mut locking = self.settings.store.lock(&self.key);
            if let Ok(locked) = tokio::time::timeout(QUIET_WAIT, &mut locking).await {
                return Ok((locked?, gate));
            }
            tracing::warn!("Another program is logging in to this server. This one waits for it");
            Ok((locking.await?, gate))
        };
        within(limit, turn).await
    }

    async fn stored(&self) -> Result<Arc<Record>, Error> {
        let record = within(STORE_TIMEOUT, self.settings.store.load(&self.key)).await?;
        Ok(Arc::new(record.unwrap_or_default()))
    }
}

/// How the keys of all the records for `server` start. The grant follows, and then the client.
fn key_prefix(server: &Url) -> String {
    let origin = server.origin().ascii_serialization();
    format!("{origin}{} ", &server[Position::BeforePath..Position::AfterQuery])
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, Error> {
    let late = |_| Err(format!("it was busy for {limit:?}. Another process may be stuck.").into());
    let outcome = tokio::time::timeout(limit, work).await.unwrap_or_else(late);
    outcome.map_err(|error| Error::Store(error.to_string()))
}
