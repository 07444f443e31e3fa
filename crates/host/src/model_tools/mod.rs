//! MCP tools in the plain JSON of the models' own APIs: definitions, the model's calls, and results.

mod anthropic;
mod definitions;
mod gemini;
mod openai;
mod parts;

use std::collections::HashMap;

use compere_types::{CallToolResult, JsonObject, ToolInfo, excerpt};
use serde_json::Value;

use self::definitions::Definition;

/// An API that a model is called through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelApi {
    /// OpenAI's Chat Completions, which many other servers speak too.
    OpenAiChat,
    /// OpenAI's Responses.
    OpenAiResponses,
    /// Anthropic's Messages.
    Anthropic,
    /// Gemini's `generateContent`.
    Gemini,
}

/// A set of tools, as one model API takes them. It sends nothing itself.
///
/// ```
/// use compere_host::{ModelApi, ModelTools};
/// use compere_types::{CallToolResult, Content, JsonObject, ToolInfo};
/// use serde_json::json;
///
/// let listed = [ToolInfo::new("weather.today", JsonObject::new())];
/// let tools = ModelTools::new(ModelApi::Anthropic, &listed);
/// assert_eq!(tools.definitions()[0]["name"], "weather_today"); // The API takes no dot.
///
/// let response = json!({ "content": [{ "type": "tool_use", "id": "a", "name": "weather_today", "input": {} }] });
/// let call = tools.calls(&response).remove(0);
/// assert_eq!(call.request(), Ok(("weather.today", &json!({}))));
///
/// let messages = tools.results(&[(call, CallToolResult::new([Content::text("Rain.")]))]);
/// assert_eq!(messages[0]["content"][0]["content"][0]["text"], "Rain.");
/// ```
#[derive(Debug, Clone)]
pub struct ModelTools {
    api: ModelApi,
    definitions: Vec<Definition>,
    /// The MCP name of each tool, by the name that the model knows.
    names: HashMap<String, String>,
}

/// One use of a tool by a model.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ModelCall {
    /// The API's id for this use. Gemini may give none.
    pub id: Option<String>,
    /// The name that the model used.
    shown_name: String,
    /// The tool's name in MCP, if it is one that the model was offered.
    name: Option<String>,
    /// An error is what the model is told.
    arguments: Result<Value, String>,
}

impl ModelTools {
    /// Converts `tools`. A name that the APIs would refuse is changed to one that is not yet taken.
    pub fn new<'a>(api: ModelApi, tools: impl IntoIterator<Item = &'a ToolInfo>) -> Self {
        let tools: Vec<_> = tools.into_iter().collect();
        let definitions = Definition::of_all(&tools);
        let names =
            definitions.iter().zip(tools).map(|(it, tool)| (it.name.clone(), tool.name.clone()));
        Self { api, names: names.collect(), definitions }
    }

    /// The value of a request's `tools`.
    pub fn definitions(&self) -> Value {
        let each = self.definitions.iter();
        match self.api {
            ModelApi::OpenAiChat => each.map(openai::chat_definition).collect(),
            ModelApi::OpenAiResponses => each.map(openai::responses_definition).collect(),
            ModelApi::Anthropic => each.map(anthropic::definition).collect(),
            ModelApi::Gemini => gemini::definitions(&self.definitions),
        }
    }

    /// The calls in the body of a whole `response`, in order. Of several choices, the first is read.
    pub fn calls(&self, response: &Value) -> Vec<ModelCall> {
        let mut calls = match self.api {
            ModelApi::OpenAiChat => openai::chat_calls(response),
            ModelApi::OpenAiResponses => openai::responses_calls(response),
            ModelApi::Anthropic => anthropic::calls(response),
            ModelApi::Gemini => gemini::calls(response),
        };
        for call in &mut calls {
            call.name = self.names.get(&call.shown_name).cloned();
        }
        calls
    }

    /// What to add to the conversation, after the model's own turn, for all the calls of that turn.
    /// An image goes as an image. What the API cannot take goes as a line that says what it was.
    pub fn results(&self, results: &[(ModelCall, CallToolResult)]) -> Vec<Value> {
        match self.api {
            _ if results.is_empty() => Vec::new(),
            ModelApi::OpenAiChat => openai::chat_results(results),
            ModelApi::OpenAiResponses => results.iter().map(openai::responses_result).collect(),
            ModelApi::Anthropic => vec![anthropic::results(results)],
            ModelApi::Gemini => vec![gemini::results(results)],
        }
    }
}

impl ModelCall {
    fn new(id: &Value, name: &Value, arguments: Value) -> Self {
        let arguments = match arguments {
            Value::Null => Ok(Value::Object(JsonObject::new())),
            Value::Object(_) => Ok(arguments),
            _ => Err("The arguments must be a JSON object.".into()),
        };
        let shown_name = name.as_str().unwrap_or_default().to_owned();
        Self { id: id.as_str().map(Into::into), shown_name, name: None, arguments }
    }

    /// The tool's name in MCP, and its arguments.
    ///
    /// # Errors
    /// What to tell the model, if it has named a tool that it was not offered, or if its arguments are
    /// not a JSON object.
    pub fn request(&self) -> Result<(&str, &Value), String> {
        let unknown = || format!("Unknown tool: {}", excerpt(&self.shown_name));
        Ok((self.name.as_deref().ok_or_else(unknown)?, self.arguments.as_ref()?))
    }
}

/// The elements of `list`, if that is an array.
fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
