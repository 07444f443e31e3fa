//! The settings that every pool of HTTP connections in the SDK starts from.

use std::time::Duration;

use compere_security::__private::is_loopback_host;
use reqwest::{ClientBuilder, Url};

/// Starts to build a client for requests to the origin of `url`.
pub fn client_builder(url: &Url) -> ClientBuilder {
    let mut builder = ClientBuilder::new()
        .tls_backend_rustls()
        .user_agent(concat!("compere/", env!("CARGO_PKG_VERSION")))
        // Shorter than servers wait, so that a request which cannot be repeated is not sent down a
        // connection as it closes.
        .pool_idle_timeout(Duration::from_secs(4));
    if url.scheme() == "http" {
        // Plain http must work on a machine that has no certificates.
        builder = builder.tls_certs_only([]);
    }
    if url.host_str().is_some_and(is_loopback_host) {
        builder = builder.no_proxy();
    }
    builder
}
