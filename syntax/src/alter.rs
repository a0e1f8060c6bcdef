//! The grammar of ALTER, and of indexes.

use lakebed_format::{Error, Result, Transform};
use lakebed_table::Alteration;
use lakebed_table::engine::EngineAlteration;
use sqlparser::tokenizer::Token;

use crate::columns::{ColumnDefinition, Constraint};
use crate::cursor::Cursor;
use crate::{Change, GrantObject, ObjectKind, Statement, TableChange};

const PROPERTIES: [&str; 3] = ["PROPERTIES", "TBLPROPERTIES", "DBPROPERTIES"];
const VERBS: [&str; 5] = ["ADD", "DROP", "ALTER", "MODIFY", "RENAME COLUMN"];

impl Cursor<'_> {
    pub fn alter(&mut self) -> Result<Statement> {
        if let Some(kind) = self.entity_kind("") {
            let (if_exists, entity) = (self.words("IF EXISTS"), self.altered_entity(kind)?);
            return match self.new_owner()? {
                Some(owner) => {
                    Ok(Statement::SetOwner { object: GrantObject::Entity(entity), if_exists, owner })
                }
                None => self.alter_entity(entity, if_exists),
            };
        }
        if self.words("FUNCTION") {
            let (if_exists, object) = (self.words("IF EXISTS"), GrantObject::Function(self.path()?));
            let Some(owner) = self.new_owner()? else { return self.expected("OWNER TO") };
            return Ok(Statement::SetOwner { object, if_exists, owner });
        }
        let (kind, if_exists, name) = (self.kind("ALTER ")?, self.words("IF EXISTS"), self.path()?);
        if let Some(owner) = self.new_owner()? {
            return Ok(Statement::SetOwner { object: GrantObject::Object(kind, name), if_exists, owner });
        }
        if kind == ObjectKind::Model
            && let Some(change) = self.model_change()?
        {
            return Ok(Statement::AlterModel { name, if_exists, change });
        }
        if kind == ObjectKind::Sync
            && let Some(change) = self.sync_change()?
        {
            return Ok(Statement::Alter { kind, name, if_exists, change });
        }
        if kind.is_job()
            && let Some(change) = self.job_change(kind)?
        {
            return Ok(Statement::Alter { kind, name, if_exists, change });
        }
        let lacking = ["CREATE BRANCH", "DROP BRANCH", "CHANGE", "REPLACE"];
        self.refuse("ALTER TABLE … ", &lacking)?;
        if kind == ObjectKind::Table && !if_exists && self.words("SWAP WITH") {
            return Ok(Statement::Swap([name, self.path()?]));
        }
        if let Some(change) = self.derived_change()? {
            return Ok(Statement::Alter { kind, name, if_exists, change });
        }
        let mut changes = Vec::new();
        while matches!(kind, ObjectKind::Table | ObjectKind::DynamicTable | ObjectKind::MaterializedView)
            && self.table_change(&mut changes)?
        {
            self.symbol(Token::Comma);
        }
        if !changes.is_empty() {
            return Ok(Statement::AlterTable { name, if_exists, changes });
        }
        let change = match self.any(&["RENAME TO", "RENAME", "SET COMMENT", "SET", "UNSET"]) {
            Some("SET COMMENT") => {
                self.symbol(Token::Eq);
                Change::SetComment(Some(self.string()?))
            }
            Some("SET") if kind == ObjectKind::Pipe && self.sees_symbol(1, Token::Eq) => {
                Change::SetProperties(self.pipe_options()?)
            }
            Some("SET") => {
                self.any(&PROPERTIES);
                Change::SetProperties(self.properties()?)
            }
            Some("UNSET") => {
                self.any(&PROPERTIES);
                Change::UnsetProperties {
                    if_exists: self.words("IF EXISTS"),
                    keys: self.list(|cursor| Ok(cursor.setting()?.to_lowercase()))?,
                }
            }
            Some(_) => Change::Rename(self.path()?),
            None if kind == ObjectKind::Table => {
                return self.expected("ADD, DROP, ALTER, RENAME, SET or UNSET");
            }
            None => return self.expected("RENAME TO, SET PROPERTIES, UNSET PROPERTIES or SET COMMENT"),
        };
        Ok(Statement::Alter { kind, name, if_exists, change })
    }

    /// Parses one clause that changes columns, partitions or the key, if one comes.
    fn table_change(&mut self, changes: &mut Vec<TableChange>) -> Result<bool> {
        if let Some(phrase) = self.any(&["CREATE TAG", "DROP TAG"]) {
            return self.tag(phrase == "CREATE TAG").map(|change| changes.push(change)).map(|()| true);
        }
        let phrases = [
            "ADD PARTITION FIELD",
            "DROP PARTITION FIELD",
            "DROP IF EXISTS PARTITION",
            "DROP PARTITION",
            "SET PARTITIONED BY",
            "SET PARTITION BY",
            "RESET PARTITIONED BY",
            "DROP PRIMARY KEY",
            "DROP CONSTRAINT",
            "ADD PARTITION",
        ];
        let Some(phrase) = self.any(&phrases).or_else(|| self.any(&VERBS)) else { return Ok(false) };
        let alteration = match phrase {
            "ADD PARTITION FIELD" => self
                .transform()
                .map(|(column, transform)| Alteration::add_partition_field(column, transform))?,
            "ADD PARTITION" => {
                return Err(Error::unsupported("ADD PARTITION (a partition begins with its first row)"));
            }
            "DROP PARTITION FIELD" => {
                return self
                    .transform()
                    .map(|field| changes.push(TableChange::DropPartitionField(field)))
                    .map(|()| true);
            }
            "DROP IF EXISTS PARTITION" | "DROP PARTITION" => {
                self.words("IF EXISTS");
                changes.extend(self.partition_clauses()?.into_iter().map(TableChange::DropPartition));
                return Ok(true);
            }
            "SET PARTITIONED BY" | "SET PARTITION BY" if !self.sees_symbol(1, Token::RParen) => {
                Alteration::partition_by(self.list(Self::transform)?)
            }
            "SET PARTITIONED BY" | "SET PARTITION BY" | "RESET PARTITIONED BY" => {
                let _ = self.symbol(Token::LParen) && self.symbol(Token::RParen);
                Alteration::partition_by(Vec::<(String, Transform)>::new())
            }
            "DROP PRIMARY KEY" => Alteration::drop_primary_key(),
            "DROP CONSTRAINT" => {
                changes.push(TableChange::DropConstraint {
                    if_exists: self.words("IF EXISTS"),
                    name: self.name()?,
                });
                return Ok(true);
            }
            "ADD" if let Some(constraint) = self.constraint()? => match constraint {
                Constraint::Key(columns, mode) => Alteration::add_primary_key(columns, mode),
                Constraint::Check(check) => {
                    changes.push(TableChange::AddCheck(check));
                    return Ok(true);
                }
            },
            "ADD" | "DROP" => return self.columns_to_add_or_drop(phrase == "ADD", changes).map(|()| true),
            "RENAME COLUMN" => {
                let (path, _) = (self.path()?, self.words("TO"));
                Alteration::rename_column(path, self.name()?)
            }
            _ => return self.column_change().map(|change| changes.push(change)).map(|()| true),
        };
        changes.push(TableChange::Other(alteration));
        Ok(true)
    }

    fn columns_to_add_or_drop(&mut self, is_add: bool, changes: &mut Vec<TableChange>) -> Result<()> {
        if self.before_name(&["COLUMNS", "COLUMN"]).is_none() {
            self.refuse("ALTER TABLE with ", &["FOREIGN KEY", "UNIQUE", "CHECK", "INDEX"])?;
        }
        let is_lenient = self.words(if is_add { "IF NOT EXISTS" } else { "IF EXISTS" });
        let is_bracketed = self.symbol(Token::LParen);
        loop {
            let mut path = self.path()?;
            match path.pop_if(|_| is_add) {
                Some(name) => {
                    let ColumnDefinition { field, key, checks } = self.column_definition(name.clone())?;
                    key.map_or(Ok(()), |_| Err(Error::unsupported("ADD COLUMN … PRIMARY KEY")))?;
                    let place = self.place(&[&path[..], &[name]].concat())?.map(TableChange::Other);
                    let then =
                        place.into_iter().chain(checks.into_iter().map(TableChange::AddCheck)).collect();
                    changes.push(TableChange::AddColumn {
                        parent: path,
                        field,
                        if_not_exists: is_lenient,
                        then,
                    });
                }
                None => changes.push(TableChange::DropColumn { path, if_exists: is_lenient }),
            }
            if !self.symbol(Token::Comma) || (!is_bracketed && VERBS.iter().any(|verb| self.sees(verb))) {
                break;
            }
        }
        if is_bracketed && !self.symbol(Token::RParen) { self.expected(")") } else { Ok(()) }
    }

    /// The move of the column at `path` that FIRST or AFTER asks for, if one of them comes.
    fn place(&mut self, path: &[String]) -> Result<Option<Alteration>> {
        let Some(word) = self.any(&["FIRST", "AFTER"]) else { return Ok(None) };
        Ok(Some(Alteration::move_column(path.to_vec(), (word == "AFTER").then(|| self.name()).transpose()?)))
    }

    fn column_change(&mut self) -> Result<TableChange> {
        self.words("COLUMN");
        let path = self.path()?;
        if let Some(alteration) = self.place(&path)? {
            return Ok(TableChange::Other(alteration));
        }
        Ok(TableChange::Other(
            match self.any(&[
                "SET DEFAULT",
                "DROP DEFAULT",
                "SET NOT NULL",
                "DROP NOT NULL",
                "COMMENT",
                "SET DATA TYPE",
                "TYPE",
            ]) {
                Some("SET DEFAULT") => return Ok(TableChange::SetDefault(path, Some(self.default()?))),
                Some("DROP DEFAULT") => return Ok(TableChange::SetDefault(path, None)),
                Some("DROP NOT NULL") => Alteration::describe_column(path, |field| {
                    (field.nullable, field.refuses_new_nulls) = (true, false)
                }),
                Some("SET NOT NULL") => match &path[..] {
                    [column] => Alteration::set_not_null(column),
                    _ => return Err(Error::unsupported("SET NOT NULL on a part of a column (use a CHECK)")),
                },
                Some("COMMENT") => {
                    let comment = self.string()?;
                    Alteration::describe_column(path, move |field| field.comment = Some(comment.clone()))
                }
                _ => Alteration::widen_column(path.clone(), self.data_type(&path.join("."))?),
            },
        ))
    }

    /// What follows COMMENT ON.
    pub fn comment_on(&mut self) -> Result<Statement> {
        if let Some(kind) = self.entity_kind("") {
            return self.comment_on_entity(kind);
        }
        let kind = if self.words("COLUMN") { None } else { Some(self.kind("COMMENT ON ")?) };
        let mut name = self.path()?;
        self.require("IS")?;
        let comment = if self.words("NULL") { None } else { Some(self.string()?) };
        if let Some(kind) = kind {
            return Ok(Statement::Alter {
                kind,
                name,
                if_exists: false,
                change: Change::SetComment(comment),
            });
        }
        let column = name.pop().unwrap_or_default();
        if name.is_empty() {
            return Err(Error::invalid("COMMENT ON COLUMN needs the table too, as in orders.id"));
        }
        Ok(Statement::AlterTable {
            name,
            if_exists: false,
            changes: vec![TableChange::SetComment(column, comment)],
        })
    }

    pub fn create_index(&mut self) -> Result<Statement> {
        let (if_not_exists, mut name) = (self.words("IF NOT EXISTS"), self.path()?);
        self.require("ON")?;
        if !self.sees_symbol(1, Token::LParen) {
            self.before_name(&["TABLE"]);
        }
        Ok(Statement::CreateIndex {
            name: name.pop().unwrap_or_default(),
            table: self.path()?,
            column: self.indexed_column()?,
            if_not_exists,
        })
    }

    pub fn indexed_column(&mut self) -> Result<String> {
        let columns = <[String; 1]>::try_from(self.list(Self::name)?);
        columns.map(|[column]| column).map_err(|_| Error::unsupported("a Bloom filter on several columns"))
    }

    pub fn drop_index(&mut self) -> Result<Statement> {
        let (if_exists, name) = (self.words("IF EXISTS"), self.path()?);
        let table = self.words("ON").then(|| {
            self.before_name(&["TABLE"]);
            self.path()
        });
        Ok(Statement::DropIndex { name, table: table.transpose()?, if_exists })
    }
}
