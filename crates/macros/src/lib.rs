#![doc = include_str!("../README.md")]
//!
//! They are thin: each gathers the plain parameters into a struct, and calls the builder that could
//! be called by hand. Each comes twice, since its output must name the crate that the user has.

mod function;
mod handler;
mod item;
mod options;
mod parameters;
mod rules;
mod sdk;
mod toolset;

use proc_macro::TokenStream;

use crate::options::Kind;
use crate::sdk::Sdk;

macro_rules! attributes {
    ($($name:ident, $facade_name:ident: $doc:literal, $expand:expr;)*) => {$(
        #[doc = include_str!($doc)]
        #[proc_macro_attribute]
        pub fn $name(options: TokenStream, item: TokenStream) -> TokenStream {
            expand($expand, Sdk::Server, options, item)
        }

        #[doc = include_str!($doc)]
        #[proc_macro_attribute]
        pub fn $facade_name(options: TokenStream, item: TokenStream) -> TokenStream {
            expand($expand, Sdk::Facade, options, item)
        }
    )*};
}

attributes! {
    tool, facade_tool: "tool.md", |sdk, options, item| function::item(Kind::Tool, sdk, options, item);
    resource, facade_resource: "resource.md", |sdk, options, item| function::item(Kind::Resource, sdk, options, item);
    prompt, facade_prompt: "prompt.md", |sdk, options, item| function::item(Kind::Prompt, sdk, options, item);
    resolver, facade_resolver: "resolver.md", function::resolver;
    toolset, facade_toolset: "toolset.md", toolset::expand;
}

type Tokens = proc_macro2::TokenStream;

fn expand(
    expand: impl FnOnce(Sdk, Tokens, Tokens) -> syn::Result<Tokens>,
    sdk: Sdk,
    options: TokenStream,
    item: TokenStream,
) -> TokenStream {
    expand(sdk, options.into(), item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}
