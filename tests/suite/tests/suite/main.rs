//! Tests through the public API, on every era and transport.
