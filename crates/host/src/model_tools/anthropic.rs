//! Anthropic's Messages API.

use compere_types::CallToolResult;
use serde_json::{Value, json};

use super::parts::{Part, USUAL_IMAGES, parts};
use super::{Definition, ModelCall, elements};

pub(super) fn definition(tool: &Definition) -> Value {
    json!({ "name": tool.name, "description": tool.description, "input_schema": tool.schema })
}

pub(super) fn calls(response: &Value) -> Vec<ModelCall> {
    let uses = elements(&response["content"]).filter(|block| block["type"] == "tool_use");
    uses.map(|block| ModelCall::new(&block["id"], &block["name"], block["input"].clone())).collect()
}

/// All the results of one turn must be in one message.
pub(super) fn results(results: &[(ModelCall, CallToolResult)]) -> Value {
    let block = |part| match part {
        Part::Text(text) => json!({ "type": "text", "text": text }),
        Part::Image { mime_type, base64 } => {
            json!({ "type": "image", "source": { "type": "base64", "media_type": mime_type, "data": base64 } })
        }
    };
    let mut blocks = Vec::new();
    for (call, result) in results {
        let content: Value = parts(result, USUAL_IMAGES).into_iter().map(block).collect();
        blocks.push(json!({
            "type": "tool_result",
            "tool_use_id": call.id,
            "content": content,
            "is_error": result.failed(),
        }));
    }
    json!({ "role": "user", "content": blocks })
}
