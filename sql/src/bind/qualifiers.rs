//! What `t` in `t.k` stands for, where tables of several schemas have that name. The planner takes
//! the first table whose name is not contradicted, so it gets full names, and doubt is an error.

use lakebed_format::{Error, Result, same_name};
use sqlparser::ast::{Ident, Select, TableFactor, TableWithJoins};

/// One table of a FROM clause.
struct Entry {
    /// An alias or the name of a CTE, or else the three parts of the table's name.
    path: Vec<String>,
    is_written_bare: bool,
}

/// The FROM clauses around a place in a query, outermost first.
pub(super) struct Qualifiers<'a> {
    place: &'a [String; 2],
    clauses: Vec<Vec<Entry>>,
    pub ctes: Vec<String>,
}

impl<'a> Qualifiers<'a> {
    pub fn new(place: &'a [String; 2]) -> Self {
        Self { place, clauses: Vec::new(), ctes: Vec::new() }
    }

    pub fn enter(&mut self, select: Option<&Select>) {
        let mut entries = Vec::new();
        select.iter().flat_map(|select| &select.from).for_each(|from| self.add(from, &mut entries));
        self.clauses.push(entries);
    }

    pub fn leave(&mut self) {
        self.clauses.pop();
    }

    fn add(&self, from: &TableWithJoins, entries: &mut Vec<Entry>) {
        for table in [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation)) {
            match table {
                TableFactor::Table { alias: Some(alias), .. }
                | TableFactor::Derived { alias: Some(alias), .. }
                | TableFactor::NestedJoin { alias: Some(alias), .. } => {
                    entries.push(Entry { path: vec![alias.name.value.clone()], is_written_bare: true })
                }
                TableFactor::NestedJoin { table_with_joins, .. } => self.add(table_with_joins, entries),
                TableFactor::Table { name, args, with_hints, .. } => {
                    let written: Vec<String> =
                        name.0.iter().filter_map(|part| Some(part.as_ident()?.value.clone())).collect();
                    let is_cte = with_hints.is_empty()
                        && matches!(&written[..], [name] if self.ctes.iter().any(|cte| same_name(cte, name)));
                    let missing = if is_cte || args.is_some() {
                        0
                    } else {
                        3usize.saturating_sub(written.len()).min(2)
                    };
                    entries.push(Entry {
                        is_written_bare: written.len() == 1,
                        path: [&self.place[..missing], &written].concat(),
                    });
                }
                _ => {}
            }
        }
    }

    /// The tables of the innermost clause that has any whose name ends in `parts`.
    fn matches(&self, parts: &[Ident]) -> Vec<&Entry> {
        let is_match = |entry: &&Entry| {
            parts.len() <= entry.path.len()
                && parts.iter().rev().zip(entry.path.iter().rev()).all(|(a, b)| same_name(&a.value, b))
        };
        let matches =
            self.clauses.iter().rev().map(|clause| clause.iter().filter(is_match).collect::<Vec<_>>());
        matches.into_iter().find(|matches| !matches.is_empty()).unwrap_or_default()
    }

    /// Spells out the table at the start of `parts`, of which the last `rest` or more are a column's.
    pub fn complete(&self, parts: &mut Vec<Ident>, rest: usize) -> Result<()> {
        let mut lengths = (1..=parts.len().saturating_sub(rest).min(3)).rev();
        let Some((length, mut found)) = lengths.find_map(|length| {
            Some((length, self.matches(&parts[..length]))).filter(|(_, found)| !found.is_empty())
        }) else {
            return Ok(());
        };
        let name = &parts[length - 1];
        if length == 1 && found.len() > 1 {
            found.retain(|entry| entry.is_written_bare);
        }
        let is_alias = |entry: &Entry| matches!(&entry.path[..], [alias] if same_name(alias, &name.value));
        match found[..] {
            [table] if table.path.len() == 1 => Ok(()),
            // An alias would answer to a longer name too.
            [table] if !self.clauses.iter().flatten().any(is_alias) => {
                let missing = table.path[..table.path.len() - length]
                    .iter()
                    .map(|part| Ident::with_span(name.span, part.to_lowercase()));
                drop(parts.splice(0..0, missing.collect::<Vec<_>>()));
                Ok(())
            }
            [_] if length == 1 && rest > 0 => Ok(()),
            _ => Err(Error::invalid(format!(
                "the name {} stands for several tables; give each an alias",
                name.value
            ))),
        }
    }
}
