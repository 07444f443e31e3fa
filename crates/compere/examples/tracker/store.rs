//! The database. Every query names its tenant, so one tenant's issues look absent to another.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use chrono::NaiveDate;
use compere::auth::ApiKeys;
use compere::{JsonSchema, Patch, schemars};
use rusqlite::{Connection, OptionalExtension, Result, Row};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Issue {
    pub(crate) id: i64,
    pub(crate) title: String,
    /// The day by which it must be done, or null.
    pub(crate) due: Option<NaiveDate>,
}

pub(crate) struct Store(Mutex<Connection>);

const TABLES: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS issues (
        id INTEGER PRIMARY KEY AUTOINCREMENT, tenant TEXT NOT NULL, title TEXT NOT NULL, due TEXT);
    CREATE INDEX IF NOT EXISTS issues_of_tenant ON issues (tenant, id);
    CREATE TEMP TABLE keys (digest TEXT PRIMARY KEY, tenant TEXT NOT NULL);";

impl Store {
    pub(crate) fn open(file: &Path) -> Result<Self> {
        let connection = Connection::open(file)?;
        connection.execute_batch(TABLES)?;
        Ok(Self(Mutex::new(connection)))
    }

    pub(crate) fn set_keys(&self, keys: &[(&str, &str)]) -> Result<()> {
        for (tenant, key) in keys {
            self.lock()
                .execute("INSERT INTO keys VALUES (?, ?)", (ApiKeys::digest(key), tenant))?;
        }
        Ok(())
    }

    pub(crate) fn tenant_with_key(&self, key: &str) -> Result<Option<String>> {
        let sql = "SELECT tenant FROM keys WHERE digest = ?";
        self.lock().query_row(sql, [ApiKeys::digest(key)], |row| row.get(0)).optional()
    }

    pub(crate) fn create(
        &self,
        tenant: &str,
        title: &str,
        due: Option<NaiveDate>,
    ) -> Result<Issue> {
        let sql =
            "INSERT INTO issues (tenant, title, due) VALUES (?, ?, ?) RETURNING id, title, due";
        self.lock().query_one(sql, (tenant, title, due), issue)
    }

    pub(crate) fn get(&self, tenant: &str, id: i64) -> Result<Option<Issue>> {
        let sql = "SELECT id, title, due FROM issues WHERE tenant = ? AND id = ?";
        self.lock().query_one(sql, (tenant, id), issue).optional()
    }

    pub(crate) fn update(
        &self,
        tenant: &str,
        id: i64,
        title: Option<&str>,
        due: Patch<NaiveDate>,
    ) -> Result<Option<Issue>> {
        let sql = "UPDATE issues SET title = coalesce(?, title), due = iif(?, due, ?)
                   WHERE tenant = ? AND id = ? RETURNING id, title, due";
        self.lock()
            .query_one(sql, (title, due.is_absent(), due.into_value(), tenant, id), issue)
            .optional()
    }

    /// Says whether there was such an issue.
    pub(crate) fn delete(&self, tenant: &str, id: i64) -> Result<bool> {
        Ok(self.lock().execute("DELETE FROM issues WHERE tenant = ? AND id = ?", (tenant, id))? > 0)
    }

    /// The first `count` issues whose ids are above `after`.
    pub(crate) fn page(&self, tenant: &str, after: i64, count: u32) -> Result<Vec<Issue>> {
        let sql =
            "SELECT id, title, due FROM issues WHERE tenant = ? AND id > ? ORDER BY id LIMIT ?";
        self.lock().prepare(sql)?.query_map((tenant, after, count), issue)?.collect()
    }

    pub(crate) fn count(&self, tenant: &str) -> Result<i64> {
        self.lock()
            .query_one("SELECT count(*) FROM issues WHERE tenant = ?", [tenant], |row| row.get(0))
    }

    fn lock(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn issue(row: &Row<'_>) -> Result<Issue> {
    Ok(Issue { id: row.get("id")?, title: row.get("title")?, due: row.get("due")? })
}
