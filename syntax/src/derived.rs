//! The grammar of streams, dynamic tables and materialized views.

use lakebed_format::{Error, Result};
use sqlparser::tokenizer::Token;

use crate::cursor::Cursor;
use crate::{Change, Create, Definition, ObjectKind, Refreshing, Show, TableClauses};

/// The property by which a derived table or a pipe names the virtual cluster that runs it.
pub const VCLUSTER: &str = "vcluster";

const UNITS: [(&str, i64); 5] =
    [("WEEK", 604_800), ("DAY", 86_400), ("HOUR", 3600), ("MINUTE", 60), ("SECOND", 1)];

/// What follows REFRESH INTERVAL.
pub fn interval_text(micros: i64) -> String {
    let seconds = micros / 1_000_000;
    let (unit, length) = UNITS.into_iter().find(|(_, length)| seconds % length == 0).unwrap_or(UNITS[4]);
    format!("{} {unit}", seconds / length)
}

/// The same within a sentence, such as `5 minutes`.
pub fn duration_text(micros: i64) -> String {
    let text = interval_text(micros).to_lowercase();
    if text.starts_with("1 ") { text } else { text + "s" }
}

impl Cursor<'_> {
    pub fn stream(&mut self, create: &mut Create) -> Result<Definition> {
        self.require("ON")?;
        self.before_name(&["TABLE", "DYNAMIC TABLE", "MATERIALIZED VIEW"]);
        let stream = Definition::Stream(self.path()?, self.as_of()?);
        while self.description(create)? {}
        Ok(stream)
    }

    pub fn derived(&mut self, create: &mut Create, kind: ObjectKind) -> Result<Definition> {
        let mut refreshing =
            Refreshing { is_view: kind == ObjectKind::MaterializedView, ..Refreshing::default() };
        let mut table = TableClauses::default();
        if self.sees_symbol(0, Token::LParen)
            && (self.sees_symbol(2, Token::Comma) || self.sees_symbol(2, Token::RParen))
        {
            refreshing.names = self.list(Self::name)?;
        } else if self.sees_symbol(0, Token::LParen) && !self.sees_query() {
            self.list(|cursor| cursor.table_element(&mut table))?;
            if !table.checks.is_empty() || table.columns.iter().any(|column| column.generated.is_some()) {
                return Err(Error::unsupported(
                    "a CHECK or a generated column in a table that follows a query",
                ));
            }
        }
        loop {
            self.table_clauses(create, &mut table)?;
            self.refuse("", &["BUILD DEFERRED", "REFRESH START WITH", "REFRESH ON COMMIT"])?;
            match self.any(&[
                "REFRESH INTERVAL",
                "TARGET_LAG",
                "VCLUSTER",
                "DISABLE QUERY REWRITE",
                "ENABLE QUERY REWRITE",
            ]) {
                Some("REFRESH INTERVAL") => {
                    refreshing.interval_micros = Some(self.interval("REFRESH INTERVAL")?)
                }
                Some("VCLUSTER") => {
                    self.symbol(Token::Eq);
                    create.properties.push((VCLUSTER.to_owned(), self.entity_word()?));
                }
                Some("TARGET_LAG") => {
                    self.symbol(Token::Eq);
                    // A table without an interval is refreshed when one that reads it is.
                    refreshing.interval_micros =
                        (!self.words("DOWNSTREAM")).then(|| self.interval("REFRESH INTERVAL")).transpose()?;
                }
                Some(_) if !refreshing.is_view => {
                    return Err(Error::invalid("only a materialized view has QUERY REWRITE"));
                }
                Some(clause) => refreshing.forbids_rewrite = clause.starts_with("DISABLE"),
                None => break,
            }
        }
        if !self.sees_query() {
            self.require("AS")?;
        }
        let (query, sql) = self.with_text(Self::query)?;
        Ok(Definition::Derived(
            TableClauses { query: Some(query), ..table },
            Refreshing { sql, ..refreshing },
        ))
    }

    /// `5 MINUTE`, `'5' MINUTES` or `'5 minutes'`, in microseconds. An error names `clause`.
    pub fn interval(&mut self, clause: &str) -> Result<i64> {
        let mut text = self.setting()?;
        if !text.contains(char::is_alphabetic) {
            text = format!("{text} {}", self.name()?);
        }
        let micros = text.trim().split_once(' ').and_then(|(count, unit)| {
            let unit = unit.trim().trim_end_matches(['s', 'S']);
            let (_, seconds) = UNITS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
            count
                .parse::<i64>()
                .ok()
                .filter(|count| (1..=1_000_000).contains(count))
                .map(|count| count * seconds * 1_000_000)
        });
        micros.ok_or_else(|| {
            Error::invalid(format!(
                "{clause} takes a number from 1 to 1000000 and SECOND, MINUTE, HOUR, DAY or WEEK, not {text}"
            ))
        })
    }

    /// Parses an ALTER clause of a derived table, if one comes.
    pub fn derived_change(&mut self) -> Result<Option<Change>> {
        let phrases = [
            "SUSPEND",
            "RESUME",
            "SET REFRESH INTERVAL",
            "SET TARGET_LAG",
            "REFRESH INTERVAL",
            "ENABLE QUERY REWRITE",
            "DISABLE QUERY REWRITE",
        ];
        Ok(match self.any(&phrases) {
            Some(phrase @ ("SUSPEND" | "RESUME")) => Some(Change::Suspend(phrase == "SUSPEND")),
            Some(phrase) if phrase.ends_with("REWRITE") => {
                Some(Change::AllowRewrite(phrase.starts_with("ENABLE")))
            }
            Some(_) => {
                self.symbol(Token::Eq);
                Some(Change::SetInterval(self.interval("REFRESH INTERVAL")?))
            }
            None => None,
        })
    }

    /// What follows REFRESH HISTORY.
    pub fn refreshes(&mut self) -> Result<Show> {
        let filter = self.words("WHERE").then(|| self.expression(0).map(Box::new)).transpose()?;
        Ok(Show::Refreshes { filter, limit: self.words("LIMIT").then(|| self.count()).transpose()? })
    }
}
