//! The load: clients that book tables one after another, and keep count.
//!
//! Each line on stdin starts or ends a phase. It prints `{}` once every guest has booked in the new
//! phase, and the phase's counts once every guest has booked after its end. It stops with stdin, and
//! in any case after ten minutes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use compere::Client;
use compere::client::{Error, Paused, Round};
use compere::types::{CallToolResult, ElicitResult, InputResponses, ProtocolVersion};
use futures_util::future::{join, join_all, try_join_all};
use serde::Serialize;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep, timeout};

const GUESTS_OF_EACH_ERA: usize = 3;
const LONGEST_RUN: Duration = Duration::from_secs(600);
/// A call that takes longer counts as hanging. The client's own time limit is far above this.
const HANGING: Duration = Duration::from_secs(40);
const THINKING: Duration = Duration::from_millis(30);
/// Between two bookings. With the number of guests, it bounds the load.
const REST: Duration = Duration::from_millis(50);

#[derive(Default, Serialize)]
struct Counts {
    era: String,
    confirmed: Vec<String>,
    /// Last rounds that were sent again, and got the first result.
    repeated: usize,
    /// Those that were refused, as when the key or the record of the first is gone.
    refused: usize,
    /// Bookings that the user agreed to, and that were not reported as made.
    unreported: usize,
    /// How often each error came.
    errors: BTreeMap<String, usize>,
    hanging: usize,
}

struct Guest {
    client: Client,
    name: String,
    tries: usize,
    /// Whether the user has agreed to the booking in hand.
    has_agreed: Arc<AtomicBool>,
    counts: Counts,
    /// The last round of the phase's first booking, to send again when all else has happened.
    keepsake: Option<Paused<CallToolResult>>,
}

pub(crate) async fn visit(url: &str, eras: &[&str]) -> Result<()> {
    let all = eras.iter().flat_map(|era| [era; GUESTS_OF_EACH_ERA]).enumerate();
    let mut guests = try_join_all(all.map(|(number, era)| Guest::new(url, era, number))).await?;
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    let phases = async {
        while lines.next_line().await?.is_some() {
            try_join_all(guests.iter_mut().map(Guest::persist)).await?;
            println!("{{}}");
            let end = SetOnce::new();
            let work = join_all(guests.iter_mut().map(|guest| async {
                while !end.initialized() {
                    guest.book().await;
                }
            }));
            join(work, async { end.set(lines.next_line().await.ok()) }).await.1?;
            println!("{}", json!(try_join_all(guests.iter_mut().map(Guest::finish)).await?));
        }
        anyhow::Ok(())
    };
    timeout(LONGEST_RUN, phases).await.context("the load ran for too long")?
}

impl Guest {
    async fn new(url: &str, era: &str, number: usize) -> Result<Self> {
        let has_agreed = Arc::new(AtomicBool::new(false));
        let noted = has_agreed.clone();
        let client = Client::builder("guest", "1.0")
            .protocol_versions(ProtocolVersion::named(era).context("no such revision")?)
            .on_elicitation(move |_| {
                noted.store(true, Ordering::Relaxed);
                async {
                    sleep(THINKING).await;
                    Ok(ElicitResult::accept(json!({ "confirm": true })))
                }
            });
        let (client, name) = (client.connect(url).await?, format!("guest-{number}"));
        Ok(Self { client, name, tries: 0, has_agreed, counts: Counts::default(), keepsake: None })
    }

    /// Books until one booking is confirmed.
    async fn persist(&mut self) -> Result<()> {
        let deadline = Instant::now() + 2 * HANGING;
        while !self.book().await {
            ensure!(
                Instant::now() < deadline,
                "service has not returned: {:?}",
                self.counts.errors
            );
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<Counts> {
        self.persist().await?;
        if let Some(paused) = self.keepsake.take() {
            let outcome = timeout(HANGING, self.answer(&paused)).await;
            self.count(outcome.ok(), true);
        }
        self.counts.era = self.client.protocol_version().as_str().into();
        Ok(std::mem::take(&mut self.counts))
    }

    /// Tries one new table, and says whether it was confirmed.
    async fn book(&mut self) -> bool {
        sleep(REST).await;
        let is_confirmed = self.try_to_book().await;
        if self.has_agreed.swap(false, Ordering::Relaxed) && !is_confirmed {
            self.counts.unreported += 1;
        }
        is_confirmed
    }

    async fn try_to_book(&mut self) -> bool {
        self.tries += 1;
        let table = format!("{}-{}", self.name, self.tries);
        let call = self.client.call_tool("book_table", json!({ "table": table }));
        let paused = match timeout(HANGING, call.round()).await {
            Ok(Ok(Round::Paused(paused))) => paused,
            Ok(Ok(Round::Done(result))) => return self.count(Some(Ok(result)), false),
            Ok(Err(error)) => return self.count(Some(Err(error)), false),
            Err(_) => return self.count(None, false),
        };
        sleep(THINKING).await;
        self.has_agreed.store(true, Ordering::Relaxed);
        // Every third last round goes out twice at once, and so to two replicas.
        let copies = if self.tries.is_multiple_of(3) { 2 } else { 1 };
        let outcomes = join_all((0..copies).map(|_| timeout(HANGING, self.answer(&paused)))).await;
        let has_winner = outcomes.iter().any(|outcome| matches!(outcome, Ok(Ok(_))));
        let mut is_confirmed = false;
        for outcome in outcomes {
            is_confirmed |= self.count(outcome.ok(), has_winner);
        }
        if is_confirmed {
            self.keepsake.get_or_insert(paused);
        }
        is_confirmed
    }

    async fn answer(&self, paused: &Paused<CallToolResult>) -> Result<CallToolResult, Error> {
        let yes = json!({ "action": "accept", "content": { "confirm": true } });
        self.client.resume(paused, InputResponses::from_iter([("confirm".into(), yes)])).await
    }

    /// A refusal is right only for a round whose copy was confirmed. Otherwise it is a failure.
    fn count(&mut self, outcome: Option<Result<CallToolResult, Error>>, is_copy: bool) -> bool {
        let text = match outcome {
            None => {
                self.counts.hanging += 1;
                return false;
            }
            Some(Ok(result)) => result.text(),
            Some(Err(error)) => error.to_string(),
        };
        if let Some(table) = text.strip_prefix("Booked ") {
            let table = table.trim_end_matches('.').to_owned();
            match self.counts.confirmed.contains(&table) {
                true => self.counts.repeated += 1,
                false => self.counts.confirmed.push(table),
            }
            return true;
        }
        let refusals = ["Invalid or expired requestState", "This action has already started"];
        match is_copy && refusals.iter().any(|refusal| text.starts_with(refusal)) {
            true => self.counts.refused += 1,
            false => *self.counts.errors.entry(text).or_default() += 1,
        }
        false
    }
}
