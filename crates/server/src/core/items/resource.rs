//! Resources: data that a client reads by URI, alone or as a family under a template.

use std::sync::Arc;

use compere_schema::UnknownKeys;
use compere_types::{
    Annotations, CacheHint, ErrorObject, JsonObject, ReadResourceResult, ResourceInfo,
    ResourceTemplateInfo, UriTemplate, excerpt,
};

use super::arguments::Arguments;
use super::completion::Completers;
use super::functions::{Declared, properties, required};
use super::lister::{Lister, ResourceList};
use super::{Access, ArgumentRules, Entry, Setup, note};
use crate::core::handler::Failure;
use crate::core::reply::Listed;
use crate::core::{Call, Executing, Handler, HandlerError, Next, Output, Page, Reply};

/// Data that a client can read. `#[resource]` writes one of these.
///
/// A URI with `{variables}` is an RFC 6570 template. The handler gets them, decoded, as
/// [`Args`](crate::Args). They come from the client: a decoded one may hold `/` or `..`.
///
/// ```
/// use compere_server::Resource;
///
/// let motd = Resource::new("app://motd", "motd", || async { "Be kind." }).mime_type("text/plain");
/// ```
pub struct Resource {
    pub(super) info: ResourceInfo,
    pub(super) declared: Declared,
    cache: CacheHint,
    pub(super) completers: Completers,
    lister: Option<Lister>,
    pub(super) fault: Option<String>,
}

pub(crate) struct ResourceEntry<Info> {
    pub(crate) listed: Arc<Listed<Info>>,
    pub(crate) next: Next,
    pub(crate) access: Access,
}

pub(crate) struct TemplateEntry {
    pub(crate) resource: ResourceEntry<ResourceTemplateInfo>,
    pub(crate) template: UriTemplate,
    pub(crate) completers: Completers,
    lister: Option<Lister>,
}

common_methods!(Resource);

impl Resource {
    /// A resource at `uri`, or a template if that has variables.
    pub fn new<P, H>(uri: impl Into<String>, name: impl Into<String>, handler: H) -> Self
    where
        H: Handler<Executing, P, Output: Output<Self>>,
    {
        Self::from_info(ResourceInfo::new(uri, name), handler)
    }

    /// A resource that is listed as `info`.
    pub fn from_info<P, H>(info: ResourceInfo, handler: H) -> Self
    where
        H: Handler<Executing, P, Output: Output<Self>>,
    {
        Self {
            info,
            declared: Declared::new(handler),
            cache: CacheHint::default(),
            completers: Completers::default(),
            lister: None,
            fault: None,
        }
    }

    /// The resource as it will be listed. For a template, `uri` is the template.
    pub fn info(&self) -> &ResourceInfo {
        &self.info
    }

    /// Sets the media type, in lists and on contents that name none.
    #[must_use]
    pub fn mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.info.mime_type = Some(mime_type.into());
        self
    }

    /// Sets hints on how a client should use it.
    #[must_use]
    pub fn annotations(mut self, annotations: Annotations) -> Self {
        self.info.annotations = Some(annotations);
        self
    }

    /// Lets clients cache what they read. By default they may not.
    #[must_use]
    pub fn cache(self, cache: CacheHint) -> Self {
        Self { cache, ..self }
    }

    /// Has `lister` add the resources that exist under this template to `resources/list`. It takes a
    /// [`Cursor`](crate::Cursor) and gives one [`Page`], or for a short list gives a `Vec`.
    #[must_use]
    pub fn list<P, H, L, E>(self, lister: H) -> Self
    where
        H: Handler<Executing, P, Output = Result<L, E>>,
        L: ResourceList,
        E: Into<HandlerError>,
    {
        Self { lister: Some(Lister::new(lister)), ..self }
    }

    pub(super) fn prepare(self, setup: &Setup<'_>, faults: &mut Vec<String>) -> Option<Entry> {
        let Self { info, mut declared, cache, mut completers, lister, fault } = self;
        faults.extend(fault);
        let has_scheme = info.uri.split('{').next().is_some_and(|start| start.contains(':'));
        if !has_scheme {
            faults.push("its URI must start with a scheme, such as `notes://`".into());
        }
        let template = match info.uri.contains(['{', '}']) {
            true => Some(note(faults, info.uri.parse::<UriTemplate>())?),
            false => None,
        };
        let schema = declared.argument_schema(UnknownKeys::Accept);
        declared.check(&schema.listed, setup, faults);
        check_variables(template.as_ref(), &schema.listed, faults);
        let variables: Vec<_> = template.iter().flat_map(UriTemplate::variables).collect();
        completers.prepare(&variables, &schema.listed, setup, faults);
        if let Some(lister) = &lister {
            lister.check(setup, faults);
            if template.is_none() {
                faults.push("only a template can have a lister. Remove `list`".into());
            }
        }
        let arguments = note(faults, Arguments::new(schema, ArgumentRules::default()))?;

        let mime_type = info.mime_type.clone();
        let access = declared.access.clone();
        let cache = access.fit(cache);
        let next = declared.into_service(arguments, true, move |call, outcome| {
            let uri = call.name().unwrap_or_default();
            match outcome {
                Ok(Reply::Resource(mut result)) => {
                    // What came of a question is that user's alone.
                    let has = |key| call.params().fields.get(key).is_some();
                    let mut cache = cache;
                    if has("requestState") || has("inputResponses") {
                        result.ttl_ms = None;
                        result.cache_scope = None;
                        cache = CacheHint::default();
                    }
                    Ok(Reply::Resource(complete(result, &uri, mime_type.as_deref(), cache)))
                }
                Ok(reply) => Ok(reply),
                Err(error) => Err(read_failure(&uri, error)),
            }
        });
        let Some(template) = template else {
            return Some(Entry::Resource(Arc::new(ResourceEntry {
                listed: Listed::new(info),
                next,
                access,
            })));
        };
        let resource = ResourceEntry { listed: Listed::new(template_info(info)), next, access };
        Some(Entry::Template(Arc::new(TemplateEntry { resource, template, completers, lister })))
    }
}

impl TemplateEntry {
    pub(crate) fn has_lister(&self) -> bool {
        self.lister.is_some()
    }

    pub(crate) async fn list(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> Result<Page<ResourceInfo>, ErrorObject> {
        // What exists under a template is part of what its scopes guard.
        if self.resource.access.check(call).is_err() {
            return Ok(Page::default());
        }
        let Some(lister) = &self.lister else { return Ok(Page::default()) };
        let doing = || format!("Error listing {}", self.template);
        lister.page(call, cursor).await.map_err(|error| call.fail(error).into_protocol(&doing()))
    }
}

/// The protocol error for a read of `uri` that failed.
pub(in crate::core) fn read_failure(uri: &str, error: HandlerError) -> ErrorObject {
    match error {
        HandlerError(Failure::NotFound(message)) => ErrorObject::resource_not_found(uri, message),
        error => error.into_protocol(&format!("Error reading resource {}", excerpt(uri))),
    }
}

fn check_variables(template: Option<&UriTemplate>, schema: &JsonObject, faults: &mut Vec<String>) {
    let variables: Vec<_> = template.iter().flat_map(|template| template.variables()).collect();
    let strangers = properties(schema).filter(|(name, _)| !variables.contains(&name.as_str()));
    faults.extend(strangers.map(|(name, _)| {
        format!(
            "it takes `{name}`, but its URI has no such variable. Add `{{{name}}}`, or rename it"
        )
    }));
    let optional = template.iter().flat_map(|template| template.optional_variables());
    let needed = optional.filter(|name| required(schema).any(|key| key == *name));
    faults.extend(needed.map(|name| {
        format!(
            "a URI may leave `{name}` out, so make that parameter an `Option` or give it a default"
        )
    }));
}

fn complete(
    mut result: ReadResourceResult,
    uri: &str,
    mime_type: Option<&str>,
    cache: CacheHint,
) -> ReadResourceResult {
    for part in &mut result.contents {
        if part.uri.is_empty() {
            part.uri = uri.to_owned();
        }
        if part.blob.is_none() {
            part.text.get_or_insert_default();
        }
        let plain = if part.text.is_some() { "text/plain" } else { "application/octet-stream" };
        part.mime_type.get_or_insert_with(|| mime_type.unwrap_or(plain).to_owned());
    }
    result.ttl_ms.get_or_insert(cache.ttl_ms);
    result.cache_scope.get_or_insert(cache.scope);
    result
}

fn template_info(resource: ResourceInfo) -> ResourceTemplateInfo {
    let mut info = ResourceTemplateInfo::new(resource.uri, resource.name);
    info.title = resource.title;
    info.description = resource.description;
    info.mime_type = resource.mime_type;
    info.annotations = resource.annotations;
    info.icons = resource.icons;
    info.meta = resource.meta;
    info.extra = resource.extra;
    info
}
