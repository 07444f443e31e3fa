//! Finds out which era a server is of, and introduces the client to it.
//!
//! The probe is `server/discover`. Old servers meet it with any error, with silence, or by exiting,
//! so only a modern answer counts as proof. Anything else leads to `initialize`.

use std::pin::pin;
use std::sync::Arc;

use compere_transport::{Connect, Exchange, Hints};
use compere_types::jsonrpc::{Message, Notification, Params, Request};
use compere_types::methods::{Discover, Initialize, Initialized, Method, Ping, SetLogLevel};
use compere_types::{
    DiscoverResult, Empty, ErrorCode, InitializeParams, InitializeResult, LogLevel,
    ProtocolVersion, RawJson, SetLogLevelParams, Versions, meta,
};
use futures_util::StreamExt;

use crate::builder::Settings;
use crate::link::{Link, Server, modern_meta};
use crate::{Error, undecodable};

pub(crate) async fn connect(
    connector: &dyn Connect,
    settings: &Arc<Settings>,
    versions: Versions,
    log_level: Option<LogLevel>,
) -> Result<Arc<Link>, Error> {
    let after = settings.timeouts.idle;
    let late = || Error::Timeout { after, setting: "timeout" };
    let opening = tokio::time::timeout(after, connector.connect(settings.limits));
    let mut exchange = opening.await.map_err(|_| late())??;
    let pauses = exchange.pauses();
    let connect = async {
        let mut found = Handshake { exchange: &*exchange, settings, versions }.run().await;
        if let (Err(_), true, Some(legacy)) =
            (&found, exchange.is_closed(), versions.newest_legacy())
            && versions.newest().is_modern()
            && let Ok(second) = connector.connect(settings.limits).await
        {
            // It may have been the probe that killed it.
            exchange = second;
            found = Handshake { exchange: &*exchange, settings, versions }.initialize(legacy).await;
        }
        let server = found?;
        if !server.version.is_modern() {
            exchange.send(Notification::of::<Initialized>(&Empty::new()).into()).await?;
        }
        // First, since the server may want an answer of its own before it gives any.
        let link = Link::open(exchange, settings.clone(), server).await;
        if let Some(level) = log_level.filter(|_| link.server.keeps_log_level()) {
            let params = Params::encode(&SetLogLevelParams::new(level)).unwrap_or_default();
            let request = Request::new("set-level", SetLogLevel::NAME, params);
            if let Err(error) = ask(&*link.exchange, request, link.server.version).await {
                tracing::warn!(%error, "The server did not take the log level");
            }
        }
        Ok(link)
    };
    pauses.timeout(after, connect).await.ok_or_else(late)?
}

struct Handshake<'a> {
    exchange: &'a dyn Exchange,
    settings: &'a Settings,
    versions: Versions,
}

/// What a probe showed.
enum Probe {
    Modern(Server),
    /// Not a modern server, for this reason, or one that shares only legacy revisions.
    TryLegacy(Error),
}

impl Handshake<'_> {
    async fn run(&self) -> Result<Server, Error> {
        let newest = self.versions.newest();
        if !newest.is_modern() {
            return self.initialize(newest).await;
        }
        let mut probe = pin!(self.probe(newest));
        let Some(legacy) = self.versions.newest_legacy() else {
            return match probe.await? {
                Probe::Modern(server) => Ok(server),
                Probe::TryLegacy(_) if self.exchange.is_closed() => {
                    Err(self.no_common("ended on the probe"))
                }
                Probe::TryLegacy(error) => Err(self.no_common(&format!("answered: {error}"))),
            };
        };
        let mut initialize = pin!(self.initialize(legacy));
        let pauses = self.exchange.pauses();
        let probed = match pauses.timeout(self.settings.probe_timeout, &mut probe).await {
            Some(probed) => probed,
            // It may only be slow to start, so whichever succeeds will do.
            None => tokio::select! {
                biased;
                probed = &mut probe => probed,
                initialized = &mut initialize => match initialized {
                    Err(
                        refusal @ (Error::Protocol(_)
                        | Error::NoCommonVersion(_)
                        | Error::Status { status: 400 | 404 | 405, .. }),
                    ) => {
                        let late = pauses.timeout(self.settings.probe_timeout, probe).await;
                        return match late {
                            Some(Ok(Probe::Modern(server))) => Ok(server),
                            _ => Err(refusal),
                        };
                    }
                    initialized => return initialized,
                },
            },
        };
        match probed? {
            Probe::Modern(server) => Ok(server),
            Probe::TryLegacy(_) => initialize.await,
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
                Err(error @ Error::Status { status, .. })
                    if compere_transport::__private::status_hides_era(status) =>
                {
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
            let supported =
                error.detail("supported").and_then(|list| list.as_array()).into_iter().flatten();
            match self.best(supported.filter_map(|name| name.as_str())) {
                Some(common) if !common.is_modern() => {
                    return Ok(Probe::TryLegacy(Error::Protocol(error)));
                }
                Some(common) if std::mem::take(&mut may_retry) => version = common,
                _ => return Err(self.no_common(&format!("answered: {error}"))),
            }
        }
    }

    fn discovered(&self, result: &RawJson) -> Probe {
        // Some old servers answer every unknown method with an empty result.
        let result: DiscoverResult = match result.decode() {
            Ok(result) => result,
            Err(error) => return Probe::TryLegacy(undecodable(&error)),
        };
        let names = result.supported_versions.iter().map(String::as_str);
        let Some(version) = self.best(names).filter(|version| version.is_modern()) else {
            return Probe::TryLegacy(Error::BadAnswer(format!(
                "it lists {:?}",
                result.supported_versions
            )));
        };
        let info = result.meta.as_ref().and_then(|members| members.get(meta::SERVER_INFO));
        let info = info.and_then(|info| serde_json::from_value(info.clone()).ok());
        Probe::Modern(Server {
            version,
            info,
            capabilities: result.capabilities,
            instructions: result.instructions,
        })
    }

    async fn initialize(&self, wish: ProtocolVersion) -> Result<Server, Error> {
        let Settings { capabilities, info, .. } = self.settings;
        let params = InitializeParams::new(wish.as_str(), capabilities.clone(), info.clone());
        let request =
            Request::new(0, Initialize::NAME, Params::encode(&params).unwrap_or_default());
        let result = match ask(self.exchange, request, wish).await {
            Err(Error::Protocol(error)) if error.code == ErrorCode::UNSUPPORTED_VERSION => {
                return Err(self.no_common(&format!("answered: {error}")));
            }
            result => result?.decode::<InitializeResult>().map_err(|error| undecodable(&error))?,
        };
        let version =
            self.best([result.protocol_version.as_str()]).filter(|version| !version.is_modern());
        let chosen = compere_types::excerpt(&result.protocol_version);
        Ok(Server {
            version: version.ok_or_else(|| self.no_common(&format!("chose {chosen:?}")))?,
            info: Some(result.server_info),
            capabilities: result.capabilities,
            instructions: result.instructions,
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
        Error::NoCommonVersion(format!(
            "this client speaks {} (see `protocol_versions`), and the server {what}",
            self.versions
        ))
    }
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
            Message::Request(ping) if ping.method() == Ping::NAME => {
                exchange.send(ping.answer(Ok(RawJson::empty_object())).into()).await?;
            }
            _ => {}
        }
    }
}
