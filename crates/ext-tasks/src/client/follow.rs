//! The loop that polls a task and answers its questions until it ends.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use compere_client::Error;
use compere_types::{ErrorCode, InputResponses, RawJson};
use tokio::time::{Instant, sleep, timeout};

use super::{TaskCancelled, TaskHandle};
use crate::{Task, TaskStatus};

/// The wait between two looks, if the server names none.
const USUAL_PAUSE: Duration = Duration::from_secs(1);
/// The least wait, so that a server cannot make its client spin.
const LEAST_PAUSE: Duration = Duration::from_millis(20);
/// The waits after each failure in a row, in seconds. A task outlives a short outage.
const RETRIES: [u64; 5] = [1, 2, 4, 8, 16];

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
    let (mut budget, mut answered) = (Budget { limit, spent: Duration::ZERO }, BTreeSet::new());
    let (mut pause, mut asked) = (Duration::ZERO, 0);
    if let Some(seed) = seed.filter(|seed| seed.status == TaskStatus::Working) {
        observe(&seed);
        pause = pause_after(&seed);
    }
    loop {
        budget.spend(sleep(pause)).await?;
        let task = budget.spend(persist(|| handle.get())).await??;
        if task.status.is_terminal() {
            return Ok(task);
        }
        observe(&task);
        pause = pause_after(&task);
        let open = task.input_requests.unwrap_or_default();
        // A server may go on showing a question for a while after it has the answer.
        answered.retain(|key| open.contains_key(key));
        for (key, question) in open.into_iter().filter(|(key, _)| answered.insert(key.clone())) {
            asked += 1;
            if asked > MOST_QUESTIONS {
                return Err(Error::BadAnswer(format!(
                    "a task asks more than {MOST_QUESTIONS} questions"
                )));
            }
            let answers = InputResponses::from_iter([(key, handle.client.answer(question).await?)]);
            budget.spend(persist(|| handle.answer(answers.clone()))).await??;
        }
    }
}

/// What the call would have given, had it not been a task.
pub(super) fn outcome(task: Task) -> Result<RawJson, Error> {
    match (task.status, task.result, task.error) {
        (TaskStatus::Completed, Some(result), _) => Ok(result),
        (TaskStatus::Failed, _, Some(error)) => Err(Error::Protocol(error)),
        (TaskStatus::Cancelled, ..) => Err(Error::Other(Arc::new(TaskCancelled))),
        _ => Err(Error::BadAnswer("the task ended with neither a result nor an error".into())),
    }
}

fn pause_after(task: &Task) -> Duration {
    task.poll_interval_ms.map_or(USUAL_PAUSE, Duration::from_millis).max(LEAST_PAUSE)
}

/// Makes a request that may safely be repeated, until it gets through.
async fn persist<T, F>(request: impl Fn() -> F) -> Result<T, Error>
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

fn may_pass(error: &Error) -> bool {
    match error {
        Error::Unreachable(_) | Error::Status { status: 429 | 502..=504, .. } => true,
        Error::Timeout { setting, .. } => *setting == "timeout",
        Error::Protocol(error) => error.code == ErrorCode::INTERNAL_ERROR,
        Error::Closed(reason) => reason != "the client was closed",
        _ => false,
    }
}

impl Budget {
    async fn spend<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Error> {
        let started = Instant::now();
        let outcome = timeout(self.limit.saturating_sub(self.spent), work).await;
        self.spent += started.elapsed();
        outcome.map_err(|_| Error::Timeout { after: self.limit, setting: "total_timeout" })
    }
}
