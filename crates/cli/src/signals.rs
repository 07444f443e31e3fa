//! The signals that stop a command.

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

/// Ends at the first signal, with the exit status that shells give a program which it has killed.
pub(crate) type Stop = Shared<BoxFuture<'static, u8>>;

/// Starts to watch for Ctrl-C, SIGTERM and SIGHUP.
#[cfg(unix)]
pub(crate) fn watch() -> std::io::Result<Stop> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
    if !is_ignored(SignalKind::hangup().as_raw_value()) {
        kinds.push(SignalKind::hangup());
    }
    let mut arrivals = Vec::new();
    for kind in kinds {
        let mut signals = signal(kind)?;
        let status = 128 + kind.as_raw_value() as u8;
        arrivals.push(async move { signals.recv().map(|_| status).await }.boxed());
    }
    Ok(futures_util::future::select_all(arrivals).map(|(status, ..)| status).boxed().shared())
}

/// Whether this process was started with the signal `number` ignored, as `nohup` starts one. Only
/// Linux tells a program that has no `unsafe` code.
#[cfg(unix)]
fn is_ignored(number: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap_or_default();
    u64::from_str_radix(mask.trim(), 16).is_ok_and(|mask| mask & 1 << (number - 1) != 0)
}

/// Starts to watch for Ctrl-C and for the closing of the console.
#[cfg(windows)]
pub(crate) fn watch() -> std::io::Result<Stop> {
    Ok(compere_transport::__private::console_event()?.map(|()| 130).boxed().shared())
}
