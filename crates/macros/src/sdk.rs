//! The path by which generated code names the SDK.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

/// The crate that the user depends on. As tokens it is the path of the server's API.
#[derive(Clone, Copy)]
pub(crate) enum Sdk {
    Server,
    Facade,
}

impl Sdk {
    /// The path of `module`, as the text that serde's and schemars's attributes take.
    pub(crate) fn path_of(self, module: &str) -> String {
        format!("{}::{module}", self.to_token_stream())
    }

    /// The path of the Tasks extension.
    pub(crate) fn tasks(self) -> TokenStream {
        match self {
            Self::Server => quote!(::compere_ext_tasks),
            Self::Facade => quote!(::compere::tasks),
        }
    }
}

impl ToTokens for Sdk {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(match self {
            Self::Server => quote!(::compere_server),
            Self::Facade => quote!(::compere::server),
        });
    }
}
