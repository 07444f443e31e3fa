#![doc = include_str!("../README.md")]
//!
//! They are thin: each gathers the plain parameters into a struct, and calls the builder that could
//! be called by hand. Each comes twice, since its output must name the crate that the user has.

mod expand;
mod options;
mod parameters;

use proc_macro::TokenStream;

use crate::options::Kind;

macro_rules! attributes {
    ($($name:ident, $facade_name:ident: $kind:ident, $doc:literal;)*) => {$(
        #[doc = include_str!($doc)]
        #[proc_macro_attribute]
        pub fn $name(options: TokenStream, item: TokenStream) -> TokenStream {
            expand::expand(Kind::$kind, "::compere_server", options.into(), item.into()).into()
        }

        #[doc = include_str!($doc)]
        #[proc_macro_attribute]
        pub fn $facade_name(options: TokenStream, item: TokenStream) -> TokenStream {
            expand::expand(Kind::$kind, "::compere::server", options.into(), item.into()).into()
        }
    )*};
}

attributes! {
    tool, facade_tool: Tool, "tool.md";
    resource, facade_resource: Resource, "resource.md";
    prompt, facade_prompt: Prompt, "prompt.md";
}
