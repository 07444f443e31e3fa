//! Which URLs a client visits on a server's word. Every name here resolves to a mock on loopback.

use std::net::{IpAddr, SocketAddr};

use compere::Client;
use compere::auth::reqwest::dns::{Name, Resolve, Resolving};
use compere::auth::{Credentials, OAuth, UrlPolicy};
use compere::client::HttpTransport;
use serde_json::json;

use crate::discovery::naming;
use crate::pages::documented;
use crate::provider::Provider;
use crate::support::*;

struct AllIsLoopback;

impl Resolve for AllIsLoopback {
    fn resolve(&self, _: Name) -> Resolving {
        Box::pin(async { Ok(Box::new([SocketAddr::from(([127, 0, 0, 1], 0))].into_iter()) as _) })
    }
}

/// A client that treats its server as a public one, though the mocks speak only http.
fn wary(oauth: OAuth, allowed: &str) -> OAuth {
    let policy = UrlPolicy::public().dangerously_allow_http().allow_host(allowed);
    oauth.url_policy(policy).resolver(AllIsLoopback).configure_http(|builder| builder.no_proxy())
}

fn named(provider: &Provider, host: &str) -> String {
    provider.issuer.replace("127.0.0.1", host)
}

#[test]
fn a_server_may_name_nothing_nearer_than_itself() {
    let address = |text: &str| text.parse::<IpAddr>().unwrap();
    let policies = ["93.184.216.34", "10.0.0.1", "127.0.0.1"]
        .map(|server| UrlPolicy::for_server_at(address(server)));
    for (addresses, allowed) in [
        ("93.184.216.34 2606:2800::1 64:ff9b::5db8:d822", [true, true, true]),
        ("10.1.2.3 172.16.0.1 192.168.0.1 100.64.0.1 fd12::1", [false, true, true]),
        ("::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::1", [false, true, true]),
        ("127.0.0.1 127.8.8.8 ::1 ::ffff:127.0.0.1", [false, false, true]),
        ("169.254.0.1 ::ffff:169.254.0.1 fe80::1 0.0.0.0 :: ::a00:1", [false, false, false]),
        ("224.0.0.1 ff0e::1 255.255.255.255 192.0.2.1 2001:db8::1", [false, false, false]),
    ] {
        for text in addresses.split(' ') {
            let verdicts = policies
                .each_ref()
                .map(|policy| policy.check_address("host", address(text)).is_ok());
            assert_eq!(verdicts, allowed, "{text}");
        }
    }
    assert!(
        UrlPolicy::public()
            .allow_host("host")
            .check_address("host", address("169.254.0.1"))
            .is_err()
    );
}

#[tokio::test]
async fn an_internal_provider_is_not_visited_however_it_is_written() {
    let provider = Provider::start().await;
    for host in ["login.test", "127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:7f00:1]"]
    {
        let (_server, url) = naming(&named(&provider, host), json!({})).await;
        documented(
            "Refused to visit …: … is an internal address…",
            failure(&url, &wary(user(), "")).await,
        );
    }
    assert_eq!(provider.paths().len(), 0);
}

#[tokio::test]
async fn an_allowed_provider_cannot_lead_anywhere_else() {
    let (provider, inside) = (Provider::start().await, Provider::start().await);
    let (issuer, elsewhere) = (named(&provider, "login.test"), named(&inside, "inside.test"));
    let (_server, url) = naming(&issuer, json!({})).await;
    let endpoints = ["authorization_endpoint", "registration_endpoint", "token_endpoint"];
    let own = json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "registration_endpoint": format!("{issuer}/register"),
        "token_endpoint": format!("{issuer}/token"),
    });
    let oauth = || {
        wary(
            OAuth::login(
                "Test host",
                compere::auth::Login::loopback(|_| async { Err("opened".into()) }),
            ),
            "login.test",
        )
    };
    for endpoint in endpoints {
        provider.books().metadata = merged(own.clone(), json!({ endpoint: elsewhere }));
        assert!(
            failure(&url, &oauth()).await.starts_with("Refused to visit http://inside.test"),
            "{endpoint}"
        );
    }

    provider.books().metadata = own;
    let machine =
        || wary(OAuth::client_credentials(Credentials::secret("app", "secret")), "login.test");
    provider.answer("/token", 307, &elsewhere);
    assert!(failure(&url, &machine()).await.contains("HTTP 307"));
    provider.answer("/.well-known/oauth-authorization-server", 302, &elsewhere);
    assert!(failure(&url, &machine()).await.starts_with("Refused to visit http://inside.test"));
    assert_eq!(inside.paths().len(), 0);
}

#[tokio::test]
async fn only_https_or_this_machine_is_fetched_or_opened() {
    let (provider, url) = stage().await;
    let oauth = user().resolver(AllIsLoopback);
    for page in [&named(&provider, "login.test"), "ftp://login.test/"] {
        provider.books().metadata = json!({ "authorization_endpoint": page });
        documented("Refused to visit …: it is not https", failure(&url, &oauth).await);
    }
    for page in
        ["javascript:alert(1)", "file:///tokens.json", "--flag", "https://me:word@login.test/"]
    {
        provider.books().metadata = json!({ "authorization_endpoint": page });
        let error = failure(&url, &oauth).await;
        assert!(error.starts_with("Refused to visit") && !error.contains("word"), "{error}");
    }
    assert_eq!(provider.seen("/register").len(), 0);
}

#[tokio::test]
async fn a_server_whose_address_is_not_certain_counts_as_public() {
    let provider = Provider::start().await;
    let (_server, url) = naming(&provider.issuer, json!({})).await;
    let own = http_builder().dns_resolver(AllIsLoopback).build().unwrap();
    let transport = HttpTransport::new(url.replace("127.0.0.1", "mcp.test")).with_client(own);
    let error = Client::connect(transport.auth(user().resolver(AllIsLoopback))).await.unwrap_err();
    // As a public one, it gets no token over plain http.
    assert!(error.to_string().ends_with(": it is not https"), "{error}");
    assert_eq!(provider.paths(), [""; 0]);
}
