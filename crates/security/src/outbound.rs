//! Which URLs a client may visit on a server's word.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use http::Uri;
use ip_network::{Ipv4Network, Ipv6Network};

/// Keeps a server from pointing its client at the client's own network.
///
/// A URL must be https, and no nearer to the client than the server itself is. Link-local
/// addresses, where clouds keep their credentials, are never allowed. Check the URL first, and then
/// each address that its host resolves to, at the moment of connecting.
///
/// ```
/// use compere_security::UrlPolicy;
///
/// let policy = UrlPolicy::public();
/// assert!(policy.check_url("https://login.example.com/token").is_ok());
/// assert!(policy.check_url("http://login.example.com/token").is_err());
/// assert!(policy.check_address("login.example.com", [10, 0, 0, 1].into()).is_err());
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UrlPolicy {
    nearest: Zone,
    hosts: Vec<String>,
    allows_http: bool,
}

/// From far to near.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Zone {
    Public,
    Private,
    Loopback,
}

/// Why a URL may not be visited.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Blocked {
    /// It is not a whole URL, or has a user name in it.
    #[error("it is not a plain, whole URL")]
    Malformed,
    /// Its scheme is not allowed.
    #[error("it is not https")]
    NotHttps,
    /// It is nearer to the client than the policy allows.
    #[error("{0} is an internal address. If it is yours, name its host in `UrlPolicy::allow_host`")]
    Internal(IpAddr),
    /// It is link-local, multicast, or otherwise no place for a web server.
    #[error("{0} is a reserved address")]
    Reserved(IpAddr),
}

impl UrlPolicy {
    /// Allows only https on the public internet.
    pub fn public() -> Self {
        Self { nearest: Zone::Public, hosts: Vec::new(), allows_http: false }
    }

    /// The policy for a server at `address`. One on a private network may also name private
    /// addresses, and one on this machine may name this machine too, even with http.
    pub fn for_server_at(address: IpAddr) -> Self {
        Self { nearest: zone(address).unwrap_or(Zone::Public), ..Self::public() }
    }

    /// Lets `host`, such as `sso.corp.example`, be on a private network or on this machine.
    #[must_use]
    pub fn allow_host(mut self, host: &str) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Allows http anywhere. Whoever is on the path can then read codes, tokens and secrets.
    #[must_use]
    pub fn dangerously_allow_http(self) -> Self {
        Self { allows_http: true, ..self }
    }

    /// Checks what can be seen without resolving the host. Pass the URL as the HTTP client has
    /// normalised it, so that both read the same host in it.
    pub fn check_url(&self, url: &str) -> Result<(), Blocked> {
        let uri = url.parse::<Uri>().map_err(|_| Blocked::Malformed)?;
        let authority = uri.authority().filter(|authority| !authority.as_str().contains('@'));
        let host = authority.ok_or(Blocked::Malformed)?.host();
        let is_secure = match uri.scheme_str() {
            Some("https") => true,
            Some("http") => self.allows_http || is_loopback_host(host),
            _ => false,
        };
        if !is_secure {
            return Err(Blocked::NotHttps);
        }
        literal_address(host).map_or(Ok(()), |address| self.check_address(host, address))
    }

    /// Checks one address that `host` resolves to.
    pub fn check_address(&self, host: &str, address: IpAddr) -> Result<(), Blocked> {
        let zone = zone(address).ok_or(Blocked::Reserved(address))?;
        if zone <= self.nearest || self.hosts.iter().any(|it| it.eq_ignore_ascii_case(host)) {
            return Ok(());
        }
        Err(Blocked::Internal(address))
    }
}

/// Whether the host of a URL is this machine, by its very name.
pub fn is_loopback_host(host: &str) -> bool {
    literal_address(host).is_some_and(|address| address.to_canonical().is_loopback())
}

/// The address that the host of a URL spells out, if it is an address or `localhost`.
pub fn literal_address(host: &str) -> Option<IpAddr> {
    if host.eq_ignore_ascii_case("localhost") {
        return Some(Ipv4Addr::LOCALHOST.into());
    }
    host.trim_matches(['[', ']']).parse().ok()
}

/// Instance metadata that some clouds serve outside the link-local range.
const CLOUD_METADATA: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
];

fn zone(address: IpAddr) -> Option<Zone> {
    let inner = |high: u16, low: u16| {
        zone(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
    };
    match address.to_canonical() {
        address if address.is_loopback() => Some(Zone::Loopback),
        address if address.is_multicast() || CLOUD_METADATA.contains(&address) => None,
        IpAddr::V4(address) => match Ipv4Network::from(address) {
            it if it.is_global() => Some(Zone::Public),
            // VPNs and local proxies hand out the last two ranges.
            it if it.is_private() || it.is_shared_address_space() || it.is_benchmarking() => {
                Some(Zone::Private)
            }
            _ => None,
        },
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 lead to the IPv4 address inside them.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => inner(high, low),
            _ if address.is_unique_local() => Some(Zone::Private),
            [0x2000..0x4000, ..] if Ipv6Network::from(address).is_global() => Some(Zone::Public),
            _ => None,
        },
    }
}
