//! Lists, a page at a time or all at once. One item that cannot be read does not sink the rest.

use std::collections::HashSet;

use compere_transport::__private::off_runtime_if_heavy;
use compere_transport::tolerance::{self, Quirk};
use compere_types::jsonrpc::Params;
use compere_types::methods::{
    ListPrompts, ListResourceTemplates, ListResources, ListTools, Method,
};
use compere_types::{
    ErrorCode, ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult,
    ListToolsResult, PromptInfo, RawJson, RawObject, ResourceInfo, ResourceTemplateInfo, ToolInfo,
    TreeLimit,
};
use serde::de::DeserializeOwned;

use crate::link::Link;
use crate::options::Options;
use crate::pending::decode_tolerantly;
use crate::{Client, Error, PendingCall, undecodable};

/// What a page counts for at least, so that endless empty pages reach the limit too.
const PAGE_OVERHEAD: usize = 4096;

pub(crate) trait Page: DeserializeOwned + Send + 'static {
    type Item: DeserializeOwned + PartialEq + Send;
    const METHOD: &str;
    const KEY: &str;

    fn parts(&mut self) -> (&mut Vec<Self::Item>, &mut Option<String>);
    fn keeps(link: &Link, item: &Self::Item) -> bool;
}

macro_rules! lists {
    ($($what:literal, $all:ident, $one:ident: $method:ident => $page:ident.$field:ident as $key:literal, $item:ty, $keeps:expr;)*) => {$(
        impl Page for $page {
            type Item = $item;
            const METHOD: &str = $method::NAME;
            const KEY: &str = $key;

            fn parts(&mut self) -> (&mut Vec<$item>, &mut Option<String>) {
                (&mut self.$field, &mut self.next_cursor)
            }

            fn keeps(link: &Link, item: &$item) -> bool {
                $keeps(link, item)
            }
        }

        impl Client {
            #[doc = concat!("All the server's ", $what, ", from every page.")]
            pub async fn $all(&self) -> Result<Vec<$item>, Error> {
                self.list_all::<$page>(Options::new(self)).await
            }

            #[doc = concat!("One page of ", $what, ": the first, or the one at `cursor`.")]
            pub async fn $one(&self, cursor: Option<&str>) -> Result<$page, Error> {
                Ok(self.page(cursor, Options::new(self)).await?.0)
            }
        }
    )*};
}

lists! {
    "tools", list_tools, list_tools_page: ListTools => ListToolsResult.tools as "tools", ToolInfo, Link::learn;
    "prompts", list_prompts, list_prompts_page: ListPrompts => ListPromptsResult.prompts as "prompts", PromptInfo, |_, _| true;
    "resources", list_resources, list_resources_page: ListResources => ListResourcesResult.resources as "resources", ResourceInfo, |_, _| true;
    "resource templates", list_resource_templates, list_resource_templates_page:
        ListResourceTemplates => ListResourceTemplatesResult.resource_templates as "resourceTemplates", ResourceTemplateInfo, |_, _| true;
}

/// A list, as far as it has been read.
struct Listing<P: Page> {
    items: Vec<P::Item>,
    bytes: usize,
    /// Where the next page starts. It is `None` before the first page and after the last.
    cursor: Option<String>,
    cursors_seen: HashSet<String>,
}

impl<P: Page> Listing<P> {
    fn new() -> Self {
        Self { items: Vec::new(), bytes: 0, cursor: None, cursors_seen: HashSet::new() }
    }

    fn add(&mut self, mut page: P, bytes: usize) {
        self.bytes += bytes.max(PAGE_OVERHEAD);
        let (items, next) = page.parts();
        self.cursor = next.take();
        if let Some(cursor) = &self.cursor
            && !self.cursors_seen.insert(cursor.clone())
        {
            // A cursor that comes twice would go round for ever. If the server ignores cursors, it
            // has also just sent an earlier page again.
            self.cursor = None;
            if items.first().is_some_and(|first| self.items.contains(first)) {
                return;
            }
        }
        self.items.append(items);
    }
}

impl Client {
    pub(crate) async fn list_all<P: Page>(
        &self,
        mut options: Options,
    ) -> Result<Vec<P::Item>, Error> {
        options.start_round(self);
        let mut listing = Listing::<P>::new();
        let mut may_restart = true;
        loop {
            let cursor = listing.cursor.as_deref();
            let (page, bytes) = match self.page::<P>(cursor, options.clone()).await {
                Err(Error::Protocol(_)) if cursor == Some("") => {
                    Quirk::EmptyCursor.report(P::METHOD);
                    return Ok(listing.items);
                }
                // The list has changed under the cursor.
                Err(Error::Protocol(error))
                    if error.code == ErrorCode::INVALID_PARAMS
                        && cursor.is_some()
                        && may_restart =>
                {
                    listing = Listing::new();
                    may_restart = false;
                    continue;
                }
                page => page?,
            };
            listing.add(page, bytes);
            let limit = self.0.settings.max_list_size;
            if listing.bytes > limit {
                return Err(Error::bad_answer(format!(
                    "{} goes on past {limit} bytes. Read it a page at a time, or raise `max_list_size`.",
                    P::METHOD,
                )));
            }
            if listing.cursor.is_none() {
                return Ok(listing.items);
            }
        }
    }

    /// One page, and its size.
    async fn page<P: Page>(
        &self,
        cursor: Option<&str>,
        options: Options,
    ) -> Result<(P, usize), Error> {
        let mut params = Params::default();
        if let Some(cursor) = cursor {
            params.fields.insert("cursor", cursor);
        }
        let mut call = PendingCall::new(self, P::METHOD.into(), Ok(params), Ok);
        call.options = options;
        let members = call.await?;
        let size = members.iter().map(|(_, value)| value.as_str().len()).sum();
        let link = self.link().await?;
        link.tools.drop_expired();
        let page = off_runtime_if_heavy(size, move || read_page(members, &link)).await?;
        Ok((page, size))
    }
}

fn read_page<P: Page>(mut members: RawObject, link: &Link) -> Result<P, Error> {
    let listed = members.remove(P::KEY);
    let listed = listed.ok_or_else(|| Error::bad_answer(format!("a list has no `{}`", P::KEY)))?;
    members.insert(P::KEY, RawJson::trusted("[]".into()));
    let mut page: P = decode_tolerantly(members)?;
    let items =
        if listed.is_null() { Vec::new() } else { listed.elements().map_err(undecodable)? };
    for item in items {
        match tolerance::decode(&item, TreeLimit::LIST) {
            Ok(item) if P::keeps(link, &item) => page.parts().0.push(item),
            Ok(_) => {}
            Err(error) => {
                let members = item.members().unwrap_or_default();
                let name = members.get_str("name").unwrap_or("one with no name".into());
                Quirk::ItemLeftOut.report(format_args!("{name}, of {}: {error}", P::METHOD));
            }
        }
    }
    Ok(page)
}
