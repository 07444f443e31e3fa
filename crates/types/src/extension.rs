//! The rules for extensions that both roles share: identifiers, ownership and dependencies.

use std::collections::{BTreeMap, BTreeSet};

/// Whether `id` is a vendor prefix and a name, as in `com.example/catalog`.
///
/// It is `const`, so an extension can check its own identifier as it compiles:
///
/// ```
/// const ID: &str = "com.example/catalog";
/// const _: () = assert!(compere_types::is_extension_id(ID));
/// assert!(!compere_types::is_extension_id("catalog"));
/// ```
pub const fn is_extension_id(id: &str) -> bool {
    let mut rest = id.as_bytes();
    let mut previous = b'.';
    let mut is_in_name = false;
    while let [byte, tail @ ..] = rest {
        let fits = match (*byte, previous) {
            (_, b'.') if !is_in_name => byte.is_ascii_alphabetic(),
            (_, b'/') => byte.is_ascii_alphanumeric(),
            (b'.' | b'/', _) if !is_in_name => previous.is_ascii_alphanumeric(),
            (b'.' | b'_', _) => is_in_name,
            _ => byte.is_ascii_alphanumeric() || *byte == b'-',
        };
        if !fits {
            return false;
        }
        (rest, previous, is_in_name) = (tail, *byte, is_in_name || *byte == b'/');
    }
    is_in_name && previous.is_ascii_alphanumeric()
}

/// What one extension claims and needs, for [`extension_faults`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ExtensionClaims {
    /// Its identifier.
    pub id: String,
    /// The requests and notifications that it handles.
    pub methods: Vec<String>,
    /// The values of `resultType` that it finishes.
    pub result_types: Vec<String>,
    /// The extensions that it depends on.
    pub requires: Vec<String>,
}

impl ExtensionClaims {
    /// An extension that claims nothing yet.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }
}

/// Every clash among `extensions`, in words and an order that do not depend on theirs.
pub fn extension_faults<'a>(
    extensions: impl IntoIterator<Item = &'a ExtensionClaims>,
) -> Vec<String> {
    let extensions: Vec<_> = extensions.into_iter().collect();
    let mut faults = BTreeSet::new();
    let mut ids = BTreeSet::new();
    let mut owners: BTreeMap<(&str, &str), Vec<&str>> = BTreeMap::new();
    for ExtensionClaims { id, methods, result_types, requires } in &extensions {
        if !is_extension_id(id) {
            faults.insert(format!(
                "Bad extension identifier '{id}': write a reversed domain name, `/` and a name, \
                 such as com.example/catalog."
            ));
        }
        if !ids.insert(id) {
            faults.insert(format!("Extension already exists: {id}"));
        }
        let missing =
            requires.iter().filter(|needed| extensions.iter().all(|other| other.id != **needed));
        faults.extend(missing.map(|needed| {
            format!("Extension '{id}' needs the extension '{needed}'. Add that too.")
        }));
        let methods = methods
            .iter()
            .map(|name| ("method", name, crate::methods::core_versions(name).is_some()));
        let is_core = |name: &str| name == "complete" || name == "input_required";
        for (kind, name, is_core) in
            methods.chain(result_types.iter().map(|name| ("result type", name, is_core(name))))
        {
            owners.entry((kind, name)).or_default().push(id);
            if is_core {
                faults.insert(format!(
                    "Extension '{id}' claims the core {kind} '{name}'. Give it a name of its own, \
                     or use a layer to change what the core does."
                ));
            }
        }
    }
    for ((kind, name), mut ids) in owners.into_iter().filter(|(_, ids)| ids.len() > 1) {
        ids.sort_unstable();
        faults.insert(format!(
            "The {kind} '{name}' has more than one owner: '{}'. Keep one of them.",
            ids.join("' and '")
        ));
    }
    faults.into_iter().collect()
}
