//! A call of one of a group's tools, which can be given what a client's own call can.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use compere_client::{Error, PendingCall};
use compere_transport::BoxFuture;
use compere_types::jsonrpc::Notification;
use compere_types::{CallToolResult, ProgressUpdate, RawJson};
use serde::Serialize;
use serde_json::Value;

use super::Group;

type Call = PendingCall<CallToolResult>;

/// A call of [`Group::call_tool`], to be awaited. Dropping it cancels the call.
#[must_use = "a call is not made until it is awaited"]
pub struct GroupCall {
    /// Finds the tool's server, and makes its call.
    finding: Option<BoxFuture<'static, Result<Call, Error>>>,
    running: Option<BoxFuture<'static, Result<CallToolResult, Error>>>,
}

impl Group {
    /// Calls the tool of that prefixed name. The call takes progress and time-outs as a client's does.
    pub fn call_tool(&self, name: &str, arguments: impl Serialize) -> GroupCall {
        let group = self.clone();
        let name = name.to_owned();
        let arguments = RawJson::encode(&arguments)
            .map_err(|error| Error::setup(format!("Cannot send 'tools/call': {error}")));
        let finding = Box::pin(async move {
            let (client, name) = group.find_tool(&name).await?;
            Ok(client.call_tool(name, arguments?))
        });
        GroupCall { finding: Some(finding), running: None }
    }
}

impl GroupCall {
    /// As [`PendingCall::on_progress`].
    pub fn on_progress(self, callback: impl FnMut(ProgressUpdate) + Send + 'static) -> Self {
        self.with(|call| call.on_progress(callback))
    }

    /// As [`PendingCall::on_notification`].
    pub fn on_notification(self, callback: impl Fn(&Notification) + Send + Sync + 'static) -> Self {
        self.with(|call| call.on_notification(callback))
    }

    /// Sets how long this call may go without progress.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(move |call| call.timeout(timeout))
    }

    /// Sets how long this call may take in all.
    pub fn total_timeout(self, timeout: Duration) -> Self {
        self.with(move |call| call.total_timeout(timeout))
    }

    /// Adds a key to the request's `_meta`.
    pub fn meta(self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        let key = key.into();
        let value = value.into();
        self.with(move |call| call.meta(key, value))
    }

    fn with(mut self, change: impl FnOnce(Call) -> Call + Send + 'static) -> Self {
        if let Some(finding) = self.finding.take() {
            self.finding = Some(Box::pin(async move { finding.await.map(change) }));
        }
        self
    }
}

impl Future for GroupCall {
    type Output = Result<CallToolResult, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(finding) = self.finding.take() {
            self.running = Some(Box::pin(async move { finding.await?.await }));
        }
        self.running.as_mut().map_or(Poll::Pending, |running| running.as_mut().poll(context))
    }
}

impl fmt::Debug for GroupCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupCall").finish_non_exhaustive()
    }
}
