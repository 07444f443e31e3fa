//! Several replicas in one process, on a backend in memory. `cargo xtask fleet` does the like with
//! real processes and a real Redis.

mod balanced;
mod formats;
mod keys_alone;
mod outages;
mod resending;
mod setup;
mod shared;
mod support;
mod telemetry;
