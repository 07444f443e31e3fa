//! The limits on what a peer may send, in every framing and both roles.

use crate::ErrorObject;

/// The JSON decoder recurses, and stops at this depth to protect the stack.
const DEEPEST: usize = 128;

/// How much one peer may send. Each refusal names the setting that it comes from.
///
/// ```
/// use compere_types::jsonrpc::Limits;
///
/// let limits = Limits::default().max_message_size(64 << 20);
/// assert_eq!(limits.max_batch, 100);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes in one message. The default is 16 MiB.
    pub max_message_size: usize,
    /// Levels of arrays and objects in one message. The default, 128, is also the most.
    pub max_nesting: usize,
    /// Messages in one batch. The default is 100.
    pub max_batch: usize,
    /// Calls in flight on one connection or legacy session. The default is 1,024.
    pub max_calls_in_flight: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_message_size: 16 << 20,
            max_nesting: DEEPEST,
            max_batch: 100,
            max_calls_in_flight: 1024,
        }
    }
}

impl Limits {
    /// Sets the bytes in one message.
    #[must_use]
    pub fn max_message_size(self, max_message_size: usize) -> Self {
        Self { max_message_size, ..self }
    }

    /// Sets the levels of nesting, up to 128.
    #[must_use]
    pub fn max_nesting(self, levels: usize) -> Self {
        Self { max_nesting: levels.min(DEEPEST), ..self }
    }

    /// Sets the messages in one batch.
    #[must_use]
    pub fn max_batch(self, max_batch: usize) -> Self {
        Self { max_batch, ..self }
    }

    /// Sets the calls in flight.
    #[must_use]
    pub fn max_calls_in_flight(self, max_calls_in_flight: usize) -> Self {
        Self { max_calls_in_flight, ..self }
    }

    /// The refusal of a message that is too large.
    pub fn too_large(&self) -> ErrorObject {
        ErrorObject::invalid_request(format!(
            "Message too large: the limit is {} bytes. Send less, or raise \
             `Limits::max_message_size`.",
            self.max_message_size
        ))
    }

    pub(super) fn too_deep(&self) -> ErrorObject {
        ErrorObject::invalid_request(format!(
            "Message nested too deeply: `Limits::max_nesting` is {}. Send flatter JSON.",
            self.max_nesting
        ))
    }

    pub(super) fn batch_too_long(&self) -> ErrorObject {
        ErrorObject::invalid_request(format!(
            "Batch too long: the limit is {} messages. Split it, or raise `Limits::max_batch`.",
            self.max_batch
        ))
    }
}
