//! What a test's own thread logs. Its runtime runs the client, the server and the provider there.

use std::cell::RefCell;
use std::io::Write;
use std::sync::Once;

use tracing_subscriber::util::SubscriberInitExt;

thread_local! {
    static WRITTEN: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) };
}

struct Writer;

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        // A thread may still log while it ends.
        let _ = WRITTEN.try_with(|written| {
            if let Some(written) = &mut *written.borrow_mut() {
                written.extend(bytes);
            }
        });
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Starts an empty log.
pub(crate) fn start() {
    static SUBSCRIBED: Once = Once::new();
    // For the whole process, since tracing caches for all threads whether anyone listens.
    SUBSCRIBED.call_once(|| {
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
        subscriber.with_ansi(false).with_writer(|| Writer).finish().init();
    });
    WRITTEN.set(Some(Vec::new()));
}

pub(crate) fn written() -> String {
    String::from_utf8(WRITTEN.with_borrow(Clone::clone).expect("the log is started")).unwrap()
}

/// The names of the quirks that were reported, each once.
pub(crate) fn quirks() -> Vec<String> {
    let written = written();
    let names = written.split(" quirk=\"").skip(1).filter_map(|rest| rest.split('"').next());
    let mut names: Vec<String> = names.map(Into::into).collect();
    names.sort();
    names.dedup();
    names
}
