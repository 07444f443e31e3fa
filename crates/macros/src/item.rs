//! Writes the calls of the builder that make one tool, resource or prompt.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::{Attribute, Expr, ExprLit, Ident, Lit, Meta, Result};

use crate::handler::Handler;
use crate::options::{Kind, Options, Setting};
use crate::sdk::Sdk;

pub(crate) struct Item<'a> {
    pub(crate) sdk: Sdk,
    pub(crate) kind: Kind,
    /// The function's name.
    pub(crate) ident: &'a Ident,
    pub(crate) docs: &'a [Attribute],
    /// Its handler.
    pub(crate) body: TokenStream,
}

/// A method of the same `impl` block, which an option names.
pub(crate) struct Sibling {
    pub(crate) name: String,
    /// What the option is given in its place.
    pub(crate) value: TokenStream,
    pub(crate) handler: Option<Handler>,
}

/// Takes an option's key and value, and gives the method that the value names, if it names one.
pub(crate) type FindSibling<'a> = dyn FnMut(&Ident, &Expr) -> Result<Option<Sibling>> + 'a;

impl Item<'_> {
    pub(crate) fn build(
        self,
        options: Options,
        find_sibling: &mut FindSibling<'_>,
    ) -> Result<TokenStream> {
        let Self { sdk, kind, ident, docs, body } = self;
        let ty = Ident::new(kind.type_name(), Span::call_site());
        let own_name = ident.unraw().to_string();
        let name = options.name.map_or(quote!(#own_name), |name| quote!(#name));
        let uri = options.uri.into_iter();
        let description = description(docs).map(|text| quote!(.description(#text)));
        let mut item = quote!(#sdk::#ty::new(#(#uri,)* #name, #body) #description);
        for setting in options.settings {
            item = match setting {
                Setting::Flag(key) => quote!(#item.#key()),
                Setting::Task(key) => {
                    let tasks = sdk.tasks();
                    quote!(#tasks::AsTask::#key(#item))
                }
                Setting::With(change) => quote!({
                    let change: fn(#sdk::#ty) -> #sdk::#ty = #change;
                    change(#item)
                }),
                Setting::Value { key, subject, value } => {
                    let subject = subject.into_iter();
                    match find_sibling(&key, &value)? {
                        None => quote!(#item.#key(#(#subject,)* #value)),
                        Some(Sibling { name, value, handler }) => {
                            let mut item = quote!(#item.#key(#(#subject,)* #value));
                            if key == "resolver" {
                                item = quote!(#sdk::__private::Amend::resolver_name(#item, #name));
                            }
                            match handler {
                                Some(handler) => handler.with_error_type(item),
                                None => item,
                            }
                        }
                    }
                }
            };
        }
        Ok(item)
    }
}

pub(crate) fn documentation(attributes: &[Attribute]) -> Vec<Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("doc")).cloned().collect()
}

/// The doc comment as one text, without the space that follows each `///`.
fn description(docs: &[Attribute]) -> Option<TokenStream> {
    let lines = docs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) => Some(match &doc.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => {
                let line = line.value();
                let line = line.strip_prefix(' ').unwrap_or(&line);
                quote!(#line)
            }
            included => quote!(#included),
        }),
        _ => None,
    });
    let lines: Vec<_> = lines.collect();
    (!lines.is_empty()).then(|| quote!(::core::concat!(#(#lines, "\n"),*).trim()))
}
