//! The function that lists the resources under a template, a page at a time.

use std::str::FromStr;
use std::sync::Arc;

use compere_types::{ErrorObject, ResourceInfo};

use super::Setup;
use super::functions::Start;
use crate::core::handler::sealed;
use crate::core::lists::invalid_cursor;
use crate::core::{Call, Executing, FromCall, Handler, HandlerError, Needs, Page};

/// Where a lister's page starts: `None` for the first, and then the `next_cursor` of the page before.
/// It has passed through the client, so it proves nothing about who may see what.
///
/// ```
/// use compere_server::types::ResourceInfo;
/// use compere_server::{Cursor, HandlerError, Page};
///
/// async fn rows(cursor: Cursor) -> Result<Page<ResourceInfo>, HandlerError> {
///     let start: u32 = cursor.parse()?.unwrap_or(0);
///     let end = start.saturating_add(100).min(10_000);
///     let page: Page<_> = (start..end).map(|id| ResourceInfo::new(format!("row://{id}"), "row")).collect();
///     Ok(page.with_next_cursor((end < 10_000).then_some(end)))
/// }
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cursor(pub Option<String>);

impl Cursor {
    /// Reads the cursor as a `T`, such as the id of the last row.
    ///
    /// # Errors
    /// The protocol's `Invalid cursor`, if it is not one.
    pub fn parse<T: FromStr>(&self) -> Result<Option<T>, ErrorObject> {
        self.0.as_deref().map(|text| text.parse().map_err(|_| invalid_cursor())).transpose()
    }
}

impl FromCall for Cursor {
    fn from_call(call: &Call) -> Result<Self, HandlerError> {
        Ok(call.extensions().get().cloned().unwrap_or_default())
    }

    fn declare(needs: &mut Needs) {
        needs.cursor = true;
    }
}

/// What a lister gives: one [`Page`], or all the resources as a `Vec`. It is sealed.
#[diagnostic::on_unimplemented(
    message = "a lister cannot give `{Self}`",
    note = "return `Result<Page<ResourceInfo>, E>`, or `Result<Vec<ResourceInfo>, E>`"
)]
pub trait ResourceList: sealed::ResourceList + Send + 'static {}

impl<L: sealed::ResourceList + Send + 'static> ResourceList for L {}

impl sealed::ResourceList for Page<ResourceInfo> {
    const IS_PAGED: bool = true;

    fn into_page(self) -> Self {
        self
    }
}

impl sealed::ResourceList for Vec<ResourceInfo> {
    const IS_PAGED: bool = false;

    fn into_page(self) -> Page<ResourceInfo> {
        Page::from_iter(self)
    }
}

pub(crate) struct Lister {
    start: Start<Page<ResourceInfo>>,
    needs: Needs,
    is_paged: bool,
}

impl Lister {
    pub(super) fn new<P, H, L, E>(lister: H) -> Self
    where
        H: Handler<Executing, P, Output = Result<L, E>>,
        L: ResourceList,
        E: Into<HandlerError>,
    {
        let mut needs = Needs::default();
        H::declare(&mut needs);
        let finish = |listed: Result<L, E>| listed.map(L::into_page).map_err(Into::into);
        let start = Arc::new(move |call: &Call| lister.start(call, finish));
        Self { start, needs, is_paged: L::IS_PAGED }
    }

    pub(super) fn check(&self, setup: &Setup<'_>, faults: &mut Vec<String>) {
        faults.extend(setup.states.missing(&self.needs));
        faults.extend(self.needs.beyond_the_call("lister"));
        if self.needs.cursor != self.is_paged {
            faults.push(
                "its lister must take a `Cursor` and give a `Page`, or take none and give a `Vec`"
                    .into(),
            );
        }
    }

    pub(super) async fn page(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> Result<Page<ResourceInfo>, HandlerError> {
        let mut call = call.clone();
        call.extensions_mut().insert(Cursor(cursor.map(Into::into)));
        (self.start)(&call)?.await
    }
}
