//! Tells a function's arguments, which the caller sends, from its extractors.

use syn::{Attribute, Error, FnArg, GenericArgument, Ident, Pat, PathArguments, Result, Type};

const EXTRACTORS: &[&str] = &[
    "Answers",
    "Args",
    "Call",
    "Cancellation",
    "FlowId",
    "Log",
    "Principal",
    "Progress",
    "Resolved",
    "Server",
    "State",
];

pub(crate) struct Parameter {
    pub(crate) ty: Type,
    /// The field's name and attributes, for an argument.
    pub(crate) field: Option<(Ident, Vec<Attribute>)>,
}

impl Parameter {
    /// Reads `input`, and takes from it the attributes that a function's parameter cannot have.
    pub(crate) fn take(input: &mut FnArg) -> Result<Self> {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(
                input,
                "a handler is a free function: give the value to `.state(..)`, and take it as `State<T>`",
            ));
        };
        let mut marked =
            |name| input.attrs.extract_if(.., |attr| attr.path().is_ident(name)).count() > 0;
        let is_argument = marked("arg");
        let is_extractor = marked("extract");
        let for_field = |attr: &mut Attribute| {
            ["doc", "serde", "schemars", "validate", "garde"]
                .iter()
                .any(|name| attr.path().is_ident(name))
        };
        let attributes = input.attrs.extract_if(.., for_field).collect();
        let ty = (*input.ty).clone();
        let name = type_name(&input.ty);

        if !is_argument && (name == "Ask" || name == "Form") {
            return Err(Error::new_spanned(
                ty,
                "only a resolver can ask. Move the question to a function of its own, name that with \
                 `resolver = ..`, and take its value here as `Resolved<T>`",
            ));
        }
        if let Type::Reference(_) | Type::ImplTrait(_) = ty {
            return Err(Error::new_spanned(
                ty,
                "a handler's parameter must be an owned, named type: write `String` for `&str`, and \
                 `Vec<T>` for `&[T]`",
            ));
        }
        let is_extractor = is_extractor || !is_argument && EXTRACTORS.contains(&name.as_str());
        match &*input.pat {
            Pat::Ident(pattern) if !is_extractor => {
                Ok(Self { ty, field: Some((pattern.ident.clone(), attributes)) })
            }
            pattern if is_argument => {
                Err(Error::new_spanned(pattern, "an argument needs a plain name"))
            }
            _ => Ok(Self { ty, field: None }),
        }
    }

    pub(crate) fn is_args(&self) -> bool {
        self.field.is_none() && type_name(&self.ty) == "Args"
    }
}

/// The last segment of the type's path, looking through `Option`.
fn type_name(ty: &Type) -> String {
    let segment = match ty {
        Type::Group(group) => return type_name(&group.elem),
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    };
    match segment.map(|segment| (&segment.ident, &segment.arguments)) {
        Some((name, PathArguments::AngleBracketed(inner))) if name == "Option" => {
            match inner.args.first() {
                Some(GenericArgument::Type(inner)) => type_name(inner),
                _ => String::new(),
            }
        }
        Some((name, _)) => name.to_string(),
        None => String::new(),
    }
}
