//! The extractors by which a running handler and its client keep in touch.

use std::fmt;

use compere_types::jsonrpc::Notification;
use compere_types::methods::{Logged, Progressed};
use compere_types::{LogLevel, LogMessage, ProgressUpdate, RequestId};
use serde_json::Value;

use crate::core::outbox::Outbox;
use crate::core::{Call, FromCall, HandlerError};

/// Tells the client how far a call is. It never waits, and does nothing if the client did not ask.
#[derive(Clone)]
pub struct Progress {
    outbox: Outbox,
    token: Option<RequestId>,
}

impl Progress {
    /// Reports that `done` of `total` is done.
    pub fn report(&self, done: impl Amount, total: impl Amount) {
        self.send(done.to_f64(), Some(total.to_f64()), None);
    }

    /// Reports with a message, or with no known total. A report that does not go past the last is
    /// dropped, since progress may only grow.
    pub fn send(&self, done: f64, total: Option<f64>, message: Option<&str>) {
        let Some(token) = &self.token else { return };
        if !done.is_finite() {
            return;
        }
        let mut update = ProgressUpdate::new(token.clone(), done);
        update.total = total.filter(|total| total.is_finite());
        update.message = message.map(Into::into);
        self.outbox.notify_progress(done, Notification::of::<Progressed>(&update));
    }
}

/// A number of any primitive type. It is sealed.
pub trait Amount: super::sealed::Amount {
    /// The nearest float.
    fn to_f64(self) -> f64;
}

macro_rules! amounts {
    ($($ty:ty)*) => {$(
        impl super::sealed::Amount for $ty {}

        impl Amount for $ty {
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

amounts!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64);

impl FromCall for Progress {
    fn from_call(call: &Call) -> Result<Self, HandlerError> {
        Ok(Self { outbox: call.outbox.clone(), token: call.progress_token() })
    }
}

/// Sends log messages to the client, at the levels that it asked for. It never waits.
///
/// For the server's own log, use `tracing`.
#[derive(Clone)]
pub struct Log {
    outbox: Outbox,
    least: Option<LogLevel>,
}

impl Log {
    /// Sends `message`, if the client wants its level.
    pub fn send(&self, message: &LogMessage) {
        if self.least.is_some_and(|least| message.level >= least) {
            self.outbox.notify(Notification::of::<Logged>(message));
        }
    }

    /// Sends detail for debugging.
    pub fn debug(&self, data: impl Into<Value>) {
        self.send(&LogMessage::new(LogLevel::Debug, data));
    }

    /// Says what is going on.
    pub fn info(&self, data: impl Into<Value>) {
        self.send(&LogMessage::new(LogLevel::Info, data));
    }

    /// Says that something may be wrong.
    pub fn warning(&self, data: impl Into<Value>) {
        self.send(&LogMessage::new(LogLevel::Warning, data));
    }

    /// Says that something failed.
    pub fn error(&self, data: impl Into<Value>) {
        self.send(&LogMessage::new(LogLevel::Error, data));
    }
}

impl FromCall for Log {
    fn from_call(call: &Call) -> Result<Self, HandlerError> {
        Ok(Self { outbox: call.outbox.clone(), least: call.log_level() })
    }
}

/// Says whether the call was cancelled, or has reached its [`timeout`](crate::Tool::timeout).
///
/// A cancelled async handler is simply dropped. This is for work that a drop does not stop: a
/// blocking function, or a task that the handler spawned.
#[derive(Clone)]
pub struct Cancellation(Outbox);

impl Cancellation {
    /// Whether the call was cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_unwanted()
    }

    /// Waits until the call is cancelled. If it completes instead, this never returns.
    pub async fn cancelled(&self) {
        self.0.unwanted().await;
    }
}

impl FromCall for Cancellation {
    fn from_call(call: &Call) -> Result<Self, HandlerError> {
        Ok(Self(call.outbox.clone()))
    }
}

macro_rules! opaque_debug {
    ($($name:ident)*) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

opaque_debug!(Progress Log Cancellation);
