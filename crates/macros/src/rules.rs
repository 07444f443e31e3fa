//! Refuses the rules of `#[validate(..)]` and `#[garde(..)]` that a schema would not carry. schemars
//! skips those without a word, and nothing else would check them.

use proc_macro2::{TokenStream, TokenTree};
use syn::{Attribute, Error, Ident, Meta, Result};

const FORMATS: &[&str] = &["email", "url", "ipv4", "ipv6"];

/// The names of the rules in `attributes`, for `build()` to check against the parameter's type. A
/// rule for the items of a list starts with `inner.`.
pub(crate) fn enforced_rules(attributes: &[Attribute]) -> Result<Vec<String>> {
    let mut rules = Vec::new();
    for attribute in attributes {
        let Some(family) =
            ["schemars", "validate", "garde"].into_iter().find(|it| attribute.path().is_ident(it))
        else {
            continue;
        };
        match &attribute.meta {
            Meta::List(list) => rules.extend(rules_in(family, list.tokens.clone())?),
            other => return Err(Error::new_spanned(other, advice("nested validation"))),
        }
    }
    Ok(rules)
}

fn rules_in(family: &str, tokens: TokenStream) -> Result<Vec<String>> {
    let mut rules = Vec::new();
    for (rule, inside) in entries(tokens) {
        let name = rule.to_string();
        match (family, name.as_str()) {
            (_, "length" | "range") => {
                check_bounds(family, &rule, inside)?;
                rules.push(name);
            }
            (_, "contains")
            | ("schemars" | "garde", "pattern")
            | ("schemars" | "validate", "regex") => {
                rules.push(name);
            }
            (_, format) if FORMATS.contains(&format) => rules.push(name),
            ("schemars" | "garde", "inner") => {
                let inner = rules_in(family, inside)?.into_iter();
                rules.extend(inner.filter(|it| !it.contains('.')).map(|it| format!("inner.{it}")));
            }
            (_, "required") | ("garde", "skip") => {}
            // schemars itself refuses what it does not know. No validator knows the format `ip`.
            ("schemars", other) if other != "ip" => {}
            _ => return Err(Error::new(rule.span(), advice(&format!("`{rule}`")))),
        }
    }
    Ok(rules)
}

fn check_bounds(family: &str, rule: &Ident, inside: TokenStream) -> Result<()> {
    for (bound, _) in entries(inside) {
        let message = match (family, bound.to_string().as_str()) {
            (_, "min" | "max" | "equal")
            | ("validate", "message" | "code")
            | ("garde", "chars") => continue,
            (_, "exclusive_min") => exclusive("exclusiveMinimum"),
            (_, "exclusive_max") => exclusive("exclusiveMaximum"),
            _ => advice(&format!("`{rule}({bound})`")),
        };
        return Err(Error::new(bound.span(), message));
    }
    Ok(())
}

fn exclusive(keyword: &str) -> String {
    format!(r#"nothing would check this bound. Write it as #[schemars(extend("{keyword}" = ..))]"#)
}

fn advice(what: &str) -> String {
    format!(
        "nothing would check {what}: only length, range, regex or pattern, contains, email, url, ipv4, \
         ipv6, required and inner become part of the schema. Check the value in the handler, or give \
         it a type that refuses it"
    )
}

/// The first word of each comma-separated entry, with what is in the brackets after it.
fn entries(tokens: TokenStream) -> Vec<(Ident, TokenStream)> {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let is_comma =
        |token: &TokenTree| matches!(token, TokenTree::Punct(sign) if sign.as_char() == ',');
    let entry = |tokens: &[TokenTree]| match tokens {
        [TokenTree::Ident(name), TokenTree::Group(inside)] => Some((name.clone(), inside.stream())),
        [TokenTree::Ident(name), ..] => Some((name.clone(), TokenStream::new())),
        _ => None,
    };
    tokens.split(is_comma).filter_map(entry).collect()
}
