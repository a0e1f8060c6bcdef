//! The grammar of COPY, volumes, external tables and pipes.

#![expect(missing_docs, reason = "the nodes are named after the clauses that they hold")]

use lakebed_format::{Error, Field, Result};
use serde::{Deserialize, Serialize};
use sqlparser::ast::Query;
use sqlparser::tokenizer::Token;

use crate::columns::ColumnDefinition;
use crate::cursor::Cursor;
use crate::{Create, Definition, Path, Properties, Show, Statement, compose};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum VolumeName {
    Named(Path),
    User,
    Table(Path),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FilePlace {
    Volume(VolumeName),
    Path(String),
}

/// Some files, and how they are written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileClause {
    pub place: FilePlace,
    pub columns: Vec<Field>,
    pub format: Option<String>,
    pub options: Properties,
    pub files: Vec<String>,
    pub subdirectory: Option<String>,
    pub regexp: Option<String>,
}

#[derive(Debug)]
pub struct CopyIn {
    pub table: Path,
    pub columns: Vec<String>,
    pub source: CopySource,
    pub purges: bool,
    /// Whether bad rows are skipped.
    pub continues: bool,
    /// Whether the table gets the columns that it lacks.
    pub evolves_schema: bool,
}

#[derive(Debug)]
pub enum CopySource {
    Files(FileClause),
    Query(Box<Query>),
}

#[derive(Debug)]
pub struct CopyOut {
    pub to: FileClause,
    pub query: Box<Query>,
    /// The columns whose values name the folders.
    pub partition_by: Vec<String>,
    pub overwrites: bool,
}

/// The words for off and on in a clause such as `OVERWRITE = TRUE`.
const TRUTH: [&[&str]; 2] = [&["FALSE"], &["TRUE"]];

/// The words after which `volume` is the name of a table.
const NO_NAMES: [&str; 27] = [
    "AS",
    "CROSS",
    "EXCEPT",
    "FETCH",
    "FOR",
    "FROM",
    "FULL",
    "GROUP",
    "HAVING",
    "INNER",
    "INTERSECT",
    "JOIN",
    "LEFT",
    "LIMIT",
    "NATURAL",
    "OFFSET",
    "ON",
    "ORDER",
    "QUALIFY",
    "RIGHT",
    "TIMESTAMP",
    "TO",
    "UNION",
    "USING",
    "VERSION",
    "WHERE",
    "WINDOW",
];

/// Whether `token` can be neither the name of a volume nor an alias.
pub(super) fn ends_name(token: &Token) -> bool {
    !matches!(token, Token::Word(_)) || NO_NAMES.iter().any(|word| super::tokens::is_word(token, word))
}

impl FileClause {
    fn at(place: FilePlace) -> Self {
        Self {
            place,
            columns: Vec::new(),
            format: None,
            options: Vec::new(),
            files: Vec::new(),
            subdirectory: None,
            regexp: None,
        }
    }
}

impl Cursor<'_> {
    pub fn sees_volume(&self) -> bool {
        let is_name = |ahead: usize| !ends_name(&self.parser.peek_nth_token_ref(ahead).token);
        self.sees("USER VOLUME")
            || (self.sees("TABLE VOLUME") && is_name(2))
            || (self.sees("VOLUME") && is_name(1))
    }

    fn volume(&mut self) -> Result<FileClause> {
        let name = match self.any(&["USER VOLUME", "TABLE VOLUME", "VOLUME"]) {
            Some("USER VOLUME") => VolumeName::User,
            Some("VOLUME") => VolumeName::Named(self.path()?),
            Some(_) => VolumeName::Table(self.path()?),
            None => return self.expected("VOLUME, USER VOLUME or TABLE VOLUME"),
        };
        let mut clause = FileClause::at(FilePlace::Volume(name));
        while self.selection(&mut clause)? {}
        Ok(clause)
    }

    pub fn file_place(&mut self) -> Result<FileClause> {
        if self.sees_string() { Ok(FileClause::at(FilePlace::Path(self.string()?))) } else { self.volume() }
    }

    /// Parses a clause that picks files, if one comes.
    fn selection(&mut self, clause: &mut FileClause) -> Result<bool> {
        let has_value = !matches!(
            self.parser.peek_nth_token_ref(1).token,
            Token::EOF | Token::SemiColon | Token::RParen | Token::Comma
        );
        let Some(word) = has_value.then(|| self.any(&["FILES", "FILE", "SUBDIRECTORY", "REGEXP"])).flatten()
        else {
            return Ok(false);
        };
        self.symbol(Token::Eq);
        match word {
            "FILES" => clause.files.extend(self.list(Self::setting)?),
            "FILE" => clause.files.push(self.setting()?),
            "REGEXP" => clause.regexp = Some(self.string()?),
            _ => clause.subdirectory = Some(self.setting()?),
        }
        Ok(true)
    }

    /// `(name = value, …)`, where the commas may be left out, and the value if it is true.
    fn file_options(&mut self, clause: &mut FileClause) -> Result<()> {
        self.in_brackets(|cursor| {
            while !cursor.sees_symbol(0, Token::RParen) {
                let name = cursor.setting()?.to_lowercase();
                let _ = cursor.symbol(Token::Eq) || cursor.symbol(Token::RArrow);
                if name == "partition_by" && cursor.sees_symbol(0, Token::LParen) {
                    clause
                        .options
                        .extend(cursor.list(Self::name)?.into_iter().map(|column| (name.clone(), column)));
                    cursor.symbol(Token::Comma);
                    continue;
                }
                let is_bare = cursor.sees_symbol(0, Token::Comma) || cursor.sees_symbol(0, Token::RParen);
                let value = if is_bare { "true".to_owned() } else { cursor.setting()? };
                match name.as_str() {
                    "type" | "format" => clause.format = Some(value),
                    _ => clause.options.push((name, value)),
                }
                cursor.symbol(Token::Comma);
            }
            Ok(())
        })
    }

    /// Parses a clause that picks files or says how they are written, if one comes.
    fn file_clause(&mut self, clause: &mut FileClause) -> Result<bool> {
        if self.sees("USING") && !self.sees_symbol(1, Token::LParen) && self.words("USING") {
            clause.format = Some(self.name()?);
        } else if self.any(&["OPTIONS", "FILE_FORMAT"]).is_some() {
            self.symbol(Token::Eq);
            self.file_options(clause)?;
        } else {
            return self.selection(clause);
        }
        Ok(true)
    }

    fn typed_columns(&mut self) -> Result<Vec<Field>> {
        let column = |cursor: &mut Self| {
            let name = cursor.name()?;
            match cursor.column_definition(name)? {
                ColumnDefinition { field, key: None, checks }
                    if checks.is_empty()
                        && field.nullable
                        && field.default.is_none()
                        && field.generated.is_none() =>
                {
                    Ok(field)
                }
                _ => Err(Error::unsupported("NOT NULL, DEFAULT or PRIMARY KEY on a column of files")),
            }
        };
        if self.sees_symbol(0, Token::LParen) { self.list(column) } else { Ok(Vec::new()) }
    }

    /// A volume in FROM.
    pub fn volume_source(&mut self) -> Result<FileClause> {
        let mut clause = self.volume()?;
        clause.columns = self.typed_columns()?;
        while self.file_clause(&mut clause)? {}
        Ok(clause)
    }

    /// `name = value`, if `name` comes.
    fn switch(&mut self, name: &str, [off, on]: [&[&'static str]; 2], switch: &mut bool) -> Result<bool> {
        if !self.words(name) {
            return Ok(false);
        }
        self.symbol(Token::Eq);
        let value = self.setting()?.to_uppercase();
        *switch = on.contains(&value.as_str());
        if *switch || off.contains(&value.as_str()) {
            Ok(true)
        } else {
            Err(Error::invalid(format!("{name} must be {} or {}, not {value}", off[0], on[0])))
        }
    }

    /// What `OVERWRITE = …` says, if it comes.
    pub fn overwrite_clause(&mut self) -> Result<Option<bool>> {
        let mut overwrites = false;
        self.switch("OVERWRITE", TRUTH, &mut overwrites).map(|is_stated| is_stated.then_some(overwrites))
    }

    pub fn table_or_query(&mut self) -> Result<Box<Query>> {
        if matches!(self.parser.peek_token_ref().token, Token::SingleQuotedString(_)) {
            let file = self.part(sqlparser::parser::Parser::parse_table_factor)?;
            return compose::select(true, Vec::new(), vec![compose::alone(file)], None);
        }
        if self.sees_query() {
            return if self.sees_symbol(0, Token::LParen) {
                self.in_brackets(Self::query)
            } else {
                self.query()
            };
        }
        self.before_name(&["TABLE"]);
        compose::all_of(&self.path()?)
    }

    pub fn copy(&mut self) -> Result<Statement> {
        let has_into = self.words("INTO");
        let is_path = matches!(self.parser.peek_token_ref().token, Token::SingleQuotedString(_));
        let (mut to, query) = if has_into && (is_path || self.sees_volume()) {
            let (to, ()) = (self.file_place()?, self.require("FROM")?);
            (to, self.table_or_query()?)
        } else {
            let query = if self.sees_query() {
                self.table_or_query()?
            } else {
                self.before_name(&["TABLE"]);
                let table = self.path()?;
                if !self.sees("TO") {
                    return self.copy_in(table).map(Box::new).map(Statement::CopyIn);
                }
                compose::all_of(&table)?
            };
            self.require("TO")?;
            (self.file_place()?, query)
        };
        let mut overwrites = false;
        self.words("WITH");
        if self.sees_symbol(0, Token::LParen) {
            self.file_options(&mut to)?;
        }
        let listed = to.options.extract_if(.., |(name, _)| name == "partition_by");
        let mut partition_by: Vec<String> = listed.map(|(_, column)| column).collect();
        loop {
            if self.any(&["PARTITION BY", "PARTITIONED BY"]).is_some() {
                partition_by.extend(self.loose_list(Self::name)?);
            } else if !(self.file_clause(&mut to)? || self.switch("OVERWRITE", TRUTH, &mut overwrites)?) {
                break;
            }
        }
        to.regexp
            .iter()
            .try_for_each(|_| Err(Error::invalid("REGEXP picks files to read, and not to write")))?;
        Ok(Statement::CopyOut(Box::new(CopyOut { to, query, partition_by, overwrites })))
    }

    fn copy_in(&mut self, table: Path) -> Result<CopyIn> {
        let columns = self
            .sees_symbol(0, Token::LParen)
            .then(|| self.list(Self::name))
            .transpose()?
            .unwrap_or_default();
        self.require("FROM")?;
        let mut source = match (self.sees_query(), self.sees_string()) {
            (true, _) => CopySource::Query(self.table_or_query()?),
            (_, true) => CopySource::Files(self.file_place()?),
            _ => CopySource::Files(self.volume_source()?),
        };
        if self.sees_symbol(1, Token::LParen) {
            self.words("WITH");
        }
        if let (CopySource::Files(clause), true) = (&mut source, self.sees_symbol(0, Token::LParen)) {
            self.file_options(clause)?;
        }
        let (mut purges, mut continues) = (false, false);
        let mut evolves_schema = false;
        while self.words("WITH SCHEMA EVOLUTION").then(|| evolves_schema = true).is_some()
            || self.switch("PURGE", TRUTH, &mut purges)?
            || self.switch("ON_ERROR", [&["ABORT", "ABORT_STATEMENT"], &["CONTINUE"]], &mut continues)?
            || if let CopySource::Files(clause) = &mut source { self.file_clause(clause)? } else { false }
        {
        }
        Ok(CopyIn { table, columns, source, purges, continues, evolves_schema })
    }

    /// The statement that a pipe repeats.
    pub fn pipe_copy(&mut self) -> Result<CopyIn> {
        self.require("COPY")?;
        match self.copy()? {
            Statement::CopyIn(copy) => Ok(*copy),
            _ => Err(Error::invalid("a pipe copies into a table")),
        }
    }

    /// Parses PUT, GET, LIST or REMOVE, if one comes.
    pub fn volume_statement(&mut self) -> Result<Option<Statement>> {
        Ok(Some(match self.any(&["PUT", "GET", "LIST", "REMOVE"]) {
            Some("PUT") => {
                let (paths, ()) = (self.separated(Token::Comma, Self::string)?, self.require("TO")?);
                let to = self.volume()?;
                to.regexp.iter().try_for_each(|_| {
                    Err(Error::invalid("PUT takes a pattern as its path, and no REGEXP"))
                })?;
                Statement::Put { paths, to: Box::new(to), overwrites: self.overwrite_clause()? }
            }
            Some("GET") if self.words("MODEL") => self.get_model()?,
            Some("GET") => {
                let (from, ()) = (self.volume()?, self.require("TO")?);
                Statement::Get {
                    from: Box::new(from),
                    path: self.string()?,
                    overwrites: self.overwrite_clause()?.unwrap_or(false),
                }
            }
            Some("LIST") => Statement::Show(Show::Files(Box::new(self.volume()?))),
            Some(_) => Statement::Remove(Box::new(self.volume()?)),
            None => return Ok(None),
        }))
    }

    pub fn volume_definition(&mut self, create: &mut Create, is_external: bool) -> Result<Definition> {
        let location = self.words("LOCATION").then(|| self.string()).transpose()?;
        while self.description(create)? || (location.is_some() && self.connection_clause(create)?) {}
        self.refuse("a volume with ", &["DIRECTORY", "RECURSIVE"])?;
        if is_external && location.is_none() {
            self.expected("LOCATION")
        } else {
            Ok(Definition::Volume(location))
        }
    }

    pub fn external_table(&mut self, create: &mut Create) -> Result<Definition> {
        let mut clause =
            FileClause { columns: self.typed_columns()?, ..FileClause::at(FilePlace::Path(String::new())) };
        loop {
            match self.any(&["LOCATION", "STORED AS", "PARTITIONED BY"]) {
                Some("LOCATION") => clause.place = FilePlace::Path(self.string()?),
                Some("STORED AS") => clause.format = Some(self.name()?),
                Some(_) if !clause.columns.is_empty() => clause.columns.extend(self.typed_columns()?),
                Some(_) => {
                    return Err(Error::invalid(
                        "key=value folders are found by themselves; leave out PARTITIONED BY",
                    ));
                }
                None if self.connection_clause(create)? => {}
                None if self.sees("USING") || self.sees("OPTIONS") => drop(self.file_clause(&mut clause)?),
                None if self.description(create)? => {}
                None => break,
            }
        }
        match (clause.place, clause.format) {
            (_, None) => self.expected("USING PARQUET, CSV, JSON, AVRO, ORC, XLSX, DELTA or ICEBERG"),
            (FilePlace::Path(location), Some(format)) if !location.is_empty() => {
                let (format, options, columns) = (format.to_lowercase(), clause.options, clause.columns);
                Ok(Definition::External(lakebed_txlog::ExternalTable { format, location, options, columns }))
            }
            _ => self.expected("LOCATION"),
        }
    }

    /// `name = value …`, with names in lower case.
    pub fn pipe_options(&mut self) -> Result<Properties> {
        let mut options = Vec::new();
        while self.sees_symbol(1, Token::Eq) && !self.sees("COMMENT") {
            let (name, _) = (self.setting()?.to_lowercase(), self.symbol(Token::Eq));
            options.push((name, self.setting()?));
            self.symbol(Token::Comma);
        }
        Ok(options)
    }

    pub fn pipe(&mut self, create: &mut Create) -> Result<Definition> {
        loop {
            create.properties.extend(self.pipe_options()?);
            if !self.description(create)? {
                break;
            }
        }
        self.require("AS")?;
        self.with_text(Self::pipe_copy).map(|(_, sql)| Definition::Pipe(sql))
    }
}
