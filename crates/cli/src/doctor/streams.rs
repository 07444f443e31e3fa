//! Whether something between here and the server holds event streams back.

use std::time::{Duration, Instant};

use compere_client::{Client, Error};
use compere_types::SubscriptionFilter;

use super::Exam;

/// A stream's first event is sent at once, so this need only cover the network.
const PATIENCE: Duration = Duration::from_secs(5);
/// A call must last this long before the timing of its progress shows anything.
const LONG_CALL: Duration = Duration::from_secs(1);

const UNBUFFER: &str = "Turn off buffering and compression for text/event-stream (in nginx, \
                        `proxy_buffering off`).";

impl Exam {
    /// A modern server confirms a listen stream at once, and then keeps it open.
    pub(super) async fn stream(&mut self, client: &Client) {
        if !self.is_http() || !client.protocol_version().is_modern() {
            return;
        }
        let listen = client.listen(SubscriptionFilter::lists());
        match tokio::time::timeout(PATIENCE.min(self.timeout()), listen).await {
            Ok(Ok(_)) => self.report.pass("streams", "Events arrive as they are sent."),
            Err(_) | Ok(Err(Error::Timeout { .. })) => self.report.fail(
                "streams",
                "A buffering proxy: plain answers arrive, but a stream's first event does not.",
                UNBUFFER,
            ),
            // A server need not have such streams.
            Ok(Err(Error::Protocol(_))) => {}
            Ok(Err(error)) => self.explain("streams", &error),
        }
    }

    /// In any revision, progress that comes in one lump at the end of a long call was held back.
    pub(super) fn judge_progress(&mut self, started: Instant, arrivals: &[Instant]) {
        let took = started.elapsed();
        if let [first, _, ..] = arrivals
            && self.is_http()
            && took >= LONG_CALL
            && first.elapsed() < took / 20
        {
            let message = "A buffering proxy: all the progress of a long call came at its end.";
            self.report.fail("streams", message, UNBUFFER);
        }
    }
}
