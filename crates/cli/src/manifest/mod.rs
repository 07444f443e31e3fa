//! `manifest`: the files that publishing needs, made from what a running server says of itself.

mod bundle;
mod registry;
mod settings;

use std::path::Path;

use clap::Subcommand;
use compere_client::Client;
use compere_types::Implementation;
use serde_json::{Value, json};

use crate::failure::{Failure, Outcome};
use crate::terminal::Out;

#[derive(Subcommand)]
pub(crate) enum Manifest {
    /// Fill a folder with programs and a manifest.json, for `mcpb pack`
    #[command(after_help = "Example:
  compere manifest mcpb bundle --author OWNER --linux target/release/weather -- target/release/weather")]
    Mcpb(Box<bundle::Bundle>),
    /// Write a server.json for the MCP Registry
    #[command(after_help = "Example:
  compere manifest registry io.github.OWNER/weather --npm weather --pypi weather -- target/release/weather")]
    Registry(Box<registry::Registry>),
}

impl Manifest {
    pub(crate) async fn run(self, out: Out) -> Outcome {
        match self {
            Self::Mcpb(bundle) => bundle.run(out).await,
            Self::Registry(registry) => registry.run(out).await,
        }
    }
}

/// Who the server says it is. Both manifests need a version and a description.
fn identity(client: &Client) -> Outcome<Implementation> {
    let Some(info) = client.server_info().filter(|info| !info.version.is_empty()) else {
        return Err(Failure::usage("The server gives no name and version. Have it give both."));
    };
    if info.description.as_ref().is_none_or(|text| text.trim().is_empty()) {
        return Err(Failure::usage(
            "The server has no description. Give it one, with `description` on its builder.",
        ));
    }
    Ok(info)
}

/// Writes `manifest` without the members that are `null`, which its readers refuse.
fn write(path: &Path, mut manifest: Value, out: Out) -> Outcome {
    remove_unset(&mut manifest);
    let file = path.display().to_string();
    std::fs::write(path, format!("{manifest:#}\n"))
        .map_err(|error| Failure::usage(format!("Cannot write {file}: {error}")))?;
    out.show(&json!({ "file": file }), &format!("Wrote {file}."))
}

fn remove_unset(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(remove_unset);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_unset),
        _ => {}
    }
}
