//! The Skills extension.

mod serving;
mod verifying;

use compere::server::BuildError;
use compere::{Client, Server};
use compere_ext_skills::{Manifest, Skill, SkillError, SkillReader, Skills};
use serde_json::{Value, json};

use crate::support::{documented, host};

const PAGE: &str = include_str!("../../../../../docs/extensions/skills.md");
const URI: &str = "skill://tea/SKILL.md";

fn skill_md(name: &str) -> String {
    format!("---\nname: {name}\ndescription: Brews it.\n---\nBoil water.\n")
}

fn build(skills: Skills) -> Result<Server, BuildError> {
    Server::builder("kitchen", "1.0").extension(skills).build()
}

async fn reader(skills: Skills) -> SkillReader {
    SkillReader::new(&Client::connect(build(skills).unwrap()).await.unwrap())
}
