//! The statements that create, merge and drop branches.

use lakebed_format::Result;
use lakebed_table::OnConflict;

use crate::cursor::Cursor;
use crate::{BranchStatement, ObjectKind, Statement};

impl Cursor<'_> {
    pub fn branch_statement(&mut self) -> Result<Option<Statement>> {
        // `MERGE branch USING …` is the MERGE of a table with that name.
        let merges_table = ["USING", "AS"].iter().any(|word| self.sees(&format!("MERGE BRANCH {word}")));
        let verbs = ["CREATE BRANCH", "DROP BRANCH", "MERGE BRANCH"];
        let Some(verb) = self.any(&verbs[..verbs.len() - usize::from(merges_table)]) else { return Ok(None) };
        Ok(Some(Statement::Branch(match verb {
            "CREATE BRANCH" => {
                let (if_not_exists, name) = (self.words("IF NOT EXISTS"), self.entity_word()?);
                let scope = self.words("OF").then(|| self.branch_scope()).transpose()?;
                let version = self.as_of()?;
                BranchStatement::Create { name, if_not_exists, scope, version }
            }
            "DROP BRANCH" => {
                BranchStatement::Drop { if_exists: self.words("IF EXISTS"), name: self.entity_word()? }
            }
            _ => {
                BranchStatement::Merge { name: self.entity_word()?, on_conflict: self.on_branch_conflict()? }
            }
        })))
    }

    fn branch_scope(&mut self) -> Result<(ObjectKind, crate::Path)> {
        match self.any(&["CATALOG", "SCHEMA", "DATABASE"]) {
            Some("CATALOG") => Ok((ObjectKind::Catalog, self.path()?)),
            Some(_) => Ok((ObjectKind::Schema, self.path()?)),
            None => self.expected("CATALOG or SCHEMA"),
        }
    }

    fn on_branch_conflict(&mut self) -> Result<OnConflict> {
        self.words("INTO MAIN");
        if !self.words("ON CONFLICT") {
            return Ok(OnConflict::Fail);
        }
        match self.any(&["FAIL", "KEEP MAIN", "KEEP BRANCH"]) {
            Some("FAIL") => Ok(OnConflict::Fail),
            Some("KEEP MAIN") => Ok(OnConflict::KeepMain),
            Some(_) => Ok(OnConflict::KeepBranch),
            None => self.expected("FAIL, KEEP MAIN or KEEP BRANCH"),
        }
    }
}
