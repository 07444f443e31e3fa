//! The items of lists, without the fields that a revision lacks, and encoded once for each.

use compere_types::{
    Feature, Implementation, PromptInfo, ProtocolVersion, ResourceInfo, ResourceTemplateInfo,
    ToolInfo,
};
use serde::Serialize;

use crate::reply::Listed;

pub(crate) trait Listable: Clone + Serialize {
    fn fit(&mut self, version: ProtocolVersion);
}

impl<T: Listable> Listed<T> {
    pub(crate) fn text(&self, version: ProtocolVersion) -> &str {
        self.encoded[version as usize].get_or_init(|| {
            let mut info = self.info.clone();
            info.fit(version);
            serde_json::to_string(&info).expect("a listed item always serialises").into()
        })
    }
}

/// Drops the title and the icons of `$item` where the revision has none.
macro_rules! fit_display {
    ($item:expr, $version:expr) => {
        $item.title.take_if(|_| !$version.has(Feature::Titles));
        $item.icons.take_if(|_| !$version.has(Feature::Icons));
    };
}

impl Listable for ToolInfo {
    fn fit(&mut self, version: ProtocolVersion) {
        if let Some(title) = self.title.take_if(|_| !version.has(Feature::Titles)) {
            self.annotations.get_or_insert_default().title.get_or_insert(title);
        }
        fit_display!(self, version);
        self.annotations.take_if(|_| !version.has(Feature::ToolAnnotations));
        self.output_schema.take_if(|schema| {
            !super::carries_structured(schema.get("type").is_some_and(|t| t == "object"), version)
        });
    }
}

impl Listable for ResourceInfo {
    fn fit(&mut self, version: ProtocolVersion) {
        fit_display!(self, version);
    }
}

impl Listable for ResourceTemplateInfo {
    fn fit(&mut self, version: ProtocolVersion) {
        fit_display!(self, version);
    }
}

impl Listable for PromptInfo {
    fn fit(&mut self, version: ProtocolVersion) {
        fit_display!(self, version);
        for argument in self.arguments.iter_mut().flatten() {
            argument.title.take_if(|_| !version.has(Feature::Titles));
        }
    }
}

pub(super) fn fit_implementation(
    mut info: Implementation,
    version: ProtocolVersion,
) -> Implementation {
    fit_display!(info, version);
    if !version.has(Feature::Icons) {
        (info.description, info.website_url) = (None, None);
    }
    info
}
