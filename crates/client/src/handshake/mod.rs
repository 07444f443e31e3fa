//! Finds out which era a server is of, and introduces the client to it.
//!
//! The probe is `server/discover`. Old servers meet it with any error, with silence, or by exiting,
//! so only a modern answer counts as proof. Anything else leads to `initialize`.

mod legacy;

use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;

use compere_transport::__private::status_hides_era;
use compere_transport::tolerance::{self, Quirk};
use compere_transport::{Connect, Exchange, Hints};
use compere_types::jsonrpc::{Message, Notification, Params, Request};
use compere_types::methods::{Discover, Initialized, Method};
use compere_types::{
    DiscoverResult, Empty, ErrorCode, ErrorObject, LogLevel, ProtocolVersion, RawJson, TreeLimit,
    Versions, meta,
};
use futures_util::StreamExt;

use crate::TimeLimit;
use crate::builder::Settings;
use crate::link::{Link, ServerFacts, modern_meta};
use crate::{Error, undecodable};

pub(crate) async fn connect(
    connector: &dyn Connect,
    settings: &Arc<Settings>,
    versions: Versions,
    log_level: Option<LogLevel>,
) -> Result<Arc<Link>, Error> {
    let after = settings.timeouts.idle;
    let late = || Error::timeout(TimeLimit::Silence, after, "timeout");
    let opening = tokio::time::timeout(after, connector.connect(settings.limits));
    let mut exchange = opening.await.map_err(|_| late())??;
    let pauses = exchange.pauses();
    let connect = async {
        let mut found = Handshake { exchange: &*exchange, settings, versions }.run().await;
        if found.is_err()
            && exchange.is_closed()
            && versions.newest().is_modern()
            && preferred_legacy(settings, versions).is_none()
            && let Some(legacy) = versions.newest_legacy()
            && let Ok(second) = connector.connect(settings.limits).await
        {
            // It may have been the probe that killed it.
            exchange = second;
            found = Handshake { exchange: &*exchange, settings, versions }.initialize(legacy).await;
        }
        let server = found?;
        if !server.version.is_modern() {
            match exchange.send(Notification::of::<Initialized>(&Empty::new()).into()).await {
                // If it has really refused the session, the first call says so.
                Err(error @ Error::Status { status: 400 | 404 | 500, .. }) => {
                    Quirk::NotificationAnswered.report(error);
                }
                sent => sent?,
            }
        }
        // First, since the server may want an answer of its own before it gives any.
        let link = Link::open(exchange, settings.clone(), server).await;
        if let Some(level) = log_level
            && link.server.keeps_log_level()
        {
            legacy::set_log_level(&link, level).await;
        }
        Ok(link)
    };
    pauses.timeout(after, connect).await.ok_or_else(late)?
}

fn preferred_legacy(settings: &Settings, versions: Versions) -> Option<ProtocolVersion> {
    settings.preferred_version.filter(|version| !version.is_modern() && versions.contains(*version))
}

struct Handshake<'a> {
    exchange: &'a dyn Exchange,
    settings: &'a Settings,
    versions: Versions,
}

/// What a probe showed.
#[expect(clippy::large_enum_variant, reason = "one is made for each connection, and taken apart")]
enum Probe {
    Modern(ServerFacts),
    /// Not a modern server, for this reason, or one that shares only legacy revisions.
    TryLegacy(Error),
}

/// Where a client that speaks both eras stands. Each state names what it is waiting for.
enum Stage {
    /// The probe alone, for `probe_timeout`.
    Probe,
    /// The probe or `initialize`. A server that is silent may only be slow to start, so whichever
    /// succeeds will do.
    Either,
    /// `initialize` alone, since the probe has shown that the server is not modern.
    Initialize,
    /// The probe alone, for another `probe_timeout`, since `initialize` was refused with this error.
    LateProbe(Error),
}

impl Stage {
    /// The server that the probe found, or else the stage that follows.
    fn after_probe(probed: Probe) -> ControlFlow<ServerFacts, Self> {
        match probed {
            Probe::Modern(server) => ControlFlow::Break(server),
            Probe::TryLegacy(_) => ControlFlow::Continue(Self::Initialize),
        }
    }
}

/// Whether a server has turned a handshake down, so that one of another revision may still work.
pub(crate) fn is_refusal(error: &Error) -> bool {
    matches!(
        error,
        Error::Protocol(_)
            | Error::NoCommonVersion(_)
            | Error::Status { status: 400 | 404 | 405, .. }
    )
}

impl Handshake<'_> {
    async fn run(&self) -> Result<ServerFacts, Error> {
        let newest = self.versions.newest();
        if let Some(preferred) = preferred_legacy(self.settings, self.versions) {
            return match self.initialize(preferred).await {
                Err(refusal) if is_refusal(&refusal) && newest.is_modern() => {
                    self.modern_only(newest).await.map_err(|_| refusal)
                }
                initialized => initialized,
            };
        }
        if !newest.is_modern() {
            return self.initialize(newest).await;
        }
        match self.versions.newest_legacy() {
            Some(legacy) => self.either_era(newest, legacy).await,
            None => self.modern_only(newest).await,
        }
    }

    async fn modern_only(&self, version: ProtocolVersion) -> Result<ServerFacts, Error> {
        match self.probe(version).await? {
            Probe::Modern(server) => Ok(server),
            Probe::TryLegacy(_) if self.exchange.is_closed() => {
                Err(self.no_common("ended on the probe"))
            }
            Probe::TryLegacy(error) => Err(self.no_common(&format!("answered: {error}"))),
        }
    }

    async fn either_era(
        &self,
        modern: ProtocolVersion,
        legacy: ProtocolVersion,
    ) -> Result<ServerFacts, Error> {
        // Neither request is sent before the first stage that waits for it.
        let mut probe = pin!(self.probe(modern));
        let mut initialize = pin!(self.initialize(legacy));
        let pauses = self.exchange.pauses();
        let patience = self.settings.probe_timeout;
        let mut stage = Stage::Probe;
        loop {
            let step = match stage {
                Stage::Probe => match pauses.timeout(patience, &mut probe).await {
                    // Some gateways refuse in this way any method that they do not know.
                    Some(Err(refusal @ Error::Status { status: 401 | 403 | 502, .. })) => {
                        let server = (&mut initialize).await.map_err(|_| refusal.clone())?;
                        Quirk::ProbeRefused.report(refusal);
                        ControlFlow::Break(server)
                    }
                    Some(probed) => Stage::after_probe(probed?),
                    None => ControlFlow::Continue(Stage::Either),
                },
                Stage::Either => tokio::select! {
                    biased;
                    probed = &mut probe => Stage::after_probe(probed?),
                    initialized = &mut initialize => match initialized {
                        Err(error) if is_refusal(&error) => ControlFlow::Continue(Stage::LateProbe(error)),
                        initialized => ControlFlow::Break(initialized?),
                    },
                },
                Stage::Initialize => ControlFlow::Break((&mut initialize).await?),
                Stage::LateProbe(refusal) => match pauses.timeout(patience, &mut probe).await {
                    Some(Ok(Probe::Modern(server))) => ControlFlow::Break(server),
                    _ => return Err(refusal),
                },
            };
            match step {
                ControlFlow::Continue(next) => stage = next,
                ControlFlow::Break(server) => return Ok(server),
            }
        }
    }

    async fn probe(&self, mut version: ProtocolVersion) -> Result<Probe, Error> {
        let mut may_retry = true;
        loop {
            let params = Params { meta: modern_meta(self.settings, version), ..Params::default() };
            let id = if may_retry { "discover" } else { "discover-again" };
            let error = match ask(self.exchange, Request::new(id, Discover::NAME, params), version)
                .await
            {
                Ok(result) => return Ok(self.discovered(&result)),
                Err(Error::Protocol(error)) if error.code == ErrorCode::UNSUPPORTED_VERSION => {
                    error
                }
                Err(Error::Protocol(error)) if error.code.is_modern() => {
                    return Err(Error::Protocol(error));
                }
                Err(error @ Error::Status { status, .. }) if status_hides_era(status) => {
                    return Err(error);
                }
                Err(error @ (Error::Protocol(_) | Error::Status { .. } | Error::BadAnswer(_))) => {
                    return Ok(Probe::TryLegacy(error));
                }
                Err(error @ Error::Closed(_)) if !self.exchange.is_closed() => {
                    return Ok(Probe::TryLegacy(error));
                }
                Err(error) => return Err(error),
            };
            match self.best(supported(&error)) {
                Some(common) if !common.is_modern() => {
                    return Ok(Probe::TryLegacy(Error::Protocol(error)));
                }
                Some(common) if may_retry => {
                    may_retry = false;
                    version = common;
                }
                _ => return Err(self.no_common(&format!("answered: {error}"))),
            }
        }
    }

    fn discovered(&self, json: &RawJson) -> Probe {
        // Some old servers answer every unknown method with an empty result.
        let result: DiscoverResult = match tolerance::decode(json, TreeLimit::RESULT) {
            Ok(result) => result,
            Err(error) => return Probe::TryLegacy(undecodable(error)),
        };
        let names = result.supported_versions.iter().map(String::as_str);
        let Some(version) = self.best(names).filter(|version| version.is_modern()) else {
            return Probe::TryLegacy(Error::bad_answer(format!(
                "it lists {:?}",
                result.supported_versions
            )));
        };
        let info = result.meta.as_ref().and_then(|members| members.get(meta::SERVER_INFO));
        let info = info.and_then(|info| serde_json::from_value(info.clone()).ok());
        Probe::Modern(ServerFacts {
            version,
            info,
            capabilities: result.capabilities,
            instructions: result.instructions,
            result: json.clone(),
        })
    }

    fn best<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Option<ProtocolVersion> {
        names
            .into_iter()
            .filter_map(ProtocolVersion::named)
            .filter(|&known| self.versions.contains(known))
            .max()
    }

    fn no_common(&self, what: &str) -> Error {
        let description = format!(
            "this client speaks {} (see `protocol_versions`), and the server {what}",
            self.versions
        );
        Error::NoCommonVersion(description.into())
    }
}

/// The revisions that a refusal names.
fn supported(error: &ErrorObject) -> impl Iterator<Item = &str> {
    let names = error.detail("supported").and_then(|list| list.as_array());
    names.into_iter().flatten().filter_map(|name| name.as_str())
}

/// One request that comes before any handler can run.
async fn ask(
    exchange: &dyn Exchange,
    request: Request,
    version: ProtocolVersion,
) -> Result<RawJson, Error> {
    let mut hints = Hints::default();
    hints.version = Some(version);
    let mut replies = exchange.call(request, hints);
    loop {
        match replies.next().await.unwrap_or_else(|| Err(crate::send::unanswered()))? {
            Message::Response(response) => return response.outcome.map_err(Error::Protocol),
            Message::Request(request) => {
                if let Some(pong) = crate::answer::pong(&request) {
                    exchange.send(pong.into()).await?;
                }
            }
            Message::Notification(_) => {}
        }
    }
}
