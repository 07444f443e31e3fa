//! This SDK's client, through a balancer that sends each request to the next replica.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Body;
use axum::extract::Request;
use axum::response::IntoResponse;
use compere::Client;
use compere::types::{Change, ElicitResult, ProtocolVersion, SubscriptionFilter};
use http::StatusCode;
use serde_json::json;
use tower::ServiceExt;

use crate::support::{MENU, Replica, pair};

/// Gives the balancer's URL. It loses the first `losses` answers, as a replica does that dies.
async fn balance(replicas: [Replica; 2], losses: usize) -> String {
    let [turns, answers] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let app = axum::Router::new().fallback(move |request: Request| async move {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let is_answer = String::from_utf8_lossy(&body).contains(r#""result":"#);
        if is_answer && answers.fetch_add(1, Ordering::Relaxed) < losses {
            return StatusCode::BAD_GATEWAY.into_response();
        }
        let service = replicas[turns.fetch_add(1, Ordering::Relaxed) % 2].service.clone();
        service.oneshot(Request::from_parts(head, Body::from(body))).await.into_response()
    });
    let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", socket.local_addr().unwrap());
    tokio::spawn(axum::serve(socket, app).into_future());
    url
}

async fn connect(url: &str, version: ProtocolVersion) -> Client {
    let builder = Client::builder("guest", "1").protocol_versions(version);
    let yes = |_| async { Ok(ElicitResult::accept(json!({ "confirm": true }))) };
    builder.on_elicitation(yes).connect(url).await.unwrap()
}

#[tokio::test]
async fn every_revision_that_can_ask_books_and_hears_of_changes() {
    for version in ["2025-06-18", "2025-11-25", "2026-07-28"] {
        let (one, other, _) = pair().await;
        let url = balance([one.clone(), other.clone()], 0).await;
        let client = connect(&url, ProtocolVersion::named(version).unwrap()).await;
        let mut changes = client.listen(SubscriptionFilter::new().resource(MENU)).await.unwrap();
        for replica in [&one, &other] {
            assert!(client.call_tool("book", ()).await.unwrap().text().starts_with("Booked"));
            replica.server.resource_updated(MENU);
            assert_eq!(changes.next().await.unwrap().unwrap(), Change::Resource(MENU.into()));
        }
        assert_eq!(one.bookings() + other.bookings(), 2, "{version}");
    }
}

#[tokio::test]
async fn an_answer_that_is_lost_on_the_way_is_posted_again() {
    let (one, other, _) = pair().await;
    let url = balance([one.clone(), other.clone()], 1).await;
    let client = connect(&url, ProtocolVersion::V2025_11_25).await;
    assert!(client.call_tool("book", ()).await.unwrap().text().starts_with("Booked"));
    assert_eq!(one.bookings() + other.bookings(), 1);
}
