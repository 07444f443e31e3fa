//! A misused handler does not compile, and the error says what to write.
//!
//! These live here, and not with the cross-crate tests, because trybuild compiles every dependency
//! of its package a second time. To accept new wording, run with `TRYBUILD=overwrite`.

#[cfg_attr(wine, ignore = "it runs cargo, of which there is none for Windows under Wine")]
#[test]
fn a_misused_handler_is_a_compile_error_that_says_what_to_write() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
