//! Keeps secrets out of files that people commit, and out of command lines. No message here quotes a value.

use compere_host::ServerEntry;
use serde_json::{Map, Value};
use url::Url;

use crate::target::Setting;

/// Parts of a name that mark its value as a secret.
const SECRET_WORDS: [&str; 13] = [
    "auth", "cookie", "cred", "dsn", "key", "pass", "pat", "pin", "pw", "pwd", "secret", "sig",
    "token",
];
/// Keys are longer than this, and settings such as `debug` or `eu-west-1` are not.
const LONGEST_PLAIN_WORD: usize = 15;
/// In an argument or a URL, which also hold the names of packages and hosts.
const SHORTEST_KEY: usize = 20;

/// What a file gets for a variable or a header.
pub(super) enum Text {
    Literal(String),
    /// The host puts the variable's value after the prefix.
    Reference {
        prefix: String,
        variable: String,
    },
}

/// The rules for one server in one file.
pub(super) struct Secrets<'a> {
    server: &'a str,
    is_committed: bool,
    /// The names that `--plain` vouches for.
    plain: &'a [String],
}

impl<'a> Secrets<'a> {
    pub(super) fn new(server: &'a str, is_committed: bool, plain: &'a [String]) -> Self {
        Self { server, is_committed, plain }
    }

    pub(super) fn for_variable(&self, name: &str, setting: Setting) -> Result<Text, String> {
        self.text(name, setting, |_| Text::Reference {
            prefix: String::new(),
            variable: name.into(),
        })
    }

    pub(super) fn for_header(&self, name: &str, setting: Setting) -> Result<Text, String> {
        self.text(name, setting, |value| {
            let (prefix, ending) =
                if value.starts_with("Bearer ") { ("Bearer ", "token") } else { ("", name) };
            Text::Reference { prefix: prefix.into(), variable: self.variable_for(ending) }
        })
    }

    /// For the variable from which a bridge reads the whole of a header.
    pub(super) fn for_bridged_header(&self, name: &str, setting: Setting) -> Result<Text, String> {
        let variable = self.variable_for(name);
        self.text(name, setting, |_| Text::Reference { prefix: String::new(), variable })
    }

    /// Such as `WEATHER_X_API_KEY`.
    pub(super) fn variable_for(&self, header: &str) -> String {
        let name = format!("{}_{header}", self.server).to_ascii_uppercase();
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if name.starts_with(|c: char| c.is_ascii_digit()) { format!("MCP_{name}") } else { name }
    }

    /// `becomes_an_argument` is for a URL that a bridge is started with.
    pub(super) fn admit_url(&self, url: &str, becomes_an_argument: bool) -> Result<(), String> {
        if (self.is_committed || becomes_an_argument) && !self.is_plain("url") && has_secret(url) {
            let harm = if self.is_committed {
                "people commit this file"
            } else {
                "a command line is public"
            };
            return Err(format!(
                "the URL seems to hold a secret, and {harm}. Send that with --header, or pass --plain url"
            ));
        }
        Ok(())
    }

    pub(super) fn admit_arguments(&self, arguments: &[String]) -> Result<(), String> {
        if self.is_committed && !self.is_plain("args") && !secret_places(arguments).is_empty() {
            return Err(
                "an argument seems to hold a secret, and people commit this file. Give that \
                        with --env, or pass --plain args"
                    .into(),
            );
        }
        Ok(())
    }

    pub(super) fn admit_copy_of(&self, entry: &ServerEntry) -> Result<(), String> {
        if entry.is_restricted() {
            return Err("the copy would lose the entry's list of tools. Copy it by hand".into());
        }
        let is_vouched_for = self.is_plain("args") || self.is_plain("url");
        if self.is_committed && entry.has_variable_in_address() && !is_vouched_for {
            return Err(
                "the value of a variable in the entry's command or URL would be written, and \
                        people commit this file. If it is no secret, pass --plain args"
                    .into(),
            );
        }
        Ok(())
    }

    fn is_plain(&self, name: &str) -> bool {
        self.plain.iter().any(|plain| plain.eq_ignore_ascii_case(name))
    }

    fn text(
        &self,
        name: &str,
        setting: Setting,
        in_its_place: impl FnOnce(&str) -> Text,
    ) -> Result<Text, String> {
        let must_hide = self.is_committed && !self.is_plain(name);
        match setting {
            Setting::InVariable(variable) if must_hide => {
                // A value that the shell has put here by mistake must not be written as a name.
                if !is_variable_name(&variable) {
                    return Err("--env and --header-env take the name of a variable".into());
                }
                Ok(Text::Reference { prefix: String::new(), variable })
            }
            Setting::InVariable(_) => match setting.read() {
                Ok(value) => Ok(Text::Literal(value)),
                Err(_) => Err("an --env or a --header-env names a variable that is not set".into()),
            },
            Setting::Given(value) => Ok(match typed_reference(&value) {
                Some(reference) => reference,
                None if must_hide && !is_harmless(name, &value) => in_its_place(&value),
                None => Text::Literal(value),
            }),
        }
    }
}

/// `members`, with nothing in them that could be a secret, for printing.
pub(super) fn masked(members: &Map<String, Value>) -> Value {
    const MASK: &str = "(hidden)";
    let mut members = members.clone();
    for (key, member) in &mut members {
        match member {
            Value::Object(pairs) if key != "env_http_headers" => {
                for (name, value) in pairs {
                    if !is_harmless(name, value.as_str().unwrap_or_default()) {
                        *value = MASK.into();
                    }
                }
            }
            Value::Array(items) => {
                let words =
                    Vec::from_iter(items.iter().filter_map(Value::as_str).map(String::from));
                for place in secret_places(&words) {
                    items[place] = MASK.into();
                }
            }
            Value::String(text) if has_secret(text) => *member = MASK.into(),
            _ => {}
        }
    }
    members.into()
}

/// `${NAME}` or `${env:NAME}`, perhaps after `Bearer `.
fn typed_reference(value: &str) -> Option<Text> {
    let (prefix, name) = whole_variable(value)?;
    let name = name.strip_prefix("env:").unwrap_or(name);
    // Those of a host's own, such as `workspaceFolder`, start in lower case.
    let is_of_the_environment = is_variable_name(name) && !name.starts_with(char::is_lowercase);
    is_of_the_environment.then(|| Text::Reference { prefix: prefix.into(), variable: name.into() })
}

fn whole_variable(value: &str) -> Option<(&str, &str)> {
    let (prefix, inside) = value.strip_suffix('}')?.split_once("${")?;
    let is_a_scheme =
        prefix.strip_suffix(' ').is_some_and(|word| word.chars().all(char::is_alphabetic));
    (prefix.is_empty() || is_a_scheme).then_some((prefix, inside))
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether a value is plainly a setting. Anything else counts as a secret.
fn is_harmless(name: &str, value: &str) -> bool {
    if value.is_empty() || whole_variable(value).is_some() {
        return true;
    }
    let is_short = |word: &str| word.len() <= LONGEST_PLAIN_WORD;
    let is_separator = |c: char| "/\\:.".contains(c);
    let is_a_place = value.contains(['/', '\\']) && value.split(is_separator).all(is_short);
    let has_only_plain_marks =
        value.chars().all(|c| c.is_alphanumeric() || "/\\:.,-_~${} ".contains(c));
    !is_secret_name(name) && has_only_plain_marks && (is_short(value) || is_a_place)
}

pub(crate) fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    // The shortest are parts of plain words, such as `path` and `ping`.
    let marks = |word: &str, secret: &&str| match *secret {
        "pat" | "pin" | "pw" => word == *secret,
        _ => word.contains(secret),
    };
    words.any(|word| SECRET_WORDS.iter().any(|secret| marks(word, secret)))
}

/// Whether `text`, an argument or a URL, has a password, a setting such as `token=…`, or a word that
/// looks like a key.
pub(crate) fn has_secret(text: &str) -> bool {
    let is_secret_setting = |part: &str| {
        let setting = part.split_once('=').or(part.split_once(':'));
        setting
            .is_some_and(|(name, value)| !name.contains('/') && is_secret_value(name, value.trim()))
    };
    let is_a_file = text.starts_with(['/', '.', '~']) || text.contains('\\');
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_');
    Url::parse(text).is_ok_and(|url| url.password().is_some_and(|it| !it.starts_with('$')))
        || text.split([';', '&', '?', ' ']).chain([text]).any(is_secret_setting)
        || !is_a_file && words.any(looks_like_a_key)
}

/// Names are made of short words, and keys are not.
fn looks_like_a_key(word: &str) -> bool {
    let is_hexadecimal =
        word.len() >= 32 && word.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let is_random =
        |part: &str| part.len() >= SHORTEST_KEY && part.contains(|c: char| c.is_ascii_digit());
    is_hexadecimal || word.split(['-', '_']).any(is_random)
}

fn is_secret_value(name: &str, value: &str) -> bool {
    let is_a_count = name.to_ascii_lowercase().ends_with("tokens") && value.parse::<u32>().is_ok();
    let is_elsewhere = value.starts_with(['-', '.', '/', '~', '$']) || value.contains("${");
    is_secret_name(name) && !value.is_empty() && !is_a_count && !is_elsewhere
}

/// The places of the arguments that have a secret, or that follow a flag such as `--api-key`.
fn secret_places(arguments: &[String]) -> Vec<usize> {
    let is_secret = |&place: &usize| {
        let word = &arguments[place];
        let flag = arguments[..place].last().filter(|it| it.starts_with("--") && !it.contains('='));
        has_secret(word) || flag.is_some_and(|flag| is_secret_value(flag, word))
    };
    (0..arguments.len()).filter(is_secret).collect()
}

#[cfg(test)]
mod tests {
    use super::secret_places;

    fn has_one(line: &str) -> bool {
        !secret_places(&Vec::from_iter(line.split('|').map(String::from))).is_empty()
    }

    #[test]
    fn secrets_in_arguments_are_told_from_settings() {
        for line in [
            "Server=x;User Id=sa;Password=hunter2",
            "jdbc:sqlserver://h;user=sa;password=hunter2",
            "host=h user=u password=hunter2",
            "ghp_abcdefghijklmnopqrstuvwxyz0123456789",
            "https://example.com/s/ZjQ5YTk3ZDItNjM4ZC00MzA0/mcp",
            "https://example.com/6f1c2a9e-1b7d-4c1e-9a53-0d2f6b7c8e90/mcp",
            "--header|Authorization: Bearer hunter2",
            "--api-key|hunter2",
        ] {
            assert!(has_one(line), "{line}");
        }
        for line in [
            "-y|@modelcontextprotocol/server-sequential-thinking@2026.8.31",
            "--max-tokens|100",
            "--key-file|./key.pem|--token=${TOKEN}",
            "https://auth.example.com:8443/mcp?team=blue",
            "/tmp/build-6f1c2a9e1b7d4c1e9a530d2f/server.js",
        ] {
            assert!(!has_one(line), "{line}");
        }
    }
}
