//! OpenAI's two APIs. Neither can mark a result as a failure, so its text says so.

use compere_types::CallToolResult;
use serde_json::{Value, json};

use super::parts::{Part, USUAL_IMAGES, parts, text_of};
use super::{Definition, ModelCall, elements};

pub(super) fn chat_definition(tool: &Definition) -> Value {
    let function =
        json!({ "name": tool.name, "description": tool.description, "parameters": tool.schema });
    json!({ "type": "function", "function": function })
}

pub(super) fn responses_definition(tool: &Definition) -> Value {
    json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.schema,
        // Strict mode makes a model send every key, so that none could be left out.
        "strict": false,
    })
}

pub(super) fn chat_calls(response: &Value) -> Vec<ModelCall> {
    let calls = elements(&response["choices"][0]["message"]["tool_calls"]);
    let calls = calls.filter(|call| call["function"].is_object());
    calls.map(|call| read_call(&call["id"], &call["function"])).collect()
}

pub(super) fn responses_calls(response: &Value) -> Vec<ModelCall> {
    let calls = elements(&response["output"]).filter(|item| item["type"] == "function_call");
    calls.map(|call| read_call(&call["call_id"], call)).collect()
}

fn read_call(id: &Value, function: &Value) -> ModelCall {
    let call = |arguments| ModelCall::new(id, &function["name"], arguments);
    match function["arguments"].as_str().map(str::trim) {
        None => call(function["arguments"].clone()),
        Some("") => call(Value::Null),
        Some(text) => match compere_types::read_untrusted(text.as_bytes()) {
            Ok(arguments) => call(arguments),
            Err(error) => {
                let arguments = Err(format!("The arguments are not valid JSON: {error}"));
                ModelCall { arguments, ..call(Value::Null) }
            }
        },
    }
}

/// A message of a tool takes only text, so the images follow all those in a message of the user's.
pub(super) fn chat_results(results: &[(ModelCall, CallToolResult)]) -> Vec<Value> {
    let mut messages = Vec::new();
    let mut images = Vec::new();
    for (call, result) in results {
        let parts = marked_parts(result);
        messages
            .push(json!({ "role": "tool", "tool_call_id": call.id, "content": text_of(&parts) }));
        for part in parts {
            if let Part::Image { mime_type, base64 } = part {
                let label =
                    format!("An image from the tool {}, not from the user:", call.shown_name);
                images.push(json!({ "type": "text", "text": label }));
                images.push(json!({ "type": "image_url", "image_url": { "url": data_url(mime_type, base64) } }));
            }
        }
    }
    if !images.is_empty() {
        messages.push(json!({ "role": "user", "content": images }));
    }
    messages
}

pub(super) fn responses_result((call, result): &(ModelCall, CallToolResult)) -> Value {
    let item = |part| match part {
        Part::Text(text) => json!({ "type": "input_text", "text": text }),
        Part::Image { mime_type, base64 } => {
            json!({ "type": "input_image", "image_url": data_url(mime_type, base64) })
        }
    };
    let output: Value = marked_parts(result).into_iter().map(item).collect();
    json!({ "type": "function_call_output", "call_id": call.id, "output": output })
}

fn marked_parts(result: &CallToolResult) -> Vec<Part<'_>> {
    let mut parts = parts(result, USUAL_IMAGES);
    if result.failed() {
        parts.insert(0, Part::Text("The tool failed:".into()));
    }
    parts
}

fn data_url(mime_type: &str, base64: &str) -> String {
    format!("data:{mime_type};base64,{base64}")
}
