//! Entries of the allowlists, and the header values that they are compared with.

/// `[scheme://]host[:port]`, where an entry's port may be `*`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Pattern {
    scheme: Option<String>,
    host: String,
    port: Port,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Port {
    None,
    Exactly(u16),
    Any,
}

impl Pattern {
    pub(crate) fn host(entry: &str) -> Option<Self> {
        Self::parse(entry).filter(|pattern| pattern.scheme.is_none())
    }

    pub(crate) fn origin(entry: &str) -> Option<Self> {
        Self::parse(entry).filter(|pattern| pattern.scheme.is_some())
    }

    fn parse(entry: &str) -> Option<Self> {
        let (scheme, host, port) = split(entry)?;
        let scheme = scheme.map(str::to_ascii_lowercase);
        Some(Self { scheme, host: host.to_ascii_lowercase(), port })
    }

    /// Whether any of `patterns` allows the header `value`.
    pub(crate) fn any_allows(patterns: &[Self], value: &str) -> bool {
        let Some((scheme, host, port)) = split(value).filter(|(.., port)| *port != Port::Any)
        else {
            return false;
        };
        patterns.iter().any(|pattern| {
            pattern.host.eq_ignore_ascii_case(host)
                && (pattern.port == port || pattern.port == Port::Any)
                && match (&pattern.scheme, scheme) {
                    (Some(allowed), Some(scheme)) => allowed.eq_ignore_ascii_case(scheme),
                    (allowed, scheme) => allowed.is_none() && scheme.is_none(),
                }
        })
    }
}

fn split(text: &str) -> Option<(Option<&str>, &str, Port)> {
    let (scheme, authority) = match text.split_once('/') {
        Some((scheme, rest)) => (Some(scheme.strip_suffix(':')?), rest.strip_prefix('/')?),
        None => (None, text),
    };
    let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
        None => (authority, Port::None),
        Some((host, "*")) => (host, Port::Any),
        Some((_, port)) if port.starts_with('+') => return None,
        Some((host, port)) => (host, Port::Exactly(port.parse().ok()?)),
    };
    let is_host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => {
            !host.is_empty()
                && host.bytes().all(|c| c.is_ascii_alphanumeric() || b"-._".contains(&c))
        }
    };
    is_host.then_some((scheme, host, port))
}
