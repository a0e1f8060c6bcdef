//! The queries of derived tables, which also keep expired rows out of those tables.
//!
//! Once a source row has passed its TTL, the stored rows are not used until the next refresh. The
//! query runs in their place, over the sources as that refresh saw them, less what has expired.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use lakebed_format::{Error, Result};
use lakebed_syntax::parse_query;
use lakebed_table::engine::{EngineSnapshot, EngineTable, ExpiryClock, Feed};
use lakebed_table::{ChangeMode, Table, Version};
use lakebed_txlog::{Derivation, Object, ObjectId};

use super::table::keeps_its_columns;
use super::{BindOptions, Binder, Bound, MAX_VIEW_DEPTH, Reads, Rows};
use crate::logical::{Expr, JoinKind, Operator, Relation, Routine};
use crate::planner::Planner;
use crate::sources::ChangeRange;
use crate::types::Edition;

fn derivation(object: &Object) -> Result<&Derivation> {
    object.derivation().ok_or_else(|| Error::invalid(format!("{} has no query", object.name)))
}

impl Planner {
    /// The planner for the query of a derived table, and how that query is bound.
    fn for_derived(&self, object: &Object, clock: ExpiryClock) -> Result<(Self, BindOptions)> {
        let Derivation { query, time_zone, source_columns, .. } = derivation(object)?;
        let visible_columns = source_columns.clone();
        let options = BindOptions {
            visible_columns,
            expiry_clock: Some(clock),
            edition: Edition::of(object),
            ..BindOptions::default()
        };
        Ok((
            self.with_catalog(self.catalog.as_owner_of(object)?).for_stored(&query.context, time_zone),
            options,
        ))
    }

    /// The query of a derived table, and the planner that it belongs to. It sees expired rows until they are
    /// deleted, so that the table's rows follow from the log alone.
    /// The tables in `pinned` are read at their versions, and not at the snapshot's.
    pub fn bind_derived(&self, object: &Object, pinned: &BTreeMap<ObjectId, Table>) -> Result<(Self, Bound)> {
        let (planner, options) = self.for_derived(object, ExpiryClock::Ignored)?;
        let options = BindOptions { pinned: pinned.clone(), ..options };
        let bound = planner.binding(&options, |binder| binder.derived_query(object))?;
        if !bound.reads.streams.is_empty() {
            return Err(Error::invalid(
                "its query reads a stream, which it would never consume; read the stream's table",
            ));
        }
        Ok((planner, bound))
    }

    /// The error of a derived table's query that once ran, with the way out.
    pub fn broken(object: &Object, error: &Error) -> Error {
        let noun = object.kind.noun().to_uppercase();
        let advice = format!("bring back what it reads, or give it another with CREATE OR REPLACE {noun}");
        let error = super::names::unlocated(error.clone());
        Error::new(error.kind(), format!("its query no longer runs: {error}; {advice}"))
    }
}

impl Binder<'_> {
    fn derived_query(&mut self, object: &Object) -> Result<Rows> {
        let query = &derivation(object)?.query;
        let mut bind = || {
            let rows = self.query(&*parse_query(&query.sql)?)?;
            if !keeps_its_columns(query, &rows.names) {
                return Err(Error::invalid(format!(
                    "it gives the columns {}, and not {}",
                    rows.names.join(", "),
                    query.columns.join(", ")
                )));
            }
            Ok(rows)
        };
        bind().map_err(|error| Planner::broken(object, &error))
    }

    /// What the query of `table` reads. One that no longer binds reads nothing.
    fn reads_of(&self, table: &Table) -> Reads {
        self.planner
            .bind_derived(table.object(), &BTreeMap::new())
            .map(|(_, bound)| bound.reads)
            .unwrap_or_default()
    }

    /// The tables that the rows of `table` were computed from, each with the version that was read.
    fn sources(&self, table: &Table) -> Result<Vec<(Table, Version)>> {
        let mut offsets = Vec::from_iter(derivation(table.object())?.offsets.clone());
        // A query that is always run in full has no offsets.
        if offsets.is_empty()
            && let Some(refresh) = table.view().last_change(|entry| entry.changes_rows())?
        {
            offsets.extend(self.reads_of(table).tables.keys().map(|id| (*id, refresh.version)));
        }
        let mut sources = Vec::new();
        for (id, offset) in offsets {
            let source = self.planner.catalog.unguarded().table_even_if_dropped(id)?;
            sources.extend(source.map(|source| (source.with_expiry_clock(self.expiry_clock()), offset)));
        }
        Ok(sources)
    }

    /// Whether the query of `table` has read rows that have expired in an earlier version of a table, or in another lake.
    fn reads_other_expired_rows(&self, table: &Table) -> Result<bool> {
        let derivation = derivation(table.object())?;
        if derivation.plan.is_some() {
            return Ok(false);
        }
        let Reads { mut earlier, foreign, .. } = self.reads_of(table);
        for source in foreign {
            match source.at_time(derivation.refresh.start_micros) {
                Ok(then) => earlier.push(then),
                Err(_) if source.has_ttl()? => return Ok(true),
                Err(_) => {}
            }
        }
        for source in earlier {
            if source.with_expiry_clock(self.expiry_clock()).has_expired_rows()? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether `table` is a derived table whose stored rows were computed from rows that have expired since.
    pub(super) fn is_outlived(&self, table: &Table) -> Result<bool> {
        let catalog = &self.planner.catalog;
        Ok(table.object().derivation().is_some()
            && !matches!(self.expiry_clock(), ExpiryClock::Ignored)
            && (catalog.unguarded().has_any_ttl() || catalog.has_other_lakes()?)
            && self.has_expired_sources(table, MAX_VIEW_DEPTH)?)
    }

    fn has_expired_sources(&self, table: &Table, depth: usize) -> Result<bool> {
        if self.reads_other_expired_rows(table)? {
            return Ok(true);
        }
        for (source, offset) in self.sources(table)? {
            let is_derived = source.object().derivation().is_some();
            if source.had_expired_rows_at(offset)?
                || (is_derived && depth > 0 && self.has_expired_sources(&source, depth - 1)?)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The rows to give in place of the stored ones of an outlived table.
    pub(super) fn recomputed(&mut self, table: &Table) -> Result<Rows> {
        let object = table.object();
        let (mut planner, mut options) = self.planner.for_derived(object, self.expiry_clock())?;
        planner.is_tracing = false;
        let mut pinned = BTreeMap::new();
        for (source, offset) in self.sources(table)? {
            pinned.extend(source.as_source_at(offset)?.map(|then| (source.object().id, then)));
        }
        options.pinned = pinned;
        // Its views read other versions than the statement's, and what it reads is not the statement's concern.
        let own = (std::mem::take(&mut self.shared.reads), std::mem::take(&mut self.shared.views));
        let rows = Binder::new(&planner, &options, options.edition, self.shared).derived_query(object);
        (self.shared.reads, self.shared.views) = own;
        self.shared
            .reads
            .note_unsteady(format!("{} is computed in place of rows that have expired", object.name));
        let rows = rows.map_err(|error| self.planner.catalog.masked(object, error))?;
        self.count_copy(&rows.plan)?;
        let fields = table.schema().fields();
        let stored = |(column, field): (&crate::logical::Column, &lakebed_format::Field)| {
            Expr::from(column)
                .cast(&planner.arrow_type(&field.data_type))
                .cast(&self.planner.arrow_type(&field.data_type))
        };
        let (plan, columns) = rows.plan.with_columns(rows.columns.iter().zip(fields).map(stored));
        Ok(Rows { plan, columns, names: fields.iter().map(|field| field.name.clone()).collect() })
    }

    /// The changes of a table. They refuse to give a row that would not be there without rows that have expired:
    /// a stream would never get that row if it were left out now and the next refresh gave it again.
    pub(super) fn changes(
        &mut self,
        name: &str,
        ChangeRange { table, from, mode, has_initial_rows }: ChangeRange,
    ) -> Result<Rows> {
        let feed = |mode| Feed::new(&table, from, mode, has_initial_rows, &|then| self.is_outlived(then));
        let inserts =
            if self.is_outlived(&table)? { Some(feed(ChangeMode::Standard)?.inserts()) } else { None };
        let changes = Relation::Changes(Box::new(feed(mode)?));
        let mut rows = self.scan(name, changes);
        let Some(inserts) = inserts.filter(|inserts| inserts.count() > 0) else { return Ok(rows) };

        let current = self.recomputed(&table)?;
        let mut inserts = self.scan(name, Relation::Changes(Box::new(inserts)));
        inserts.columns.truncate(current.columns.len());
        let (surplus, _) = super::set_operation::compared(
            (inserts.plan, inserts.columns),
            (current.plan, current.columns),
            JoinKind::Anti,
            true,
        );
        let object = table.object();
        let refusal = Error::invalid(format!(
            "the changes of {} {} were computed from rows that have since passed their TTL; REFRESH it first",
            object.kind.noun(),
            object.name
        ));
        let refuse = Expr::routine(
            Routine::new("refuse_expired_rows", move |_| Err(refusal.clone())),
            Vec::new(),
            DataType::Boolean,
        );
        let (check, columns) =
            surplus.then(Operator::Limit { skip: 0, take: Some(1) }).with_columns([refuse]);
        rows.plan = rows.plan.filter(vec![self.scalar(check, &columns[0])?.is_null()]);
        Ok(rows)
    }
}
