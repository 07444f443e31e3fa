//! The small grammars: templates, header values, hosts, sealed tokens and challenges.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use compere_seal::{Binding, KeyRing, Sealer};
use compere_security::Guard;
use compere_types::UriTemplate;
use compere_types::headers::{decode_value, encode_value};
use futures_util::FutureExt;
use http::header::{HOST, ORIGIN, WWW_AUTHENTICATE};
use http::{HeaderValue, Request};
use url::Url;

use crate::challenge::Challenge;
use crate::{lines, text_lines};

/// Every line is tried as a template, on every line as a URI.
pub(crate) fn templates(input: &[u8]) {
    let texts = || text_lines(input).take(8);
    for template in texts().filter_map(|text| text.parse::<UriTemplate>().ok()) {
        for values in texts().filter_map(|uri| template.matches(uri)) {
            assert!(values.keys().all(|name| template.variables().any(|known| known == name)));
            let uri = template.expand(&values).unwrap_or_default();
            assert!(!uri.contains(|c: char| c.is_control() || c == ' '), "{uri:?}");
        }
    }
}

pub(crate) fn header_values(input: &[u8]) {
    let decoded = lines(input).filter_map(decode_value);
    for text in decoded.chain([String::from_utf8_lossy(input)]) {
        let value = HeaderValue::try_from(&*encode_value(&text)).unwrap();
        assert_eq!(decode_value(value.as_bytes().trim_ascii()), Some(text));
    }
}

/// What the guard lets through is an allowed host to a URL parser too.
pub(crate) fn hosts(input: &[u8]) {
    static GUARD: LazyLock<Guard> =
        LazyLock::new(|| Guard::builder().public_url("https://mcp.example.com").build().unwrap());
    let assert_listed = |url: &str| {
        let url = Url::parse(url).unwrap();
        let host = url.host_str().unwrap();
        assert!(["localhost", "127.0.0.1", "[::1]", "mcp.example.com"].contains(&host), "{url}");
        assert_eq!((url.username(), url.path()), ("", "/"));
    };
    for text in text_lines(input) {
        drop(Guard::builder().allow_host(text).allow_origin(text).public_url(text).build());
        let allows = |request: http::request::Builder| {
            request.body(()).is_ok_and(|request| GUARD.check(&request).is_ok())
        };
        if allows(Request::builder().header(HOST, text)) {
            assert_listed(&format!("http://{text}"));
        }
        if allows(Request::builder().header(HOST, "localhost").header(ORIGIN, text)) {
            assert_listed(text);
        }
    }
}

/// A token gives back its payload, and no other text opens, however like the token it is.
pub(crate) fn tokens(input: &[u8]) {
    static SEALER: LazyLock<Sealer> =
        LazyLock::new(|| Sealer::new(KeyRing::new([[7; 32]]).unwrap(), "fuzz"));
    let binding = Binding::new("state");
    let open = |token: &str| SEALER.open(&binding, token).now_or_never().unwrap();
    let expires = SystemTime::now() + Duration::from_secs(3600);
    let token = SEALER.seal(&binding, expires, input).now_or_never().unwrap().unwrap();
    assert_eq!(open(&token).unwrap().payload, input);
    for text in text_lines(input).take(8) {
        let at = text.bytes().map(usize::from).sum::<usize>() % token.len();
        let (before, after) = token.split_at(at);
        let overwritten = [before, text, after.get(text.len()..).unwrap_or_default()].concat();
        for forged in [text, &[before, text].concat(), &[&token, text].concat(), &overwritten] {
            assert_eq!(open(forged).is_ok(), forged == token, "{forged}");
        }
    }
}

/// Each line is a header. The scopes that come of them are safe to store and to send on.
pub(crate) fn challenges(input: &[u8]) {
    for status in [401, 403] {
        let values = lines(input).take(100).filter_map(|line| HeaderValue::from_bytes(line).ok());
        let response = http::Response::builder().status(status);
        let response = values.fold(response, |all, value| all.header(WWW_AUTHENTICATE, value));
        match Challenge::of(&response.body("").unwrap().into(), None) {
            Some(challenge) => {
                assert!(status == 401 || challenge.is_step_up);
                let is_plain = |c: u8| c.is_ascii_graphic() && c != b'"' && c != b'\\';
                assert!(
                    challenge.scopes.iter().all(|it| !it.is_empty() && it.bytes().all(is_plain))
                );
            }
            None => assert_eq!(status, 403),
        }
    }
}
