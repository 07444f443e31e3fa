//! The Skills extension of MCP: folders of instructions for a model, served as resources.
//!
//! ```
//! # #[cfg(all(feature = "client", feature = "server"))]
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use compere_client::Client;
//! use compere_ext_skills::{SkillReader, Skills};
//! use compere_server::Server;
//!
//! let text = "---\nname: haiku\ndescription: Writes a haiku.\n---\nCount the syllables.\n";
//! let skills = Skills::new().file("haiku/SKILL.md", text);
//! let client = Client::connect(Server::builder("muse", "1.0").extension(skills).build()?).await?;
//!
//! let reader = SkillReader::new(&client);
//! let listed = reader.list().await?;
//! assert_eq!(reader.load(&listed[0]).await?.instructions(), "Count the syllables.\n");
//! # Ok(())
//! # }
//! # #[cfg(not(all(feature = "client", feature = "server")))]
//! # fn main() {}
//! ```
//!
//! Each role is behind the feature of its name. With neither, this has only the messages.

#[cfg(feature = "client")]
mod client;
#[cfg(any(feature = "client", feature = "server"))]
mod format;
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
