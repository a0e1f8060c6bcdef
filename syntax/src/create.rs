//! The grammar of CREATE.

use lakebed_format::{Error, Field, Result, Transform, Type};
use lakebed_table::KeyMode;
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::error::IntoOurs;
use crate::{Create, Definition, IfExists, ObjectKind, TableClauses, column_type};

const CONSTRAINTS: [&str; 4] = ["FOREIGN KEY", "UNIQUE", "CHECK", "REFERENCES"];

impl TableClauses {
    fn set_key(&mut self, columns: Vec<String>, mode: KeyMode) -> Result<()> {
        match self.key.replace((columns, mode)) {
            Some(_) => Err(Error::invalid(
                "a table has one primary key; for several columns, write PRIMARY KEY (a, b)",
            )),
            None => Ok(()),
        }
    }
}

impl Cursor<'_> {
    pub fn create(&mut self) -> Result<Create> {
        let (or_replace, is_external, kind) =
            (self.words("OR REPLACE"), self.sees("EXTERNAL"), self.kind("CREATE ")?);
        let if_exists = match (or_replace, self.words("IF NOT EXISTS")) {
            (true, true) => return Err(Error::invalid("OR REPLACE and IF NOT EXISTS exclude each other")),
            (true, _) if kind.levels() < 3 => {
                return Err(Error::unsupported(format!("CREATE OR REPLACE of a {}", kind.noun())));
            }
            (true, _) => IfExists::Replace,
            (_, true) => IfExists::Skip,
            _ => IfExists::Fail,
        };
        let mut create = Create {
            name: self.path()?,
            if_exists,
            comment: None,
            properties: Vec::new(),
            definition: Definition::Schema,
        };
        let view_columns = (kind == ObjectKind::View && self.sees_symbol(0, Token::LParen))
            .then(|| self.list(Self::name))
            .transpose()?;
        while kind != ObjectKind::Table && self.description(&mut create)? {}
        create.definition = match kind {
            ObjectKind::Catalog => Definition::Catalog { is_external },
            ObjectKind::Schema => Definition::Schema,
            ObjectKind::Table if self.any(&["CLONE", "SHALLOW CLONE"]).is_some() => {
                let clone = Definition::Clone(self.path()?, self.as_of()?);
                while self.description(&mut create)? {}
                clone
            }
            ObjectKind::Table => Definition::Table(self.table(&mut create)?),
            ObjectKind::ExternalTable => self.external_table(&mut create)?,
            ObjectKind::Volume => self.volume_definition(&mut create, is_external)?,
            ObjectKind::Pipe => self.pipe(&mut create)?,
            ObjectKind::Stream => self.stream(&mut create)?,
            ObjectKind::DynamicTable | ObjectKind::MaterializedView => self.derived(&mut create, kind)?,
            ObjectKind::View => {
                self.require("AS")?;
                let (query, sql) = self.with_text(Self::query)?;
                Definition::View { columns: view_columns.unwrap_or_default(), query, sql }
            }
        };
        Ok(create)
    }

    /// Parses a COMMENT or PROPERTIES clause, if one comes.
    pub fn description(&mut self, create: &mut Create) -> Result<bool> {
        if self.words("COMMENT") {
            self.symbol(Token::Eq);
            create.comment = Some(self.string()?);
        } else if self.any(&["PROPERTIES", "TBLPROPERTIES", "WITH PROPERTIES", "WITH DBPROPERTIES"]).is_some()
        {
            create.properties.extend(self.properties()?);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn table(&mut self, create: &mut Create) -> Result<TableClauses> {
        let mut table = TableClauses::default();
        if self.words("LIKE") {
            table.like = Some(self.path()?);
        } else if self.sees_symbol(0, Token::LParen) && !self.sees_query() {
            self.list(|cursor| cursor.table_element(&mut table))?;
        }
        self.table_clauses(create, &mut table)?;
        if self.words("AS") || self.sees_query() {
            table.query = Some(self.query()?);
        }
        Ok(table)
    }

    /// The clauses between a table's columns and its query.
    pub fn table_clauses(&mut self, create: &mut Create, table: &mut TableClauses) -> Result<()> {
        let mut seen = Vec::new();
        loop {
            self.refuse("CREATE TABLE … ", &["DEEP CLONE", "LOCATION", "UNIQUE KEY", "DISTRIBUTED BY"])?;
            let Some(clause) = self.any(&[
                "PARTITIONED BY",
                "PARTITION BY",
                "CLUSTERED BY",
                "CLUSTER BY",
                "SORTED BY",
                "INTO",
                "PRIMARY KEY",
                "ENGINE",
                "USING",
            ]) else {
                if self.description(create)? {
                    continue;
                }
                return Ok(());
            };
            if seen.contains(&&clause[..4]) {
                return Err(Error::invalid(format!("{clause} appears twice")));
            }
            seen.push(&clause[..4]);
            match clause {
                "PARTITIONED BY" | "PARTITION BY" => {
                    table.partitions = self.loose_list(|cursor| cursor.partition_field(table))?
                }
                "CLUSTERED BY" | "CLUSTER BY" => table.cluster = self.loose_list(Self::name)?,
                "SORTED BY" => {
                    table.sort = self.loose_list(|cursor| {
                        Ok((cursor.name()?, cursor.any(&["ASC", "DESC"]) == Some("DESC")))
                    })?
                }
                "PRIMARY KEY" => table.set_key(self.list(Self::name)?, self.key_mode()?)?,
                "INTO" => {
                    table.buckets = Some(self.count()?);
                    self.require("BUCKETS")?;
                }
                _ => {
                    self.symbol(Token::Eq);
                    match self.setting()?.to_lowercase() {
                        engine if ["iceberg", "lakebed"].contains(&engine.as_str()) => {
                            create.properties.push(("engine".to_owned(), engine))
                        }
                        engine => return Err(Error::unsupported(format!("ENGINE = {engine}"))),
                    }
                }
            }
        }
    }

    /// A list whose brackets may be left out.
    pub fn loose_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.sees_symbol(0, Token::LParen) { self.list(item) } else { self.separated(Token::Comma, item) }
    }

    /// A column, the primary key or an index.
    pub fn table_element(&mut self, table: &mut TableClauses) -> Result<()> {
        self.refuse("", &CONSTRAINTS[..1])?;
        if self.sees_symbol(1, Token::LParen) {
            self.refuse("", &CONSTRAINTS)?;
        }
        if self.words("PRIMARY KEY")
            || self.words("CONSTRAINT").then(|| self.constraint_name()).transpose()?.is_some()
        {
            return table.set_key(self.list(Self::name)?, self.key_mode()?);
        }
        // A column called `index` may have a type with a length.
        if self.sees("INDEX")
            && self.sees_symbol(2, Token::LParen)
            && matches!(self.parser.peek_nth_token_ref(3).token, Token::Word(_))
        {
            self.parser.advance_token();
            table.bloom_filters.push((self.name()?, self.indexed_column()?));
            self.words("USING");
            return self.require("BLOOMFILTER");
        }
        let name = self.name()?;
        self.table_column(name, table)
    }

    fn table_column(&mut self, name: String, table: &mut TableClauses) -> Result<()> {
        let (field, key) = self.column_definition(name.clone())?;
        table.columns.push(field);
        key.map_or(Ok(()), |mode| table.set_key(vec![name], mode))
    }

    /// What stands between CONSTRAINT and the columns of a primary key.
    pub fn constraint_name(&mut self) -> Result<()> {
        self.name()?;
        self.refuse("", &CONSTRAINTS)?;
        self.require("PRIMARY KEY")
    }

    pub fn key_mode(&mut self) -> Result<KeyMode> {
        let (switch, validation) = (
            self.any(&["ENABLE", "DISABLE", "ENFORCED", "NOT ENFORCED"]),
            self.any(&["VALIDATE", "NOVALIDATE"]),
        );
        self.any(&["RELY", "NORELY"]);
        match (switch, validation) {
            (None | Some("ENABLE" | "ENFORCED"), None | Some("VALIDATE")) => Ok(KeyMode::Enforced),
            (Some("DISABLE" | "NOT ENFORCED"), None | Some("NOVALIDATE")) => Ok(KeyMode::Unchecked),
            _ => Err(Error::invalid("a primary key is ENABLE VALIDATE RELY or DISABLE NOVALIDATE RELY")),
        }
    }

    pub fn data_type(&mut self, column: &str) -> Result<Type> {
        column_type(&self.parser.parse_data_type().ours()?)
            .map_err(|error| error.within(format!("column {column}")))
    }

    /// The text of the expression after DEFAULT.
    pub fn default(&mut self) -> Result<String> {
        if self.sees_string() {
            return Ok(format!("'{}'", self.string()?.replace('\'', "''")));
        }
        // Stops short of `NOT NULL`, which would read as an operator.
        Ok(self.with_text(|cursor| cursor.expression(20))?.1)
    }

    /// A column, and the mode of the primary key if it is that.
    pub fn column_definition(&mut self, name: String) -> Result<(Field, Option<KeyMode>)> {
        let (mut field, mut key) = (Field::new(&name, self.data_type(&name)?), None);
        loop {
            self.refuse("", &CONSTRAINTS)?;
            self.refuse("", &["GENERATED", "AUTO_INCREMENT", "IDENTITY", "COLLATE", "CONSTRAINT"])?;
            match self.any(&["NOT NULL", "NULL", "DEFAULT", "COMMENT", "PRIMARY KEY"]) {
                Some("DEFAULT") => field.default = Some(self.default()?),
                Some("COMMENT") => field.comment = Some(self.string()?),
                Some("PRIMARY KEY") => key = Some(self.key_mode()?),
                Some(nullability) => field.nullable = nullability == "NULL",
                None => return Ok((field, key)),
            }
        }
    }

    /// As in Hive, a name with a type adds a column.
    fn partition_field(&mut self, table: &mut TableClauses) -> Result<(String, Transform)> {
        let is_bracketed = matches!(self.parser.get_current_token().token, Token::LParen | Token::Comma);
        let is_plain = !self.sees_symbol(1, Token::LParen);
        let (name, transform) = self.transform()?;
        let clauses = [
            "CLUSTERED",
            "CLUSTER",
            "SORTED",
            "INTO",
            "COMMENT",
            "PROPERTIES",
            "TBLPROPERTIES",
            "PRIMARY",
            "ENGINE",
            "REFRESH",
            "DISABLE",
            "AS",
        ];
        if is_plain
            && is_bracketed
            && matches!(self.parser.peek_token_ref().token, Token::Word(_))
            && !clauses.iter().any(|word| self.sees(word))
        {
            self.table_column(name.clone(), table)?;
        }
        Ok((name, transform))
    }

    /// A column, or a transform of one.
    pub fn transform(&mut self) -> Result<(String, Transform)> {
        let name = self.name()?;
        if !self.sees_symbol(0, Token::LParen) {
            return Ok((name, Transform::Identity));
        }
        self.in_brackets(|cursor| {
            let with_count: fn(u32) -> Transform = match name.to_lowercase().as_str() {
                "bucket" => Transform::Bucket,
                "truncate" => Transform::Truncate,
                "identity" => return Ok((cursor.name()?, Transform::Identity)),
                "year" | "years" => return Ok((cursor.name()?, Transform::Year)),
                "month" | "months" => return Ok((cursor.name()?, Transform::Month)),
                "day" | "days" | "date" => return Ok((cursor.name()?, Transform::Day)),
                "hour" | "hours" => return Ok((cursor.name()?, Transform::Hour)),
                _ => {
                    return Err(Error::unsupported(format!(
                        "the partition transform {name} (years, months, days, hours, bucket and truncate are)"
                    )));
                }
            };
            let comma = |cursor: &mut Self| cursor.parser.expect_token(&Token::Comma).ours();
            if matches!(cursor.parser.peek_token_ref().token, Token::Word(_)) {
                let (column, _) = (cursor.name()?, comma(cursor)?);
                return Ok((column, with_count(cursor.count()?)));
            }
            let (count, _) = (cursor.count()?, comma(cursor)?);
            Ok((cursor.name()?, with_count(count)))
        })
    }
}
