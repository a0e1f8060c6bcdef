//! Completion and highlighting.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use console::Style;
use lakebed_sql::internal::reference;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};

use super::commands::COMMANDS;
use super::help;
use crate::runner::Runner;

/// The keywords of expressions and types, which the help for statements does not have.
const MORE_KEYWORDS: &str = "AND ASC ASOF BETWEEN BIGINT BOOLEAN CASE CAST CROSS CUBE DATE DECIMAL DESC DOUBLE ELSE END \
    EXCEPT EXCLUDE FALSE FILTER FULL ILIKE INNER INT INTERSECT LATERAL LEFT NULLS OUTER OVER RIGHT ROLLUP ROWS STRING \
    TABLESAMPLE TRUE UNION VARCHAR WINDOW WITHIN";
/// A table's name follows these words.
const BEFORE_TABLES: [&str; 9] =
    ["FROM", "JOIN", "INTO", "UPDATE", "TABLE", "DESC", "DESCRIBE", "SUMMARIZE", "USING"];

static KEYWORDS: LazyLock<BTreeSet<&str>> = LazyLock::new(|| {
    let texts = help::statements().map(|(_, text)| text).chain([MORE_KEYWORDS]);
    texts
        .flat_map(words)
        .filter(|word| word.len() > 1 && word.bytes().all(|letter| letter.is_ascii_uppercase()))
        .collect()
});

fn is_word_part(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$')
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| !is_word_part(character)).filter(|word| !word.is_empty())
}

/// `name` as a statement must spell it.
fn spelled(name: &str) -> String {
    let is_plain = name.chars().all(is_word_part)
        && name.starts_with(|first: char| first.is_alphabetic() || first == '_');
    if is_plain {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\"").replace(char::is_control, "?"))
    }
}

pub(super) struct Assistant<'a, 'r> {
    runner: &'a RefCell<&'r mut Runner>,
    /// The lines of the statement before the one that is being edited.
    pub earlier_lines: String,
}

impl<'a, 'r> Assistant<'a, 'r> {
    pub fn new(runner: &'a RefCell<&'r mut Runner>) -> Self {
        Self { runner, earlier_lines: String::new() }
    }

    /// The names that a SHOW or a DESC gives. One that fails only offers nothing.
    fn names(&self, statement: &str) -> Vec<String> {
        self.runner
            .borrow_mut()
            .texts(statement)
            .unwrap_or_default()
            .iter()
            .map(|name| spelled(name))
            .collect()
    }

    /// The columns of the tables that `statement` names, or of the one that it calls `qualifier`.
    fn columns(&self, statement: &str, qualifier: Option<&str>) -> Vec<String> {
        let parts = statement.split(|character| !is_word_part(character) && character != '.');
        let parts = Vec::from_iter(parts.filter(|part| !part.is_empty() && !part.eq_ignore_ascii_case("AS")));
        let is_table = |at: &usize| BEFORE_TABLES.contains(&parts[at - 1].to_uppercase().as_str());
        let is_wanted = |at: &usize| {
            qualifier.is_none_or(|qualifier| {
                parts[*at..].iter().take(2).any(|name| name.eq_ignore_ascii_case(qualifier))
            })
        };
        (1..parts.len())
            .filter(is_table)
            .filter(is_wanted)
            .flat_map(|at| self.names(&format!("DESC TABLE {}", parts[at])))
            .collect()
    }

    /// What may stand after `before`, whose statement is `statement`.
    fn candidates(&self, before: &str, prefix: &str, statement: &str) -> Vec<String> {
        if let Some(path) = before.strip_suffix('.') {
            let qualifier = path.rsplit(|character| !is_word_part(character)).next().unwrap_or_default();
            return [
                self.columns(statement, Some(qualifier)),
                self.names(&format!("SHOW TABLES IN {}", spelled(qualifier))),
            ]
            .concat();
        }
        let last = words(before).last().unwrap_or_default().to_uppercase();
        let is_command = before.starts_with(['.', '\\']) && !matches!(last.as_str(), "HELP" | "H");
        if is_command || (BEFORE_TABLES.contains(&last.as_str()) && before.ends_with(char::is_whitespace)) {
            let functions = reference::entries()
                .iter()
                .filter(|entry| entry.kind == reference::Kind::Table && !prefix.is_empty());
            let functions = functions.map(|entry| entry.name().to_owned()).collect();
            return [self.names("SHOW TABLES"), self.names("SHOW SCHEMAS"), functions].concat();
        }
        let is_lower = prefix.starts_with(char::is_lowercase);
        let keywords = KEYWORDS
            .iter()
            .map(|word| if is_lower { word.to_lowercase() } else { (*word).to_owned() })
            .collect();
        match prefix {
            _ if before.trim().is_empty() && self.earlier_lines.trim().is_empty() => keywords,
            "" => self.columns(statement, None),
            _ => [self.columns(statement, None), keywords, self.names("SHOW FUNCTIONS")].concat(),
        }
    }
}

impl Completer for Assistant<'_, '_> {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        position: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let typed = &line[..position];
        let takes_file =
            [".read ", "\\i ", ".output ", "\\o ", ".once "].iter().any(|command| typed.starts_with(command));
        if takes_file || typed.matches('\'').count() % 2 == 1 {
            return FilenameCompleter::new().complete_path(line, position);
        }
        let is_command = typed.starts_with(['.', '\\']) && !typed.contains(' ');
        let before = if is_command { "" } else { typed.trim_end_matches(is_word_part) };
        let prefix = &typed[before.len()..];
        let candidates = match is_command {
            true => {
                COMMANDS.iter().flat_map(|(names, ..)| names.iter().map(|name| (*name).to_owned())).collect()
            }
            false => self.candidates(before, prefix, &format!("{} {line}", self.earlier_lines)),
        };
        let fits =
            |name: &String| name.trim_start_matches('"').to_lowercase().starts_with(&prefix.to_lowercase());
        let names: BTreeSet<String> = candidates.into_iter().filter(fits).collect();
        Ok((
            before.len(),
            names.into_iter().map(|name| Pair { display: name.clone(), replacement: name }).collect(),
        ))
    }
}

/// The length of the token that `text` starts with, and its colour.
fn first_token(text: &str) -> (usize, Style) {
    let through =
        |start: usize, end: &str| text[start..].find(end).map_or(text.len(), |at| start + at + end.len());
    let word = text.len() - text.trim_start_matches(is_word_part).len();
    match text.chars().next() {
        Some('\'') => (through(1, "'"), Style::new().green()),
        Some('"' | '`') => (through(1, &text[..1]), Style::new()),
        _ if text.starts_with("--") => (through(2, "\n"), Style::new().dim()),
        _ if text.starts_with("/*") => (through(2, "*/"), Style::new().dim()),
        Some('0'..='9') => (word, Style::new().magenta()),
        _ if KEYWORDS.contains(text[..word].to_uppercase().as_str()) => (word, Style::new().blue().bold()),
        _ if word > 0 && text[word..].starts_with('(') => (word, Style::new().cyan()),
        first => (word.max(first.map_or(0, char::len_utf8)), Style::new()),
    }
}

impl Highlighter for Assistant<'_, '_> {
    /// The library writes no colours if NO_COLOR is set.
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        let mut rest = line;
        let mut coloured = String::new();
        while !rest.is_empty() {
            let (length, style) = first_token(rest);
            coloured.push_str(&style.apply_to(&rest[..length]).to_string());
            rest = &rest[length..];
        }
        coloured.into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

impl Hinter for Assistant<'_, '_> {
    type Hint = String;
}

impl Validator for Assistant<'_, '_> {}

impl Helper for Assistant<'_, '_> {}
