//! Runs one test on many revisions.

use std::panic::AssertUnwindSafe;

use compere_types::{ProtocolVersion, Versions};
use futures_util::FutureExt;

/// Runs `test` once for each revision of the protocol.
///
/// # Panics
/// At the end, if any run panicked. The message names the revisions.
pub async fn every_revision(test: impl AsyncFnMut(ProtocolVersion)) {
    for_revisions(Versions::ALL, test).await;
}

/// Runs `test` once for each of `versions`, for a feature that not all revisions have.
///
/// # Panics
/// At the end, if any run panicked. The message names the revisions.
pub async fn for_revisions(versions: Versions, mut test: impl AsyncFnMut(ProtocolVersion)) {
    let mut failed = Vec::new();
    for version in versions.iter() {
        if AssertUnwindSafe(test(version)).catch_unwind().await.is_err() {
            eprintln!("The panic above was on revision {version}.");
            failed.push(version.as_str());
        }
    }
    assert!(failed.is_empty(), "The test failed on {}", failed.join(", "));
}
