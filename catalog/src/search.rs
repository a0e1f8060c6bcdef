//! The list of all assets that the principal sees, and the search in it.

use arrow::array::RecordBatch;
use lakebed_format::{Error, Result};
use lakebed_syntax::{ObjectKind, parse_function};
use lakebed_txlog::{Kind, Object};

use crate::access::Securable;
use crate::catalog::Catalog;
use crate::functions;
use crate::gate::Need;
use crate::report::Report;

const MAX_WORDS: usize = 32;

/// An asset, or a column of one.
#[derive(Clone, Default)]
struct Listed {
    /// The names of its catalog and its schema, as far as it has them, and its own.
    path: Vec<String>,
    kind: &'static str,
    column: Option<String>,
    comment: Option<String>,
    owner: Option<String>,
    properties: Vec<String>,
}

fn columns_of(object: &Object) -> Vec<(String, Option<String>)> {
    let fields = match &object.kind {
        Kind::View(view) => return view.columns.iter().map(|name| (name.clone(), None)).collect(),
        Kind::Table(table) => table.schema.fields(),
        Kind::ExternalTable(table) => &table.columns,
        _ => &[],
    };
    fields.iter().map(|field| (field.name.clone(), field.comment.clone())).collect()
}

impl Listed {
    /// How well it has all `words`, which are in lower case, and where it has the best of them. The lower, the better.
    fn rank(&self, words: &[String]) -> Option<(usize, &'static str)> {
        let name = self.column.as_ref().or(self.path.last())?.to_lowercase();
        let (comment, properties) = (
            self.comment.as_deref().unwrap_or_default().to_lowercase(),
            self.properties.join("\n").to_lowercase(),
        );
        let path = self.path.join(".").to_lowercase();
        let of_word = |word: &String| {
            [
                name == *word,
                name.contains(word),
                comment.contains(word),
                properties.contains(word),
                path.contains(word),
            ]
            .into_iter()
            .position(|is_there| is_there)
        };
        let ranks = words.iter().map(of_word).collect::<Option<Vec<_>>>()?;
        // The name of a table finds the table, and not each of its columns.
        let place = ["name", "name", "comment", "property"].get(*ranks.iter().min()?)?;
        Some((ranks.iter().sum(), place))
    }
}

impl Catalog {
    fn listed(&self, with_columns: bool) -> Result<Vec<Listed>> {
        let mut all = Vec::new();
        for object in self.objects() {
            let is_described = self.allows(object, Need::Definition);
            let asset = Listed {
                path: self.path(object),
                kind: object.kind.noun(),
                column: None,
                comment: object.comment.clone(),
                owner: self.owner_name(object),
                properties: object
                    .properties
                    .iter()
                    .filter(|(key, _)| is_described && *key != crate::external::SEALED)
                    .map(|(key, value)| format!("{key} = {value}"))
                    .collect(),
            };
            for (name, comment) in columns_of(object).into_iter().filter(|_| with_columns) {
                all.push(Listed {
                    path: asset.path.clone(),
                    kind: "column",
                    column: Some(name),
                    comment,
                    ..Listed::default()
                });
            }
            let is_schema = ObjectKind::of(object) == ObjectKind::Schema;
            for function in if is_schema { functions::list(self, object.id)? } else { Vec::new() } {
                all.push(Listed {
                    kind: "function",
                    comment: parse_function(&function.sql)?.comment,
                    owner: self.name_of_owner(Securable::function(object.id, &function.name)),
                    path: [asset.path.clone(), vec![function.name]].concat(),
                    ..Listed::default()
                });
            }
            // A share that was taken away has no tables.
            let shared = if is_schema { self.shared_schema(&asset.path)? } else { None };
            for table in
                shared.and_then(|shared| shared.tables().ok()).into_iter().flat_map(|(_, tables)| tables)
            {
                let path = [asset.path.clone(), vec![table.name.clone()]].concat();
                all.push(Listed {
                    path,
                    kind: "shared table",
                    comment: table.comment.clone(),
                    ..Listed::default()
                });
            }
            all.push(asset);
        }
        all.extend(self.named_assets()?.into_iter().map(|entity| Listed {
            kind: entity.kind().noun(),
            owner: self.name_of_owner(Securable::Entity(entity.id)),
            path: vec![entity.name],
            comment: entity.comment,
            ..Listed::default()
        }));
        all.sort_by_cached_key(|listed| (listed.path.join("\0").to_lowercase(), listed.column.is_some()));
        Ok(all)
    }

    /// The rows of `system.catalog.assets`.
    pub(crate) fn assets(&self) -> Result<RecordBatch> {
        let holder = |listed: &Listed, level: usize| {
            listed.path.get(level).filter(|_| level + 1 < listed.path.len()).cloned()
        };
        Report::of(self.listed(false)?)
            .text("catalog_name", |listed| holder(listed, 0))
            .text("schema_name", |listed| holder(listed, 1))
            .text("name", |listed| listed.path.last().cloned())
            .text("type", |listed| listed.kind.to_owned())
            .text("owner", |listed| listed.owner.clone())
            .text("comment", |listed| listed.comment.clone())
            .finish()
    }

    /// The rows of `search_catalog`: the assets and the columns that have all words of `text`, the best first.
    pub fn search(&self, text: &str) -> Result<RecordBatch> {
        let words = Vec::from_iter(text.split_whitespace().map(str::to_lowercase));
        if !(1..=MAX_WORDS).contains(&words.len()) {
            return Err(Error::invalid(format!("search_catalog takes from 1 to {MAX_WORDS} words")));
        }
        let mut found = Vec::from_iter(
            self.listed(true)?.into_iter().filter_map(|listed| Some((listed.rank(&words)?, listed))),
        );
        found.sort_by_key(|((rank, _), _)| *rank);
        Report::of(found)
            .text("name", |(_, listed)| listed.path.join("."))
            .text("type", |(_, listed)| listed.kind.to_owned())
            .text("column_name", |(_, listed)| listed.column.clone())
            .text("matched", |((_, place), _)| (*place).to_owned())
            .text("comment", |(_, listed)| listed.comment.clone())
            .finish()
    }
}
