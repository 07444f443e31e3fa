//! The client's side: finding skills. No file is fetched until it is asked for.

mod loaded;

use std::collections::HashSet;

use compere_client::{Client, Error};
use compere_types::methods::Method;
use compere_types::{ResourceInfo, UriParams, excerpt};
use serde::Serialize;

pub use self::loaded::LoadedSkill;
use crate::format::DIRECTORY_READ;
use crate::{DirectoryParams, GetSkill, ID, ListSkills, ReadDirectory, Skill};

/// What a page counts for at least, so that endless empty pages reach the limit too.
const LEAST_PAGE_SIZE: usize = 4096;

/// The skills of one server. A client need not declare anything in order to read them.
///
/// ```no_run
/// use compere_ext_skills::SkillReader;
///
/// # async fn run(client: compere_client::Client) -> Result<(), compere_ext_skills::SkillError> {
/// let reader = SkillReader::new(&client);
/// let skill = reader.load(&reader.get("skill://refunds/SKILL.md").await?).await?;
/// let letter = skill.read("templates/letter.md").await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct SkillReader {
    client: Client,
    accepts_unverified: bool,
    max_list_size: usize,
}

/// Why a skill could not be had.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum SkillError {
    /// The request failed.
    #[error(transparent)]
    Request(#[from] Error),
    /// The server does not declare the extension, or this part of it. Nothing was sent.
    #[error("The server does not offer '{0}'")]
    NotOffered(&'static str),
    /// The skill breaks the rules, or cannot be verified.
    #[error("Cannot use the skill {uri}: {reason}.")]
    Unusable {
        /// The skill.
        uri: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A file is not what the entry says. An approval of that entry does not cover a new one.
    #[error("The skill has changed since it was listed: {uri} {reason}. Get its entry again.")]
    Changed {
        /// The file.
        uri: String,
        /// How it differs.
        reason: String,
    },
}

impl SkillReader {
    /// Reads from the server of `client`, and from no other.
    pub fn new(client: &Client) -> Self {
        Self { client: client.clone(), accepts_unverified: false, max_list_size: 64 << 20 }
    }

    /// Loads skills whose manifest is `"dynamic"` too. Only their front matter can be checked.
    #[must_use]
    pub fn accept_unverified_files(self) -> Self {
        Self { accepts_unverified: true, ..self }
    }

    /// Sets the bytes in all the pages of one list. The default is 64 MiB.
    #[must_use]
    pub fn max_list_size(self, max_list_size: usize) -> Self {
        Self { max_list_size, ..self }
    }

    /// Whether the server declares the extension.
    pub fn is_offered(&self) -> bool {
        self.client.server_capabilities().extension(ID).is_some()
    }

    /// The entries that the server lists, from every page. It may have others, which
    /// [`get`](Self::get) finds.
    pub async fn list(&self) -> Result<Vec<Skill>, SkillError> {
        self.require::<ListSkills>(&["extensions", ID])?;
        let params = |cursor| {
            let mut params = <ListSkills as Method>::Params::new();
            params.cursor = cursor;
            params
        };
        let mut skills =
            self.all::<ListSkills, _>(params, |it| (it.skills, it.next_cursor)).await?;
        let mut seen = HashSet::new();
        skills.retain(|skill| seen.insert(skill.uri.clone()));
        Ok(skills)
    }

    /// The entry, as it is now, of the skill whose `SKILL.md` is at `uri`.
    pub async fn get(&self, uri: &str) -> Result<Skill, SkillError> {
        self.require::<GetSkill>(&["extensions", ID])?;
        let skill = self.client.request::<GetSkill>(UriParams::new(uri)).await?.skill;
        if skill.uri != uri {
            let other = excerpt(&skill.uri);
            return Err(Error::bad_answer(format!("it is the entry of {other}, not {uri}")).into());
        }
        Ok(skill)
    }

    /// Fetches the `SKILL.md` of `skill`, and verifies its size, its digest and its front matter.
    pub async fn load(&self, skill: &Skill) -> Result<LoadedSkill, SkillError> {
        LoadedSkill::load(&self.client, skill, self.accepts_unverified).await
    }

    /// What is in a directory now. That does not add to the files of a skill that is loaded.
    pub async fn read_directory(&self, uri: &str) -> Result<Vec<ResourceInfo>, SkillError> {
        self.require::<ReadDirectory>(&["extensions", ID, DIRECTORY_READ])?;
        let params = |cursor| DirectoryParams::new(uri, cursor);
        self.all::<ReadDirectory, _>(params, |page| (page.resources, page.next_cursor)).await
    }

    fn require<M: Method>(&self, capability: &[&str]) -> Result<(), SkillError> {
        let is_offered = self.client.server_capabilities().has(capability);
        if is_offered { Ok(()) } else { Err(SkillError::NotOffered(M::NAME)) }
    }

    async fn all<M: Method, T: Serialize>(
        &self,
        params: impl Fn(Option<String>) -> M::Params,
        split: impl Fn(M::Result) -> (Vec<T>, Option<String>),
    ) -> Result<Vec<T>, SkillError> {
        let mut all = Vec::new();
        let mut cursors = HashSet::new();
        let mut cursor = None;
        let mut size = 0;
        while size <= self.max_list_size {
            let page = split(self.client.request::<M>(params(cursor)).await?);
            size += serde_json::to_vec(&page).map_or(0, |text| text.len()).max(LEAST_PAGE_SIZE);
            all.extend(page.0);
            cursor = page.1.filter(|next| cursors.insert(next.clone()));
            if cursor.is_none() {
                return Ok(all);
            }
        }
        let method = M::NAME;
        let limit = self.max_list_size;
        let advice = "To allow more, raise `SkillReader::max_list_size`.";
        Err(Error::bad_answer(format!("{method} goes on past {limit} bytes. {advice}")).into())
    }
}
