//! Returns a server's cookies, by which a load balancer keeps a session on one replica.
//!
//! Each connection has its own, so a gateway never sends one caller's cookie for another. A connection
//! talks to one origin, so a cookie's domain and path say nothing more.

use std::sync::Mutex;
use std::time::SystemTime;

use compere_transport::__private::lock;
use reqwest::header::{COOKIE, HeaderMap, HeaderValue, SET_COOKIE};

/// About the longest header that servers take. Past it the oldest cookies go.
const MOST_BYTES: usize = 8000;

/// Each cookie as `name=value`, the oldest first.
#[derive(Default)]
pub(crate) struct Cookies(Mutex<Vec<String>>);

impl Cookies {
    pub(crate) fn keep_from(&self, response: &HeaderMap) {
        for line in response.get_all(SET_COOKIE).iter().filter_map(|line| line.to_str().ok()) {
            let Ok(cookie) = cookie::Cookie::parse(line) else { continue };
            let has_expired = match cookie.max_age() {
                Some(age) => !age.is_positive(),
                None => cookie.expires_datetime().is_some_and(|end| end < SystemTime::now()),
            };
            let start = format!("{}=", cookie.name());
            let mut all = lock(&self.0);
            all.retain(|other| !other.starts_with(&start));
            if !has_expired {
                all.push(start + cookie.value());
            }
            while all.iter().map(|pair| pair.len() + 2).sum::<usize>() > MOST_BYTES {
                all.remove(0);
            }
        }
    }

    /// Adds them after any that `request` has.
    pub(crate) fn add_to(&self, request: &mut HeaderMap) {
        let kept = lock(&self.0).join("; ");
        if kept.is_empty() {
            return;
        }
        let line = match request.get(COOKIE) {
            Some(own) => [own.as_bytes(), b"; ", kept.as_bytes()].concat(),
            None => kept.into_bytes(),
        };
        if let Ok(mut value) = HeaderValue::from_bytes(&line) {
            value.set_sensitive(true);
            request.insert(COOKIE, value);
        }
    }
}
