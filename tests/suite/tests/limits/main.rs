//! Each default limit from both sides: at it things work, and just past it they are refused.
//!
//! This is a binary of its own because its allocator has a cap. Defaults are written out here, not
//! read from the library, so that a change to one fails a test.

mod asking;
mod caps;
mod counts;
mod long_lines;
mod messages;
#[allow(dead_code, unused_imports, reason = "the other binary uses the rest")]
#[path = "../suite/support/mod.rs"]
mod support;
mod times;
mod unruly_servers;

/// The most bytes in one message.
const MESSAGE: usize = 16 << 20;
