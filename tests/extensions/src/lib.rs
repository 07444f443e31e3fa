//! Runs the Rust snippets of the pages on extensions as tests.
