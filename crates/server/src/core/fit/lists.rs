//! The items of lists, without the fields that a revision lacks, and encoded once for each.

use compere_types::{
    Feature, Implementation, PromptInfo, ProtocolVersion, RawJson, ResourceInfo,
    ResourceTemplateInfo, ToolInfo,
};
use serde::Serialize;

use super::patch;
use crate::core::reply::Listed;

pub(crate) trait Listable: Clone + Serialize {
    fn fit(&mut self, version: ProtocolVersion);
}

impl<T: Listable> Listed<T> {
    pub(crate) fn text(&self, version: ProtocolVersion) -> &str {
        self.encoded[version as usize].get_or_init(|| {
            let encode = |info: &T| RawJson::encode(info).expect("a listed item always serialises");
            let mut info = self.info.clone();
            info.fit(version);
            let text = match &self.relayed {
                None => encode(&info),
                Some((original, revision)) if *revision <= version => original.clone(),
                Some((original, _)) => patch(original, &encode(&self.info), &encode(&info)),
            };
            text.as_str().into()
        })
    }
}

/// Drops the title and the icons of `$item` where the revision has none.
macro_rules! fit_display {
    ($item:expr, $version:expr) => {
        if !$version.has(Feature::Titles) {
            $item.title = None;
        }
        if !$version.has(Feature::Icons) {
            $item.icons = None;
        }
    };
}

impl Listable for ToolInfo {
    fn fit(&mut self, version: ProtocolVersion) {
        if !version.has(Feature::Titles)
            && let Some(title) = self.title.take()
        {
            self.annotations.get_or_insert_default().title.get_or_insert(title);
        }
        fit_display!(self, version);
        if !version.has(Feature::ToolAnnotations) {
            self.annotations = None;
        }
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
        if !version.has(Feature::Titles) {
            for argument in self.arguments.iter_mut().flatten() {
                argument.title = None;
            }
        }
    }
}

pub(super) fn fit_implementation(
    mut info: Implementation,
    version: ProtocolVersion,
) -> Implementation {
    fit_display!(info, version);
    if !version.has(Feature::Icons) {
        info.description = None;
        info.website_url = None;
    }
    info
}
