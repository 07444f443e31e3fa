//! How one claim on a body ended, and the note in which that is kept for a round that is sent again.

use std::time::Duration;

use compere_seal::Binding;
use compere_types::{CallToolResult, ErrorObject, RawJson};
use serde_json::json;

use crate::core::{Core, Reply};

/// Starts each note. What an earlier release stored must load in every later one.
const FORMAT: &str = "1 ";
/// A note goes when the store says so. Its seal only has to outlast that on any replica's clock.
const SEAL_LIFE: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub(super) enum Outcome {
    /// The body never started, so another claim may be made.
    DidNotRun,
    /// The body started, and was dropped.
    Interrupted,
    TooLarge,
    Answered(Box<Result<Reply, ErrorObject>>),
}

impl Outcome {
    /// The note for the claim called `claimant`. An answer is sealed, since the store is not trusted
    /// with what only the caller may see.
    pub(super) async fn encode(self, core: &Core, claimant: &str) -> String {
        let text = match self {
            Self::DidNotRun => "did-not-run".into(),
            Self::Interrupted => "interrupted".into(),
            Self::TooLarge => "too-large".into(),
            Self::Answered(answer) => match seal(core, claimant, &answer).await {
                Some(sealed) => format!("answered {sealed}"),
                None => "too-large".into(),
            },
        };
        [FORMAT, &text].concat()
    }

    /// A note that cannot be read still shows that the body has started.
    pub(super) async fn decode(core: &Core, claimant: &str, note: &str) -> Self {
        match note.strip_prefix(FORMAT).unwrap_or_default() {
            "did-not-run" => Self::DidNotRun,
            "too-large" => Self::TooLarge,
            text => match text.strip_prefix("answered ") {
                Some(sealed) => {
                    open(core, claimant, sealed).await.map_or(Self::Interrupted, Self::Answered)
                }
                None => Self::Interrupted,
            },
        }
    }
}

/// The refusal of a round whose body has started, where its result cannot be given. Its code is not
/// the one that tells a client to try again.
pub(super) fn already_started(why: &str) -> ErrorObject {
    ErrorObject::invalid_request(format!(
        "This action has already started, and {why}. Do not repeat it: check what it has done."
    ))
    .data(json!({ "reason": "already_started" }))
}

fn binding(claimant: &str) -> Binding {
    Binding::new("outcome").request(&[claimant.as_bytes()])
}

async fn seal(core: &Core, claimant: &str, answer: &Result<Reply, ErrorObject>) -> Option<String> {
    let (kind, json) = match answer {
        Ok(Reply::Tool(result)) => ("tool", RawJson::encode(result).ok()?),
        Ok(Reply::InputRequired(asked)) => ("asked", RawJson::encode(asked).ok()?),
        Ok(Reply::Other(members)) => ("other", members.to_json()),
        Ok(_) => return None,
        Err(error) => ("error", RawJson::encode(error).ok()?),
    };
    if json.as_str().len() > core.settings.max_state_size {
        return None;
    }
    let sealer = core.sealer();
    let payload = format!("{kind} {json}");
    sealer.seal(&binding(claimant), sealer.now() + SEAL_LIFE, payload.as_bytes()).await.ok()
}

async fn open(
    core: &Core,
    claimant: &str,
    sealed: &str,
) -> Option<Box<Result<Reply, ErrorObject>>> {
    let opened = core.sealer().open(&binding(claimant), sealed).await.ok()?;
    let (kind, json) = str::from_utf8(&opened.payload).ok()?.split_once(' ')?;
    let json = RawJson::trusted(json.into());
    Some(Box::new(match kind {
        "tool" => Ok(Reply::Tool(CallToolResult::read(json.members().ok()?).ok()?)),
        "asked" => Ok(Reply::InputRequired(json.decode().ok()?)),
        "other" => Ok(Reply::Other(json.members().ok()?)),
        _ => Err(json.decode().ok()?),
    }))
}
