//! The attribute of an `impl` block. Its methods stay as they are, and one more gives the `Toolset`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{
    Attribute, Error, Expr, FnArg, Ident, ImplItem, ImplItemFn, ItemImpl, Meta, Result, Signature,
    Visibility,
};

use crate::handler::Handler;
use crate::item::{Item, Sibling, documentation};
use crate::options::{Kind, Options, Setting};
use crate::parameters::{Parameter, Role};
use crate::sdk::Sdk;

pub(crate) fn expand(sdk: Sdk, options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let options = Options::parse(Kind::Toolset, options)?;
    let mut block: ItemImpl = syn::parse2(item).map_err(|error| {
        let advice =
            "`#[toolset]` goes on an `impl` block. To group free functions, use `Toolset::new()`";
        Error::new(error.span(), advice)
    })?;
    if block.trait_.is_some() {
        return Err(Error::new(
            block.impl_token.span,
            "`#[toolset]` goes on a type's own `impl` block, not a trait's",
        ));
    }
    let methods: Vec<ImplItemFn> = methods_of(&mut block).map(|method| method.clone()).collect();
    let group = Group { sdk, methods: &methods, this: Ident::new("this", Span::mixed_site()) };
    let mut statements = Vec::new();
    for method in &methods {
        statements.extend(group.register(method)?);
    }
    if statements.is_empty() {
        let advice = "no method here has `#[tool]`, `#[resource(..)]` or `#[prompt]`: mark one";
        return Err(Error::new_spanned(&block.self_ty, advice));
    }
    let mut settings = TokenStream::new();
    for setting in options.settings {
        settings.extend(match setting {
            Setting::Value { key, value, .. } => match group.sibling(&key, &value)? {
                Some(Sibling { value, .. }) => quote!(.#key(#value)),
                None => quote!(.#key(#value)),
            },
            Setting::Flag(key) | Setting::Task(key) => quote!(.#key()),
            Setting::With(_) => TokenStream::new(),
        });
    }
    for method in methods_of(&mut block) {
        remove_marks(method);
    }

    // With the user's own span, so that the compiler warns if nothing registers it.
    let span = block.impl_token.span;
    let name = match options.name {
        Some(name) => quote!(#name),
        None => quote_spanned!(span=> toolset),
    };
    let this = &group.this;
    let set = set();
    let (generics, _, bounds) = block.generics.split_for_impl();
    let ty = &block.self_ty;
    let function = quote_spanned! {span=>
        pub fn #name(#this: impl ::core::convert::Into<::std::sync::Arc<Self>>) -> #sdk::Toolset {
            let #this: ::std::sync::Arc<Self> = #this.into();
            let #set = #sdk::Toolset::new();
            #(#statements)*
            #set #settings
        }
    };
    Ok(quote! {
        #block
        impl #generics #ty #bounds {
            /// The tools, resources and prompts of this value, or of an `Arc` of it, to give to
            /// `ServerBuilder::toolset`.
            #[allow(unreachable_pub, unused_variables, clippy::redundant_closure)]
            #function
        }
    })
}

fn methods_of(block: &mut ItemImpl) -> impl Iterator<Item = &mut ImplItemFn> {
    block.items.iter_mut().filter_map(|item| match item {
        ImplItem::Fn(method) => Some(method),
        _ => None,
    })
}

/// The name of the toolset that is being made.
fn set() -> Ident {
    Ident::new("set", Span::mixed_site())
}

/// The methods of one block, as they were written.
struct Group<'a> {
    sdk: Sdk,
    methods: &'a [ImplItemFn],
    /// The name of the `Arc` that they are called on.
    this: Ident,
}

impl Group<'_> {
    /// A statement for each item that `method` is marked as.
    fn register(&self, method: &ImplItemFn) -> Result<Vec<TokenStream>> {
        let mut statements = Vec::new();
        for attribute in &method.attrs {
            let Some(kind) = mark_of(attribute).and_then(|mark| Kind::of_attribute(&mark)) else {
                continue;
            };
            let options = match &attribute.meta {
                Meta::List(list) => list.tokens.clone(),
                _ => TokenStream::new(),
            };
            let options = Options::parse(kind, options)?;
            let (handler, body) = self.handler(method, Role::Body)?;
            let docs = documentation(&method.attrs);
            let item = Item { sdk: self.sdk, kind, ident: &method.sig.ident, docs: &docs, body };
            let item = handler
                .with_error_type(item.build(options, &mut |key, value| self.sibling(key, value))?);
            let conditions = method.attrs.iter().filter(|it| it.path().is_ident("cfg"));
            let add = Ident::new(&kind.type_name().to_lowercase(), Span::call_site());
            let set = set();
            statements.push(quote!(#(#conditions)* let #set = #set.#add(#item);));
        }
        Ok(statements)
    }

    /// The parts of the handler for `method`, and that as an expression.
    fn handler(&self, method: &ImplItemFn, role: Role) -> Result<(Handler, TokenStream)> {
        let ident = &method.sig.ident;
        let handler =
            Handler::new(self.sdk, role, &mut method.sig.clone(), &Visibility::Inherited)?;
        let expression = if takes_self(&method.sig)? {
            handler.calling_method(&self.this, ident)
        } else {
            handler.calling(quote!(Self::#ident))
        };
        Ok((handler, expression))
    }

    /// The method that the option `key` names with `Self::NAME`, if it is one of this block's.
    fn sibling(&self, key: &Ident, value: &Expr) -> Result<Option<Sibling>> {
        let Expr::Path(path) = value else { return Ok(None) };
        let names: Vec<_> = path.path.segments.iter().map(|segment| &segment.ident).collect();
        let [owner, ident] = names[..] else { return Ok(None) };
        let method =
            self.methods.iter().find(|method| owner == "Self" && method.sig.ident == *ident);
        let Some(method) = method else { return Ok(None) };
        let name = ident.to_string();
        let role = match key.to_string().as_str() {
            "resolver" => Role::Resolver,
            "list" | "complete" => Role::Helper,
            "visible_to" if takes_self(&method.sig)? => {
                let this = &self.this;
                let value = quote!({ let #this = #this.clone(); move |call| #this.#ident(call) });
                return Ok(Some(Sibling { name, value, handler: None }));
            }
            _ => return Ok(None),
        };
        let (handler, value) = self.handler(method, role)?;
        Ok(Some(Sibling { name, value, handler: Some(handler) }))
    }
}

fn takes_self(signature: &Signature) -> Result<bool> {
    let Some(FnArg::Receiver(receiver)) = signature.inputs.first() else { return Ok(false) };
    match receiver.kind {
        syn::ReceiverKind::Reference(_, _, None) | syn::ReceiverKind::Typed(..) => Ok(true),
        _ => Err(Error::new_spanned(
            receiver,
            "calls run side by side, so a handler takes `&self`: keep what changes in a `Mutex`",
        )),
    }
}

/// The attribute's name, if it is one of those that this macro reads.
fn mark_of(attribute: &Attribute) -> Option<String> {
    let name = attribute.path().segments.last()?.ident.to_string();
    (name == "resolver" || Kind::of_attribute(&name).is_some()).then_some(name)
}

/// Takes out of `method` the attributes that are only for this macro.
fn remove_marks(method: &mut ImplItemFn) {
    let count = method.attrs.len();
    method.attrs.retain(|attribute| mark_of(attribute).is_none());
    if method.attrs.len() < count {
        method.attrs.push(syn::parse_quote! {
            #[allow(clippy::too_many_arguments, clippy::unused_async, clippy::needless_pass_by_value)]
        });
    }
    for input in &mut method.sig.inputs {
        if let FnArg::Typed(input) = input {
            Parameter::remove_attributes(input);
        }
    }
}
