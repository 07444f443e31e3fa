//! The revisions, and the one table of what each has.
//!
//! Other code asks [`ProtocolVersion::has`] and never compares dates, so a new revision is a
//! variant here, and a row for each thing that it adds.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A revision of the protocol. Later ones compare greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ProtocolVersion {
    /// The first revision.
    V2024_11_05,
    /// Adds Streamable HTTP, batches, audio and tool annotations.
    V2025_03_26,
    /// Adds structured output, elicitation and resource links; drops batches.
    V2025_06_18,
    /// Adds icons, URL elicitation and sampling with tools.
    V2025_11_25,
    /// Stateless: no handshake, no session and no requests from the server.
    V2026_07_28,
}

/// Something that only some revisions have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// JSON-RPC batches.
    Batches,
    /// Audio content.
    Audio,
    /// `annotations` on a tool.
    ToolAnnotations,
    /// `title` beside `name`.
    Titles,
    /// `resource_link` content.
    ResourceLinks,
    /// `outputSchema` and `structuredContent`, as objects.
    StructuredOutput,
    /// `icons`, and the description and website of an implementation.
    Icons,
    /// `mode` in a question, titled choices and multi-select.
    RichForms,
    /// Tools, and several blocks in one message, in sampling.
    SamplingTools,
    /// Event streams that the server may close for the client to poll.
    StreamPolling,
    /// Structured output that is not an object.
    AnyStructuredOutput,
    /// Metadata on each request, `resultType`, cache hints and extensions.
    Stateless,
}

use ProtocolVersion::{V2024_11_05, V2025_03_26, V2025_06_18, V2025_11_25, V2026_07_28};

impl ProtocolVersion {
    /// Every revision, oldest first.
    pub const ALL: &[Self] = &[V2024_11_05, V2025_03_26, V2025_06_18, V2025_11_25, V2026_07_28];
    /// The newest revision.
    pub const LATEST: Self = V2026_07_28;
    /// The newest revision that has the `initialize` handshake.
    pub const LATEST_LEGACY: Self = V2025_11_25;

    /// The date that names this revision on the wire.
    pub const fn as_str(self) -> &'static str {
        match self {
            V2024_11_05 => "2024-11-05",
            V2025_03_26 => "2025-03-26",
            V2025_06_18 => "2025-06-18",
            V2025_11_25 => "2025-11-25",
            V2026_07_28 => "2026-07-28",
        }
    }

    /// The revision of that name, if this release knows it.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().rev().copied().find(|version| version.as_str() == name)
    }

    /// Whether this revision has `feature`.
    pub fn has(self, feature: Feature) -> bool {
        match feature {
            Feature::Batches => self == V2025_03_26,
            Feature::Audio | Feature::ToolAnnotations => self >= V2025_03_26,
            Feature::Titles | Feature::ResourceLinks | Feature::StructuredOutput => {
                self >= V2025_06_18
            }
            Feature::Icons | Feature::RichForms | Feature::SamplingTools => self >= V2025_11_25,
            Feature::StreamPolling => self == V2025_11_25,
            Feature::AnyStructuredOutput | Feature::Stateless => self >= V2026_07_28,
        }
    }

    /// Whether this revision is stateless. The others, with a handshake, are called legacy.
    pub fn is_modern(self) -> bool {
        self.has(Feature::Stateless)
    }
}

impl fmt::Display for ProtocolVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A name that is not a revision which this release knows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnknownVersion(String);

impl fmt::Display for UnknownVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unknown protocol version '{}'; use one of {}", self.0, Versions::ALL)
    }
}

impl std::error::Error for UnknownVersion {}

impl FromStr for ProtocolVersion {
    type Err = UnknownVersion;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::named(name).ok_or_else(|| UnknownVersion(crate::excerpt(name).into_owned()))
    }
}

impl Serialize for ProtocolVersion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for ProtocolVersion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// A run of revisions. It cannot be empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Versions {
    first: ProtocolVersion,
    last: ProtocolVersion,
}

impl Versions {
    /// Every revision.
    pub const ALL: Self = Self::since(V2024_11_05);
    /// The stateless revisions.
    pub const MODERN: Self = Self::since(V2026_07_28);
    /// The revisions with a handshake.
    pub const LEGACY: Self = Self::until(ProtocolVersion::LATEST_LEGACY);

    /// `first` and all later revisions.
    pub const fn since(first: ProtocolVersion) -> Self {
        Self { first, last: ProtocolVersion::LATEST }
    }

    /// `last` and all earlier revisions.
    pub const fn until(last: ProtocolVersion) -> Self {
        Self { first: V2024_11_05, last }
    }

    /// One revision.
    pub const fn only(version: ProtocolVersion) -> Self {
        Self { first: version, last: version }
    }

    /// Whether `version` is among these.
    pub fn contains(self, version: ProtocolVersion) -> bool {
        (self.first..=self.last).contains(&version)
    }

    /// The revisions, newest first.
    pub fn iter(self) -> impl Iterator<Item = ProtocolVersion> {
        ProtocolVersion::ALL.iter().rev().copied().filter(move |&version| self.contains(version))
    }

    /// The newest of these.
    pub const fn newest(self) -> ProtocolVersion {
        self.last
    }

    /// The newest of these that has a handshake.
    pub fn newest_legacy(self) -> Option<ProtocolVersion> {
        self.iter().find(|version| !version.is_modern())
    }
}

impl From<ProtocolVersion> for Versions {
    fn from(version: ProtocolVersion) -> Self {
        Self::only(version)
    }
}

impl Serialize for Versions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(ProtocolVersion::as_str).collect::<Vec<_>>().join(", "))
    }
}
