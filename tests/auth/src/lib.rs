//! Runs the snippets of the two pages on authorization.
