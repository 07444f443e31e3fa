//! Reads a request's body: within the size limit, the memory budget and a deadline.

use std::fmt;
use std::pin::Pin;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use compere_server::{Charge, OverBudget};
use compere_types::ErrorObject;
use compere_types::jsonrpc::Limits;
use futures_util::future::poll_immediate;
use http::StatusCode;
use http_body::Body;
use tokio::time::{Instant, timeout_at};

use crate::body::{LARGE, counted};
use crate::respond::Refusal;
use crate::stall;

/// Each this many bytes that arrive are progress, and earn the rest of the body another second.
const STEP: usize = 64 << 10;

/// What hyper's buffer for one connection grows to, as a long body passes through it.
const READ_BUFFER: usize = 400 << 10;
/// How long the rest of a body that was refused may stall.
const AFTER_REFUSAL: Duration = Duration::from_secs(1);

/// Reads `body`. If it is large, `charge` gives what counts its bytes for as long as they are kept.
pub(crate) async fn read_body(
    body: impl Body<Data: Send, Error: fmt::Display>,
    limits: &Limits,
    timeout: Duration,
    charge: impl FnOnce() -> Charge,
) -> Result<Bytes, Refusal> {
    if body.size_hint().lower() > limits.max_message_size as u64 {
        return Err(too_large(limits));
    }
    let mut body = std::pin::pin!(body);
    // Most bodies have come with their headers, and need no timer.
    let first = match poll_immediate(next_chunk(body.as_mut())).await {
        Some(chunk) => chunk?,
        None => {
            let chunk = tokio::time::timeout(timeout, next_chunk(body.as_mut())).await;
            chunk.map_err(|_| too_slow(timeout))??
        }
    };
    let Some(mut first) = first else { return Ok(Bytes::new()) };
    if body.is_end_stream() && first.remaining() <= LARGE.min(limits.max_message_size) {
        return Ok(first.copy_to_bytes(first.remaining()));
    }
    // Boxed, so that other requests do not carry the room for this.
    let gathered = Box::pin(gather(body, first, limits, timeout, charge())).await;
    stall::set_waiting(false);
    gathered
}

async fn gather<B: Body<Error: fmt::Display>>(
    mut body: Pin<&mut B>,
    first: B::Data,
    limits: &Limits,
    timeout: Duration,
    mut charge: Charge,
) -> Result<Bytes, Refusal> {
    // Some decades, which a clock can still hold.
    let timeout = timeout.min(Duration::from_secs(1 << 30));
    let started = Instant::now();
    stall::offer(&mut charge);
    stall::set_waiting(true);
    // After a refusal the rest is still read, since a client that is sending hears no answer.
    let mut gathered = Ok(BytesMut::new());
    let mut length = 0;
    let mut next = Some(first);
    while let Some(chunk) = next {
        let steps_before = length / STEP;
        length += chunk.remaining();
        if length > limits.max_message_size {
            return Err(too_large(limits));
        }
        if length / STEP > steps_before {
            stall::set_waiting(true);
        }
        let claimed = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        gathered = gathered.and_then(|buffer| append(buffer, chunk, claimed, &mut charge));
        let earned = Duration::from_secs((length / STEP) as u64);
        let deadline = (started + earned).min(Instant::now()) + timeout;
        let deadline =
            if gathered.is_ok() { deadline } else { deadline.min(Instant::now() + AFTER_REFUSAL) };
        next = match timeout_at(deadline, next_chunk(body.as_mut())).await {
            Ok(chunk) => chunk?,
            Err(_) if gathered.is_ok() => return Err(too_slow(timeout)),
            Err(_) => None,
        };
    }
    let gathered = gathered.map_err(Refusal::over_budget)?;
    charge.withdraw();
    charge.resize(gathered.len());
    Ok(counted(gathered.freeze(), charge))
}

/// Adds `chunk` to `buffer`. A length that is only `claimed` gets room in step with what has come.
fn append(
    mut buffer: BytesMut,
    chunk: impl Buf,
    claimed: usize,
    charge: &mut Charge,
) -> Result<BytesMut, OverBudget> {
    let length = buffer.len() + chunk.remaining();
    // Only pages that are written to take memory. An answer to a question must always get through.
    if length > LARGE
        && let Err(over) = charge.try_resize(length + length.min(READ_BUFFER))
    {
        charge.resize(0);
        return Err(over);
    }
    if buffer.capacity() < length {
        buffer.reserve(chunk.remaining() + claimed.min(length * 64));
    }
    buffer.put(chunk);
    Ok(buffer)
}

async fn next_chunk<B: Body<Error: fmt::Display>>(
    mut body: Pin<&mut B>,
) -> Result<Option<B::Data>, Refusal> {
    while let Some(frame) = std::future::poll_fn(|context| body.as_mut().poll_frame(context)).await
    {
        let frame = frame.map_err(|error| {
            let error =
                ErrorObject::invalid_request(format!("The body could not be read: {error}"));
            Refusal::new(StatusCode::BAD_REQUEST, error)
        })?;
        if let Ok(chunk) = frame.into_data() {
            return Ok(Some(chunk));
        }
    }
    Ok(None)
}

fn too_large(limits: &Limits) -> Refusal {
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, limits.too_large())
}

fn too_slow(timeout: Duration) -> Refusal {
    let message =
        format!("The body stalled for {timeout:?}. Send it at once, or raise `body_timeout`.");
    Refusal::invalid(StatusCode::REQUEST_TIMEOUT, message)
}
