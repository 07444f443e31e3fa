//! What a view asks to be allowed, and the browser's policies that come of it.

use compere_types::JsonObject;
use serde::{Deserialize, Serialize};

/// The `_meta.ui` of a view.
///
/// ```
/// use compere_ext_apps::ViewMeta;
///
/// let meta: ViewMeta = serde_json::from_str(r#"{"csp":{"connectDomains":["https://example.com"]}}"#)?;
/// assert!(meta.content_security_policy().contains("connect-src https://example.com;"));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ViewMeta {
    /// The origins that it may reach. With none, it reaches nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub csp: Option<Csp>,
    /// The features of the browser that it asks for. See [`asks_for`](Self::asks_for).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permissions: Option<JsonObject>,
    /// An origin of its own that it asks for, in a form that each host lays down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// Whether it wants a border and a background. With `None`, the host chooses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefers_border: Option<bool>,
}

/// The origins that a view may reach, by what for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Csp {
    /// For `fetch` and WebSockets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connect_domains: Option<Vec<String>>,
    /// For scripts, styles, images, fonts and media.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_domains: Option<Vec<String>>,
    /// For frames within it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame_domains: Option<Vec<String>>,
    /// For its `<base>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_uri_domains: Option<Vec<String>>,
}

/// A feature of the browser that a view may ask for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permission {
    /// The camera.
    Camera,
    /// The microphone.
    Microphone,
    /// The user's position.
    Geolocation,
    /// Writing to the clipboard.
    ClipboardWrite,
}

impl Permission {
    /// Its key in `permissions`, and its name in a frame's `allow`.
    pub(crate) fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Camera => ("camera", "camera"),
            Self::Microphone => ("microphone", "microphone"),
            Self::Geolocation => ("geolocation", "geolocation"),
            Self::ClipboardWrite => ("clipboardWrite", "clipboard-write"),
        }
    }
}

impl ViewMeta {
    /// Whether the view asks for `permission`.
    pub fn asks_for(&self, permission: Permission) -> bool {
        let asked = self.permissions.as_ref().and_then(|asked| asked.get(permission.names().0));
        asked.is_some_and(|settings| settings.is_object())
    }

    /// The frame's `allow` attribute: those of `granted` that the view asks for.
    pub fn allow(&self, granted: &[Permission]) -> String {
        let asked = granted.iter().filter(|permission| self.asks_for(**permission));
        asked.map(|permission| permission.names().1).collect::<Vec<_>>().join("; ")
    }

    /// The `Content-Security-Policy` to show the view under. An entry that is not an origin is left
    /// out, so none can add a keyword or a directive, or break out of a header or an attribute.
    pub fn content_security_policy(&self) -> String {
        let none = Csp::default();
        let csp = self.csp.as_ref().unwrap_or(&none);
        let directive = |name: &str, always: &str, origins: &Option<Vec<String>>, or: &str| {
            let origins = origins.iter().flatten().map(String::as_str).filter(|it| is_origin(it));
            let sources: Vec<_> = always.split_whitespace().chain(origins).collect();
            format!("{name} {}", if sources.is_empty() { or.into() } else { sources.join(" ") })
        };
        let resources = |name, always| directive(name, always, &csp.resource_domains, "'none'");
        [
            "default-src 'none'".to_owned(),
            resources("script-src", "'self' 'unsafe-inline'"),
            resources("style-src", "'self' 'unsafe-inline'"),
            resources("img-src", "'self' data:"),
            resources("media-src", "'self' data:"),
            resources("font-src", ""),
            directive("connect-src", "", &csp.connect_domains, "'none'"),
            directive("frame-src", "", &csp.frame_domains, "'none'"),
            // These two do not fall back on `default-src`, and a form could post to any origin.
            directive("base-uri", "", &csp.base_uri_domains, "'self'"),
            "form-action 'none'".to_owned(),
        ]
        .join("; ")
    }

    /// The entries of the policy that are not origins.
    #[cfg(any(feature = "client", feature = "server"))]
    pub(crate) fn bad_origins(&self) -> impl Iterator<Item = &String> {
        let lists = self.csp.iter().flat_map(|csp| {
            [&csp.connect_domains, &csp.resource_domains, &csp.frame_domains, &csp.base_uri_domains]
        });
        lists.flatten().flatten().filter(|entry| !is_origin(entry))
    }
}

/// A web scheme and a host, which may start with `*.`, and then perhaps a port and a path.
fn is_origin(text: &str) -> bool {
    let Some(("https" | "wss" | "http" | "ws", rest)) = text.split_once("://") else {
        return false;
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (host, port) = authority.split_once(':').unwrap_or((authority, "*"));
    let is_made_of = |text: &str, more: &str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
    };
    let mut labels = host.strip_prefix("*.").unwrap_or(host).split('.');
    labels.all(|label| !label.is_empty() && is_made_of(label, "-"))
        && (port == "*" || is_made_of(port, "") && port.parse::<u16>().is_ok())
        && is_made_of(path, "/-._~%@")
}
