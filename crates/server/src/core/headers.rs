//! The headers that repeat parts of a stateless request. A proxy may route or authorise by them,
//! so each must say what the body says.

use std::borrow::Cow;
use std::sync::Arc;

use compere_types::headers::{self, MirroredParam, decode_value};
use compere_types::jsonrpc::{Params, Request};
use compere_types::methods::{CallTool, Method};
use compere_types::{ErrorObject, ProtocolVersion, RawJson, ToolInfo, excerpt};

use super::items::ToolEntry;
use super::tolerance::single_version;
use super::{Call, Core, RequestContext};

impl RequestContext {
    /// The value of one of MCP's headers, as text. A value that is not text reads as an empty one.
    pub(crate) fn header(&self, name: &str) -> Result<Option<&str>, ErrorObject> {
        let value = self.single_header(name)?;
        let text = value.map(|value| str::from_utf8(value).unwrap_or_default());
        Ok(if name == headers::PROTOCOL_VERSION { text.map(single_version) } else { text })
    }

    /// A header that is sent twice is refused: a proxy and this server might each believe another.
    fn single_header(&self, name: &str) -> Result<Option<&[u8]>, ErrorObject> {
        // A request has few headers, so comparing them all is quicker than hashing the name.
        let mut found = None;
        for (key, value) in self.headers() {
            let key = key.as_str();
            if key.len() == name.len()
                && (key == name || key.eq_ignore_ascii_case(name))
                && found.replace(value).is_some()
            {
                return Err(ErrorObject::header_mismatch(format_args!(
                    "{name} is repeated; send it once"
                )));
            }
        }
        Ok(found.map(|value| value.as_bytes().trim_ascii()))
    }

    /// The value of a header that may be in Base64.
    fn decoded_header(&self, name: &str) -> Result<Option<Cow<'_, str>>, ErrorObject> {
        let Some(value) = self.single_header(name)? else { return Ok(None) };
        decode_value(value).map(Some).ok_or_else(|| {
            ErrorObject::header_mismatch(format_args!(
                "{name} must be visible ASCII, or valid `=?base64?..?=`"
            ))
        })
    }

    fn check_mirrored(
        &self,
        mirrored: &[MirroredParam],
        params: &Params,
    ) -> Result<(), ErrorObject> {
        let none = RawJson::empty_object();
        let arguments = params.fields.get("arguments").unwrap_or(&none);
        for param in mirrored {
            let sent = self.decoded_header(param.header())?;
            if !param.agrees(sent.as_deref(), arguments) {
                let expected = param.expected(arguments);
                return Err(disagreement(param.header(), sent.as_deref(), expected.as_deref()));
            }
        }
        Ok(())
    }
}

impl Core {
    /// The revision in a version header. One that is not served is refused.
    pub(crate) fn check_version_header(
        &self,
        header: Option<&str>,
    ) -> Result<Option<ProtocolVersion>, ErrorObject> {
        let Some(name) = header else { return Ok(None) };
        let served = self.settings.versions;
        match ProtocolVersion::named(name) {
            Some(version) if served.contains(version) => Ok(Some(version)),
            _ => Err(ErrorObject::unsupported_version(name, served)),
        }
    }

    /// Whether [`check_headers`](Self::check_headers) has seen to `tool`. It leaves a tool that only
    /// some callers have, since its refusal would show the others that the tool exists.
    pub(super) fn checks_headers_early(&self, tool: &Arc<ToolEntry>) -> bool {
        let catalog = self.catalog();
        let shared = catalog.tools.get(&tool.listed.info.name);
        shared.is_some_and(|shared| Arc::ptr_eq(shared, tool)) && !tool.access.varies_lists()
    }

    /// Checks every header that must repeat a part of `request`.
    pub(crate) fn check_headers(
        &self,
        request: &Request,
        context: &mut RequestContext,
    ) -> Result<(), ErrorObject> {
        context.set_repeats_body_in_headers();
        let version_header = context.header(headers::PROTOCOL_VERSION)?;
        // A request with no version in its body is refused later, for that.
        let Some(version) = request.declared_version() else {
            return self.check_version_header(version_header).map(drop);
        };
        agree(headers::PROTOCOL_VERSION, version_header, &version)?;
        self.check_version_header(version_header)?;
        agree(headers::METHOD, context.header(headers::METHOD)?, request.method())?;

        let Some(key) = self.name_param(request.method()) else { return Ok(()) };
        let Some(name) = request.params.fields.get_str(key) else { return Ok(()) };
        agree(headers::NAME, context.decoded_header(headers::NAME)?.as_deref(), &name)?;
        if request.method() == CallTool::NAME
            && let Some(tool) = self.catalog().tools.get(&name)
            && !tool.access.varies_lists()
        {
            context.check_mirrored(&tool.mirrored, &request.params)?;
        }
        Ok(())
    }
}

impl Call {
    /// Whether this call's transport repeats arguments in `Mcp-Param-*` headers.
    pub fn has_param_headers(&self) -> bool {
        self.context().repeats_body_in_headers()
    }

    /// Checks that this call's `Mcp-Param-*` headers repeat its arguments as `tool` asks, if its
    /// transport has such headers. The server does this for its own tools, and so does
    /// [`Tool::run`](crate::Tool::run). A [`Source`](crate::Source) that answers in another way
    /// calls this first.
    pub fn check_param_headers(&self, tool: &ToolInfo) -> Result<(), ErrorObject> {
        // A schema whose marks are not valid is left out of lists, and asks for no header.
        let mirrored = MirroredParam::all_in(&tool.input_schema).unwrap_or_default();
        self.check_mirrored(&mirrored)
    }

    /// Checks that this call's `Mcp-Name` header is `name`, if its transport has such headers. The
    /// server does this for the methods that it knows.
    pub fn check_name_header(&self, name: &str) -> Result<(), ErrorObject> {
        if !self.has_param_headers() {
            return Ok(());
        }
        agree(headers::NAME, self.context().decoded_header(headers::NAME)?.as_deref(), name)
    }

    pub(super) fn check_mirrored(&self, mirrored: &[MirroredParam]) -> Result<(), ErrorObject> {
        if !self.has_param_headers() {
            return Ok(());
        }
        self.context().check_mirrored(mirrored, self.params())
    }
}

fn agree(name: &str, header: Option<&str>, body: &str) -> Result<(), ErrorObject> {
    if header == Some(body) { Ok(()) } else { Err(disagreement(name, header, Some(body))) }
}

fn disagreement(name: &str, header: Option<&str>, body: Option<&str>) -> ErrorObject {
    let show = |value: Option<&str>| match value {
        Some(text) => format!("'{}'", excerpt(text)),
        None => "missing".into(),
    };
    ErrorObject::header_mismatch(format_args!(
        "{name} is {}, but in the body it is {}",
        show(header),
        show(body)
    ))
}
