//! Modern requests, which carry everything that the server needs to know in `_meta`.

use compere_types::jsonrpc::Request;
use compere_types::methods::{Listen, Method};
use compere_types::{ErrorObject, ProtocolVersion, meta};
use futures_util::future::Either;

use super::{Envelope, Running};
use crate::call::Peer;
use crate::server::Handling;
use crate::{Call, Server};

/// Whether `request` declares a revision that is not a legacy one.
pub fn is_modern(request: &Request) -> bool {
    let is_legacy =
        |name: &str| ProtocolVersion::named(name).is_some_and(|known| !known.is_modern());
    request.declared_version().is_some_and(|name| !is_legacy(&name))
}

/// Starts a modern call.
pub fn call_modern(server: &Server, request: Request, envelope: Envelope) -> Running {
    match peer(server, &request) {
        Ok(peer) => {
            let call = Call::new(server.clone(), request, peer, envelope);
            Running::new(call, None, |call| Either::Left(Handling::new(call)))
        }
        Err(error) => Running::refused(request.id, error),
    }
}

fn peer(server: &Server, request: &Request) -> Result<Peer, ErrorObject> {
    let members = &request.params.meta;
    let bad = |key: &str, what: &str| {
        ErrorObject::invalid_params(format!(
            "Invalid params: `_meta` must have \"{key}\", {what}. A client of an earlier revision \
             must send `initialize` first."
        ))
    };
    let name = request.declared_version().ok_or_else(|| bad(meta::PROTOCOL_VERSION, "a string"))?;
    let served = server.protocol_versions();
    let version = ProtocolVersion::named(&name)
        .filter(|&version| version.is_modern() && served.contains(version))
        .ok_or_else(|| ErrorObject::unsupported_version(&name, served))?;
    let capabilities = members.get(meta::CLIENT_CAPABILITIES).filter(|value| value.is_object());
    Ok(Peer {
        version,
        capabilities: capabilities
            .ok_or_else(|| bad(meta::CLIENT_CAPABILITIES, "an object"))?
            .clone(),
        info: members.get(meta::CLIENT_INFO).cloned(),
        log_level: (members.decode_key(meta::LOG_LEVEL))
            .map_err(|error| ErrorObject::undecodable_params(&error))?
            .filter(|_| request.method() != Listen::NAME),
    })
}
