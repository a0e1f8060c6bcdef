//! The grammar of the commands that are about a connection, and not about the lake.

#![expect(missing_docs, reason = "the nodes are named after the clauses that they hold")]

use lakebed_format::{Error, Result};
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::{Path, compose, text};

const VERBS: [&str; 16] = [
    "BEGIN",
    "START",
    "COMMIT",
    "END",
    "ROLLBACK",
    "ABORT",
    "SET",
    "RESET",
    "SHOW",
    "DISCARD",
    "DEALLOCATE",
    "DECLARE",
    "FETCH",
    "CLOSE",
    "COPY",
    "UNLISTEN",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Begin(Modes),
    Commit,
    Rollback,
    SetTransaction(Modes),
    /// The modes of the transactions to come.
    SetCharacteristics(Modes),
    /// Without values, it is RESET.
    Set {
        name: String,
        values: Vec<String>,
        is_local: bool,
    },
    ResetAll,
    /// Lakebed's own SHOW may have such a word too.
    Show(String),
    DiscardAll,
    /// A command for which there is nothing to do here, with its verb.
    Nothing(&'static str),
    /// None is ALL.
    Deallocate(Option<String>),
    Declare {
        name: String,
        query: String,
        is_binary: bool,
        is_held: bool,
    },
    /// None is ALL.
    Fetch {
        name: String,
        rows: Option<u64>,
    },
    Close(Option<String>),
    CopyIn {
        table: Path,
        columns: Vec<String>,
        options: CopyOptions,
    },
    CopyOut {
        query: String,
        options: CopyOptions,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Modes {
    pub is_read_only: Option<bool>,
    pub is_serializable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyFormat {
    Text,
    Csv,
    Binary,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CopyOptions {
    pub format: CopyFormat,
    pub delimiter: u8,
    pub null: String,
    pub has_header: bool,
    pub quote: u8,
    pub escape: u8,
    /// Whether every value that is written is in quotes.
    pub forces_quotes: bool,
}

impl CopyOptions {
    /// The options that `stated` names in lower case, and PostgreSQL's defaults for the rest.
    pub fn new(stated: &[(String, String)]) -> Result<Self> {
        let value = |name: &str| stated.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.as_str());
        let byte = |name: &str, otherwise: u8| match value(name).map(str::as_bytes) {
            None => Ok(otherwise),
            Some(&[byte]) if !b"\r\n".contains(&byte) => Ok(byte),
            Some(_) => Err(Error::invalid(format!("the {name} of COPY must be one character of one byte"))),
        };
        let format = match value("format").map(str::to_lowercase).as_deref() {
            None | Some("text") => CopyFormat::Text,
            Some("csv") => CopyFormat::Csv,
            Some("binary") => CopyFormat::Binary,
            Some(other) => {
                return Err(Error::unsupported(format!("the format {other} with STDIN or STDOUT")));
            }
        };
        for (name, value) in stated {
            match (name.as_str(), value.to_lowercase().as_str()) {
                ("format" | "delimiter" | "null" | "quote" | "escape" | "freeze", _)
                | ("header", "true" | "on" | "1" | "false" | "off" | "0")
                | ("force_quote", "*")
                | ("encoding", "utf8" | "utf-8") => {}
                _ => {
                    return Err(Error::unsupported(format!(
                        "the option {} {value} of COPY",
                        name.to_uppercase()
                    )));
                }
            }
        }
        let (is_csv, quote) = (format == CopyFormat::Csv, byte("quote", b'"')?);
        let delimiter = byte("delimiter", if is_csv { b',' } else { b'\t' })?;
        if if is_csv {
            delimiter == quote
        } else {
            delimiter.is_ascii_alphanumeric() || b"\\.".contains(&delimiter)
        } {
            return Err(Error::invalid(format!("the delimiter of COPY cannot be {}", char::from(delimiter))));
        }
        Ok(Self {
            format,
            delimiter,
            null: value("null").unwrap_or(if is_csv { "" } else { "\\N" }).to_owned(),
            has_header: value("header")
                .is_some_and(|value| ["true", "on", "1"].contains(&&*value.to_lowercase())),
            quote,
            escape: byte("escape", quote)?,
            forces_quotes: value("force_quote").is_some(),
        })
    }
}

/// The command that `sql` is, or none if it is one of Lakebed's own statements.
pub fn command(sql: &str) -> Result<Option<Command>> {
    let first = sql.split(|letter: char| !letter.is_ascii_alphabetic()).next().unwrap_or_default();
    // After a comment, only the tokens tell the first word.
    if !first.is_empty() && !VERBS.iter().any(|verb| verb.eq_ignore_ascii_case(first)) {
        return Ok(None);
    }
    let Ok((tokens, bucket_clauses)) = text::tokenize(sql) else { return Ok(None) };
    let mut cursor = Cursor::over(sql, tokens, bucket_clauses);
    match cursor.connection_command()? {
        Some(Command::Show(_)) if !cursor.is_at_end() => Ok(None),
        Some(_) if !cursor.is_at_end() => cursor.expected("the end of the statement"),
        command => Ok(command),
    }
}

impl Cursor<'_> {
    fn connection_command(&mut self) -> Result<Option<Command>> {
        let Some(verb) = self.any(&VERBS) else { return Ok(None) };
        Ok(Some(match verb {
            "BEGIN" | "START" => {
                self.any(&["TRANSACTION", "WORK"]);
                Command::Begin(self.modes())
            }
            "COMMIT" | "END" | "ROLLBACK" | "ABORT" => {
                self.any(&["TRANSACTION", "WORK"]);
                self.words("AND NO CHAIN");
                match verb {
                    _ if !self.is_at_end() => return Ok(None),
                    "COMMIT" | "END" => Command::Commit,
                    _ => Command::Rollback,
                }
            }
            "SET" => return self.set_command(),
            "RESET" if self.words("ALL") => Command::ResetAll,
            "RESET" => Command::Set { name: self.setting_name()?, values: Vec::new(), is_local: false },
            "SHOW" => return Ok(self.setting_name().ok().map(Command::Show)),
            "DISCARD" if self.words("ALL") => Command::DiscardAll,
            "DISCARD" if self.any(&["PLANS", "SEQUENCES"]).is_some() => Command::Nothing("DISCARD"),
            "DISCARD" => return self.expected("ALL or PLANS"),
            "UNLISTEN" if self.symbol(Token::Mul) => Command::Nothing("UNLISTEN"),
            "UNLISTEN" => return Err(Error::unsupported("UNLISTEN of a channel")),
            "DEALLOCATE" => {
                self.words("PREPARE");
                Command::Deallocate(self.name_or_all()?)
            }
            "DECLARE" => self.declare()?,
            "FETCH" => self.fetch()?,
            "CLOSE" => Command::Close(self.name_or_all()?),
            _ => return self.copy_command(),
        }))
    }

    /// The name of a cursor or of a prepared statement, which is in lower case unless it is quoted.
    fn folded_name(&mut self) -> Result<String> {
        let is_quoted =
            matches!(&self.parser.peek_token_ref().token, Token::Word(word) if word.quote_style.is_some());
        self.name().map(|name| if is_quoted { name } else { name.to_lowercase() })
    }

    fn name_or_all(&mut self) -> Result<Option<String>> {
        (!self.words("ALL")).then(|| self.folded_name()).transpose()
    }

    fn modes(&mut self) -> Modes {
        let mut modes = Modes::default();
        let phrases = [
            "ISOLATION LEVEL SERIALIZABLE",
            "ISOLATION LEVEL REPEATABLE READ",
            "ISOLATION LEVEL READ COMMITTED",
            "ISOLATION LEVEL READ UNCOMMITTED",
            "READ ONLY",
            "READ WRITE",
            "DEFERRABLE",
            "NOT DEFERRABLE",
        ];
        while let Some(phrase) = self.any(&phrases) {
            modes.is_serializable |= phrase.ends_with("SERIALIZABLE");
            modes.is_read_only =
                phrase.strip_prefix("READ ").map(|rest| rest == "ONLY").or(modes.is_read_only);
            self.symbol(Token::Comma);
        }
        modes
    }

    fn setting_name(&mut self) -> Result<String> {
        Ok(match self.any(&["TIME ZONE", "TRANSACTION ISOLATION LEVEL", "SESSION AUTHORIZATION", "NAMES"]) {
            Some("TIME ZONE") => "timezone".to_owned(),
            Some("SESSION AUTHORIZATION") => "session_authorization".to_owned(),
            Some("NAMES") => "client_encoding".to_owned(),
            Some(_) => "transaction_isolation".to_owned(),
            None => self.path()?.join(".").to_lowercase(),
        })
    }

    fn set_command(&mut self) -> Result<Option<Command>> {
        if self.is_at_end() || ["CATALOG", "SCHEMA", "DATABASE"].iter().any(|word| self.sees(word)) {
            return Ok(None);
        }
        if self.words("SESSION CHARACTERISTICS AS TRANSACTION") {
            return Ok(Some(Command::SetCharacteristics(self.modes())));
        }
        let is_local =
            !self.sees("SESSION AUTHORIZATION") && self.before_name(&["SESSION", "LOCAL"]) == Some("LOCAL");
        if self.words("TRANSACTION") {
            return Ok(Some(Command::SetTransaction(self.modes())));
        }
        let name = self.setting_name()?;
        let _ = self.symbol(Token::Eq) || self.words("TO");
        // The first schema of every catalog is called `default`.
        let is_reset = (name != "search_path" || self.sees_symbol(1, Token::EOF))
            && self.any(&["DEFAULT", "LOCAL"]).is_some();
        let values = if is_reset { Vec::new() } else { self.separated(Token::Comma, Self::setting)? };
        Ok(Some(Command::Set { name, values, is_local }))
    }

    fn declare(&mut self) -> Result<Command> {
        let (name, is_binary) = (self.folded_name()?, self.words("BINARY"));
        self.any(&["INSENSITIVE", "ASENSITIVE"]);
        self.refuse("a cursor with ", &["SCROLL"])?;
        self.words("NO SCROLL");
        self.require("CURSOR")?;
        let is_held = self.any(&["WITH HOLD", "WITHOUT HOLD"]) == Some("WITH HOLD");
        self.require("FOR")?;
        Ok(Command::Declare { name, query: self.with_text(Self::query)?.1, is_binary, is_held })
    }

    fn fetch(&mut self) -> Result<Command> {
        self.refuse("FETCH ", &["BACKWARD", "PRIOR", "FIRST", "LAST", "ABSOLUTE", "RELATIVE"])?;
        self.any(&["FORWARD", "NEXT"]);
        let rows = match self.parser.peek_token_ref().token {
            Token::Number(..) => Some(self.count()?.into()),
            _ => (!self.words("ALL")).then_some(1),
        };
        self.any(&["FROM", "IN"]);
        Ok(Command::Fetch { name: self.folded_name()?, rows })
    }

    /// What follows COPY, if its rows go through the connection.
    fn copy_command(&mut self) -> Result<Option<Command>> {
        let is_of_query = self.sees_symbol(0, Token::LParen);
        let (mut table, mut columns, mut query) = Default::default();
        let source = match is_of_query {
            true => self.in_brackets(|cursor| cursor.with_text(Self::query)).map(|(_, text)| query = text),
            false => self.path().and_then(|path| {
                table = path;
                columns =
                    if self.sees_symbol(0, Token::LParen) { self.list(Self::name)? } else { Vec::new() };
                Ok(())
            }),
        };
        let Some(direction) = source.ok().and_then(|()| self.any(&["FROM STDIN", "TO STDOUT"])) else {
            return Ok(None);
        };
        let options = CopyOptions::new(&self.copy_options()?)?;
        if direction == "FROM STDIN" {
            let refusal = || Error::invalid("COPY … FROM STDIN needs a table, not a query");
            return if is_of_query {
                Err(refusal())
            } else {
                Ok(Some(Command::CopyIn { table, columns, options }))
            };
        }
        if !is_of_query {
            let listed = Vec::from_iter(columns.chunks(1).map(compose::quoted)).join(", ");
            query = format!(
                "SELECT {} FROM {}",
                if listed.is_empty() { "*" } else { &listed },
                compose::quoted(&table)
            );
        }
        Ok(Some(Command::CopyOut { query, options }))
    }

    /// The options in brackets, or in the older form without them.
    fn copy_options(&mut self) -> Result<Vec<(String, String)>> {
        self.words("WITH");
        if self.sees_symbol(0, Token::LParen) {
            return self.list(|cursor| {
                let name = cursor.name()?.to_lowercase();
                let is_bare = cursor.sees_symbol(0, Token::Comma) || cursor.sees_symbol(0, Token::RParen);
                Ok((name, if is_bare { "true".to_owned() } else { cursor.copy_value()? }))
            });
        }
        let mut options = Vec::new();
        while !self.is_at_end() {
            let name = if self.words("FORCE QUOTE") {
                "force_quote".to_owned()
            } else {
                self.name()?.to_lowercase()
            };
            self.words("AS");
            options.push(match name.as_str() {
                "csv" | "binary" => ("format".to_owned(), name),
                "header" => (name, "true".to_owned()),
                _ => (name, self.copy_value()?),
            });
        }
        Ok(options)
    }

    fn copy_value(&mut self) -> Result<String> {
        if self.sees_symbol(0, Token::LParen) {
            return Err(Error::unsupported("an option of COPY for some of the columns"));
        }
        if self.symbol(Token::Mul) { Ok("*".to_owned()) } else { self.setting() }
    }
}
