use compere::types::{CallToolResult, Content, JsonObject, ToolInfo};
use compere_host::{ModelApi, ModelTools};
use serde_json::{Value, json};

/// The definitions of one tool, and the messages for a result with text and an image, and a failure.
fn convert(api: ModelApi, response: &Value) -> (Value, Value) {
    let schema =
        json!({ "$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object" });
    let tool =
        ToolInfo::new("map.draw", schema.as_object().cloned().unwrap()).description("Draws.");
    let tools = ModelTools::new(api, [&tool]);
    let calls = tools.calls(response);
    assert!(calls.iter().all(|call| call.request() == Ok(("map.draw", &json!({ "zoom": 2 })))));
    let drawn =
        CallToolResult::new([Content::text("Drawn."), Content::image([1, 2, 3], "image/png")]);
    let results: Vec<_> =
        calls.into_iter().zip([drawn, CallToolResult::error("No ink.")]).collect();
    (tools.definitions(), tools.results(&results).into())
}

fn schema() -> Value {
    json!({ "type": "object", "properties": {} })
}

#[test]
fn for_openai_chat_images_follow_all_the_tool_messages() {
    let call = |id| json!({ "id": id, "type": "function", "function": { "name": "map_draw", "arguments": r#"{"zoom":2}"# } });
    let response = json!({ "choices": [{ "message": { "tool_calls": [call("a"), call("b")] } }] });
    let (definitions, messages) = convert(ModelApi::OpenAiChat, &response);
    let function = json!({ "name": "map_draw", "description": "Draws.", "parameters": schema() });
    assert_eq!(definitions, json!([{ "type": "function", "function": function }]));
    assert_eq!(messages[0], json!({ "role": "tool", "tool_call_id": "a", "content": "Drawn." }));
    assert_eq!(messages[1]["content"], "The tool failed:\nNo ink.");
    assert_eq!(messages[2]["role"], "user");
    assert_eq!(messages[2]["content"][1]["image_url"]["url"], "data:image/png;base64,AQID");
}

#[test]
fn for_openai_responses_an_image_is_part_of_the_output() {
    let call = |id| json!({ "type": "function_call", "id": "item", "call_id": id, "name": "map_draw", "arguments": r#"{"zoom":2}"# });
    let response = json!({ "output": [{ "type": "reasoning" }, call("a"), call("b")] });
    let (definitions, items) = convert(ModelApi::OpenAiResponses, &response);
    assert_eq!(
        (&definitions[0]["parameters"], &definitions[0]["strict"]),
        (&schema(), &json!(false))
    );
    let output = json!([
        { "type": "input_text", "text": "Drawn." },
        { "type": "input_image", "image_url": "data:image/png;base64,AQID" },
    ]);
    assert_eq!(
        items[0],
        json!({ "type": "function_call_output", "call_id": "a", "output": output })
    );
}

#[test]
fn for_anthropic_all_results_are_one_message() {
    let call =
        |id| json!({ "type": "tool_use", "id": id, "name": "map_draw", "input": { "zoom": 2 } });
    let response =
        json!({ "content": [{ "type": "text", "text": "Let me see." }, call("a"), call("b")] });
    let (definitions, messages) = convert(ModelApi::Anthropic, &response);
    assert_eq!(
        definitions,
        json!([{ "name": "map_draw", "description": "Draws.", "input_schema": schema() }])
    );
    let [drawn, failed] = [0, 1].map(|index| &messages[0]["content"][index]);
    assert_eq!(
        drawn["content"][1]["source"],
        json!({ "type": "base64", "media_type": "image/png", "data": "AQID" })
    );
    assert_eq!((&failed["tool_use_id"], &failed["is_error"]), (&json!("b"), &json!(true)));
}

#[test]
fn for_gemini_a_result_has_the_name_that_the_model_used() {
    let call = json!({ "functionCall": { "name": "map_draw", "args": { "zoom": 2 } } });
    let response = json!({ "candidates": [{ "content": { "parts": [call, call] } }] });
    let (definitions, messages) = convert(ModelApi::Gemini, &response);
    assert_eq!(definitions[0]["functionDeclarations"][0]["parametersJsonSchema"], schema());
    let image = json!({ "inlineData": { "mimeType": "image/png", "data": "AQID" } });
    let expected = json!([
        { "functionResponse": { "name": "map_draw", "response": { "output": "Drawn." }, "parts": [image] } },
        { "functionResponse": { "name": "map_draw", "response": { "error": "No ink." } } },
    ]);
    assert_eq!(messages[0]["parts"], expected);
}

#[test]
fn names_that_would_clash_or_be_refused_stay_apart_and_lead_back() {
    let long = "x".repeat(70);
    let names = ["a.b", "a_b", "7z", "", "né", &long, &format!("{long}y")];
    let listed = names.map(|name| ToolInfo::new(name, JsonObject::new()));
    let tools = ModelTools::new(ModelApi::Anthropic, &listed);
    let definitions = tools.definitions();
    assert_eq!([&definitions[0]["name"], &definitions[1]["name"]], ["a_b_2", "a_b"]);
    for (definition, name) in definitions.as_array().unwrap().iter().zip(names) {
        assert!((1..=64).contains(&definition["name"].as_str().unwrap().len()));
        let response = json!({ "content": [{ "type": "tool_use", "name": definition["name"] }] });
        assert_eq!(tools.calls(&response)[0].request().unwrap().0, name);
    }
}

#[test]
fn what_an_api_cannot_take_is_named_and_no_result_is_empty() {
    let tools = ModelTools::new(ModelApi::Anthropic, []);
    let call = tools.calls(&json!({ "content": [{ "type": "tool_use", "name": "a" }] })).remove(0);
    for (result, text) in [
        (CallToolResult::new([Content::audio([1], "audio/wav")]), "audio/wav"),
        (CallToolResult::new([Content::image([1], "image/svg+xml")]), "image/svg+xml"),
        (CallToolResult::new([Content::text("")]), "no content"),
        (CallToolResult::new([]).structured_content(json!({ "n": 1 })), r#"{"n":1}"#),
    ] {
        let messages = tools.results(&[(call.clone(), result)]);
        assert!(messages[0]["content"][0]["content"][0]["text"].as_str().unwrap().contains(text));
    }
}

#[test]
fn a_call_of_a_tool_that_was_not_offered_or_with_broken_arguments_cannot_be_made() {
    let tools =
        ModelTools::new(ModelApi::OpenAiResponses, [&ToolInfo::new("read", JsonObject::new())]);
    for (name, arguments, told) in [
        ("delete", "{}", "Unknown tool: delete"),
        ("read", r#"{"path": "a"#, "The arguments are not valid JSON"),
        ("read", "[1]", "The arguments must be a JSON object"),
    ] {
        let call = json!({ "type": "function_call", "name": name, "arguments": arguments });
        let calls = tools.calls(&json!({ "output": [call] }));
        assert!(calls[0].request().unwrap_err().starts_with(told), "{name} {arguments}");
    }
}
