//! The guard in front of a service that knows nothing of MCP.

use std::convert::Infallible;

use compere_security::Guard;
use http::{Request, Response};
use tower::{Layer, ServiceExt, service_fn};

#[tokio::test]
async fn as_a_layer_it_lets_only_listed_hosts_and_origins_through() {
    let guard = Guard::builder().allow_host("app.example.com").build().unwrap();
    let app =
        guard.layer(service_fn(|_| async { Ok::<_, Infallible>(Response::new(String::new())) }));
    for (host, origin, status) in [
        ("app.example.com", "http://localhost:3000", 200),
        ("other.example.com", "http://localhost:3000", 421),
        ("app.example.com", "https://other.example.com", 403),
    ] {
        let request = Request::builder().header("host", host).header("origin", origin);
        let response = app.clone().oneshot(request.body(()).unwrap()).await.unwrap();
        assert_eq!(response.status(), status, "{host} from {origin}");
    }
}
