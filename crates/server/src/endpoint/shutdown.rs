//! Stops an endpoint in order, and with the last one the server's background work.

use std::time::Duration;

use super::Endpoint;

/// How long an endpoint waits for background work that other endpoints are keeping alive.
const WAIT_FOR_OTHERS: Duration = Duration::from_secs(5);

impl Endpoint {
    /// Waits until [`shut_down`](Self::shut_down) is called. A transport's read loop should then take
    /// no more calls, and close its connection when those that it has are answered.
    pub async fn stopping(&self) {
        self.0.stopping.cancelled().await;
    }

    /// Shuts the endpoint down, within `timeout`.
    ///
    /// It ends its streams of changes at once. It then waits for `connections`, which is the
    /// transport's own wait for the calls that it is polling, for legacy calls whose client has left,
    /// and for the server's [background work](crate::Server::spawn). What is left at `timeout` is
    /// dropped.
    ///
    /// While the server has another endpoint that is still serving, background work is not told to
    /// stop, and is waited for only briefly.
    pub async fn shut_down(&self, timeout: Duration, connections: impl Future<Output = ()>) {
        let server = self.server();
        self.0.stopping.cancel();
        self.0.stop_counting();
        let is_last = !server.background().is_serving();
        let work = server.background().current();
        if is_last {
            work.start_shutdown();
        }
        let finish = async {
            connections.await;
            self.0.resumption.finished().await;
            if is_last {
                server.sessions().end_idle();
                work.finished().await;
            } else {
                let _ = tokio::time::timeout(WAIT_FOR_OTHERS, work.finished()).await;
            }
        };
        if tokio::time::timeout(timeout, finish).await.is_err() {
            tracing::warn!("Calls were still running at `shutdown_timeout`, and were stopped");
            self.0.resumption.stop();
            if is_last {
                server.sessions().end_idle();
                work.stop().await;
            }
        }
        if is_last {
            server.background().reset();
        }
        server.changes().flush().await;
    }
}
