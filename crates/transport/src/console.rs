//! The events by which a Windows console asks a program to end.

use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};

/// Starts to watch for Ctrl-C, Ctrl-Break, the closing of the console and the system's shutdown.
/// After either of the last two, Windows ends the process within about five seconds.
pub fn console_event() -> std::io::Result<impl Future<Output = ()> + Send + 'static> {
    let mut interrupts = ctrl_c()?;
    let mut breaks = ctrl_break()?;
    let mut closings = ctrl_close()?;
    let mut shutdowns = ctrl_shutdown()?;
    Ok(async move {
        tokio::select! {
            _ = interrupts.recv() => {}
            _ = breaks.recv() => {}
            _ = closings.recv() => {}
            _ = shutdowns.recv() => {}
        }
    })
}
