//! Fits a reply to a revision. No other part of the server shapes output by version.

mod content;
mod lists;
mod patch;
mod question;

use std::sync::Arc;

use compere_types::__private::encode_tool_result;
use compere_types::{
    CacheScope, CallToolResult, Content, ErrorCode, ErrorObject, Feature, Implementation,
    InitializeResult, JsonObject, ProtocolVersion, RawJson, RawObject, meta,
};

pub(crate) use self::lists::Listable;
pub(super) use self::patch::patch;
pub(crate) use self::question::{fit_answer, fit_question};
use crate::core::{Page, Reply};

const RESULT_TYPE: &str = "resultType";

pub(crate) struct ReplyEncoder {
    info: Implementation,
    /// The `_meta` member that names the server on a modern result, as text.
    signature: Arc<str>,
}

impl ReplyEncoder {
    pub(crate) fn new(info: &Implementation) -> Self {
        let brief = Implementation::new(&info.name, &info.version);
        let signature = format!(r#""_meta":{}"#, serde_json::json!({ meta::SERVER_INFO: brief }));
        Self { info: info.clone(), signature: signature.into() }
    }

    pub(crate) fn encode(
        &self,
        outcome: Result<Reply, ErrorObject>,
        version: ProtocolVersion,
    ) -> Result<RawJson, ErrorObject> {
        let reply = outcome.map_err(|error| fit_error(error, version))?;
        self.reply(reply, version).map_err(|error| {
            tracing::error!(%error, "A reply could not be encoded");
            ErrorObject::internal("Internal error")
        })
    }

    fn reply(&self, reply: Reply, version: ProtocolVersion) -> serde_json::Result<RawJson> {
        let is_modern = version.has(Feature::Stateless);
        /// Encodes a result that has `meta` and `extra`.
        macro_rules! finish {
            ($result:expr, $kind:expr) => {
                finish!($result, $kind, serde_json::to_string(&$result))
            };
            ($result:expr, $kind:expr, $text:expr) => {{
                $result.extra.remove(RESULT_TYPE);
                let is_signed = self.sign(&mut $result.meta, version);
                let mut text = $text?;
                text.pop();
                Ok(self.close(text, $kind, is_signed, version))
            }};
        }
        match reply {
            Reply::Tool(mut result) => {
                fit_tool_result(&mut result, version);
                finish!(result, "complete", encode_tool_result(&result))
            }
            Reply::Resource(mut result) => {
                fit_cache_hint(&mut result.ttl_ms, &mut result.cache_scope, version);
                finish!(result, "complete")
            }
            Reply::Prompt(mut result) => {
                for message in &mut result.messages {
                    content::fit(&mut message.content, version);
                }
                finish!(result, "complete")
            }
            Reply::InputRequired(mut result) => finish!(result, "input_required"),
            Reply::Completion(mut result) => finish!(result, "complete"),
            Reply::Discover(mut result) if is_modern => {
                fit_cache_hint(&mut result.ttl_ms, &mut result.cache_scope, version);
                let info = serde_json::to_value(&self.info)?;
                result.meta.get_or_insert_default().entry(meta::SERVER_INFO).or_insert(info);
                finish!(result, "complete")
            }
            Reply::Discover(result) => {
                let named = result.meta.and_then(|mut members| members.remove(meta::SERVER_INFO));
                let info = named.and_then(|info| serde_json::from_value(info).ok());
                let info = info.unwrap_or_else(|| self.info.clone());
                let info = lists::fit_implementation(info, version);
                let mut initialized =
                    InitializeResult::new(version.as_str(), result.capabilities, info);
                initialized.instructions = result.instructions;
                RawJson::encode(&initialized)
            }
            Reply::Tools(page) => self.page("tools", &page, version),
            Reply::Resources(page) => self.page("resources", &page, version),
            Reply::Templates(page) => self.page("resourceTemplates", &page, version),
            Reply::Prompts(page) => self.page("prompts", &page, version),
            Reply::Subscription(_) => self.reply(Reply::empty(), version),
            Reply::Other(members) => self.other(members, version),
        }
    }

    /// Encodes a result that has no type. Its members stay as they are, and where they are.
    fn other(
        &self,
        mut members: RawObject,
        version: ProtocolVersion,
    ) -> serde_json::Result<RawJson> {
        if !version.has(Feature::Stateless) {
            members.remove(RESULT_TYPE);
            return Ok(members.to_json());
        }
        if members.get_str(RESULT_TYPE).is_none() {
            members.insert(RESULT_TYPE, "complete");
        }
        let mut meta = members.get("_meta").map(RawJson::members).transpose()?.unwrap_or_default();
        if meta.get(meta::SERVER_INFO).is_none() {
            let brief = Implementation::new(&self.info.name, &self.info.version);
            meta.insert(meta::SERVER_INFO, RawJson::encode(&brief)?);
            members.insert("_meta", meta.to_json());
        }
        Ok(members.to_json())
    }

    /// Names the server in a `_meta` that the handler set, and says whether there was one.
    fn sign(&self, meta: &mut Option<JsonObject>, version: ProtocolVersion) -> bool {
        let Some(meta) = meta else { return false };
        if version.has(Feature::Stateless) {
            let brief = Implementation::new(&self.info.name, &self.info.version);
            meta.entry(meta::SERVER_INFO).or_insert_with(|| serde_json::json!(brief));
        }
        true
    }

    /// Ends an object that is still open, with the members that every modern result has.
    fn close(
        &self,
        mut text: String,
        kind: &str,
        is_signed: bool,
        version: ProtocolVersion,
    ) -> RawJson {
        if version.has(Feature::Stateless) {
            text.push_str(if text.len() > 1 { r#","resultType":"# } else { r#""resultType":"# });
            match kind {
                "complete" => text.push_str(r#""complete""#),
                other => text.push_str(RawJson::from(other).as_str()),
            }
            if !is_signed {
                text.extend([",", &self.signature]);
            }
        }
        text.push('}');
        RawJson::trusted(text)
    }

    fn page<T: Listable>(
        &self,
        key: &str,
        page: &Page<T>,
        version: ProtocolVersion,
    ) -> serde_json::Result<RawJson> {
        let items = || page.items.iter().map(|item| item.text(version));
        let size: usize = items().map(|item| item.len() + 1).sum();
        let mut text = String::with_capacity(size + 256 + self.signature.len());
        text.extend(["{\"", key, "\":["]);
        for (index, item) in items().enumerate() {
            text.extend([if index > 0 { "," } else { "" }, item]);
        }
        text.push(']');
        if let Some(cursor) = &page.next_cursor {
            text.extend([r#","nextCursor":"#, &serde_json::to_string(cursor)?]);
        }
        if version.has(Feature::Stateless) {
            text.extend([r#","ttlMs":"#, &page.cache.ttl_ms.to_string()]);
            text.extend([r#","cacheScope":"#, &serde_json::to_string(&page.cache.scope)?]);
        }
        Ok(self.close(text, "complete", false, version))
    }
}

/// Replaces the two codes that stateless revisions have dropped.
fn fit_error(mut error: ErrorObject, version: ProtocolVersion) -> ErrorObject {
    if version.has(Feature::Stateless) {
        error.code = match error.code {
            ErrorCode::RESOURCE_NOT_FOUND => ErrorCode::INVALID_PARAMS,
            ErrorCode::URL_ELICITATION_REQUIRED => ErrorCode::INTERNAL_ERROR,
            code => code,
        };
    }
    error
}

/// A stateless revision requires both members, and the others have neither.
fn fit_cache_hint(
    ttl_ms: &mut Option<u64>,
    scope: &mut Option<CacheScope>,
    version: ProtocolVersion,
) {
    if version.has(Feature::Stateless) {
        ttl_ms.get_or_insert_default();
        scope.get_or_insert_default();
    } else {
        *ttl_ms = None;
        *scope = None;
    }
}

fn fit_tool_result(result: &mut CallToolResult, version: ProtocolVersion) {
    for block in &mut result.content {
        content::fit(block, version);
    }
    let fits = |value: &RawJson| carries_structured(value.is_object(), version);
    if let Some(value) = result.structured_content.take_if(|value| !fits(value))
        && !result.content.iter().any(|block| block.as_text() == Some(value.as_str()))
    {
        result.content.push(Content::text(value.as_str()));
    }
}

/// Where structured output cannot go, its schema and its value are left out alike, and the client
/// reads the text copy.
fn carries_structured(is_object: bool, version: ProtocolVersion) -> bool {
    version.has(if is_object { Feature::StructuredOutput } else { Feature::AnyStructuredOutput })
}
