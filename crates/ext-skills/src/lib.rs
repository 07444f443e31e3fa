// Always in the docs, but a doctest only with the features that its example needs.
#![cfg_attr(any(not(doctest), all(feature = "client", feature = "server")), doc = include_str!("../README.md"))]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "client")]
mod client;
#[cfg(any(feature = "client", feature = "server"))]
mod format;
#[cfg(any(feature = "client", feature = "server"))]
mod plain;
#[cfg(feature = "server")]
mod server;
mod wire;

#[cfg(feature = "client")]
pub use client::{LoadedSkill, SkillError, SkillReader};
#[cfg(feature = "server")]
pub use server::Skills;
pub use wire::{
    DirectoryParams, GetSkill, GetSkillResult, ID, ListSkills, ListSkillsResult, Manifest,
    ReadDirectory, Skill, SkillFile,
};
