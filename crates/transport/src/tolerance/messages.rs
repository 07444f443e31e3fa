//! Reads the messages of a server that gets their bytes or their ids slightly wrong.

use compere_types::RequestId;
use compere_types::jsonrpc::{Limits, Packet};

use super::Quirk;
use crate::Frame;
use crate::heavy::off_runtime_if_heavy;

/// As [`Frame::read`], but bytes that are not UTF-8 become U+FFFD. A tool that prints a file in another
/// encoding has run all the same.
pub async fn read_frame(frame: Frame, limits: Limits) -> Packet {
    let Frame::Whole(bytes) = frame else { return frame.parse(&limits) };
    off_runtime_if_heavy(bytes.len(), move || {
        let packet = Packet::parse(bytes.clone(), &limits);
        let Packet::One(Err(_)) = packet else { return packet };
        let Err(error) = str::from_utf8(&bytes) else { return packet };
        let mended = Packet::parse(String::from_utf8_lossy(&bytes).into_owned().into(), &limits);
        if !matches!(mended, Packet::One(Err(_))) {
            Quirk::NotUnicode.report(error);
        }
        mended
    })
    .await
}

/// The id that a client sent, if `id` is that whole number as a string or with a fraction: `"2"`, `2.0`.
/// Ask only when no open call has `id` itself.
pub fn id_as_sent(id: &RequestId) -> Option<RequestId> {
    let number: u64 = match id {
        RequestId::String(text) => text.parse().ok()?,
        RequestId::Number(number) => number.to_string().strip_suffix(".0")?.parse().ok()?,
    };
    Quirk::IdChanged.report(format_args!("{number} came back as {id}"));
    Some(number.into())
}
