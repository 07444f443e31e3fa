//! What a client says in `initialize`, and the text in which that is stored.

use compere_types::jsonrpc::Request;
use compere_types::{
    Change, ErrorObject, Implementation, InitializeParams, LogLevel, ProtocolVersion, RawJson,
    ServerCapabilities, SubscriptionFilter,
};
use serde::{Deserialize, Serialize};

use crate::changes::Interest;
use crate::core::{Core, Peer};

/// A session outlives its request, so what it keeps of the handshake has a limit of its own.
const LARGEST_KEPT: usize = 16 << 10;
/// The version of the stored text. What an earlier release stored must load in every later one.
const FORMAT: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Handshake {
    format: u32,
    version: ProtocolVersion,
    capabilities: RawJson,
    info: Option<RawJson>,
    /// The lists whose changes the server offered. It is stored only if they are not those that
    /// the server was built with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lists: Option<Vec<Change>>,
}

impl Handshake {
    /// Reads an `initialize` request, and picks the revision.
    pub(super) fn negotiate(core: &Core, request: &Request) -> Result<Self, ErrorObject> {
        let params: InitializeParams =
            request.params.decode().map_err(|error| ErrorObject::undecodable_params(&error))?;
        let served = core.settings().versions;
        let version = match ProtocolVersion::named(&params.protocol_version) {
            Some(wanted) if !wanted.is_modern() && served.contains(wanted) => wanted,
            _ => served.newest_legacy().ok_or_else(|| {
                ErrorObject::unsupported_version(&params.protocol_version, served)
            })?,
        };
        let capabilities = keep(&params.capabilities).ok_or_else(|| too_large(LARGEST_KEPT))?;
        let info = params.client_info;
        let info = keep(&info).or_else(|| keep(&Implementation::new(info.name, info.version)));
        Ok(Self {
            format: FORMAT,
            version,
            capabilities,
            info,
            lists: Some(lists_in(&core.capabilities())),
        })
    }

    pub(super) fn of(peer: Peer, lists: Option<Vec<Change>>) -> Self {
        let Peer { version, capabilities, info, .. } = peer;
        Self { format: FORMAT, version, capabilities, info, lists }
    }

    pub(super) fn decode(text: &str) -> Option<Self> {
        serde_json::from_str::<Self>(text).ok().filter(|stored| stored.format == FORMAT)
    }

    pub(super) fn encode(&self) -> String {
        serde_json::to_string(self).expect("a handshake always serialises")
    }

    /// The text, without the client's description if that is needed to stay within `limit`.
    pub(super) fn encode_within(mut self, limit: usize) -> Result<String, ErrorObject> {
        let mut text = self.encode();
        if text.len() > limit {
            self.info = None;
            text = self.encode();
        }
        if text.len() > limit { Err(too_large(limit)) } else { Ok(text) }
    }

    /// Fills in the lists, if the text that this was read from had none.
    pub(super) fn with_usual_lists(mut self, core: &Core) -> Self {
        self.lists.get_or_insert_with(|| lists_in(&core.capabilities_when_built()));
        self
    }

    /// Undoes [`with_usual_lists`](Self::with_usual_lists).
    pub(super) fn without_usual_lists(mut self, core: &Core) -> Self {
        self.lists.take_if(|lists| *lists == lists_in(&core.capabilities_when_built()));
        self
    }

    pub(super) fn into_parts(self) -> (Peer, Vec<Change>) {
        let Self { version, capabilities, info, lists, .. } = self;
        let peer = Peer { version, capabilities, info, log_level: Some(LogLevel::Info) };
        (peer, lists.unwrap_or_default())
    }
}

fn lists_in(capabilities: &ServerCapabilities) -> Vec<Change> {
    Interest::lists_in(&SubscriptionFilter::lists().offered_by(capabilities))
}

/// `value` as JSON that shares no buffer with its request, unless it is too large to keep.
fn keep(value: &impl Serialize) -> Option<RawJson> {
    let json = RawJson::encode(value).ok()?;
    (json.as_str().len() <= LARGEST_KEPT).then(|| json.detached())
}

fn too_large(limit: usize) -> ErrorObject {
    ErrorObject::invalid_params(format!(
        "Invalid params: `capabilities` must be under {limit} bytes"
    ))
}
