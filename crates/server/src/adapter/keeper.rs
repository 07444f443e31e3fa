//! Where a legacy session over HTTP lives: in this process, sealed into its own id, or in the
//! fleet's store. Whichever it is, the process's table holds the part that cannot be stored.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use compere_seal::Binding;
use compere_types::{ErrorObject, Principal};

use super::row::HANDSHAKE;
use super::session::Keeping;
use super::{Session, SessionKey};
use crate::Server;
use crate::backend::StoreError;
use crate::fleet::{FleetEvent, SessionEvent};

const SEALED_LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// A sealed id travels in a header, of which proxies take 4 to 8 KiB.
const LARGEST_SEALED: usize = 2048;
/// The field of a stored row that names its format and whose it is.
const OWNER: &str = "owner";

/// A server's legacy sessions over HTTP. Each is bound to the principal that opened it.
#[derive(Debug, Clone, Copy)]
pub struct Keeper<'a>(&'a Server);

impl Server {
    /// The legacy sessions over HTTP.
    #[doc(hidden)]
    pub fn sessions(&self) -> Keeper<'_> {
        Keeper(self)
    }
}

impl Keeper<'_> {
    /// Whether sessions live only in their ids, so that they have no stream and cannot be ended.
    pub fn are_sealed(self) -> bool {
        self.0.0.has_shared_keys && self.0.0.replica.is_none()
    }

    /// A session that waits for `initialize`, of the kind that this server keeps.
    pub fn fresh(self) -> Arc<Session> {
        Session::with(if self.are_sealed() { Keeping::Sealed } else { Keeping::Kept })
    }

    /// Keeps `session` for `principal`, and gives its id.
    ///
    /// # Errors
    /// If every session that there is room for is busy, or the fleet's store is down.
    pub async fn insert(
        self,
        session: Arc<Session>,
        principal: Option<&Principal>,
    ) -> Result<String, ErrorObject> {
        let core = &self.0.0;
        if session.is_stateless() {
            let (sealer, handshake) =
                (&core.flows.sealer, session.row.handshake(LARGEST_SEALED)?.unwrap_or_default());
            let sealed = sealer
                .seal(&binding(principal), sealer.now() + SEALED_LIFE, handshake.as_bytes())
                .await;
            return sealed.map_err(|error| failed(StoreError::Unavailable(error.into())));
        }
        let key = SessionKey::random();
        if let Some(replica) = &core.replica {
            replica.start(self.0);
            let mut row = BTreeMap::from([(OWNER.to_owned(), owner(principal))]);
            row.extend(session.row.handshake(usize::MAX)?.map(|text| (HANDSHAKE.to_owned(), text)));
            let (name, keep) = (replica.key("session", key), core.settings.session_idle_timeout);
            replica.backend.create(&name, &row, keep).await.map_err(failed)?;
        }
        core.table.insert(key, session, principal).map(|_| key.to_string())
    }

    /// The session with that id, if it is alive and is this `principal`'s.
    ///
    /// # Errors
    /// If that cannot be known, since the fleet's store is down.
    pub async fn find(
        self,
        id: &str,
        principal: Option<&Principal>,
    ) -> Result<Option<Arc<Session>>, ErrorObject> {
        let core = &self.0.0;
        match (SessionKey::parse(id), &core.replica) {
            (Some(key), None) => Ok(core.table.find(key, principal)),
            // Boxed, so that a server which stands alone does not carry the room for these.
            (Some(key), Some(_)) => Box::pin(self.load(key, principal)).await,
            (None, _) if self.are_sealed() => Box::pin(self.unseal(id, principal)).await,
            (None, _) => Ok(None),
        }
    }

    /// Ends the session with that id on every replica, and says whether `principal` had one.
    pub async fn remove(
        self,
        id: &str,
        principal: Option<&Principal>,
    ) -> Result<bool, ErrorObject> {
        let Some(key) = self.find(id, principal).await?.and(SessionKey::parse(id)) else {
            return Ok(false);
        };
        self.0.0.table.remove(key);
        if let Some(replica) = &self.0.0.replica {
            replica.backend.remove(&replica.key("session", key)).await.map_err(failed)?;
            replica.tell(self.0, None, &FleetEvent::Session(key, SessionEvent::Closed));
        }
        Ok(true)
    }

    /// Sets a field of a session's stored row, and tells the replica that holds its stream.
    pub(super) async fn store(
        self,
        session: &Session,
        field: String,
        value: Option<String>,
    ) -> Result<(), ErrorObject> {
        let Some((replica, &key)) = self.0.0.replica.as_ref().zip(session.key.get()) else {
            return Ok(());
        };
        replica
            .backend
            .set(&replica.key("session", key), &field, value.as_deref())
            .await
            .map_err(failed)?;
        replica
            .announce(&FleetEvent::Session(key, SessionEvent::Edited { field, value }))
            .await
            .map_err(failed)
    }

    async fn load(
        self,
        key: SessionKey,
        principal: Option<&Principal>,
    ) -> Result<Option<Arc<Session>>, ErrorObject> {
        let core = &self.0.0;
        let Some(replica) = &core.replica else { return Ok(None) };
        replica.start(self.0);
        let row = replica
            .backend
            .load(&replica.key("session", key), core.settings.session_idle_timeout)
            .await;
        let row = row.map_err(failed)?.filter(|row| row.get(OWNER) == Some(&owner(principal)));
        row.map(|row| self.revive(key, principal, Keeping::Kept, &row)).transpose()
    }

    async fn unseal(
        self,
        id: &str,
        principal: Option<&Principal>,
    ) -> Result<Option<Arc<Session>>, ErrorObject> {
        let opened = match self.0.0.flows.sealer.open(&binding(principal), id).await {
            Ok(opened) => opened,
            Err(compere_seal::Rejection::Codec(cause)) => {
                return Err(failed(StoreError::Unavailable(cause.into())));
            }
            Err(_) => return Ok(None),
        };
        let row = BTreeMap::from([(
            HANDSHAKE.to_owned(),
            String::from_utf8_lossy(&opened.payload).into_owned(),
        )]);
        self.revive(SessionKey::of(id), principal, Keeping::Sealed, &row).map(Some)
    }

    /// This process's part of a session that lives elsewhere.
    fn revive(
        self,
        key: SessionKey,
        principal: Option<&Principal>,
        keeping: Keeping,
        row: &BTreeMap<String, String>,
    ) -> Result<Arc<Session>, ErrorObject> {
        let table = &self.0.0.table;
        let session = table
            .find(key, principal)
            .map_or_else(|| table.insert(key, Session::with(keeping), principal), Ok)?;
        session.row.load(row);
        Ok(session)
    }
}

fn binding(principal: Option<&Principal>) -> Binding {
    Binding::new("session").principal(principal.map(Principal::id))
}

/// The row's format version, and a digest that keeps the principal's id out of the store.
fn owner(principal: Option<&Principal>) -> String {
    let id = principal.map(|principal| principal.id().as_bytes());
    format!("1 {}", crate::hex(&compere_seal::digest(id.as_slice())))
}

fn failed(error: StoreError) -> ErrorObject {
    error.refuse("Cannot use this legacy session now.")
}
