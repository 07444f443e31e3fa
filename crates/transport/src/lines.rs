//! One message a line, over any byte streams.

use bytes::BytesMut;
use compere_types::jsonrpc::Outline;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::sync::Mutex;

use crate::{Duplex, Error, Frame};

const READ_SIZE: usize = 32 << 10;

/// The stdio framing over a reader and a writer, such as the halves of a socket.
///
/// Blank lines, CRLF and a last line without a line break are all accepted.
#[derive(Debug)]
pub struct Lines<R, W> {
    reader: Mutex<Reader<R>>,
    writer: Mutex<Option<W>>,
}

#[derive(Debug)]
struct Reader<R> {
    source: R,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line break.
    scanned: usize,
    /// Set while the rest of an overlong line is being skipped.
    overlong: Option<Outline>,
}

/// Two ends of a pipe in memory.
pub fn pair() -> (Lines<DuplexStream, DuplexStream>, Lines<DuplexStream, DuplexStream>) {
    let (near_reader, far_writer) = tokio::io::duplex(READ_SIZE);
    let (far_reader, near_writer) = tokio::io::duplex(READ_SIZE);
    (Lines::new(near_reader, near_writer), Lines::new(far_reader, far_writer))
}

impl<R, W> Lines<R, W> {
    /// Frames `reader` and `writer`.
    pub fn new(reader: R, writer: W) -> Self {
        let reader = Reader { source: reader, buffer: BytesMut::new(), scanned: 0, overlong: None };
        Self { reader: Mutex::new(reader), writer: Mutex::new(Some(writer)) }
    }
}

impl<R, W> Duplex for Lines<R, W>
where
    R: AsyncRead + Unpin + Send + 'static,
    W: AsyncWrite + Unpin + Send + 'static,
{
    async fn send(&self, messages: &[String]) -> Result<(), Error> {
        let mut writer = self.writer.lock().await;
        let writer = writer.as_mut().ok_or_else(|| Error::Closed("the pipe was closed".into()))?;
        let mut lines = String::with_capacity(messages.iter().map(|text| text.len() + 1).sum());
        lines.extend(messages.iter().flat_map(|text| [text, "\n"]));
        writer.write_all(lines.as_bytes()).await?;
        Ok(writer.flush().await?)
    }

    async fn receive(&self, limit: usize) -> Result<Option<Frame>, Error> {
        let reader = &mut *self.reader.lock().await;
        loop {
            if let Some(offset) = memchr::memchr(b'\n', &reader.buffer[reader.scanned..]) {
                match reader.take_line(reader.scanned + offset + 1, limit) {
                    Some(frame) => return Ok(Some(frame)),
                    None => continue,
                }
            }
            // One byte over the limit may yet be the CR of a CRLF.
            if reader.overlong.is_some() || reader.buffer.len() > limit.saturating_add(1) {
                reader.overlong.get_or_insert_default().feed(&std::mem::take(&mut reader.buffer));
            }
            reader.scanned = reader.buffer.len();
            if reader.buffer.capacity() - reader.scanned < READ_SIZE / 8 {
                reader.buffer.reserve(READ_SIZE);
            }
            if reader.source.read_buf(&mut reader.buffer).await? == 0 {
                return Ok(reader.take_line(reader.buffer.len(), limit));
            }
        }
    }

    async fn close(&self) {
        // Dropping is what closes a pipe; `shutdown` is for the write half of a socket.
        if let Some(mut writer) = self.writer.lock().await.take() {
            let _ =
                tokio::time::timeout(std::time::Duration::from_secs(1), writer.shutdown()).await;
        }
    }
}

impl<R> Reader<R> {
    /// Takes the first `length` bytes as a line, unless they are blank.
    fn take_line(&mut self, length: usize, limit: usize) -> Option<Frame> {
        let mut line = self.buffer.split_to(length).freeze();
        self.scanned = 0;
        if length > 4 * READ_SIZE {
            // Let the grown buffer go with this line.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        if let Some(mut outline) = self.overlong.take() {
            outline.feed(&line);
            return Some(Frame::TooLarge(outline));
        }
        // Other white space counts, as it must in a line that is too long to keep.
        for end in [b"\n", b"\r"] {
            line.truncate(line.strip_suffix(end).unwrap_or(&line).len());
        }
        (line.len() > limit || !line.trim_ascii().is_empty()).then_some(Frame::Whole(line))
    }
}
