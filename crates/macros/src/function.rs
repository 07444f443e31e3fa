//! The attributes of a free function. The function itself stays, with `_fn` after its name.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Attribute, Error, FnArg, Ident, ItemFn, Result};

use crate::handler::Handler;
use crate::item::{Item, documentation};
use crate::options::{Kind, Options};
use crate::parameters::Role;
use crate::sdk::Sdk;

/// Writes the function that gives the tool, resource or prompt.
pub(crate) fn item(
    kind: Kind,
    sdk: Sdk,
    options: TokenStream,
    item: TokenStream,
) -> Result<TokenStream> {
    let options = Options::parse(kind, options)?;
    let Renamed { mut function, ident, docs } = Renamed::parse(item)?;
    let handler = Handler::new(sdk, Role::Body, &mut function.sig, &syn::Visibility::Inherited)?;
    let body = handler.calling(function.sig.ident.to_token_stream());
    let item = Item { sdk, kind, ident: &ident, docs: &docs, body };
    let item = handler.with_error_type(item.build(options, &mut |_, _| Ok(None))?);
    let visibility = &function.vis;
    let ty = Ident::new(kind.type_name(), ident.span());
    // With the user's own span, so that the compiler warns if nothing registers it.
    let path = respan(sdk.to_token_stream(), ident.span());
    let signature = quote_spanned!(ident.span()=> #visibility fn #ident() -> #path::#ty { #item });
    Ok(quote! {
        #function
        #(#docs)*
        #[allow(clippy::redundant_closure)]
        #signature
    })
}

/// Writes a resolver that takes extractors alone, and so is a handler.
pub(crate) fn resolver(sdk: Sdk, options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !options.is_empty() {
        return Err(Error::new_spanned(options, "`#[resolver]` has no options"));
    }
    let Renamed { mut function, ident, docs } = Renamed::parse(item)?;
    let Handler { definitions, checks, inputs, values, .. } =
        Handler::new(sdk, Role::Resolver, &mut function.sig, &function.vis)?;
    let visibility = &function.vis;
    let syn::Signature { asyncness, output, ident: inner, .. } = &function.sig;
    let wait = asyncness.map(|_| quote!(.await));
    Ok(quote! {
        #function
        #definitions
        #(#docs)*
        #[allow(private_interfaces)]
        #visibility #asyncness fn #ident(#(#inputs),*) #output {
            #checks
            #inner(#(#values),*) #wait
        }
    })
}

/// The user's function under its new name, with the name and the doc comment that it had.
struct Renamed {
    function: ItemFn,
    ident: Ident,
    docs: Vec<Attribute>,
}

impl Renamed {
    fn parse(item: TokenStream) -> Result<Self> {
        let mut function: ItemFn = syn::parse2(item)
            .map_err(|error| Error::new(error.span(), "this attribute goes on a function"))?;
        if let Some(FnArg::Receiver(receiver)) = function.sig.inputs.first() {
            return Err(Error::new_spanned(
                receiver,
                "this is a method: put `#[toolset]` on its `impl` block",
            ));
        }
        let docs = documentation(&function.attrs);
        function.attrs.retain(|attribute| !attribute.path().is_ident("doc"));
        let renamed = format_ident!("{}_fn", function.sig.ident.unraw());
        let ident = std::mem::replace(&mut function.sig.ident, renamed);
        let doc = format!("The function of `{}`, to call from Rust.", ident.unraw());
        function.attrs.push(syn::parse_quote!(#[doc = #doc]));
        function.attrs.push(syn::parse_quote! {
            #[allow(
                dead_code,
                private_interfaces,
                clippy::too_many_arguments,
                clippy::unused_async,
                clippy::needless_pass_by_value
            )]
        });
        Ok(Self { function, ident, docs })
    }
}

fn respan(tokens: TokenStream, span: Span) -> TokenStream {
    let mut tokens: Vec<_> = tokens.into_iter().collect();
    for token in &mut tokens {
        token.set_span(span);
    }
    tokens.into_iter().collect()
}
