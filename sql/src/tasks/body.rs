//! The statements of a SQL task.

use lakebed_format::{Error, Result};
use lakebed_syntax::{self as syntax, Effect, EntityKind, Script, Statement};

pub(crate) struct Body {
    pub statements: Vec<String>,
    /// Whether they run in the transaction that records the run. Statements that commit by themselves cannot.
    pub is_transaction: bool,
    /// Whether one of them moves files, which may be outside the lake.
    pub moves_files: bool,
}

fn is_allowed(statement: &Statement) -> bool {
    match statement {
        Statement::Set { .. } | Statement::Use { .. } => true,
        Statement::ExecuteTask { .. } => false,
        Statement::Administer(administration) => administration.entity.kind == EntityKind::Vcluster,
        other => other.summary().effect != Effect::Session,
    }
}

impl Body {
    pub fn parse(text: &str) -> Result<Self> {
        if syntax::may_have_secret(text) {
            return Err(Error::invalid(
                "a task is stored in the log, so it cannot have a secret or make a user, a role or a connection",
            ));
        }
        let mut parsed = Vec::new();
        for (number, sql) in (1..).zip(Script::split(text)) {
            let statement = syntax::parse(&sql, 0)
                .map_err(|error| error.within(format!("statement {number} of the task")))?;
            parsed.push((statement, sql));
        }
        if let [(Statement::Begin, _), .., (Statement::Commit, _)] = parsed[..] {
            parsed.pop();
            parsed.remove(0);
        }
        if let Some((refused, _)) = parsed.iter().find(|(statement, _)| !is_allowed(statement)) {
            let hint = match refused {
                Statement::ExecuteTask { .. } => "; use AFTER",
                Statement::Begin | Statement::Commit => "; its statements are one transaction already",
                Statement::UseVcluster(_) => "; give it a VCLUSTER",
                Statement::UseBranch(_) => {
                    "; a SQL task runs on main, and a Python or shell task may use a branch"
                }
                _ => "",
            };
            return Err(Error::invalid(format!(
                "a task cannot run that {} statement{hint}",
                refused.summary().verb
            )));
        }
        let first_with =
            |effect| parsed.iter().map(|(statement, _)| statement.summary()).find(|own| own.effect == effect);
        let is_transaction = match (first_with(Effect::OwnCommit), first_with(Effect::Transaction)) {
            (Some(alone), Some(write)) => {
                return Err(Error::invalid(format!(
                    "{} commits by itself, so it cannot share a task with {}; give it a task that runs AFTER this one",
                    alone.verb, write.verb
                )));
            }
            (alone, _) => alone.is_none(),
        };
        let moves_files = parsed.iter().any(|(statement, _)| {
            use Statement::{CopyIn, CopyOut, Get, GetModel, Put, Remove, Upkeep};
            matches!(
                statement,
                CopyIn(_)
                    | CopyOut(_)
                    | Put { .. }
                    | Get { .. }
                    | GetModel { .. }
                    | Remove(_)
                    | Upkeep(syntax::Upkeep::Backup { .. })
            )
        });
        match Vec::from_iter(parsed.into_iter().map(|(_, sql)| sql)) {
            statements if statements.is_empty() => Err(Error::invalid("a task needs a statement")),
            statements => Ok(Self { statements, is_transaction, moves_files }),
        }
    }
}

/// The query that has a row if a task's `condition` holds. The condition may end in a comment.
pub(crate) fn condition_query(condition: &str) -> String {
    format!("SELECT 1 WHERE ({condition}\n)")
}
