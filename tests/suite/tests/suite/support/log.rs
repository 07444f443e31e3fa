//! Reads what the SDK logs.
//!
//! There is one subscriber for the process, since scoped ones race over which call sites are on. It
//! writes to a buffer of the thread, and each test's runtime has only that test's thread.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

thread_local! {
    static WRITTEN: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) };
}

pub(crate) struct Logs(());

impl Logs {
    /// Starts to keep this thread's log.
    pub(crate) fn start() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            let format =
                tracing_subscriber::fmt().without_time().with_target(false).with_ansi(false);
            format.with_max_level(tracing::Level::INFO).with_writer(|| Self(())).init();
        });
        // A call site that another thread registered during the installation may be marked off.
        tracing::callsite::rebuild_interest_cache();
        WRITTEN.set(Some(Vec::new()));
        Self(())
    }

    /// What was logged since the last call.
    pub(crate) fn take(&self) -> String {
        String::from_utf8(WRITTEN.replace(Some(Vec::new())).unwrap_or_default()).unwrap()
    }
}

impl io::Write for Logs {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        WRITTEN.with_borrow_mut(|written| written.iter_mut().for_each(|all| all.extend(bytes)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// One line of the log, without its level and its span.
pub(crate) fn message_of(line: &str) -> &str {
    let (_level, rest) = line.trim().split_once(' ').expect("nothing was logged");
    rest.split_once("}: ").map_or(rest, |(_span, message)| message)
}
