//! PostgreSQL's `pg_catalog`, as far as its clients read it. Its views and functions are defined in SQL, over the tables
//! and facts that `lakebed_catalog::postgres` gives.
//!
//! | file | job |
//! |---|---|
//! | `definitions` | reading `views.sql`, `empty.txt` and `functions.sql` |
//! | `functions` | calls of those functions, the native ones beneath them, and casts to PostgreSQL's own types |

mod definitions;
mod functions;

use std::collections::BTreeMap;
use std::sync::Arc;

use lakebed_catalog::postgres::Model;
use lakebed_catalog::{Catalog, Report};
use lakebed_format::{Error, Result, same_name};
use lakebed_syntax::parse_query;
use lakebed_table::engine::INFORMATION_SCHEMA;
use sqlparser::ast::FunctionArg;

use super::names::unlocated;
use super::{BindOptions, Binder, Rows};
use crate::logical::Relation;
use crate::planner::Planner;
use crate::types::Edition;

const PG_CATALOG: &str = "pg_catalog";
/// It starts the names of the tables and functions that the definitions are written over.
const NATIVE_PREFIX: &str = "lakebed_";

impl Planner {
    /// The catalog of the session's temporary tables, if it has any.
    fn temporary(&self) -> Option<&Catalog> {
        if self.temporaries.is_current { Some(&self.catalog) } else { self.temporaries.other.as_ref() }
    }
}

impl Binder<'_> {
    /// The catalog that the text is in, in PostgreSQL's terms. It is worked out once for a query and its principal.
    fn postgres_model(&mut self) -> Result<Arc<Model>> {
        self.shared.reads.note_unsteady("it reads pg_catalog");
        let catalog = self.planner.permanent();
        // Another instance's catalog is known by the same name as ours.
        super::refuse([(catalog.is_through_share(), "pg_catalog in a view from a share")])?;
        let key = (catalog.search_path.clone(), catalog.principal_ids());
        if let Some(model) = self.shared.postgres_models.get(&key) {
            return Ok(model.clone());
        }
        let model = Arc::new(Model::new(catalog, self.planner.temporary(), &catalog.search_path[0])?);
        self.shared.postgres_models.insert(key, model.clone());
        Ok(model)
    }

    fn postgres_settings(&self) -> &BTreeMap<String, String> {
        static NONE: BTreeMap<String, String> = BTreeMap::new();
        self.planner.postgres.as_ref().map_or(&NONE, |connection| &connection.settings)
    }

    /// The rows of the view that `path` names, if that is one of PostgreSQL's and no object of the lake has its name.
    pub(super) fn postgres_view(&mut self, path: &[String]) -> Result<Option<Rows>> {
        let planner = self.planner;
        let (schema, last) = match path {
            [last] if last.get(..3).is_some_and(|start| same_name(start, "pg_")) => (PG_CATALOG, last),
            [.., schema, last] if same_name(schema, PG_CATALOG) => (PG_CATALOG, last),
            // Stored queries keep the columns that they were written for.
            [.., schema, last] if same_name(schema, INFORMATION_SCHEMA) && planner.postgres.is_some() => {
                (INFORMATION_SCHEMA, last)
            }
            _ => return Ok(None),
        };
        let catalog = planner.permanent();
        let (name, last) = (catalog.name(path, 3), last.to_lowercase());
        if catalog.visible(&name, 3).is_some()
            || planner.is_temporary(path)
            || catalog.is_system(&name.parts()[0])
        {
            return Ok(None);
        }
        if let Some(table) =
            last.strip_prefix(NATIVE_PREFIX).filter(|_| path.len() == 2 && schema == PG_CATALOG)
        {
            return self.postgres_table(table);
        }
        let Some(sql) = definitions::view(schema, &last) else { return Ok(None) };
        let mut inner = Planner { is_tracing: false, common_tables: None, ..planner.clone() };
        if !planner.temporaries.is_current {
            inner.catalog.search_path[0].clone_from(&name.parts()[0]);
        }
        let (options, view_depth) = (BindOptions::default(), self.nested_depth()?);
        let mut binder =
            Binder { view_depth, ..Binder::new(&inner, &options, Edition::Current, self.shared) };
        binder.query(&*parse_query(sql)?).map(Some).map_err(|error: Error| unlocated(error))
    }

    /// The rows of a call in FROM of one of PostgreSQL's functions that take no arguments.
    pub(super) fn postgres_table_function(
        &mut self,
        path: &[String],
        arguments: &[FunctionArg],
    ) -> Result<Option<Rows>> {
        if arguments.is_empty() && self.stored_function(path)?.is_none() {
            self.postgres_view(path)
        } else {
            Ok(None)
        }
    }

    fn postgres_table(&mut self, name: &str) -> Result<Option<Rows>> {
        let (planner, depth) = (self.planner, self.nested_depth()?);
        let rows = match name {
            "settings" => Some(
                Report::of(self.postgres_settings())
                    .text("name", |(name, _)| (*name).clone())
                    .text("setting", |(_, value)| (*value).clone())
                    .finish(),
            ),
            _ => self.postgres_model()?.table(name, &|catalog, object| {
                let is_temporary = catalog.is_of_temporaries() != planner.temporaries.is_current;
                let own = planner.exchanged().filter(|_| is_temporary).unwrap_or_else(|| planner.clone());
                own.with_catalog(catalog.clone()).typed_columns_within(object, depth)
            }),
        };
        Ok(rows.transpose()?.map(|rows| self.scan(name, Relation::Rows(rows))))
    }
}
