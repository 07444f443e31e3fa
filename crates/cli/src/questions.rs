//! Puts a server's questions to the person at the terminal. Answers can also be piped in.

use compere_schema::{Formats, Validator};
use compere_types::{ElicitParams, ElicitResult, ErrorObject, JsonObject, RawJson};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::arguments::{self, each};
use crate::terminal::{brief, note, prompt};

/// A legacy server may ask twice at once, and there is one keyboard.
static KEYBOARD: Mutex<()> = Mutex::const_new(());

pub(crate) async fn ask(question: ElicitParams) -> Result<ElicitResult, ErrorObject> {
    let _alone = KEYBOARD.lock().await;
    let answer = tokio::task::spawn_blocking(move || converse(&question)).await;
    Ok(answer.ok().flatten().unwrap_or_else(ElicitResult::cancel))
}

/// `None` if the input ends first.
fn converse(question: &ElicitParams) -> Option<ElicitResult> {
    note(&format!("The server asks: {}", question.message));
    let form = question.requested_schema.as_ref().filter(|_| !question.is_url());
    let fields = form.map_or(&[][..], |form| &form.properties.0);
    // A form of one checkbox is a yes or a no, and is not worth asking twice.
    let is_checkbox = matches!(fields, [(_, field)] if field["type"] == "boolean");
    let opening = match &question.url {
        Some(url) if question.is_url() => format!("Open {url}\nGo on? [y/n] "),
        _ if fields.is_empty() => "Accept? [y/n] ".into(),
        _ => "Answer it? [y/n] ".into(),
    };
    if !is_checkbox && !read(&opening, yes_or_no)? {
        return Some(ElicitResult::decline());
    }
    let mut values = JsonObject::new();
    for (name, field) in fields {
        let is_required = form?.required.iter().flatten().any(|it| it == name);
        let may_skip = !is_required || field.get("default").is_some();
        let value = read(&label(name, field, is_required), |line| match line {
            "" if may_skip => Ok(None),
            "" => Err("An answer is needed. Ctrl-D cancels.".into()),
            _ => parse(line, field).map(Some),
        })?;
        values.extend(value.map(|value| (name.clone(), value)));
    }
    Some(ElicitResult::accept(values.into()))
}

fn read<T>(label: &str, parse: impl Fn(&str) -> Result<T, String>) -> Option<T> {
    loop {
        prompt(label);
        match parse(std::io::stdin().lines().next()?.ok()?.trim()) {
            Ok(value) => return Some(value),
            Err(fault) => note(&fault),
        }
    }
}

fn yes_or_no(line: &str) -> Result<bool, String> {
    match line.to_lowercase().as_str() {
        "y" | "yes" | "true" => Ok(true),
        "n" | "no" | "false" => Ok(false),
        _ => Err("Answer y or n.".into()),
    }
}

fn label(name: &str, field: &Value, is_required: bool) -> String {
    let mut label = brief(field["title"].as_str().unwrap_or(name));
    label.extend(field["description"].as_str().map(|text| format!(" ({})", brief(text))));
    let item = field.get("items").unwrap_or(field);
    let mut choices: Vec<String> =
        each(&item["enum"]).filter_map(Value::as_str).map(Into::into).collect();
    for choice in each(&item["oneOf"]).chain(each(&item["anyOf"])) {
        choices.extend(match (choice["const"].as_str(), choice["title"].as_str()) {
            (Some(value), Some(title)) if title != value => {
                Some(format!("{value} ({})", brief(title)))
            }
            (value, _) => value.map(Into::into),
        });
    }
    match field["type"].as_str() {
        Some("boolean") => label += " [y/n]",
        Some("array") => label += &format!(" [any of {}]", choices.join(", ")),
        _ if !choices.is_empty() => label += &format!(" [{}]", choices.join("/")),
        _ => {}
    }
    match field.get("default") {
        Some(default) => format!("{label} [default {default}]: "),
        None if is_required => label + ": ",
        None => label + " [optional]: ",
    }
}

fn parse(line: &str, field: &Value) -> Result<Value, String> {
    let json: RawJson = match field["type"].as_str() {
        Some("boolean") => Value::from(yes_or_no(line)?).into(),
        Some("array") => line.split(',').map(str::trim).collect::<Value>().into(),
        _ => arguments::value(line, field, field),
    };
    // A schema that cannot be compiled is left for the server to apply.
    if let Some(Ok(validator)) =
        field.as_object().map(|it| Validator::new(it.clone(), Formats::Ignore))
    {
        validator.check(&json).map_err(|violation| violation.to_string())?;
    }
    json.decode().map_err(|error| error.to_string())
}
