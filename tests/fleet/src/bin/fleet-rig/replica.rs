//! A bistro that writes each booking to the file named by `LEDGER`, so that the count depends on
//! neither Redis nor a replica's memory.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use compere::http::Listener;
use compere::server::{Fleet, ServerBuilder};
use compere::{Ask, HandlerError, Server, State, ToolError, tool};
use compere_ext_tasks::AsTask;
use compere_redis::{FromEnv, tasks_from_env};

const NAME: &str = "bistro";

async fn confirm(ask: Ask) -> Result<(), ToolError> {
    ask.confirm("confirm", "Book this table?").await
}

/// Books a table.
#[tool(resolver = confirm)]
async fn book_table(
    table: String,
    State(ledger): State<Arc<File>>,
) -> Result<String, HandlerError> {
    // One write, so that the lines of two replicas do not mix.
    (&*ledger).write_all(format!("{table}\n").as_bytes())?;
    // So that some calls are in their body when a replica is stopped.
    tokio::time::sleep(Duration::from_millis(20)).await;
    Ok(format!("Booked {table}."))
}

/// Works until it is stopped.
#[tool]
async fn simmer() {
    std::future::pending().await
}

pub(crate) fn bistro() -> anyhow::Result<ServerBuilder> {
    let ledger = File::options().create(true).append(true).open(std::env::var("LEDGER")?)?;
    Ok(Server::builder(NAME, "1.0")
        .fleet(Fleet::from_env())
        .extension(tasks_from_env(NAME)?.lease(Duration::from_secs(6)))
        .state(Arc::new(ledger))
        .tool(book_table)
        .tool(simmer().task()))
}

pub(crate) async fn serve(bistro: ServerBuilder, address: &str) -> anyhow::Result<()> {
    let server = bistro.build()?;
    let listener = Listener::bind(address).await?.shutdown_delay(Duration::from_secs(1));
    listener.serve(compere::http::service(server)).await;
    Ok(())
}
