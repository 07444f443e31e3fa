//! One client's life: it connects, makes calls all at once, and leaves well or badly.
//!
//! Each call carries a mark of its own, which must be in all that comes back to it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use compere::Client;
use compere::client::Error;
use compere::transport::Lines;
use compere::types::{Change, ElicitResult, LogLevel, ProtocolVersion, SubscriptionFilter};
use fastrand::Rng;
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::count;
use crate::relay::Relay;
use crate::server::Site;

const CALLS: usize = 24;
/// Far less than the client's own time-out, which must not be what settles a call.
const SETTLES_IN: Duration = Duration::from_secs(30);

pub(crate) async fn visit(site: &Site, rng: &mut Rng) -> Result<()> {
    let legacy = ProtocolVersion::ALL.iter().filter(|version| !version.is_modern());
    let legacy = *rng.choice(legacy.collect::<Vec<_>>()).context("no legacy revision")?;
    let version = if rng.bool() { ProtocolVersion::LATEST } else { legacy };
    let (is_http, is_cut, name) = (rng.u8(..3) > 0, rng.u8(..4) == 0, rng.u64(..).to_string());
    let relay = Relay::to(if is_http { site.http } else { site.lines }).await?;
    let client = connect(&relay, is_http, version, name.clone()).await?;
    count(if version.is_modern() { "modern clients" } else { "legacy clients" });

    let calls = (0..CALLS).map(|index| {
        let call = call(site, &client, format!("{name}-{index}"), rng.fork());
        async move {
            match timeout(SETTLES_IN, call).await.context("a call did not settle")? {
                Err(error) if is_cut && error.is::<Error>() => count("calls that failed at a cut"),
                outcome => count(outcome?),
            }
            anyhow::Ok(())
        }
    });
    let calls = try_join_all(calls);
    let fault = async {
        if is_cut {
            sleep(Duration::from_millis(rng.u64(..150))).await;
            relay.cut();
            count("cuts");
        }
    };
    let (outcome, ()) = tokio::join!(calls, fault);
    outcome.with_context(|| format!("{version}, over HTTP: {is_http}, with a cut: {is_cut}"))?;

    match rng.u8(..3) {
        0 => timeout(SETTLES_IN, client.close()).await.context("a client did not close")?,
        1 => drop(client),
        _ => {
            let call = client.call_tool("endless", json!({ "mark": "" })).into_future();
            let mut call = Box::pin(call);
            drop(timeout(Duration::from_millis(50), &mut call).await);
            drop(relay);
            count("clients that vanished in mid-call");
        }
    }
    sleep(Duration::from_millis(20)).await;
    Ok(())
}

async fn connect(
    relay: &Relay,
    is_http: bool,
    version: ProtocolVersion,
    name: String,
) -> Result<Client> {
    let builder = Client::builder("visitor", "1").protocol_versions(version);
    let builder = builder.on_log(LogLevel::Info, drop).on_elicitation(move |question| {
        assert!(question.message.starts_with(&name), "{name} got {question:?}");
        async { Ok(ElicitResult::accept(json!({ "confirm": true }))) }
    });
    if is_http {
        return Ok(builder.connect(format!("http://{}/mcp", relay.address)).await?);
    }
    let socket = TcpStream::connect(relay.address).await?;
    socket.set_nodelay(true)?;
    let (reader, writer) = socket.into_split();
    Ok(builder.connect(Lines::new(reader, writer)).await?)
}

/// Makes one call of any kind, and says which.
async fn call(site: &Site, client: &Client, mark: String, mut rng: Rng) -> Result<&'static str> {
    let tool = |name| {
        let own = mark.clone();
        client.call_tool(name, json!({ "mark": mark })).on_progress(move |update| {
            assert_eq!(update.message.as_ref(), Some(&own), "progress of another call");
        })
    };
    let (name, kind) = match rng.u8(..10) {
        0 => {
            ensure!(tool("panics").await?.failed(), "a panic passed for a success");
            return Ok("calls of a tool that panics");
        }
        1 => match timeout(Duration::from_millis(rng.u64(..60)), tool("endless")).await {
            Ok(result) => bail!("an endless call gave {:?}", result?),
            Err(_) => return Ok("cancelled calls"),
        },
        2 => {
            let uri = format!("mark://{mark}");
            let mut changes = client.listen(SubscriptionFilter::new().resource(&uri)).await?;
            // Again and again, since one that falls in a cut is not owed.
            let change = loop {
                site.server.resource_updated(&uri);
                if let Ok(change) = timeout(Duration::from_millis(500), changes.next()).await {
                    break change.transpose()?;
                }
            };
            ensure!(change == Some(Change::Resource(uri)), "{mark} heard of {change:?}");
            return Ok("subscriptions");
        }
        3 | 4 => ("asks", "calls with a question"),
        5 | 6 => ("slow", "calls with progress"),
        _ => ("echo", "plain calls"),
    };
    let answer = tool(name).await?.text();
    ensure!(answer == mark, "{name} gave {mark} the answer {answer:?}");
    Ok(kind)
}
