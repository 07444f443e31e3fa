//! The CORS headers for a page whose origin is allowed.

use std::time::Duration;

use compere_types::headers::{PROTOCOL_VERSION, SESSION_ID};
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderName, Method};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

/// It answers a preflight itself, since that never has a token. Cookies are not allowed.
pub(crate) fn layer() -> CorsLayer {
    let [session, version] = [SESSION_ID, PROTOCOL_VERSION].map(HeaderName::from_static);
    CorsLayer::new()
        .allow_origin(AllowOrigin::mirror_request())
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        // Each tool may add headers of its own, so there is no fixed list.
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([session, version, WWW_AUTHENTICATE, RETRY_AFTER])
        .max_age(Duration::from_secs(600))
}
