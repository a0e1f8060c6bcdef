//! The grammar of CREATE.

use lakebed_format::{Error, Result, Transform};
use lakebed_table::KeyMode;
use lakebed_txlog::AssetType;
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::error::IntoOurs;
use crate::{Create, Definition, IfExists, ObjectKind, Statement, TableClauses};

impl TableClauses {
    pub(crate) fn set_key(&mut self, columns: Vec<String>, mode: KeyMode) -> Result<()> {
        match self.key.replace((columns, mode)) {
            Some(_) => Err(Error::invalid(
                "a table has one primary key; for several columns, write PRIMARY KEY (a, b)",
            )),
            None => Ok(()),
        }
    }
}

impl Cursor<'_> {
    pub fn create(&mut self) -> Result<Statement> {
        let or_replace = self.words("OR REPLACE");
        let is_temporary = self.any(&["TEMPORARY", "TEMP", "LOCAL TEMPORARY", "LOCAL TEMP"]).is_some();
        if !is_temporary && self.any(&["FUNCTION", "MACRO"]).is_some() {
            let if_exists = self.if_exists(or_replace)?;
            let name = self.path()?;
            let (_, sql) = self.with_text(Self::function_definition)?;
            return Ok(Statement::CreateFunction { name, if_exists, sql });
        }
        if !is_temporary && let Some(kind) = self.entity_kind("") {
            let if_exists = self.if_exists(or_replace)?;
            return self.create_entity(kind, if_exists);
        }
        self.create_object(or_replace, is_temporary).map(Statement::Create)
    }

    fn if_exists(&mut self, or_replace: bool) -> Result<IfExists> {
        match (or_replace, self.words("IF NOT EXISTS")) {
            (true, true) => Err(Error::invalid("OR REPLACE and IF NOT EXISTS exclude each other")),
            (true, false) => Ok(IfExists::Replace),
            (false, true) => Ok(IfExists::Skip),
            (false, false) => Ok(IfExists::Fail),
        }
    }

    fn create_object(&mut self, or_replace: bool, is_temporary: bool) -> Result<Create> {
        let is_external = self.sees("EXTERNAL") || self.sees("FOREIGN");
        let kind = self.kind(if is_temporary { "CREATE TEMPORARY " } else { "CREATE " })?;
        if is_temporary && !matches!(kind, ObjectKind::Table | ObjectKind::View) {
            return Err(Error::unsupported(format!("a temporary {}", kind.noun())));
        }
        if or_replace && kind.levels() < 3 {
            return Err(Error::unsupported(format!("CREATE OR REPLACE of a {}", kind.noun())));
        }
        let if_exists = self.if_exists(or_replace)?;
        let mut create = Create {
            name: self.path()?,
            if_exists,
            is_temporary,
            comment: None,
            properties: Vec::new(),
            connection: None,
            definition: Definition::Schema,
        };
        let view_columns = (kind == ObjectKind::View && self.sees_symbol(0, Token::LParen))
            .then(|| self.list(Self::name))
            .transpose()?;
        while kind != ObjectKind::Table && self.description(&mut create)? {}
        create.definition = match kind {
            ObjectKind::Catalog => self.catalog(&mut create, is_external)?,
            ObjectKind::Schema if self.words("FROM SHARE") => {
                let source = self.path()?;
                while self.description(&mut create)? {}
                Definition::SharedSchema(source)
            }
            ObjectKind::Schema => Definition::Schema,
            ObjectKind::Model => Definition::Model,
            ObjectKind::Sync => self.sync(&mut create)?,
            ObjectKind::Task => self.task(&mut create)?,
            ObjectKind::QualityRule => self.quality_rule(&mut create)?,
            ObjectKind::Alert => self.alert(&mut create)?,
            ObjectKind::Table if self.words("ADOPT") => self.adopted(&mut create)?,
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

    fn catalog(&mut self, create: &mut Create, is_external: bool) -> Result<Definition> {
        let mut asset_type = None;
        if !is_external && self.words("TYPE") {
            self.symbol(Token::Eq);
            let types = [AssetType::Table, AssetType::Volume, AssetType::Model];
            asset_type = types.into_iter().find(|asset_type| self.words(asset_type.keyword()));
            if asset_type.is_none() {
                return self.expected("TABLE, VOLUME or MODEL");
            }
        }
        while self.description(create)? || self.connection_clause(create)? {}
        let is_external = is_external
            || create.connection.is_some()
            || create.properties.iter().any(|(key, _)| key == "type");
        match (is_external, asset_type) {
            (true, Some(_)) => {
                Err(Error::invalid("TYPE is for a catalog of this lake, and not an external one"))
            }
            (true, None) => Ok(Definition::ExternalCatalog),
            (false, asset_type) => Ok(Definition::Catalog(asset_type)),
        }
    }

    /// Parses `[USING] CONNECTION c`, if that comes.
    pub fn connection_clause(&mut self, create: &mut Create) -> Result<bool> {
        let is_stated = self.any(&["USING CONNECTION", "CONNECTION"]).is_some();
        if is_stated {
            create.connection = Some(self.entity_word()?);
        }
        Ok(is_stated)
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
            table.takes_no_rows = self.any(&["WITH NO DATA", "WITH DATA"]) == Some("WITH NO DATA");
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
