//! The libFuzzer entry. `CHECK` names the check to run, so that one build serves them all.

#![no_main]

use std::sync::LazyLock;

use compere_fuzz::{CHECKS, Check};

static CHECK: LazyLock<Check> = LazyLock::new(|| {
    let wanted = std::env::var("CHECK").unwrap_or_default();
    let found = CHECKS.iter().find(|(name, _)| *name == wanted);
    found.expect("`CHECK` is the name of a file in tests/fuzz/seeds").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| CHECK(input));
