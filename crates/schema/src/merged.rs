//! Shows a union of objects as one object, since model APIs refuse a union at a schema's root.

use compere_types::JsonObject;
use serde_json::{Value, json};

use crate::portable::{constants, describe};
use crate::requires;

/// One object with the properties of every variant of `schema`, if that is a union of objects. Its
/// description says which go together.
pub(crate) fn merge_variants(schema: &JsonObject) -> Option<JsonObject> {
    let mut merged = schema.clone();
    let union = merged.shift_remove("oneOf").or_else(|| merged.shift_remove("anyOf"))?;
    let variants: Vec<_> = union.as_array()?.iter().map(as_plain_object).collect::<Option<_>>()?;
    if properties(&merged).next().is_some() {
        return None;
    }
    let mut forms = JsonObject::new();
    for (name, property) in variants.iter().flat_map(|variant| properties(variant)) {
        let known = forms.entry(name).or_insert(json!([])).as_array_mut()?;
        if !known.contains(property) {
            known.push(property.clone());
        }
    }
    let required = forms.keys().filter(|name| variants.iter().all(|it| requires(it, name)));
    let required: Value = required.cloned().collect();
    let joined: JsonObject = forms.into_iter().map(|(name, forms)| (name, join(forms))).collect();

    merged.insert("type".into(), "object".into());
    merged.insert("properties".into(), joined.into());
    merged.insert("required".into(), required);
    if variants.iter().all(|it| it.get("additionalProperties").is_some_and(|more| more == false)) {
        merged.insert("additionalProperties".into(), false.into());
    }
    describe(&mut merged, "Give the keys of one of these forms:");
    for variant in variants {
        describe(&mut merged, &summary(variant));
    }
    Some(merged)
}

fn as_plain_object(variant: &Value) -> Option<&JsonObject> {
    let variant = variant.as_object()?;
    crate::check_input_root(variant).is_ok().then_some(variant)
}

fn properties(schema: &JsonObject) -> impl Iterator<Item = (&String, &Value)> {
    schema.get("properties").and_then(Value::as_object).into_iter().flatten()
}

/// One schema for a property that has these `forms` in different variants.
fn join(forms: Value) -> Value {
    let all = forms.as_array().map(Vec::as_slice).unwrap_or_default();
    if let [only] = all {
        return only.clone();
    }
    match all.iter().map(constants).collect::<Option<Vec<_>>>() {
        Some(values) => json!({ "type": "string", "enum": values.concat() }),
        None => json!({ "anyOf": forms }),
    }
}

/// Such as `- kind = "url", href, timeout (optional): A page on the web.`
fn summary(variant: &JsonObject) -> String {
    let mut keys = Vec::new();
    for (name, property) in properties(variant) {
        keys.push(match constants(property).as_deref() {
            Some([tag]) => format!("{name} = {tag:?}"),
            _ if requires(variant, name) => name.clone(),
            _ => format!("{name} (optional)"),
        });
    }
    match variant.get("description").and_then(Value::as_str) {
        Some(description) => format!("- {}: {description}", keys.join(", ")),
        None => format!("- {}", keys.join(", ")),
    }
}
