//! Gemini's `generateContent`, in the field names of its REST API.

use compere_types::CallToolResult;
use serde_json::{Value, json};

use super::parts::{Part, parts, text_of};
use super::{Definition, ModelCall, elements};

const IMAGES: &[&str] = &["image/png", "image/jpeg", "image/webp"];

pub(super) fn definitions(tools: &[Definition]) -> Value {
    if tools.is_empty() {
        return json!([]);
    }
    // `parameters` would take only a part of OpenAPI's schemas.
    let declare = |tool: &Definition| json!({ "name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema });
    json!([{ "functionDeclarations": tools.iter().map(declare).collect::<Value>() }])
}

pub(super) fn calls(response: &Value) -> Vec<ModelCall> {
    let parts = elements(&response["candidates"][0]["content"]["parts"]);
    let calls = parts.filter_map(|part| part.get("functionCall"));
    calls.map(|call| ModelCall::new(&call["id"], &call["name"], call["args"].clone())).collect()
}

pub(super) fn results(results: &[(ModelCall, CallToolResult)]) -> Value {
    let mut responses = Vec::new();
    for (call, result) in results {
        let parts = parts(result, IMAGES);
        let key = if result.failed() { "error" } else { "output" };
        let mut response = json!({ "name": call.shown_name, "response": { key: text_of(&parts) } });
        if let Some(id) = &call.id {
            response["id"] = json!(id);
        }
        let mut images = Vec::new();
        for part in parts {
            if let Part::Image { mime_type, base64 } = part {
                images.push(json!({ "inlineData": { "mimeType": mime_type, "data": base64 } }));
            }
        }
        if !images.is_empty() {
            response["parts"] = images.into();
        }
        responses.push(json!({ "functionResponse": response }));
    }
    json!({ "role": "user", "parts": responses })
}
