//! The `server.json` of the MCP Registry.

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use compere_client::Client;
use compere_types::Icon;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::settings::Settings;
use super::{identity, write};
use crate::failure::{Failure, Outcome};
use crate::install::has_secret;
use crate::target::Options;
use crate::terminal::Out;

const SCHEMA: &str = "https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json";
/// The characters in a title or a description.
const LONGEST_TEXT: usize = 100;
const LONGEST_NAME: usize = 200;
const LONGEST_ICON_URL: usize = 255;

#[derive(Args)]
#[command(group(ArgGroup::new("places").required(true).multiple(true)))]
pub(crate) struct Registry {
    /// The server's name in the registry, such as io.github.OWNER/weather
    #[arg(value_parser = registry_name)]
    name: String,
    /// Its package on npm
    #[arg(long, value_name = "PACKAGE", group = "places", value_parser = package_name)]
    npm: Option<String>,
    /// Its package on PyPI
    #[arg(long, value_name = "PACKAGE", group = "places", value_parser = package_name)]
    pypi: Option<String>,
    /// Its bundle, whose hash goes into the file
    #[arg(long, value_name = "FILE", group = "places", requires = "mcpb_url")]
    mcpb: Option<PathBuf>,
    /// Where that bundle is published: a release on GitHub or GitLab
    #[arg(long, value_name = "URL", requires = "mcpb", value_parser = release_file)]
    mcpb_url: Option<Url>,
    /// Where it runs as a service
    #[arg(long, value_name = "URL", group = "places", value_parser = https)]
    remote: Option<Url>,
    /// Its source, on GitHub or GitLab
    #[arg(long, value_name = "URL", value_parser = repository)]
    repository: Option<Value>,
    /// The file to write
    #[arg(long, value_name = "FILE", default_value = "server.json")]
    output: PathBuf,
    #[command(flatten)]
    settings: Settings,
    /// The URL of the server to ask, if it has one
    #[arg(value_name = "URL")]
    url: Option<String>,
    #[command(flatten)]
    server: Options,
}

impl Registry {
    pub(super) async fn run(self, out: Out) -> Outcome {
        let describe = async |client: &Client| write(&self.output, self.manifest(client)?, out);
        self.server.server(&mut Vec::from_iter(self.url.clone()))?.with_client(describe).await
    }

    fn manifest(&self, client: &Client) -> Outcome<Value> {
        let info = identity(client)?;
        for (what, text) in [("title", &info.title), ("description", &info.description)] {
            let length = text.as_deref().unwrap_or_default().chars().count();
            if length > LONGEST_TEXT {
                return Err(Failure::usage(format!(
                    "The server's {what} has {length} characters, and the registry takes {LONGEST_TEXT}. Shorten it."
                )));
            }
        }
        let is_linked =
            |icon: &&Icon| icon.src.starts_with("https://") && icon.src.len() <= LONGEST_ICON_URL;
        let icons: Vec<_> = info.icons.iter().flatten().filter(is_linked).collect();
        Ok(json!({
            "$schema": SCHEMA,
            "name": self.name,
            "title": info.title,
            "description": info.description,
            "version": info.version,
            "websiteUrl": info.website_url,
            "icons": icons,
            "repository": self.repository,
            "packages": self.packages(&info.version)?,
            "remotes": self.remote.as_ref().map(|url| json!([{ "type": "streamable-http", "url": url.as_str() }])),
        }))
    }

    fn packages(&self, version: &str) -> Outcome<Vec<Value>> {
        let mut variables = Vec::new();
        for setting in self.settings.all()? {
            variables.push(json!({
                "name": setting.name,
                "description": setting.description,
                "isRequired": setting.is_required,
                "isSecret": setting.is_secret,
            }));
        }
        let mut packages = Vec::new();
        for (kind, name) in [("npm", &self.npm), ("pypi", &self.pypi)] {
            if let Some(name) = name {
                packages
                    .push(json!({ "registryType": kind, "identifier": name, "version": version }));
            }
        }
        if let (Some(file), Some(url)) = (&self.mcpb, &self.mcpb_url) {
            let bundle = std::fs::read(file).map_err(|error| {
                Failure::usage(format!("Cannot read --mcpb {}: {error}", file.display()))
            })?;
            if !bundle.starts_with(b"PK") {
                return Err(Failure::usage(
                    "--mcpb is not a bundle. Give the file that `mcpb pack` made.",
                ));
            }
            let hash: String =
                Sha256::digest(bundle).iter().map(|byte| format!("{byte:02x}")).collect();
            packages.push(
                json!({ "registryType": "mcpb", "identifier": url.as_str(), "fileSha256": hash }),
            );
        }
        if packages.is_empty() && !variables.is_empty() {
            return Err(Failure::usage(
                "--setting and --secret are variables for a package, and --remote starts none. Leave them \
                 out, and have the server ask its callers to log in.",
            ));
        }
        for package in &mut packages {
            package["transport"] = json!({ "type": "stdio" });
            package["environmentVariables"] = variables.clone().into();
        }
        Ok(packages)
    }
}

fn registry_name(text: &str) -> Result<String, &'static str> {
    let is_made_of = |part: &str, marks: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    match text.split_once('/') {
        Some(("io.github.OWNER", _)) => Err("put your GitHub name in place of OWNER"),
        Some((namespace, name))
            if is_made_of(namespace, ".-")
                && is_made_of(name, "._-")
                && text.len() <= LONGEST_NAME =>
        {
            Ok(text.into())
        }
        _ => Err("write a namespace, a slash and a name, as in io.github.OWNER/weather"),
    }
}

fn package_name(text: &str) -> Result<String, &'static str> {
    let is_plain = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let is_a_name = match text.strip_prefix('@').and_then(|scoped| scoped.split_once('/')) {
        Some((scope, name)) => is_plain(scope) && is_plain(name),
        None => is_plain(text),
    };
    if is_a_name {
        Ok(text.into())
    } else {
        Err("give the published package's name, with no version or path")
    }
}

fn https(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| url.scheme() == "https")
        .ok_or("it must start with https://")?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some_and(has_secret)
    {
        return Err("it seems to hold a secret, and server.json is published");
    }
    Ok(url)
}

fn release_file(text: &str) -> Result<Url, &'static str> {
    let url = https(text)?;
    if !url.path().contains("/releases/") && !url.path().contains("/package_files/") {
        return Err("give the URL from which a release's file is downloaded");
    }
    Ok(url)
}

fn repository(text: &str) -> Result<Value, &'static str> {
    let url = https(text)?;
    let parts = url.path().trim_matches('/').split('/').count();
    match url.host_str() {
        Some("github.com") if parts == 2 => Ok(json!({ "url": url.as_str(), "source": "github" })),
        Some("gitlab.com") if parts >= 2 => Ok(json!({ "url": url.as_str(), "source": "gitlab" })),
        _ => Err(
            "give the repository's own page, as in https://github.com/OWNER/weather, or at gitlab.com",
        ),
    }
}
