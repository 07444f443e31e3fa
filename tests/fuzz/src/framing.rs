//! The two framings, which must read the same however the bytes arrive.

use compere_transport::{Duplex, Frame, Lines};
use compere_types::jsonrpc::{Limits, Packet};
use tokio::io::AsyncWriteExt;

use crate::sse::Parser;

const LIMIT: usize = 64;

/// What the receiver of a frame can see.
fn seen(frame: Frame) -> String {
    match frame.parse(&Limits::default().max_message_size(LIMIT)) {
        Packet::One(Err(malformed)) => format!("{malformed:?}"),
        packet => format!("{packet:?}"),
    }
}

pub(crate) fn lines(input: &[u8]) {
    let read = |chunk| {
        crate::run(async {
            let (reader, mut writer) = tokio::io::duplex(chunk);
            let (lines, mut frames) = (Lines::new(reader, tokio::io::sink()), Vec::new());
            let write = async move { writer.write_all(input).await.unwrap() };
            let receive = async {
                while let Some(frame) = lines.receive(LIMIT).await.unwrap() {
                    if let Frame::Whole(line) = &frame {
                        assert!(line.len() <= LIMIT + 1 + chunk, "it kept {} bytes", line.len());
                    }
                    frames.push(seen(frame));
                }
            };
            tokio::join!(write, receive);
            frames
        })
    };
    let expected = crate::lines(input).map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let expected = expected.filter(|line| line.len() > LIMIT || !line.trim_ascii().is_empty());
    let whole = read(input.len() + 1);
    assert_eq!(whole.len(), expected.count());
    assert_eq!(read(1), whole);
    assert_eq!(read(7), whole);
}

pub(crate) fn events(input: &[u8]) {
    let read = |chunk| {
        let mut parser = Parser::new(LIMIT);
        input.chunks(chunk).for_each(|chunk| parser.feed(chunk));
        let events = std::iter::from_fn(|| parser.pop()).map(|event| {
            if let Frame::Whole(data) = &event.data {
                assert!(data.len() <= LIMIT, "it kept {} bytes", data.len());
            }
            (event.kind, seen(event.data))
        });
        (events.collect::<Vec<_>>(), parser.last_id, parser.retry)
    };
    let whole = read(input.len() + 1);
    assert_eq!(read(1), whole);
    assert_eq!(read(7), whole);
}
