//! What stands between an attribute's brackets. Most options are calls of the builder's methods.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::{Expr, Ident, LitStr, Result, Token};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Tool,
    Resource,
    Prompt,
}

const COMMON: &[&str] =
    &["name", "title", "description", "resolver", "icon", "layer", "scopes", HIDE];
const HIDE: &str = "hide_without_scopes";
const FLAGS: &[&str] = &["read_only", "idempotent", "strict_arguments", "accept_unknown_keys"];
const SWITCHES: &[&str] = &["destructive", "open_world"];

impl Kind {
    pub(crate) fn type_name(self) -> &'static str {
        match self {
            Self::Tool => "Tool",
            Self::Resource => "Resource",
            Self::Prompt => "Prompt",
        }
    }

    fn options(self) -> Vec<&'static str> {
        match self {
            Self::Tool => [COMMON, FLAGS, SWITCHES, &["ignore_keys"]].concat(),
            Self::Resource => {
                [COMMON, &["mime_type", "cache", "annotations", "list", "complete"]].concat()
            }
            Self::Prompt => [COMMON, &["complete"]].concat(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) uri: Option<LitStr>,
    pub(crate) name: Option<Expr>,
    pub(crate) calls: Vec<TokenStream>,
}

impl Options {
    pub(crate) fn parse(kind: Kind, input: ParseStream<'_>) -> Result<Self> {
        let mut options = Self::default();
        if kind == Kind::Resource {
            let advice = r#"a resource needs its URI first: #[resource("notes://{id}")]"#;
            options.uri =
                Some(input.parse().map_err(|error| syn::Error::new(error.span(), advice))?);
            comma(input)?;
        }
        while !input.is_empty() {
            let key = input.call(Ident::parse_any)?;
            let text = key.to_string();
            if !kind.options().contains(&text.as_str()) {
                let known = kind.options().join(", ");
                return Err(syn::Error::new(
                    key.span(),
                    format!("unknown option `{key}`; use one of: {known}"),
                ));
            }
            if text == "complete" {
                let inner;
                syn::parenthesized!(inner in input);
                while !inner.is_empty() {
                    let argument = inner.call(Ident::parse_any)?;
                    let name = argument.unraw().to_string();
                    let completer = value(&argument, &inner)?;
                    options.calls.push(quote!(.#key(#name, #completer)));
                    comma(&inner)?;
                }
            } else if FLAGS.contains(&text.as_str()) || text == HIDE {
                if input.peek(Token![=]) {
                    return Err(input.error(format!(
                        "`{key}` takes no value: write it alone, or leave it out"
                    )));
                }
                options.calls.push(quote!(.#key()));
            } else if SWITCHES.contains(&text.as_str()) && !input.peek(Token![=]) {
                options.calls.push(quote!(.#key(true)));
            } else if text == "name" {
                options.name = Some(value(&key, input)?);
            } else {
                let value = value(&key, input)?;
                options.calls.push(quote!(.#key(#value)));
            }
            comma(input)?;
        }
        Ok(options)
    }
}

fn value(key: &Ident, input: ParseStream<'_>) -> Result<Expr> {
    if input.parse::<Option<Token![=]>>()?.is_none() {
        return Err(syn::Error::new(
            key.span(),
            format!("`{key}` needs a value: write `{key} = ..`"),
        ));
    }
    input.parse()
}

fn comma(input: ParseStream<'_>) -> Result<()> {
    if input.is_empty() { Ok(()) } else { input.parse::<Token![,]>().map(drop) }
}
