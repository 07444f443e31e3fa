//! What each revision allows in the messages that `doctor` gets from a server, as JSON Schema.
//! `cargo xtask vectors` checks that this agrees with the specification's own schemas.

use compere_types::ProtocolVersion::{self, V2025_03_26, V2025_06_18, V2025_11_25};
use serde_json::{Map, Value, json};

/// The schema of the result of `method`, or of the parameters of a server's notification or request of
/// that name. `input_required` stands for any result that asks.
pub(crate) fn schema(method: &str, version: ProtocolVersion) -> Option<Value> {
    let shapes = Shapes { version, is_modern: version.is_modern() };
    let shape = match method {
        "initialize" if !shapes.is_modern => shapes.initialized(),
        "server/discover" if shapes.is_modern => shapes.discovered(),
        "ping" => shapes.result(),
        "tools/list" => shapes.page("tools", shapes.tool()),
        "prompts/list" => shapes.page("prompts", shapes.prompt()),
        "resources/list" => shapes.page("resources", shapes.resource()),
        "resources/templates/list" => shapes.page("resourceTemplates", shapes.template()),
        "tools/call" => shapes.tool_result(),
        "input_required" if shapes.is_modern => shapes.input_required(),
        "notifications/progress" => shapes.progress(),
        "notifications/message" => shapes.log(),
        "elicitation/create" if version >= V2025_06_18 => return Some(shapes.question()),
        _ => return None,
    };
    Some(shape.into())
}

struct Shapes {
    version: ProtocolVersion,
    is_modern: bool,
}

impl Shapes {
    fn since(&self, first: ProtocolVersion) -> bool {
        self.version >= first
    }

    fn result(&self) -> Object {
        let server = "io.modelcontextprotocol/serverInfo";
        let meta = object().may_if(self.is_modern, server, self.implementation());
        object().may("_meta", meta).must_if(self.is_modern, "resultType", string())
    }

    fn cacheable(&self) -> Object {
        self.result()
            .must_if(self.is_modern, "ttlMs", json!({ "type": "integer", "minimum": 0 }))
            .must_if(self.is_modern, "cacheScope", one_of(&["public", "private"]))
    }

    fn page(&self, key: &str, item: Object) -> Object {
        self.cacheable().must(key, list(item)).may("nextCursor", string())
    }

    fn initialized(&self) -> Object {
        self.result()
            .must("protocolVersion", string())
            .must("serverInfo", self.implementation())
            .must("capabilities", self.capabilities())
            .may("instructions", string())
    }

    fn discovered(&self) -> Object {
        self.cacheable()
            .must("supportedVersions", list(string()))
            .must("capabilities", self.capabilities())
            .may("instructions", string())
    }

    fn capabilities(&self) -> Object {
        let changing = || object().may("listChanged", boolean());
        let requests = object().may("tools", object().may("call", object()));
        let tasks =
            object().may("list", object()).may("cancel", object()).may("requests", requests);
        object()
            .may("tools", changing())
            .may("prompts", changing())
            .may("resources", changing().may("subscribe", boolean()))
            .may("logging", object())
            .may("experimental", map(object()))
            .may_if(self.since(V2025_03_26), "completions", object())
            .may_if(self.version == V2025_11_25, "tasks", tasks)
            .may_if(self.is_modern, "extensions", map(object()))
    }

    fn named(&self) -> Object {
        object().must("name", string()).may_if(self.since(V2025_06_18), "title", string())
    }

    fn with_icons(&self, item: Object) -> Object {
        let icon = object()
            .must("src", string())
            .may("mimeType", string())
            .may("sizes", list(string()))
            .may("theme", one_of(&["light", "dark"]));
        item.may_if(self.since(V2025_11_25), "icons", list(icon))
    }

    fn with_meta(&self, item: Object) -> Object {
        item.may_if(self.since(V2025_06_18), "_meta", object())
    }

    fn implementation(&self) -> Object {
        self.with_icons(self.named())
            .must("version", string())
            .may_if(self.since(V2025_11_25), "description", string())
            .may_if(self.since(V2025_11_25), "websiteUrl", string())
    }

    /// What tools, prompts, resources and templates have in common.
    fn item(&self) -> Object {
        self.with_meta(self.with_icons(self.named())).may("description", string())
    }

    fn tool(&self) -> Object {
        let any_schema = || object().may_if(self.since(V2025_11_25), "$schema", string());
        let object_schema = || {
            any_schema()
                .must("type", one_of(&["object"]))
                .may_if(!self.is_modern, "properties", map(object()))
                .may_if(!self.is_modern, "required", list(string()))
        };
        let output = if self.is_modern { any_schema() } else { object_schema() };
        let hints = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];
        let annotations = hints.iter().fold(object(), |all, hint| all.may(hint, boolean()));
        let execution = object().may("taskSupport", one_of(&["forbidden", "optional", "required"]));
        self.item()
            .must("inputSchema", object_schema())
            .may_if(self.since(V2025_06_18), "outputSchema", output)
            .may_if(self.since(V2025_03_26), "annotations", annotations.may("title", string()))
            .may_if(self.version == V2025_11_25, "execution", execution)
    }

    fn prompt(&self) -> Object {
        let argument = self.named().may("description", string()).may("required", boolean());
        self.item().may("arguments", list(argument))
    }

    fn annotations(&self) -> Object {
        object()
            .may("audience", list(one_of(&["user", "assistant"])))
            .may("priority", json!({ "type": "number", "minimum": 0, "maximum": 1 }))
            .may_if(self.since(V2025_06_18), "lastModified", string())
    }

    fn readable(&self) -> Object {
        self.item().may("mimeType", string()).may("annotations", self.annotations())
    }

    fn resource(&self) -> Object {
        self.readable().must("uri", string()).may("size", integer())
    }

    fn template(&self) -> Object {
        self.readable().must("uriTemplate", string())
    }

    fn tool_result(&self) -> Object {
        let is_object = self.since(V2025_06_18) && !self.is_modern;
        self.result().must("content", list(self.content())).may("isError", boolean()).may_if(
            is_object,
            "structuredContent",
            object(),
        )
    }

    fn content(&self) -> Value {
        let base64 = || json!({ "type": "string", "format": "byte" });
        let block = || self.with_meta(object()).may("annotations", self.annotations());
        let media = || block().must("data", base64()).must("mimeType", string());
        let contents = self.with_meta(object()).must("uri", string()).may("mimeType", string());
        let body = any_of([object().must("text", string()), object().must("blob", base64())]);
        let mut kinds = vec![
            ("text", block().must("text", string())),
            ("image", media()),
            (
                "resource",
                block().must("resource", json!({ "allOf": [Value::from(contents), body] })),
            ),
        ];
        if self.since(V2025_03_26) {
            kinds.push(("audio", media()));
        }
        if self.since(V2025_06_18) {
            kinds.push(("resource_link", self.resource()));
        }
        tagged("type", kinds)
    }

    fn notification(&self) -> Object {
        let subscription = "io.modelcontextprotocol/subscriptionId";
        let meta = object().may_if(self.is_modern, subscription, identifier());
        object().may_if(self.since(V2025_11_25), "_meta", meta)
    }

    fn progress(&self) -> Object {
        self.notification()
            .must("progressToken", identifier())
            .must("progress", number())
            .may("total", number())
            .may_if(self.since(V2025_03_26), "message", string())
    }

    fn log(&self) -> Object {
        let levels =
            ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
        self.notification()
            .must("level", one_of(&levels))
            .must("data", true)
            .may("logger", string())
    }

    /// `doctor` offers neither sampling nor roots, so it does not look into such a request.
    fn input_required(&self) -> Object {
        let kinds = vec![
            ("elicitation/create", object().must("params", self.question())),
            ("sampling/createMessage", object()),
            ("roots/list", object()),
        ];
        self.result()
            .may("requestState", string())
            .may("inputRequests", map(tagged("method", kinds)))
    }

    fn question(&self) -> Value {
        let is_2025_11 = self.version == V2025_11_25;
        let question = || {
            object()
                .must("message", string())
                .may_if(is_2025_11, "_meta", object().may("progressToken", identifier()))
                .may_if(is_2025_11, "task", object().may("ttl", integer()))
        };
        let fields = object()
            .must("type", one_of(&["object"]))
            .must("properties", map(self.form_field()))
            .may("required", list(string()))
            .may_if(self.since(V2025_11_25), "$schema", string());
        let form = question().must("requestedSchema", fields);
        if !self.since(V2025_11_25) {
            return form.into();
        }
        let page = question().must("url", string()).must_if(is_2025_11, "elicitationId", string());
        json!({
            "if": Value::from(object().must("mode", one_of(&["url"]))),
            "then": Value::from(page),
            "else": Value::from(form.may("mode", one_of(&["form"]))),
        })
    }

    fn form_field(&self) -> Value {
        let is_rich = self.since(V2025_11_25);
        let field = |types: &[&str]| {
            object().must("type", one_of(types)).may("title", string()).may("description", string())
        };
        let text = || field(&["string"]).may_if(is_rich, "default", string());
        let mut kinds = vec![
            text()
                .may("format", one_of(&["date", "date-time", "email", "uri"]))
                .may("minLength", integer())
                .may("maxLength", integer()),
            text().must("enum", list(string())).may_if(!is_rich, "enumNames", list(string())),
            field(&["number", "integer"]).may("minimum", number()).may("maximum", number()).may_if(
                is_rich,
                "default",
                number(),
            ),
            field(&["boolean"]).may("default", boolean()),
        ];
        if is_rich {
            let titled = || list(object().must("const", string()).must("title", string()));
            let plain = object().must("type", one_of(&["string"])).must("enum", list(string()));
            kinds.push(text().must("oneOf", titled()));
            kinds.push(
                field(&["array"])
                    .must("items", any_of([plain, object().must("anyOf", titled())]))
                    .may("default", list(string()))
                    .may("minItems", integer())
                    .may("maxItems", integer()),
            );
        }
        any_of(kinds)
    }
}

/// The schema of an object, which may have other members than those that it names.
#[derive(Default)]
struct Object {
    properties: Map<String, Value>,
    required: Vec<String>,
}

impl Object {
    fn may(mut self, name: &str, shape: impl Into<Value>) -> Self {
        self.properties.insert(name.into(), shape.into());
        self
    }

    fn must(mut self, name: &str, shape: impl Into<Value>) -> Self {
        self.required.push(name.into());
        self.may(name, shape)
    }

    fn may_if(self, is_known: bool, name: &str, shape: impl Into<Value>) -> Self {
        if is_known { self.may(name, shape) } else { self }
    }

    fn must_if(self, is_known: bool, name: &str, shape: impl Into<Value>) -> Self {
        if is_known { self.must(name, shape) } else { self }
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        json!({ "type": "object", "properties": object.properties, "required": object.required })
    }
}

fn object() -> Object {
    Object::default()
}

fn string() -> Value {
    json!({ "type": "string" })
}

fn boolean() -> Value {
    json!({ "type": "boolean" })
}

fn number() -> Value {
    json!({ "type": "number" })
}

fn integer() -> Value {
    json!({ "type": "integer" })
}

fn identifier() -> Value {
    json!({ "type": ["string", "integer"] })
}

fn one_of(names: &[&str]) -> Value {
    json!({ "enum": names })
}

fn list(item: impl Into<Value>) -> Value {
    json!({ "type": "array", "items": item.into() })
}

fn map(value: impl Into<Value>) -> Value {
    json!({ "type": "object", "additionalProperties": value.into() })
}

fn any_of(shapes: impl IntoIterator<Item = Object>) -> Value {
    json!({ "anyOf": Value::from_iter(shapes) })
}

/// A union that its member `tag` decides, so that an error is about the kind that was meant.
fn tagged(tag: &str, kinds: Vec<(&str, Object)>) -> Value {
    let names = Vec::from_iter(kinds.iter().map(|(name, _)| *name));
    let mut rules = vec![Value::from(object().must(tag, one_of(&names)))];
    for (name, shape) in kinds {
        let is_this_kind = Value::from(object().must(tag, one_of(&[name])));
        rules.push(json!({ "if": is_this_kind, "then": Value::from(shape) }));
    }
    json!({ "allOf": rules })
}
