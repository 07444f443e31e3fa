//! What a legacy session remembers, and the fields that stand for it in a shared store.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use compere_transport::lock;
use compere_types::jsonrpc::Request;
use compere_types::{
    ErrorObject, Implementation, InitializeParams, LogLevel, ProtocolVersion, RawJson,
    SubscriptionFilter,
};
use serde::{Deserialize, Serialize};

use crate::Server;
use crate::call::Peer;
use crate::hub::Interest;

/// A session outlives its request, so what it keeps of the handshake has a limit of its own.
const LARGEST_KEPT: usize = 16 << 10;
/// The version of the stored handshake. What an earlier release stored must load in every later one.
const FORMAT: u32 = 1;

pub(super) const HANDSHAKE: &str = "handshake";
pub(super) const LOG_LEVEL: &str = "log-level";
/// Followed by the URI.
pub(super) const SUBSCRIPTION: &str = "subscription ";

#[derive(Default)]
pub(crate) struct Row {
    pub(super) peer: Mutex<Option<Peer>>,
    pub(super) interest: Arc<Interest>,
}

#[derive(Serialize, Deserialize)]
struct Handshake {
    format: u32,
    version: ProtocolVersion,
    capabilities: RawJson,
    info: Option<RawJson>,
}

impl Row {
    pub(super) fn peer(&self) -> Option<Peer> {
        lock(&self.peer).clone()
    }

    pub(super) fn initialize(&self, server: &Server, request: &Request) -> Result<(), ErrorObject> {
        let params: InitializeParams =
            request.params.decode().map_err(|error| ErrorObject::undecodable_params(&error))?;
        let served = server.protocol_versions();
        let version = ProtocolVersion::named(&params.protocol_version)
            .filter(|&version| !version.is_modern() && served.contains(version))
            .or(served.newest_legacy())
            .ok_or_else(|| ErrorObject::unsupported_version(&params.protocol_version, served))?;
        let kept = |value: serde_json::Result<RawJson>| {
            value
                .ok()
                .filter(|json| json.as_str().len() <= LARGEST_KEPT)
                .map(|json| json.detached())
        };
        let capabilities =
            kept(RawJson::encode(&params.capabilities)).ok_or_else(|| too_large(LARGEST_KEPT))?;
        let info = params.client_info;
        let info = kept(RawJson::encode(&info))
            .or_else(|| kept(RawJson::encode(&Implementation::new(info.name, info.version))));
        self.greet(Handshake { format: FORMAT, version, capabilities, info });
        self.interest.add_lists(&SubscriptionFilter::lists().offered_by(&server.capabilities()));
        Ok(())
    }

    fn greet(&self, Handshake { version, capabilities, info, .. }: Handshake) {
        *lock(&self.peer) =
            Some(Peer { version, capabilities, info, log_level: Some(LogLevel::Info) });
    }

    /// The value of the handshake's field, without the client's description if that is needed to
    /// stay within `limit`.
    pub(super) fn handshake(&self, limit: usize) -> Result<Option<String>, ErrorObject> {
        let Some(Peer { version, capabilities, info, .. }) = self.peer() else { return Ok(None) };
        let encode = |info| {
            let handshake =
                Handshake { format: FORMAT, version, capabilities: capabilities.clone(), info };
            serde_json::to_string(&handshake).ok().filter(|text| text.len() <= limit)
        };
        encode(info).or_else(|| encode(None)).map(Some).ok_or_else(|| too_large(limit))
    }

    /// Takes in one field, as another replica has set or removed it.
    pub(crate) fn apply(&self, field: &str, value: Option<&str>) {
        match (field, value) {
            (HANDSHAKE, Some(text)) => {
                let handshake = serde_json::from_str::<Handshake>(text).ok();
                handshake
                    .filter(|stored| stored.format == FORMAT)
                    .into_iter()
                    .for_each(|stored| self.greet(stored));
                self.interest.add_lists(&SubscriptionFilter::lists());
            }
            (LOG_LEVEL, Some(text)) => {
                lock(&self.peer)
                    .iter_mut()
                    .for_each(|peer| peer.log_level = serde_json::from_str(text).ok());
            }
            _ => field
                .strip_prefix(SUBSCRIPTION)
                .into_iter()
                .for_each(|uri| self.interest.set(uri, value.is_some())),
        }
    }

    /// Takes in the whole stored row.
    pub(super) fn load(&self, fields: &BTreeMap<String, String>) {
        // While a stream is open the bus keeps its subscriptions current, and this row may be older.
        let is_listening = Arc::strong_count(&self.interest) > 1;
        if !is_listening {
            self.interest.clear_resources();
        }
        let wanted = |field: &str| match field {
            HANDSHAKE => self.peer().is_none(),
            _ => !(is_listening && field.starts_with(SUBSCRIPTION)),
        };
        // In the order of their names, which puts the handshake before the log level.
        fields
            .iter()
            .filter(|(field, _)| wanted(field))
            .for_each(|(field, value)| self.apply(field, Some(value)));
    }
}

fn too_large(limit: usize) -> ErrorObject {
    ErrorObject::invalid_params(format!(
        "Invalid params: `capabilities` must be under {limit} bytes"
    ))
}
