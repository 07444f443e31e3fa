//! The loop that polls a task and answers its questions until it ends.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use compere_client::{Error, TimeLimit};
use compere_types::{ErrorCode, InputResponses, RawJson};
use tokio::time::{Instant, sleep, timeout};

use super::{TaskCancelled, TaskHandle};
use crate::{Task, TaskStatus};

/// The wait between two looks, if the server names none.
const USUAL_PAUSE: Duration = Duration::from_secs(1);
/// The least wait, so that a server cannot make its client spin.
const LEAST_PAUSE: Duration = Duration::from_millis(20);
/// The waits after each failure in a row, in seconds. A task outlives a short outage, or a limit on
/// the requests in a minute.
const RETRIES: [u64; 6] = [1, 2, 4, 8, 16, 32];

/// Answering takes none of the budget, so it needs a limit of its own.
const MOST_QUESTIONS: usize = 1024;

/// The time that a call may still take. It runs only for what is done through it.
struct Budget {
    limit: Duration,
    spent: Duration,
}

/// Gives the task as it ended. `seed` is what the call answered, which may lack the outcome.
pub(super) async fn follow(
    handle: &TaskHandle,
    seed: Option<Task>,
    limit: Duration,
    mut observe: impl FnMut(&Task),
) -> Result<Task, Error> {
    let mut budget = Budget { limit, spent: Duration::ZERO };
    let mut answered = BTreeSet::new();
    let mut pause = Duration::ZERO;
    let mut asked = 0;
    if let Some(seed) = seed.filter(|seed| seed.status == TaskStatus::Working) {
        observe(&seed);
        pause = pause_after(&seed);
    }
    loop {
        budget.spend(sleep(pause)).await?;
        let task = budget.spend(retry(|| handle.get())).await??;
        observe(&task);
        if task.status.is_terminal() {
            return Ok(task);
        }
        pause = pause_after(&task);
        let open = task.input_requests.unwrap_or_default();
        // A server may go on showing a question for a while after it has the answer.
        answered.retain(|key| open.contains_key(key));
        for (key, question) in open {
            if !answered.insert(key.clone()) {
                continue;
            }
            asked += 1;
            if asked > MOST_QUESTIONS {
                return Err(Error::bad_answer(format!(
                    "a task asks more than {MOST_QUESTIONS} questions"
                )));
            }
            let answers = InputResponses::from_iter([(key, handle.client.answer(question).await?)]);
            budget.spend(retry(|| handle.answer(answers.clone()))).await??;
        }
    }
}

/// What the call would have given, had it not been a task.
pub(super) fn outcome(task: Task) -> Result<RawJson, Error> {
    match (task.status, task.result, task.error) {
        (TaskStatus::Completed, Some(result), _) => Ok(result),
        (TaskStatus::Failed, _, Some(error)) => Err(Error::Protocol(error)),
        (TaskStatus::Cancelled, ..) => Err(Error::Other(Arc::new(TaskCancelled))),
        _ => Err(Error::bad_answer("the task ended with neither a result nor an error")),
    }
}

fn pause_after(task: &Task) -> Duration {
    task.poll_interval_ms.map_or(USUAL_PAUSE, Duration::from_millis).max(LEAST_PAUSE)
}

/// Makes a request that may safely be repeated, until it gets through.
pub(super) async fn retry<T, F>(request: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    for seconds in RETRIES {
        match request().await {
            Err(error) if may_pass(&error) => sleep(Duration::from_secs(seconds)).await,
            outcome => return outcome,
        }
    }
    request().await
}

/// A gateway or a layer may refuse one request with any code. Only these say that the task is gone.
fn may_pass(error: &Error) -> bool {
    match error {
        Error::Protocol(error) => {
            !matches!(error.code, ErrorCode::INVALID_PARAMS | ErrorCode::METHOD_NOT_FOUND)
                && !error.code.is_modern()
        }
        other => other.is_transient(),
    }
}

impl Budget {
    async fn spend<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Error> {
        let started = Instant::now();
        let outcome = timeout(self.limit.saturating_sub(self.spent), work).await;
        self.spent += started.elapsed();
        outcome.map_err(|_| Error::timeout(TimeLimit::Total, self.limit, "total_timeout"))
    }
}
