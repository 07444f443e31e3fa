//! Questions in the forms that a client of an older revision can show, and its answers back in the one form.

use compere_types::{
    Feature, FormSchema, InputKind, InputRequest, JsonObject, ProtocolVersion, SamplingBlock,
    SamplingContent, SamplingMessage, TextContent,
};
use serde_json::{Value, json};

/// `question` as a request to a client of an older revision.
pub(crate) fn fit_question(mut question: InputRequest, version: ProtocolVersion) -> InputRequest {
    match &mut question.kind {
        InputKind::Elicit(params) if params.is_url() => {
            params
                .elicitation_id
                .get_or_insert_with(|| crate::core::hex(&compere_seal::random::<16>()));
        }
        InputKind::Elicit(params) if !version.has(Feature::RichForms) => {
            params.mode = None;
            params.requested_schema = params.requested_schema.take().map(plain_form);
        }
        // A client that declares tools takes their blocks, which must stay together.
        InputKind::Sample(params)
            if !version.has(Feature::SamplingTools) && !params.uses_tools() =>
        {
            let one_block_each = |message: SamplingMessage| {
                let blocks = message.content.blocks().to_vec().into_iter();
                blocks.map(move |mut block| {
                    if matches!(block, SamplingBlock::Audio(_)) && !version.has(Feature::Audio) {
                        block = SamplingBlock::Text(TextContent::new("[Audio was left out.]"));
                    }
                    SamplingMessage::new(message.role, SamplingContent::from(block))
                })
            };
            params.messages = params.messages.drain(..).flat_map(one_block_each).collect();
        }
        _ => {}
    }
    question
}

/// Undoes on `answer` what [`fit_question`] did to `question`.
pub(crate) fn fit_answer(question: &InputRequest, answer: &mut Value, version: ProtocolVersion) {
    let InputKind::Elicit(params) = &question.kind else { return };
    if version.has(Feature::RichForms) {
        return;
    }
    let Some(values) = answer.get_mut("content").and_then(Value::as_object_mut) else { return };
    let Some(form) = &params.requested_schema else { return };
    for (name, field) in form.properties.0.iter().filter(|(_, field)| field["type"] == "array") {
        let ticked = options(&field["items"]).into_iter().filter(|(value, _)| {
            values.remove(&tick_box(name, value)).map_or(is_default(field, value), |it| it == true)
        });
        let ticked: Vec<_> = ticked.map(|(value, _)| value).collect();
        let is_required = form.required.iter().flatten().any(|key| key == name);
        if !ticked.is_empty() || is_required || field["default"].is_array() {
            values.entry(name).or_insert(ticked.into());
        }
    }
}

/// Old forms have no multi-select, so each option is a tick box, and titles go in `enumNames`.
fn plain_form(mut form: FormSchema) -> FormSchema {
    for (name, mut field) in std::mem::take(&mut form.properties.0) {
        if field["type"] == "array" {
            if let Some(required) = &mut form.required {
                required.retain(|key| *key != name);
            }
            for (value, title) in options(&field["items"]) {
                let label = field["title"].as_str().unwrap_or(&name);
                let is_ticked = is_default(&field, value);
                let tick = json!({ "type": "boolean", "title": format!("{label}: {title}"), "default": is_ticked });
                form.properties.0.push((tick_box(&name, value), tick));
            }
            continue;
        }
        if field.get("oneOf").is_some() {
            let (values, titles): (Vec<_>, Vec<_>) = options(&field).into_iter().unzip();
            let lists =
                [("enum".to_owned(), json!(values)), ("enumNames".to_owned(), json!(titles))];
            let members: &mut JsonObject = field.as_object_mut().expect("it has a member");
            members.remove("oneOf");
            members.extend(lists);
        }
        form.properties.0.push((name, field));
    }
    form
}

fn is_default(field: &Value, value: &str) -> bool {
    field["default"].as_array().is_some_and(|all| all.iter().any(|one| one == value))
}

fn tick_box(field: &str, value: &str) -> String {
    format!("{field}:{value}")
}

/// The values and titles of a choice, in any of its forms.
fn options(choice: &Value) -> Vec<(&str, &str)> {
    let list = ["enum", "oneOf", "anyOf"].iter().find_map(|key| choice[key].as_array());
    let options = list.into_iter().flatten().filter_map(|option| {
        let value = option.as_str().or(option["const"].as_str())?;
        Some((value, option["title"].as_str().unwrap_or(value)))
    });
    options.collect()
}
