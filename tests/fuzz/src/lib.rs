//! What must hold of each parser, whatever its input. A check panics if that does not hold.
//!
//! `cargo xtask fuzz` runs the checks under libFuzzer, and `cargo test` on seeded random edits of
//! the files in `seeds`.

mod framing;
mod json;
mod server;
mod text;

// These two parsers are private to their crates.
#[allow(dead_code)]
#[path = "../../../crates/auth/src/client/challenge.rs"]
mod challenge;
#[allow(dead_code)]
#[path = "../../../crates/http-client/src/sse.rs"]
mod sse;
#[allow(dead_code)]
#[path = "../../../crates/auth/src/tolerance"]
mod tolerance {
    pub(crate) mod header;
}

/// Gives an input to a parser, and judges what comes of it.
pub type Check = fn(&[u8]);

/// Each check, by the name of its seed.
pub const CHECKS: &[(&str, Check)] = &[
    ("challenges", text::challenges),
    ("envelope", json::envelope),
    ("events", framing::events),
    ("header-values", text::header_values),
    ("hosts", text::hosts),
    ("lines", framing::lines),
    ("schemas", json::schemas),
    ("server", server::session),
    ("templates", text::templates),
    ("tokens", text::tokens),
];

fn lines(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split(|&byte| byte == b'\n')
}

fn text_lines(input: &[u8]) -> impl Iterator<Item = &str> {
    lines(input).filter_map(|line| str::from_utf8(line).ok())
}

/// Runs `future` on a paused clock, so that waiting costs no time.
fn run<T>(future: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(future)
}
