//! Runs the Rust snippets of the README and the docs as tests.
