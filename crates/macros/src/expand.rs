//! Writes the function that gives the item, with the user's function inside it.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, ExprLit, Ident, ItemFn, Lit, Meta, Path, Result, Visibility};

use crate::options::{Kind, Options};
use crate::parameters::Parameter;

pub(crate) fn expand(
    kind: Kind,
    root: &str,
    options: TokenStream,
    item: TokenStream,
) -> TokenStream {
    item_function(kind, root, options, item).unwrap_or_else(Error::into_compile_error)
}

fn item_function(
    kind: Kind,
    root: &str,
    options: TokenStream,
    item: TokenStream,
) -> Result<TokenStream> {
    let Options { uri, name, calls } =
        (|input: ParseStream<'_>| Options::parse(kind, input)).parse2(options)?;
    let mut function: ItemFn = syn::parse2(item)
        .map_err(|error| Error::new(error.span(), "this attribute goes on a free function"))?;
    if !function.sig.generics.params.is_empty() {
        let advice = "a handler cannot be generic, since its schema must be known: name the types";
        return Err(Error::new_spanned(&function.sig.generics, advice));
    }
    let parameters =
        function.sig.inputs.iter_mut().map(Parameter::take).collect::<Result<Vec<_>>>()?;
    let docs: Vec<_> = function.attrs.extract_if(.., |attr| attr.path().is_ident("doc")).collect();
    let visibility = std::mem::replace(&mut function.vis, Visibility::Inherited);
    // Under another name, so that options can still refer to anything outside.
    let ident = std::mem::replace(&mut function.sig.ident, format_ident!("__handler"));

    let sdk: Path = syn::parse_str(root)?;
    let item = Ident::new(kind.type_name(), Span::call_site());
    let own_name = ident.unraw().to_string();
    let name = name.map_or(quote!(#own_name), |name| quote!(#name));
    let description = description(&docs).map(|text| quote!(.description(#text)));
    let (arguments, handler) = handler(&function, &parameters, root, &sdk)?;
    // One check for each type, so that an error points at the one that is wrong.
    let checks = parameters.iter().map(|Parameter { ty, field }| match field {
        Some(_) => quote_spanned!(ty.span()=> #sdk::__private::argument::<#ty>();),
        None => quote_spanned!(ty.span()=> #sdk::__private::extractor::<#ty>();),
    });
    let uri = uri.into_iter();
    Ok(quote! {
        #(#docs)*
        #[allow(clippy::redundant_closure)]
        #visibility fn #ident() -> #sdk::#item {
            #[allow(clippy::too_many_arguments, clippy::unused_async, clippy::needless_pass_by_value)]
            #function
            #(#checks)*
            #arguments
            #sdk::#item::new(#(#uri,)* #name, #handler) #description #(#calls)*
        }
    })
}

/// The struct of the arguments, and the handler that unpacks it into a call of `function`.
fn handler(
    function: &ItemFn,
    parameters: &[Parameter],
    root: &str,
    sdk: &Path,
) -> Result<(Option<TokenStream>, TokenStream)> {
    let mut fields = Vec::new();
    let mut inputs = Vec::new();
    let mut values = Vec::new();
    let arguments = Ident::new("arguments", Span::mixed_site());
    for (index, Parameter { ty, field }) in parameters.iter().enumerate() {
        if let Some((name, attributes)) = field {
            // A leading `_` only says that the body does not use it.
            let key = name.unraw().to_string();
            let rename = key
                .strip_prefix('_')
                .filter(|_| attributes.iter().all(|a| !a.path().is_ident("serde")));
            let rename = rename.map(|key| quote!(#[serde(rename = #key)]));
            fields.push(quote!(#(#attributes)* #rename #name: #ty));
            values.push(quote!(#arguments.0.#name));
        } else {
            let name = format_ident!("extractor_{index}", span = Span::mixed_site());
            inputs.push(quote!(#name: #ty));
            values.push(quote!(#name));
        }
    }
    if let Some(twin) =
        parameters.iter().find(|parameter| parameter.is_args() && !fields.is_empty())
    {
        let advice = "take either `Args<T>` or plain parameters: move the others into its struct";
        return Err(Error::new_spanned(&twin.ty, advice));
    }
    let serde = format!("{root}::__private::serde");
    let schemars = format!("{root}::schemars");
    let definition = (!fields.is_empty()).then(|| {
        inputs.push(quote!(#arguments: #sdk::Args<__Arguments>));
        quote! {
            #[derive(#sdk::__private::serde::Deserialize, #sdk::schemars::JsonSchema)]
            #[serde(crate = #serde)]
            #[schemars(crate = #schemars)]
            struct __Arguments { #(#fields,)* }
        }
    });
    let closure =
        quote_spanned!(function.sig.output.span()=> |#(#inputs),*| __handler(#(#values),*));
    Ok((
        definition,
        if function.sig.asyncness.is_some() { closure } else { quote!(#sdk::blocking(#closure)) },
    ))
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
