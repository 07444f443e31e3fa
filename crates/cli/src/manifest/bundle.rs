//! The folder of an MCPB bundle, at version 0.3 of its manifest.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use compere_client::Client;
use serde_json::{Map, Value, json};

use super::settings::Settings;
use super::{identity, write};
use crate::failure::{Failure, Outcome};
use crate::target::Options;
use crate::terminal::{Out, warn};

/// Some hosts unpack a bundle without its permissions. The path is `$0`, so no shell reads it as code.
const START_ON_UNIX: &str = r#"[ -x "$0" ] || chmod +x "$0"; exec "$0""#;

#[derive(Args)]
#[command(group(ArgGroup::new("programs").required(true).multiple(true)))]
pub(crate) struct Bundle {
    /// The folder to fill
    folder: PathBuf,
    /// Who publishes the server
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    author: String,
    /// The server's program for macOS
    #[arg(long, value_name = "FILE", group = "programs")]
    macos: Option<PathBuf>,
    /// The same for Windows
    #[arg(long, value_name = "FILE", group = "programs")]
    windows: Option<PathBuf>,
    /// The same for Linux
    #[arg(long, value_name = "FILE", group = "programs")]
    linux: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    server: Options,
}

/// What a bundle must know of one system.
struct System {
    flag: &'static str,
    /// Its name in a manifest.
    platform: &'static str,
    /// Where its program is in the bundle.
    entry: &'static str,
    /// The bytes that its programs can start with.
    marks: &'static [&'static [u8]],
}

const MACOS: System = System {
    flag: "--macos",
    platform: "darwin",
    entry: "server/macos",
    marks: &[b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"],
};
const WINDOWS: System =
    System { flag: "--windows", platform: "win32", entry: "server/windows.exe", marks: &[b"MZ"] };
const LINUX: System =
    System { flag: "--linux", platform: "linux", entry: "server/linux", marks: &[b"\x7fELF"] };

impl Bundle {
    pub(super) async fn run(self, out: Out) -> Outcome {
        let mut programs = Vec::new();
        for (system, file) in
            [(&MACOS, &self.macos), (&WINDOWS, &self.windows), (&LINUX, &self.linux)]
        {
            if let Some(file) = file {
                programs.push((system, system.read_program(file)?));
            }
        }
        let systems: Vec<_> = programs.iter().map(|(system, _)| *system).collect();
        let fill = async |client: &Client| {
            let manifest = self.manifest(client, &systems).await?;
            self.copy(&programs).map_err(|error| {
                Failure::usage(format!("Cannot fill {}: {error}", self.folder.display()))
            })?;
            self.warn_of_other_files();
            write(&self.folder.join("manifest.json"), manifest, out)
        };
        self.server.server(&mut Vec::new())?.with_client(fill).await
    }

    async fn manifest(&self, client: &Client, systems: &[&System]) -> Outcome<Value> {
        let info = identity(client)?;
        let offers = client.server_capabilities();
        let mut tools = Vec::new();
        if offers.tools() {
            for tool in client.list_tools().await? {
                tools.push(json!({ "name": tool.name, "description": tool.description }));
            }
        }
        let mut variables = Map::new();
        let mut questions = Map::new();
        for setting in self.settings.all()? {
            let key = setting.name.to_ascii_lowercase();
            variables.insert(setting.name.into(), format!("${{user_config.{key}}}").into());
            let question = json!({
                "type": "string",
                "title": setting.name,
                "description": setting.description,
                "sensitive": setting.is_secret,
                "required": setting.is_required,
                // With no default, the server would be given the reference itself.
                "default": (!setting.is_required).then_some(""),
            });
            questions.insert(key, question);
        }
        let mut start = systems[0].command();
        start["env"] = variables.into();
        for system in &systems[1..] {
            start["platform_overrides"][system.platform] = system.command();
        }
        let platforms: Vec<_> = systems.iter().map(|system| system.platform).collect();
        Ok(json!({
            "manifest_version": "0.3",
            "name": info.name,
            "display_name": info.title,
            "version": info.version,
            "description": info.description,
            "author": { "name": self.author },
            "homepage": info.website_url,
            "server": { "type": "binary", "entry_point": systems[0].entry, "mcp_config": start },
            "tools": tools,
            // A manifest wants the text of each prompt that it lists, which a server makes on demand.
            "prompts_generated": offers.prompts(),
            "compatibility": { "platforms": platforms },
            "user_config": questions,
        }))
    }

    fn warn_of_other_files(&self) {
        let own = ["manifest.json", MACOS.entry, WINDOWS.entry, LINUX.entry]
            .map(|it| self.folder.join(it));
        let files = walkdir::WalkDir::new(&self.folder).into_iter().flatten();
        let mut others = files
            .filter(|file| !file.file_type().is_dir() && !own.iter().any(|it| it == file.path()));
        if let Some(first) = others.next() {
            let first = first.path().display();
            warn(&format!(
                "`mcpb pack` will also publish the other files in that folder, such as {first}."
            ));
        }
    }

    fn copy(&self, programs: &[(&System, Vec<u8>)]) -> std::io::Result<()> {
        fs::create_dir_all(self.folder.join("server"))?;
        for system in [MACOS, WINDOWS, LINUX] {
            let file = self.folder.join(system.entry);
            match programs.iter().find(|(own, _)| own.flag == system.flag) {
                Some((_, program)) => fs::write(file, program)?,
                None if file.exists() => fs::remove_file(file)?,
                None => {}
            }
        }
        Ok(())
    }
}

impl System {
    fn read_program(&self, file: &Path) -> Outcome<Vec<u8>> {
        let about = format!("{} {}", self.flag, file.display());
        let program = fs::read(file)
            .map_err(|error| Failure::usage(format!("Cannot read {about}: {error}")))?;
        if !self.marks.iter().any(|mark| program.starts_with(mark)) {
            return Err(Failure::usage(format!(
                "{about} is not a program for that system. Give the built program, and not an archive."
            )));
        }
        Ok(program)
    }

    fn command(&self) -> Value {
        let program = format!("${{__dirname}}/{}", self.entry);
        if self.platform == WINDOWS.platform {
            return json!({ "command": program, "args": [] });
        }
        json!({ "command": "/bin/sh", "args": ["-c", START_ON_UNIX, program] })
    }
}
