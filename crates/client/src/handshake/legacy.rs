//! The requests that open a legacy session: `initialize`, and the log level.

use std::time::Duration;

use compere_transport::tolerance::{self, Quirk};
use compere_types::jsonrpc::{Params, Request};
use compere_types::methods::{Initialize, Method, SetLogLevel};
use compere_types::{
    ClientCapabilities, ErrorCode, Feature, InitializeParams, InitializeResult, LogLevel,
    ProtocolVersion, RawJson, RequestId, SetLogLevelParams, TreeLimit,
};
use tokio::sync::oneshot;

use super::{Handshake, ask, supported};
use crate::link::{Link, ServerFacts};
use crate::{Error, undecodable};

/// What the first revision was called shortly before its release.
const LAST_DRAFT: &str = "2024-10-07";
const LOG_LEVEL_WAIT: Duration = Duration::from_secs(1);

impl Handshake<'_> {
    pub(super) async fn initialize(&self, wish: ProtocolVersion) -> Result<ServerFacts, Error> {
        let capabilities = &self.settings.capabilities;
        let mut answer = self.send_initialize(0.into(), wish, capabilities.clone()).await;
        if let Err(refusal) = &answer
            && let Some(other) = self.second_wish(wish, refusal)
            && let Ok(result) = self
                .send_initialize(
                    "initialize-again".into(),
                    other,
                    capabilities_at(other, capabilities),
                )
                .await
        {
            Quirk::HandshakeRefused.report(refusal);
            answer = Ok(result);
        }
        let json = match answer {
            Err(Error::Protocol(error)) if error.code == ErrorCode::UNSUPPORTED_VERSION => {
                return Err(self.no_common(&format!("answered: {error}")));
            }
            json => json?,
        };
        let result: InitializeResult =
            tolerance::decode(&json, TreeLimit::RESULT).map_err(undecodable)?;
        let mut name = result.protocol_version.as_str();
        if name == LAST_DRAFT {
            Quirk::DraftRevision.report(&result.server_info.name);
            name = ProtocolVersion::V2024_11_05.as_str();
        }
        let version = self.best([name]).filter(|version| !version.is_modern());
        let chosen = compere_types::excerpt(&result.protocol_version);
        Ok(ServerFacts {
            version: version.ok_or_else(|| self.no_common(&format!("chose {chosen:?}")))?,
            info: Some(result.server_info),
            capabilities: result.capabilities,
            instructions: result.instructions,
            result: json.clone(),
        })
    }

    async fn send_initialize(
        &self,
        id: RequestId,
        wish: ProtocolVersion,
        capabilities: ClientCapabilities,
    ) -> Result<RawJson, Error> {
        let params = InitializeParams::new(wish.as_str(), capabilities, self.settings.info.clone());
        let request =
            Request::new(id, Initialize::NAME, Params::encode(&params).unwrap_or_default());
        ask(self.exchange, request, wish).await
    }

    /// The revision to try after `wish` got `refusal`, though a server should have offered one.
    fn second_wish(&self, wish: ProtocolVersion, refusal: &Error) -> Option<ProtocolVersion> {
        let may_be_about_capabilities = match refusal {
            Error::Protocol(error) if error.detail("supported").is_some() => {
                let older = supported(error).filter_map(ProtocolVersion::named);
                return older.filter(|it| *it < wish && self.versions.contains(*it)).max();
            }
            Error::Protocol(error) => !error.code.is_modern(),
            Error::Status { status, .. } => matches!(status, 400 | 500),
            _ => false,
        };
        // Java servers before 0.17.1 refuse a key that they do not know, such as `elicitation.form`.
        let older = wish.min(ProtocolVersion::V2025_06_18);
        let all = &self.settings.capabilities;
        let is_about_capabilities =
            may_be_about_capabilities && capabilities_at(older, all) != *all;
        // Others refuse a revision that they do not know with a plain 400.
        let is_about_revision =
            matches!(refusal, Error::Status { status: 400, .. }) && older < wish;
        (self.versions.contains(older) && (is_about_capabilities || is_about_revision))
            .then_some(older)
    }
}

/// `all`, without the keys that `version` does not have. Before those, `elicitation` meant forms.
fn capabilities_at(version: ProtocolVersion, all: &ClientCapabilities) -> ClientCapabilities {
    let mut capabilities = all.clone();
    if version.has(Feature::RichForms) {
        return capabilities;
    }
    for (name, is_declared) in
        [("elicitation", all.form_elicitation()), ("sampling", all.sampling())]
    {
        if is_declared {
            capabilities.0.insert(name.into(), serde_json::json!({}));
        } else {
            capabilities.0.shift_remove(name);
        }
    }
    capabilities
}

/// Some servers declare logging and never answer this, so connecting waits only briefly for it.
pub(super) async fn set_log_level(link: &Link, level: LogLevel) {
    let params = Params::encode(&SetLogLevelParams::new(level)).unwrap_or_default();
    let request = Request::new("set-level", SetLogLevel::NAME, params);
    let exchange = link.exchange.clone();
    let version = link.server.version;
    let (done, is_done) = oneshot::channel::<()>();
    link.spawn(async move {
        if let Err(error) = ask(&*exchange, request, version).await {
            tracing::warn!(%error, "The server did not take the log level");
        }
        drop(done);
    });
    if tokio::time::timeout(LOG_LEVEL_WAIT, is_done).await.is_err() {
        Quirk::LogLevelIgnored.report(format_args!("after {LOG_LEVEL_WAIT:?}"));
    }
}
