//! The first words of every statement, and the grammar of the short ones.

use lakebed_format::{Error, Result};
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::{Change, ObjectKind, Show, Statement};

/// Statements that users of other products expect, and that this release lacks.
const UNSUPPORTED: [&str; 5] = ["SAVEPOINT", "ROLLBACK TO", "GRANT", "REVOKE", "ANALYZE"];

/// Kinds of object that this release lacks.
pub(super) const UNSUPPORTED_KINDS: [&str; 7] =
    ["INVERTED INDEX", "UNIQUE INDEX", "VECTOR INDEX", "INDEX", "FUNCTION", "USER", "ROLE"];

const KINDS: [&str; 14] = [
    "TABLE STREAM",
    "STREAM",
    "DYNAMIC TABLE",
    "MATERIALIZED VIEW",
    "CATALOG",
    "EXTERNAL CATALOG",
    "SCHEMA",
    "DATABASE",
    "TABLE",
    "VIEW",
    "EXTERNAL TABLE",
    "EXTERNAL VOLUME",
    "VOLUME",
    "PIPE",
];

impl Cursor<'_> {
    pub fn statement(&mut self) -> Result<Statement> {
        if self.sees_change_after_with() {
            return self.change_after_with();
        }
        if self.sees_query() {
            return self.query().map(Statement::Query);
        }
        self.refuse("", &UNSUPPORTED)?;
        if let Some(statement) =
            self.upkeep()?.map_or_else(|| self.volume_statement(), |statement| Ok(Some(statement)))?
        {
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
            "ALTER",
            "COMMENT ON",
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
            Some("DROP") => self.drop_objects(),
            Some("ALTER") => self.alter(),
            Some("RENAME") => {
                let (kind, name) = (self.kind("RENAME ")?, self.path()?);
                self.require("TO")?;
                Ok(Statement::Alter { kind, name, if_exists: false, change: Change::Rename(self.path()?) })
            }
            Some("CREATE BLOOMFILTER INDEX") => self.create_index(),
            Some("DROP BLOOMFILTER INDEX" | "DROP INDEX") => self.drop_index(),
            Some("REFRESH") => Ok(Statement::Refresh(self.kind("REFRESH ")?, self.path()?)),
            Some("COPY") => self.copy(),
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
                    "CATALOG, SCHEMA, TABLE, VIEW, TABLE STREAM, DYNAMIC TABLE, MATERIALIZED VIEW, VOLUME or PIPE",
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
            "CREATE" => Show::Create(self.kind("SHOW CREATE ")?, self.path()?),
            "CREATE FUNCTION" => Show::CreateFunction(self.path()?),
            "FUNCTIONS" => Show::Functions {
                like: (self.words("LIKE") || self.sees_string()).then(|| self.string()).transpose()?,
            },
            "PARTITIONS" => Show::Partitions(target(self)?),
            "INDEX" | "INDEXES" => Show::Indexes(target(self)?),
            "TAGS" => Show::Tags(target(self)?),
            "COLUMNS" => Show::Columns { name: target(self)?, extended: false },
            "PROPERTIES" | "TBLPROPERTIES" => Show::Properties(target(self)?),
            "DATA TYPES" => Show::DataTypes,
            "SETTINGS" => Show::Settings,
            plural => {
                let within = self.any(&["IN", "FROM"]).map(|_| self.path()).transpose()?;
                let like = (self.words("LIKE") || self.sees_string()).then(|| self.string()).transpose()?;
                match plural {
                    "TABLES HISTORY" => Show::TablesHistory { within, like },
                    _ => Show::Objects { kind: kind_of(plural.trim_end_matches('S')), within, like },
                }
            }
        })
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
        let kind = self.before_name(&KINDS[usize::from(self.sees_table_named_stream())..]).map(kind_of);
        let (extended, name) = (self.before_name(&["EXTENDED", "FORMATTED"]).is_some(), self.path()?);
        let extended = self.words("EXTENDED") || extended;
        Ok(match kind {
            Some(
                kind @ (ObjectKind::Catalog | ObjectKind::Schema | ObjectKind::Volume | ObjectKind::Pipe),
            ) => Show::Container(kind, name),
            _ => Show::Columns { name, extended },
        })
    }
}

fn kind_of(word: &str) -> ObjectKind {
    match word {
        "CATALOG" | "EXTERNAL CATALOG" => ObjectKind::Catalog,
        "SCHEMA" | "DATABASE" => ObjectKind::Schema,
        "VIEW" => ObjectKind::View,
        "TABLE STREAM" | "STREAM" => ObjectKind::Stream,
        "DYNAMIC TABLE" => ObjectKind::DynamicTable,
        "MATERIALIZED VIEW" => ObjectKind::MaterializedView,
        "EXTERNAL TABLE" => ObjectKind::ExternalTable,
        "VOLUME" | "EXTERNAL VOLUME" => ObjectKind::Volume,
        "PIPE" => ObjectKind::Pipe,
        _ => ObjectKind::Table,
    }
}
