//! The hosts that `install` knows: where each keeps its file, and what that looks like.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use etcetera::BaseStrategy;
use etcetera::base_strategy::{choose_base_strategy, choose_native_strategy};

use crate::failure::{Failure, Outcome};

const DESKTOP_FILE: &str = "claude_desktop_config.json";
/// The folders in which hosts keep their settings, in the home folder or in a project.
const FOLDERS: [(&str, Host); 6] = [
    (".vscode", Host::Vscode),
    (".cursor", Host::Cursor),
    (".gemini", Host::Gemini),
    (".zed", Host::Zed),
    (".codex", Host::Codex),
    (".devin", Host::Windsurf),
];

#[derive(ValueEnum, Clone, Copy, PartialEq)]
pub(super) enum Host {
    /// claude_desktop_config.json, in the user's settings
    ClaudeDesktop,
    /// .mcp.json, in this folder
    ClaudeCode,
    /// .codex/config.toml, in the home folder
    Codex,
    /// .cursor/mcp.json, in the home folder
    Cursor,
    /// .gemini/settings.json, in the home folder
    #[value(alias = "gemini-cli")]
    Gemini,
    /// .vscode/mcp.json, in this folder
    Vscode,
    /// mcp_config.json, in the user's settings
    Windsurf,
    /// zed/settings.json, in the user's settings
    Zed,
    /// Whichever host reads a file of `mcpServers` that has no name of its own.
    #[value(skip)]
    Unknown,
}

impl Host {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Codex => "Codex",
            Self::Cursor => "Cursor",
            Self::Gemini => "Gemini CLI",
            Self::Vscode => "VS Code",
            Self::Windsurf => "Windsurf",
            Self::Zed => "Zed",
            Self::Unknown => "this kind of file",
        }
    }

    /// The key that its servers are under.
    pub(super) fn section(self) -> &'static str {
        match self {
            Self::Codex => "mcp_servers",
            Self::Vscode => "servers",
            Self::Zed => "context_servers",
            _ => "mcpServers",
        }
    }

    /// Whether the file at `path` also holds settings that have nothing to do with servers.
    pub(super) fn shares(self, path: &Path) -> bool {
        match self {
            Self::ClaudeDesktop => path.ends_with(DESKTOP_FILE),
            Self::ClaudeCode => path.ends_with(".claude.json"),
            Self::Gemini | Self::Zed => path.ends_with("settings.json"),
            Self::Codex => path.ends_with("config.toml"),
            _ => false,
        }
    }

    /// How its file refers to an environment variable inside a string, if it can.
    pub(super) fn reference(self, variable: &str) -> Option<String> {
        match self {
            Self::ClaudeCode | Self::Gemini | Self::Unknown => Some(format!("${{{variable}}}")),
            Self::Cursor | Self::Vscode | Self::Windsurf => Some(format!("${{env:{variable}}}")),
            Self::ClaudeDesktop | Self::Codex | Self::Zed => None,
        }
    }

    /// The host that a file's name, or its folder's, gives away.
    pub(super) fn of_path(path: &Path) -> Option<Self> {
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            return Some(Self::Codex);
        }
        match path.file_name()?.to_str()? {
            DESKTOP_FILE => Some(Self::ClaudeDesktop),
            ".mcp.json" | ".claude.json" => Some(Self::ClaudeCode),
            "mcp_config.json" => Some(Self::Windsurf),
            _ if path.ends_with("zed/settings.json") || path.ends_with("Zed/settings.json") => {
                Some(Self::Zed)
            }
            _ => folder_of_settings(path).map(|(_, host)| host),
        }
    }

    pub(super) fn usual_file(self) -> Outcome<PathBuf> {
        // This one has `~/.config` on macOS too, where the native one has "Application Support".
        let folders = choose_base_strategy().map_err(Failure::usage)?;
        let home = folders.home_dir();
        let moved =
            |variable| std::env::var_os(variable).filter(|it| !it.is_empty()).map(PathBuf::from);
        Ok(match self {
            Self::ClaudeDesktop => {
                let native = choose_native_strategy().map_err(Failure::usage)?;
                let is_mac = cfg!(target_os = "macos");
                let settings = if is_mac { native.data_dir() } else { native.config_dir() };
                desktop_file(&settings, moved("LOCALAPPDATA").as_deref())
            }
            Self::ClaudeCode | Self::Unknown => ".mcp.json".into(),
            Self::Codex => moved("CODEX_HOME").unwrap_or(home.join(".codex")).join("config.toml"),
            Self::Cursor => home.join(".cursor").join("mcp.json"),
            Self::Gemini => moved("GEMINI_CLI_HOME")
                .unwrap_or(home.into())
                .join(".gemini")
                .join("settings.json"),
            Self::Vscode => Path::new(".vscode").join("mcp.json"),
            Self::Windsurf => {
                // Releases that go by the name Devin have moved the file.
                let newer = folders.config_dir().join("devin").join("mcp_config.json");
                if newer.exists() {
                    newer
                } else {
                    home.join(".codeium").join("windsurf").join("mcp_config.json")
                }
            }
            Self::Zed if cfg!(target_os = "macos") => home.join(".config/zed/settings.json"),
            Self::Zed if cfg!(windows) => folders.config_dir().join("Zed").join("settings.json"),
            Self::Zed => folders.config_dir().join("zed").join("settings.json"),
        })
    }
}

/// Whether `path` is a file that a host reads for one project.
pub(super) fn is_of_a_project(path: &Path) -> bool {
    let is_users_own = |folder: &Path| {
        ["HOME", "USERPROFILE", "GEMINI_CLI_HOME"]
            .iter()
            .filter_map(std::env::var_os)
            .any(|home| folder.parent() == Some(Path::new(&home)))
            || std::env::var_os("CODEX_HOME").is_some_and(|own| folder == own)
    };
    match folder_of_settings(path) {
        // In the home folder, this one is still that of a workspace.
        Some((_, Host::Vscode)) => true,
        Some((folder, _)) => !is_users_own(folder),
        None => path.ends_with(".mcp.json"),
    }
}

fn folder_of_settings(path: &Path) -> Option<(&Path, Host)> {
    let folder = path.parent()?;
    FOLDERS.iter().find(|(name, _)| folder.ends_with(name)).map(|(_, host)| (folder, *host))
}

/// On Windows the packaged app is given a private copy of `%APPDATA%`, and reads the usual file only
/// while that copy has none.
fn desktop_file(settings: &Path, local_app_data: Option<&Path>) -> PathBuf {
    let usual = settings.join("Claude").join(DESKTOP_FILE);
    let packages = local_app_data.and_then(|folder| folder.join("Packages").read_dir().ok());
    let mut packages = packages.into_iter().flatten().flatten();
    let Some(package) = packages.find(|it| it.file_name().to_string_lossy().starts_with("Claude_"))
    else {
        return usual;
    };
    let private =
        package.path().join("LocalCache").join("Roaming").join("Claude").join(DESKTOP_FILE);
    if usual.exists() && !private.exists() { usual } else { private }
}
