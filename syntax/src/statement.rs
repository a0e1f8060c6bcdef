//! The first words of every statement, and the grammar of the short ones.

use lakebed_format::{Error, Result};
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::tokens::is_word;
use crate::{Change, EntityKind, ObjectKind, Show, Statement};

/// Statements that users of other products expect, and that this release lacks.
const UNSUPPORTED: [&str; 1] = ["ANALYZE"];

/// Kinds of object that this release lacks.
pub(super) const UNSUPPORTED_KINDS: [&str; 5] =
    ["INVERTED INDEX", "UNIQUE INDEX", "VECTOR INDEX", "INDEX", "FUNCTION"];

const KINDS: [&str; 20] = [
    "TABLE STREAM",
    "STREAM",
    "DYNAMIC TABLE",
    "MATERIALIZED VIEW",
    "CATALOG",
    "EXTERNAL CATALOG",
    "FOREIGN CATALOG",
    "SCHEMA",
    "DATABASE",
    "TABLE",
    "VIEW",
    "EXTERNAL TABLE",
    "EXTERNAL VOLUME",
    "VOLUME",
    "PIPE",
    "MODEL",
    "SYNC",
    "TASK",
    "QUALITY RULE",
    "ALERT",
];

impl Cursor<'_> {
    pub fn statement(&mut self) -> Result<Statement> {
        if self.sees_change_after_with() {
            return self.change_after_with();
        }
        // At the start of a statement these words are never names, whatever follows them.
        if self.sees_query() || ["SELECT", "WITH", "VALUES", "FROM"].iter().any(|word| self.sees(word)) {
            return self.query().map(Statement::Query);
        }
        self.refuse("", &UNSUPPORTED)?;
        if let Some(statement) =
            self.upkeep()?.map_or_else(|| self.volume_statement(), |statement| Ok(Some(statement)))?
        {
            return Ok(statement);
        }
        if let Some(statement) = self.branch_statement()? {
            return Ok(statement);
        }
        if let Some(statement) = self.transaction()?.map(Ok).or_else(|| self.change_of_rows()) {
            return statement;
        }
        let words = [
            "EXPLAIN",
            "CREATE BLOOMFILTER INDEX",
            "DROP BLOOMFILTER INDEX",
            "DROP INDEX",
            "DROP FUNCTION",
            "DROP MACRO",
            "CREATE",
            "DROP",
            "ALTER ACCOUNT SET",
            "ALTER",
            "CANCEL JOB",
            "EXECUTE TASK",
            "CHECK TABLE",
            "SHOW TASK HISTORY",
            "COMMENT ON",
            "GRANT",
            "REVOKE",
            "SUMMARIZE",
            "TABLE",
            "RENAME",
            "REFRESH",
            "COPY",
            "USE",
            "SWITCH",
            "SET",
            "SHOW",
            "DESCRIBE",
            "DESC",
        ];
        match self.any(&words) {
            Some("EXPLAIN") => {
                let analyze = self.words("ANALYZE");
                if !self.sees_query() && !self.is_at_end() {
                    return Err(Error::unsupported("EXPLAIN of anything but a query"));
                }
                Ok(Statement::Explain { analyze, query: self.query()? })
            }
            Some("SUMMARIZE") => self.table_or_query().map(Statement::Summarize),
            Some("TABLE") => crate::compose::all_of(&self.path()?).map(Statement::Query),
            Some("CREATE") => self.create(),
            Some("DROP FUNCTION" | "DROP MACRO") => {
                Ok(Statement::DropFunction { if_exists: self.words("IF EXISTS"), name: self.path()? })
            }
            Some("COMMENT ON") => self.comment_on(),
            Some(verb @ ("GRANT" | "REVOKE")) => self.grant(verb == "REVOKE"),
            Some("DROP") if let Some(kind) = self.entity_kind("") => self.drop_entity(kind),
            Some("DROP") => self.drop_objects(),
            Some("ALTER ACCOUNT SET") => Ok(Statement::AlterAccount(self.entity_options()?.0)),
            Some("ALTER") => self.alter(),
            Some("CANCEL JOB") => self.string().map(Statement::CancelJob),
            Some("EXECUTE TASK") => self.execute_task(),
            Some("CHECK TABLE") => Ok(Statement::CheckTable { table: self.path()?, version: self.as_of()? }),
            Some("SHOW TASK HISTORY") => self.task_history(),
            Some("RENAME") => {
                let (kind, name) = (self.kind("RENAME ")?, self.path()?);
                self.require("TO")?;
                Ok(Statement::Alter { kind, name, if_exists: false, change: Change::Rename(self.path()?) })
            }
            Some("CREATE BLOOMFILTER INDEX") => self.create_index(),
            Some("DROP BLOOMFILTER INDEX" | "DROP INDEX") => self.drop_index(),
            Some("REFRESH") => Ok(Statement::Refresh(self.kind("REFRESH ")?, self.path()?)),
            Some("COPY") => self.copy(),
            Some("USE") if self.before_name(&["WORKSPACE"]).is_some() => {
                self.entity_word().map(Statement::UseWorkspace)
            }
            Some("USE") if self.before_name(&["VCLUSTER"]).is_some() => {
                self.entity_word().map(Statement::UseVcluster)
            }
            Some("USE") if self.sees("BRANCH") && self.sees_word_or_string(1) => {
                self.require("BRANCH")?;
                self.entity_word().map(Statement::UseBranch)
            }
            Some("USE") => Ok(Statement::Use {
                kind: self.before_name(&["CATALOG", "SCHEMA", "DATABASE"]).map(kind_of),
                name: self.path()?,
            }),
            Some("SWITCH") => Ok(Statement::Use { kind: Some(ObjectKind::Catalog), name: self.path()? }),
            Some("SET") => self.set(),
            Some("SHOW") => self.show().map(Statement::Show),
            Some(_) => self.describe().map(Statement::Show),
            None => self.expected("a statement"),
        }
    }

    pub fn kind(&mut self, verb: &str) -> Result<ObjectKind> {
        self.refuse(verb, &UNSUPPORTED_KINDS)?;
        self.any(&KINDS[usize::from(self.sees_table_named_stream())..]).map(kind_of).map_or_else(
            || {
                self.expected(
                    "CATALOG, SCHEMA, TABLE, VIEW, TABLE STREAM, DYNAMIC TABLE, MATERIALIZED VIEW, VOLUME, PIPE, MODEL, SYNC, \
                     TASK, QUALITY RULE, ALERT, FUNCTION, USER, TOKEN, ROLE, WORKSPACE, INSTANCE, SHARE, CONNECTION or VCLUSTER",
                )
            },
            Ok,
        )
    }

    fn sees_table_named_stream(&self) -> bool {
        let clauses = [
            "AS",
            "LIKE",
            "CLONE",
            "ADD",
            "DROP",
            "ALTER",
            "RENAME",
            "SET",
            "UNSET",
            "TO",
            "CASCADE",
            "EXTENDED",
            "PARTITIONED",
            "PRIMARY",
            "PROPERTIES",
        ];
        !matches!(self.parser.peek_nth_token_ref(2).token, Token::Word(_))
            || clauses.iter().any(|word| self.sees(&format!("TABLE STREAM {word}")))
    }

    fn drop_objects(&mut self) -> Result<Statement> {
        let (kind, if_exists) = (self.kind("DROP ")?, self.words("IF EXISTS"));
        let names = self.separated(Token::Comma, Self::path)?;
        Ok(Statement::Drop {
            kind,
            names,
            if_exists,
            cascade: self.any(&["CASCADE", "RESTRICT"]) == Some("CASCADE"),
        })
    }

    fn transaction(&mut self) -> Result<Option<Statement>> {
        if let Some(verb) =
            self.any(&["SAVEPOINT", "RELEASE", "ROLLBACK TO", "ROLLBACK TRANSACTION TO", "ROLLBACK WORK TO"])
        {
            self.before_name(&["SAVEPOINT"]);
            let name = self.name()?;
            return Ok(Some(match verb {
                "SAVEPOINT" => Statement::Savepoint(name),
                "RELEASE" => Statement::Release(name),
                _ => Statement::RollbackTo(name),
            }));
        }
        let Some(word) = self.any(&["BEGIN", "START TRANSACTION", "COMMIT", "END", "ROLLBACK", "ABORT"])
        else {
            return Ok(None);
        };
        self.any(&["TRANSACTION", "WORK"]);
        self.refuse(&format!("{word} … "), &["READ ONLY", "READ WRITE", "ISOLATION LEVEL", "AND CHAIN"])?;
        Ok(Some(match word {
            "COMMIT" | "END" => Statement::Commit,
            "ROLLBACK" | "ABORT" => Statement::Rollback,
            _ => Statement::Begin,
        }))
    }

    fn set(&mut self) -> Result<Statement> {
        if self.is_at_end() {
            return Ok(Statement::Show(Show::Settings));
        }
        if let Some(word) = self.any(&["CATALOG", "SCHEMA", "DATABASE"]) {
            self.symbol(Token::Eq);
            let name = if self.sees_string() { vec![self.string()?] } else { self.path()? };
            return Ok(Statement::Use { kind: Some(kind_of(word)), name });
        }
        if self.words("SESSION AUTHORIZATION") {
            return self.entity_word().map(Statement::SetAuthorization);
        }
        self.before_name(&["SESSION"]);
        if self.words("SEARCH_PATH") {
            let _ = self.symbol(Token::Eq) || self.words("TO");
            let name = if self.sees_string() { crate::parse_path(&self.string()?)? } else { self.path()? };
            if self.sees_symbol(0, Token::Comma) {
                return Err(Error::unsupported(
                    "a search path of several schemas (name the others' tables in full)",
                ));
            }
            return Ok(Statement::Use { kind: Some(ObjectKind::Schema), name });
        }
        let name = if self.words("TIME ZONE") { "timezone".to_owned() } else { self.path()?.join(".") };
        let _ = self.symbol(Token::Eq) || self.words("TO");
        Ok(Statement::Set { name, value: self.setting()? })
    }

    fn show(&mut self) -> Result<Show> {
        if self.any(&["DYNAMIC TABLE REFRESH HISTORY", "MATERIALIZED VIEW REFRESH HISTORY"]).is_some() {
            return self.refreshes();
        }
        if let Some(kind) = self.entity_kind("S") {
            return self.show_entities(kind);
        }
        let words = [
            "TABLE STREAMS",
            "STREAMS",
            "DYNAMIC TABLES",
            "MATERIALIZED VIEWS",
            "CATALOGS",
            "SCHEMAS",
            "DATABASES",
            "TABLES HISTORY",
            "TAGS",
            "TABLES",
            "VIEWS",
            "VOLUMES",
            "PIPES",
            "MODELS",
            "SYNCS",
            "TASKS",
            "QUALITY RULES",
            "ALERTS",
            "VERSIONS",
            "GRANTS",
            "JOBS",
            "BILL",
            "BRANCHES",
            "FUNCTIONS",
            "CREATE FUNCTION",
            "CREATE",
            "PARTITIONS",
            "COLUMNS",
            "INDEX",
            "INDEXES",
            "DATA TYPES",
            "SETTINGS",
            "PROPERTIES",
            "TBLPROPERTIES",
        ];
        let Some(word) = self.any(&words) else { return self.expected(&words.join(", ")) };
        let target = |cursor: &mut Self| {
            cursor.before_name(&["IN", "FROM", "ON"]);
            cursor.path()
        };
        Ok(match word {
            "CREATE" if let Some(kind) = self.entity_kind("") => {
                return Err(Error::unsupported(format!("SHOW CREATE {}", kind.noun().to_uppercase())));
            }
            "CREATE" => Show::Create(self.kind("SHOW CREATE ")?, self.path()?),
            "CREATE FUNCTION" => Show::CreateFunction(self.path()?),
            "FUNCTIONS" => Show::Functions { like: self.like()? },
            "GRANTS" => self.show_grants()?,
            "JOBS" => {
                Show::Jobs { cluster: self.words("IN VCLUSTER").then(|| self.entity_word()).transpose()? }
            }
            "BILL" => Show::Bill,
            "BRANCHES" => Show::Branches,
            "VERSIONS" => {
                self.before_name(&["IN MODEL", "FROM MODEL", "OF MODEL"]);
                Show::Versions(target(self)?)
            }
            "PARTITIONS" => Show::Partitions(target(self)?),
            "INDEX" | "INDEXES" => Show::Indexes(target(self)?),
            "TAGS" => Show::Tags(target(self)?),
            "COLUMNS" => Show::Columns { name: target(self)?, extended: false },
            "PROPERTIES" | "TBLPROPERTIES" => Show::Properties(target(self)?),
            "DATA TYPES" => Show::DataTypes,
            "SETTINGS" => Show::Settings,
            plural => {
                let within = self.any(&["IN", "FROM"]).map(|_| self.path()).transpose()?;
                let like = self.like()?;
                match plural {
                    "TABLES HISTORY" => Show::TablesHistory { within, like },
                    _ => Show::Objects { kind: kind_of(plural.trim_end_matches('S')), within, like },
                }
            }
        })
    }

    /// The pattern of a SHOW, if one comes.
    pub fn like(&mut self) -> Result<Option<String>> {
        (self.words("LIKE") || self.sees_string()).then(|| self.string()).transpose()
    }

    fn describe(&mut self) -> Result<Show> {
        let is_file = matches!(self.parser.peek_token_ref().token, Token::SingleQuotedString(_));
        if self.before_name(&["QUERY"]).is_some()
            || is_file
            || (self.sees_query() && !self.sees_symbol(1, Token::EOF))
        {
            return self.table_or_query().map(Show::Query);
        }
        if self.before_name(&["FUNCTION"]).is_some() {
            return Ok(Show::Functions { like: self.path()?.pop().map(|name| name.replace('_', "\\_")) });
        }
        if self.before_name(&["HISTORY"]).is_some() {
            self.before_name(&["TABLE", "DYNAMIC TABLE", "MATERIALIZED VIEW"]);
            return self.path().map(Show::History);
        }
        // In `DESC user EXTENDED`, the first word is the name of a table.
        let ends =
            |ahead: usize| [Token::EOF, Token::SemiColon].into_iter().any(|end| self.sees_symbol(ahead, end));
        let next = &self.parser.peek_nth_token_ref(1).token;
        let has_kind = !(ends(1) || *next == Token::Period || (is_word(next, "EXTENDED") && ends(2)));
        if has_kind && let Some(kind) = self.entity_kind("") {
            let mut name = self.entity_name(kind)?;
            if kind == EntityKind::Share && self.symbol(Token::Period) {
                name.scope = name.name.replace(self.entity_word()?);
            }
            return Ok(Show::Entity(name));
        }
        let kinds = &KINDS[usize::from(self.sees_table_named_stream())..];
        let kind = if has_kind { self.any(kinds).map(kind_of) } else { None };
        let (extended, name) = (self.before_name(&["EXTENDED", "FORMATTED"]).is_some(), self.path()?);
        let extended = self.words("EXTENDED") || extended;
        Ok(match kind {
            Some(
                kind @ (ObjectKind::Catalog
                | ObjectKind::Schema
                | ObjectKind::Volume
                | ObjectKind::Pipe
                | ObjectKind::Model
                | ObjectKind::Sync
                | ObjectKind::Task
                | ObjectKind::QualityRule
                | ObjectKind::Alert),
            ) => Show::Container(kind, name),
            _ => Show::Columns { name, extended },
        })
    }
}

pub(super) fn kind_of(word: &str) -> ObjectKind {
    match word {
        "CATALOG" | "EXTERNAL CATALOG" | "FOREIGN CATALOG" => ObjectKind::Catalog,
        "SCHEMA" | "DATABASE" => ObjectKind::Schema,
        "VIEW" => ObjectKind::View,
        "TABLE STREAM" | "STREAM" => ObjectKind::Stream,
        "DYNAMIC TABLE" => ObjectKind::DynamicTable,
        "MATERIALIZED VIEW" => ObjectKind::MaterializedView,
        "EXTERNAL TABLE" => ObjectKind::ExternalTable,
        "VOLUME" | "EXTERNAL VOLUME" => ObjectKind::Volume,
        "PIPE" => ObjectKind::Pipe,
        "MODEL" => ObjectKind::Model,
        "SYNC" => ObjectKind::Sync,
        "TASK" => ObjectKind::Task,
        "QUALITY RULE" => ObjectKind::QualityRule,
        "ALERT" => ObjectKind::Alert,
        _ => ObjectKind::Table,
    }
}
