//! A tool that asks before it acts, on every revision, and acts at most once.
//!
//! It speaks stdio, or with `--http ADDR` serves `/mcp`. Replicas that share `COMPERE_KEYS`, a
//! comma-separated list of secrets, can take each other's rounds. With `COMPERE_REDIS_URL` too,
//! they can serve legacy clients without sticky sessions.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use compere::server::Fleet;
use compere::{
    Args, Ask, FromEnv, JsonSchema, Resolved, Server, State, ToolError, resource, schemars, tool,
};
use serde::Deserialize;

type Bookings = Arc<AtomicU64>;

#[derive(Deserialize, JsonSchema)]
struct Booking {
    /// The day of the visit, such as Friday.
    date: String,
}

async fn confirm(Args(booking): Args<Booking>, ask: Ask) -> Result<bool, ToolError> {
    let question = ask.confirm("confirm", format!("Book a table for {}?", booking.date));
    Ok(question.optional().await?.is_some())
}

/// Books a table, once the guest has confirmed.
#[tool(resolver = confirm, destructive = false)]
async fn book_table(
    Args(booking): Args<Booking>,
    Resolved(is_confirmed): Resolved<bool>,
    State(count): State<Bookings>,
    server: Server,
) -> String {
    if !is_confirmed {
        return "No booking made.".into();
    }
    count.fetch_add(1, Ordering::Relaxed);
    server.resource_updated("bistro://bookings");
    format!("Booked for {}.", booking.date)
}

/// How many bookings this process has made.
#[resource("bistro://bookings", mime_type = "text/plain")]
async fn bookings(State(count): State<Bookings>) -> String {
    count.load(Ordering::Relaxed).to_string()
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = Server::builder("bistro", "1.0")
        .fleet(Fleet::from_env())
        .state(Bookings::default())
        .tool(book_table)
        .resource(bookings)
        .build()?;
    match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [] => compere::stdio::serve(server).await?,
        [flag, address] if flag == "--http" => compere::http::serve(server, address).await?,
        _ => return Err("usage: bistro [--http ADDR]".into()),
    }
    Ok(())
}
