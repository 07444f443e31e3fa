//! The one check that calls a tool: does its state work on whichever replica gets the answer?

use std::sync::{Arc, Mutex};
use std::time::Instant;

use compere_client::{Client, ClientBuilder, Error, Paused, Round};
use compere_transport::__private::lock;
use compere_types::{
    CallToolResult, ElicitResult, ErrorCode, InputKind, RawJson, RawObject, ToolInfo,
};
use serde_json::json;

use super::Exam;
use super::report::Level;
use crate::arguments;
use crate::requests::find_tool;
use crate::target::Pairs;
use crate::terminal::brief;

/// How often an answer is sent down a new socket, in the hope of reaching another replica.
const TRIES: usize = 6;

impl Exam {
    pub(super) async fn trial(&mut self, tool: &str, pairs: Pairs, replica: Option<&str>) {
        let outcome = match self.askable().connect(self.probe.clone()).await {
            Ok(client) => {
                let outcome = self.try_tool(&client, tool, pairs, replica).await;
                client.close().await;
                outcome
            }
            Err(error) => Err(error),
        };
        outcome.unwrap_or_else(|error| self.explain("call", &error));
    }

    fn askable(&self) -> ClientBuilder {
        self.client().on_elicitation(|_| async { Ok(ElicitResult::cancel()) })
    }

    async fn try_tool(
        &mut self,
        client: &Client,
        tool: &str,
        pairs: Pairs,
        replica: Option<&str>,
    ) -> Result<(), Error> {
        let Some(ToolInfo { input_schema: schema, .. }) = find_tool(client, tool).await? else {
            let message = format!("The server lists no tool {:?}.", brief(tool));
            self.report.fail("call", message, "Give --call a name from `compere list`.");
            return Ok(());
        };
        let arguments = arguments::typed(RawObject::default(), pairs, &schema);
        if let Some(key) = arguments::unknown_key(&arguments, &schema) {
            self.report.fail("call", key, "Correct the key.");
            return Ok(());
        }
        for _ in 0..if replica.is_some() { 1 } else { TRIES } {
            let Some(paused) = self.first_round(client, tool, &arguments).await? else {
                return Ok(());
            };
            let Some(url) = replica.or(self.server.url()) else {
                self.report.pass("call", "The tool asked. A child has no replicas to try.");
                return Ok(());
            };
            let target =
                self.server.target_at(url).map_err(|it| Error::setup(it.message().to_owned()))?;
            let other = self.askable().connect(target).await?;
            let answers = paused.questions().iter().filter_map(|(key, question)| {
                let is_for_user = matches!(question.kind, InputKind::Elicit(_));
                is_for_user.then(|| (key.clone(), json!(ElicitResult::cancel())))
            });
            match other.resume(&paused, answers.collect()).round().await {
                Err(Error::Protocol(error)) if is_about_state(&error) => {
                    self.report.fail(
                        "replicas",
                        format!("State from one request was refused on another: {error}"),
                        "Give every replica the same keys and name (in Compère, \
                         `Fleet::with_keys`). `compere keygen` makes a key.",
                    );
                    return Ok(());
                }
                // A server may well answer a cancelled question with an error.
                Ok(_) | Err(Error::Protocol(_)) => {}
                Err(error) => return Err(error),
            }
        }
        self.report.pass(
            "replicas",
            match replica {
                Some(_) => "The other replica took the tool's state.".into(),
                None => format!("The tool's state was taken on {TRIES} new connections."),
            },
        );
        Ok(())
    }

    /// The tool's questions, or `None` if it finished without a round.
    async fn first_round(
        &mut self,
        client: &Client,
        tool: &str,
        arguments: &RawJson,
    ) -> Result<Option<Paused<CallToolResult>>, Error> {
        let started = Instant::now();
        let arrivals = Arc::new(Mutex::new(Vec::new()));
        let seen = arrivals.clone();
        let call = client.call_tool(tool, arguments).on_progress(move |_| {
            let mut seen = lock(&seen);
            if seen.len() < 2 {
                seen.push(Instant::now());
            }
        });
        let round = call.round().await?;
        self.judge_progress(started, &lock(&arrivals));
        match round {
            Round::Paused(paused) => return Ok(Some(paused)),
            Round::Done(result) if result.failed() => {
                let message = format!("The tool failed: {}", brief(&result.text()));
                self.report.add(Level::Warn, "call", message, "Check its name and its arguments.");
            }
            Round::Done(_) => self.report.pass("call", "The tool ran, with no state to try."),
        }
        Ok(None)
    }
}

fn is_about_state(error: &compere_types::ErrorObject) -> bool {
    matches!(error.code, ErrorCode::INVALID_PARAMS | ErrorCode::INVALID_REQUEST)
}
