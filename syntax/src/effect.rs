//! What a protocol must know of a statement before it runs.

use crate::{BranchStatement, EntityAction, EntityDefinition, Statement, Upkeep};

/// What a statement can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It only reads.
    Nothing,
    /// It changes the session's settings, its place or its transaction, or stops a job.
    Session,
    /// It changes the lake, and an open transaction holds that back.
    Transaction,
    /// It commits by itself, and so cannot run in a transaction.
    OwnCommit,
}

/// The outline of a statement.
#[derive(Clone, Debug)]
pub struct Summary {
    /// Its first words, such as `CREATE TABLE`. A query, SHOW and their like are each a `SELECT`.
    pub verb: String,
    /// What it can change.
    pub effect: Effect,
    /// Whether it gives rows.
    pub has_rows: bool,
}

impl Summary {
    pub(crate) fn of_query() -> Self {
        Self { verb: "SELECT".to_owned(), effect: Effect::Nothing, has_rows: true }
    }
}

impl Statement {
    /// Its outline.
    pub fn summary(&self) -> Summary {
        use Effect::{OwnCommit, Session, Transaction};
        let (verb, noun, effect) = match self {
            Self::Query(_) | Self::Explain { .. } | Self::Summarize(_) | Self::Show(_) => {
                return Summary::of_query();
            }
            Self::With(_, change) => return change.summary(),
            Self::Returning(change, _) => return Summary { has_rows: true, ..change.summary() },
            Self::Insert(_) => ("INSERT", "", Transaction),
            Self::Update { .. } => ("UPDATE", "", Transaction),
            Self::Delete { .. } => ("DELETE", "", Transaction),
            Self::Merge(_) => ("MERGE", "", Transaction),
            Self::Truncate { .. } => ("TRUNCATE", "table", Transaction),
            Self::CopyIn(_) | Self::CopyOut(_) => ("COPY", "", Transaction),
            Self::Create(create) => ("CREATE", create.definition.kind().noun(), Transaction),
            Self::CreateFunction { .. } => ("CREATE", "function", Transaction),
            Self::CreateIndex { .. } => ("CREATE", "index", Transaction),
            Self::Drop { kind, .. } => ("DROP", kind.noun(), Transaction),
            Self::DropFunction { .. } => ("DROP", "function", Transaction),
            Self::DropIndex { .. } => ("DROP", "index", Transaction),
            Self::Alter { kind, .. } => ("ALTER", kind.noun(), Transaction),
            Self::AlterTable { .. } | Self::Swap(_) => ("ALTER", "table", Transaction),
            Self::AlterModel { .. } => ("ALTER", "model", Transaction),
            Self::AlterAccount(_) => ("ALTER", "account", Transaction),
            Self::SetOwner { .. } => ("ALTER", "owner", Transaction),
            Self::Restore { .. } => ("RESTORE", "", Transaction),
            Self::Undrop(_) => ("UNDROP", "", Transaction),
            Self::Put { .. } => ("PUT", "", Transaction),
            Self::Get { .. } | Self::GetModel { .. } => ("GET", "", Transaction),
            Self::Remove(_) => ("REMOVE", "", Transaction),
            Self::Grant(grant) => (if grant.is_revoke { "REVOKE" } else { "GRANT" }, "", Transaction),
            Self::Administer(administration) => {
                (administration.action.verb(), administration.entity.kind.noun(), Transaction)
            }
            Self::CheckTable { .. } => ("CHECK", "table", Effect::Nothing),
            Self::ExecuteTask { .. } => ("EXECUTE", "task", OwnCommit),
            Self::Refresh(..) => ("REFRESH", "", OwnCommit),
            Self::Upkeep(Upkeep::Optimize { .. }) => ("OPTIMIZE", "", OwnCommit),
            Self::Upkeep(Upkeep::Vacuum { .. }) => ("VACUUM", "", OwnCommit),
            Self::Upkeep(Upkeep::Maintain(_)) => ("MAINTAIN", "", OwnCommit),
            Self::Upkeep(Upkeep::Backup { .. }) => ("BACKUP", "", OwnCommit),
            Self::Upkeep(Upkeep::Export(_)) => ("EXPORT", "", OwnCommit),
            Self::Branch(BranchStatement::Create { .. }) => ("CREATE", "branch", OwnCommit),
            Self::Branch(BranchStatement::Merge { .. }) => ("MERGE", "branch", OwnCommit),
            Self::Branch(BranchStatement::Drop { .. }) => ("DROP", "branch", OwnCommit),
            Self::Begin => ("BEGIN", "", Session),
            Self::Commit => ("COMMIT", "", Session),
            Self::Rollback | Self::RollbackTo(_) => ("ROLLBACK", "", Session),
            Self::Savepoint(_) => ("SAVEPOINT", "", Session),
            Self::Release(_) => ("RELEASE", "", Session),
            Self::Set { .. } | Self::SetAuthorization(_) => ("SET", "", Session),
            Self::Use { .. } | Self::UseWorkspace(_) | Self::UseVcluster(_) | Self::UseBranch(_) => {
                ("USE", "", Session)
            }
            Self::CancelJob(_) | Self::CancelAllJobs { .. } => ("CANCEL", "", Session),
        };
        let has_rows = match self {
            Self::CheckTable { .. } => true,
            Self::Upkeep(upkeep) => matches!(upkeep, Upkeep::Vacuum { is_dry: true, .. } | Upkeep::Export(_)),
            Self::Administer(administration) => matches!(
                administration.action,
                EntityAction::Create { definition: EntityDefinition::Token { .. }, .. }
            ),
            _ => false,
        };
        Summary { verb: format!("{verb} {noun}").trim_end().to_uppercase(), effect, has_rows }
    }
}

impl EntityAction {
    /// `CREATE`, `ALTER` or `DROP`.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Create { .. } => "CREATE",
            Self::Alter { .. } => "ALTER",
            Self::Drop { .. } => "DROP",
        }
    }
}
