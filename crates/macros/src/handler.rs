//! Makes a handler of a function or method: a struct of its plain parameters, and a closure that
//! unpacks that into a call.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Error, FnArg, Ident, Result, ReturnType, Signature, Type, Visibility};

use crate::parameters::{Parameter, Role};
use crate::rules::enforced_rules;
use crate::sdk::Sdk;

/// The types of the `time` crate, which are read through a wrapper.
const TIME_TYPES: &[&str] = &["Date", "Time", "OffsetDateTime", "PrimitiveDateTime", "UtcDateTime"];

/// The parts from which the macros write a handler.
pub(crate) struct Handler {
    sdk: Sdk,
    /// The struct of the plain parameters, and what it needs.
    pub(crate) definitions: TokenStream,
    /// One for each parameter, so that an error points at the type that is wrong.
    pub(crate) checks: TokenStream,
    /// The handler's parameters, which are all extractors.
    pub(crate) inputs: Vec<TokenStream>,
    /// What the function is called with.
    pub(crate) values: Vec<TokenStream>,
    is_async: bool,
    output: ReturnType,
}

impl Handler {
    /// Reads `signature`, and takes from it the attributes that parameters cannot have. The struct
    /// gets the `visibility` that is given.
    pub(crate) fn new(
        sdk: Sdk,
        role: Role,
        signature: &mut Signature,
        visibility: &Visibility,
    ) -> Result<Self> {
        if !signature.generics.params.is_empty() {
            let advice =
                "a handler cannot be generic, since its schema must be known: name the types";
            return Err(Error::new_spanned(&signature.generics, advice));
        }
        let mut parameters = Vec::new();
        for input in &mut signature.inputs {
            if let FnArg::Typed(input) = input {
                parameters.push(Parameter::take(input, role)?);
            }
        }
        let has_plain = parameters.iter().any(|parameter| parameter.field.is_some());
        if let Some(twin) = parameters.iter().find(|parameter| parameter.is_args() && has_plain) {
            let advice =
                "take either `Args<T>` or plain parameters: move the others into its struct";
            return Err(Error::new_spanned(&twin.ty, advice));
        }

        let mut handler = Self {
            sdk,
            definitions: TokenStream::new(),
            checks: TokenStream::new(),
            inputs: Vec::new(),
            values: Vec::new(),
            is_async: signature.asyncness.is_some(),
            output: signature.output.clone(),
        };
        let gathered =
            format_ident!("__{}_arguments", signature.ident.unraw(), span = Span::call_site());
        let mut fields = Vec::new();
        for (index, Parameter { ty, field }) in parameters.iter().enumerate() {
            match field {
                Some((name, attributes)) => {
                    fields.push(handler.add_argument(&gathered, name, attributes, ty)?)
                }
                None => handler.add_extractor(index, ty),
            }
        }
        if has_plain {
            handler.gather(role, &gathered, visibility, &fields);
        }
        Ok(handler)
    }

    fn add_extractor(&mut self, index: usize, ty: &Type) {
        let sdk = self.sdk;
        let name = format_ident!("extractor_{index}", span = Span::mixed_site());
        if !crate::parameters::asks(ty) {
            self.checks.extend(quote_spanned!(ty.span()=> #sdk::__private::extractor::<#ty>();));
        }
        self.inputs.push(quote!(#name: #ty));
        self.values.push(quote!(#name));
    }

    /// Gives the struct's field for the argument.
    fn add_argument(
        &mut self,
        gathered: &Ident,
        name: &Ident,
        attributes: &[Attribute],
        ty: &Type,
    ) -> Result<TokenStream> {
        let sdk = self.sdk;
        let arguments = arguments();
        let mut value = quote!(#arguments.0.#name);
        let mut sent = ty.to_token_stream();
        let names_a_function = |attribute: &Attribute| {
            let words = ["with", "deserialize_with", "schema_with", "default"];
            mentions(attribute.to_token_stream(), &words)
        };
        if mentions(sent.clone(), TIME_TYPES) && !attributes.iter().any(names_a_function) {
            let is_wrapped = format_ident!("{gathered}_{}_is_wrapped", name.unraw());
            let alias = format_ident!("{gathered}_{}", name.unraw(), span = ty.span());
            self.definitions.extend(quote! {
                #[allow(non_upper_case_globals, unused_imports)]
                const #is_wrapped: bool = {
                    use #sdk::__private::NotWrapped as _;
                    #sdk::__private::Parameter::<#ty>::IS_WRAPPED
                };
                #[allow(non_camel_case_types)]
                type #alias = <#ty as #sdk::__private::Sent<#is_wrapped>>::As;
            });
            value = quote!(<#ty as #sdk::__private::Sent<#is_wrapped>>::from_sent(#value));
            sent = alias.into_token_stream();
        }
        self.checks.extend(quote_spanned!(ty.span()=> #sdk::__private::argument::<#sent>();));
        self.values.push(value);

        // A leading `_` only says that the body does not use it.
        let key = name.unraw().to_string();
        let has_serde = attributes.iter().any(|attribute| attribute.path().is_ident("serde"));
        let rename =
            key.strip_prefix('_').filter(|_| !has_serde).map(|key| quote!(#[serde(rename = #key)]));
        let rules = enforced_rules(attributes)?.join(" ");
        let rules =
            (!rules.is_empty()).then(|| quote!(#[schemars(extend("x-compere-rules" = #rules))]));
        Ok(quote!(#(#attributes)* #rename #rules #name: #sent))
    }

    fn gather(
        &mut self,
        role: Role,
        gathered: &Ident,
        visibility: &Visibility,
        fields: &[TokenStream],
    ) {
        let sdk = self.sdk;
        let serde = sdk.path_of("__private::serde");
        let schemars = sdk.path_of("schemars");
        self.definitions.extend(quote! {
            #[derive(#sdk::__private::serde::Deserialize, #sdk::schemars::JsonSchema)]
            #[serde(crate = #serde)]
            #[schemars(crate = #schemars)]
            #[allow(non_camel_case_types, missing_docs, missing_debug_implementations, unreachable_pub)]
            #visibility struct #gathered { #(#fields,)* }
        });
        let arguments = arguments();
        self.inputs.push(match role {
            Role::Resolver => quote!(#arguments: #sdk::__private::PlainArgs<#gathered>),
            Role::Body | Role::Helper => quote!(#arguments: #sdk::Args<#gathered>),
        });
    }

    /// The handler as an expression, for the free or associated `function`.
    pub(crate) fn calling(&self, function: TokenStream) -> TokenStream {
        let Self { sdk, values, .. } = self;
        let call = quote!(#function(#(#values),*));
        let span = self.output.span();
        self.closure(if self.is_async {
            quote_spanned!(span=> #sdk::__private::must_be_send(#call))
        } else {
            call
        })
    }

    /// The handler as an expression, for the `method` of the `Arc` called `this`.
    pub(crate) fn calling_method(&self, this: &Ident, method: &Ident) -> TokenStream {
        let Self { sdk, values, .. } = self;
        let mut call = quote!(#this.#method(#(#values),*));
        if self.is_async {
            let span = method.span();
            call = quote_spanned!(span=> #sdk::__private::must_be_send(async move { #call.await }));
        }
        let handler = self.closure(quote!({ let #this = #this.clone(); #call }));
        quote_spanned!(self.span()=> { let #this = #this.clone(); #handler })
    }

    /// Where an error about the handler as a whole points: at the return type, its likeliest cause.
    fn span(&self) -> Span {
        Span::call_site().located_at(self.output.span())
    }

    fn closure(&self, body: TokenStream) -> TokenStream {
        let Self { sdk, definitions, checks, inputs, .. } = self;
        let span = self.span();
        let mut closure = quote_spanned!(span=> move |#(#inputs),*| #body);
        if !self.is_async {
            closure = quote!(#sdk::blocking(#closure));
        }
        quote_spanned!(span=> { #definitions #checks #closure })
    }

    /// Has the server of `item` learn of the function's error type, if that explains itself.
    pub(crate) fn with_error_type(&self, item: TokenStream) -> TokenStream {
        let sdk = self.sdk;
        match &self.output {
            ReturnType::Type(_, ty) if !mentions(ty.to_token_stream(), &["impl"]) => quote! {
                #sdk::__private::Amend::error_type(#item, {
                    #[allow(unused_imports)]
                    use #sdk::__private::NoErrorType as _;
                    #sdk::__private::Returns::<#ty>::ERROR_TYPE
                })
            },
            _ => item,
        }
    }
}

/// The name of the handler's parameter that has the plain ones.
fn arguments() -> Ident {
    Ident::new("arguments", Span::mixed_site())
}

fn mentions(tokens: TokenStream, words: &[&str]) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(word) => words.iter().any(|it| word == it),
        TokenTree::Group(group) => mentions(group.stream(), words),
        _ => false,
    })
}
