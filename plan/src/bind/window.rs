//! Window functions and their frames.

use arrow::datatypes::DataType;
use lakebed_format::{Comparison, Error, Result, Type, same_name};
use lakebed_query::{Arithmetic, Exclusion};
use sqlparser::ast::{self, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType};

use super::Binder;
use super::call::Call;
use super::level::Clause;
use crate::functions::aggregates::Written;
use crate::logical::{Column, Expr, FrameBound, SortKey, Window, WindowCall};
use crate::types::{decimal, digits, folded, is_interval};

/// Where a bound lies among the kinds of bounds. A frame cannot end at an earlier kind than it starts at.
fn rank(bound: &WindowFrameBound) -> u8 {
    match bound {
        WindowFrameBound::Preceding(None) => 0,
        WindowFrameBound::Preceding(Some(_)) => 1,
        WindowFrameBound::CurrentRow => 2,
        WindowFrameBound::Following(Some(_)) => 3,
        WindowFrameBound::Following(None) => 4,
    }
}

/// What EXCLUDE leaves out, if `key` is the mark by which the parser hands that clause on.
fn exclusion_in(key: &ast::OrderByExpr) -> Option<Option<Exclusion>> {
    let ast::Expr::Identifier(name) = &key.expr else { return None };
    Some(match lakebed_syntax::marked_clause(name)? {
        "EXCLUDE CURRENT ROW" => Some(Exclusion::CurrentRow),
        "EXCLUDE GROUP" => Some(Exclusion::Group),
        "EXCLUDE TIES" => Some(Exclusion::Ties),
        _ => None,
    })
}

impl Binder<'_> {
    /// Notes the WINDOW clause of the level.
    pub(super) fn name_windows(&mut self, definitions: &[ast::NamedWindowDefinition]) -> Result<()> {
        for ast::NamedWindowDefinition(name, definition) in definitions {
            if self.named_window(name).is_ok() {
                return Err(Error::invalid(format!("the window {name} is defined twice")));
            }
            let window = match definition {
                NamedWindowExpr::NamedWindow(other) => self.named_window(other)?,
                NamedWindowExpr::WindowSpec(window) => self.completed(window)?,
            };
            self.level().windows.push((name.value.clone(), window));
        }
        Ok(())
    }

    fn named_window(&mut self, name: &ast::Ident) -> Result<WindowSpec> {
        let found = self.level().windows.iter().find(|(own, _)| same_name(own, &name.value));
        found
            .map(|(_, window)| window.clone())
            .ok_or_else(|| Error::invalid(format!("there is no window {name}")))
    }

    /// `window` with the clauses of the window that it builds on.
    fn completed(&mut self, window: &WindowSpec) -> Result<WindowSpec> {
        let WindowSpec { window_name: Some(name), partition_by, order_by, window_frame } = window else {
            return Ok(window.clone());
        };
        let mut base = self.named_window(name)?;
        let has_keys = |keys: &[ast::OrderByExpr]| keys.iter().any(|key| exclusion_in(key).is_none());
        let repeats = (has_keys(order_by) && has_keys(&base.order_by))
            || (window_frame.is_some() && base.window_frame.is_some());
        if !partition_by.is_empty() || repeats {
            return Err(Error::invalid(format!(
                "a window that builds on {name} can only add an ORDER BY or a frame that {name} lacks"
            )));
        }
        base.order_by.extend(order_by.iter().cloned());
        base.window_frame = base.window_frame.or(window_frame.clone());
        Ok(base)
    }

    pub(super) fn window(&mut self, call: &Call<'_>, over: &WindowType) -> Result<Expr> {
        let clause = self.level().clause;
        if !matches!(clause, Clause::Select | Clause::Qualify | Clause::OrderBy) {
            return Err(Error::invalid(format!(
                "the window function {}() is not allowed in {}",
                call.name,
                clause.name()
            )));
        }
        let WindowSpec { window_name: _, partition_by, mut order_by, window_frame } = match over {
            WindowType::NamedWindow(name) => self.named_window(name)?,
            WindowType::WindowSpec(window) => self.completed(window)?,
        };
        // Within a window, a column goes before an item of the select list with its name, as in QUALIFY.
        let level = self.level();
        let guards = std::mem::take(&mut level.guards);
        level.clause = if clause == Clause::OrderBy { Clause::Qualify } else { clause };
        let exclusion = order_by.iter().find_map(exclusion_in).flatten();
        order_by.retain(|key| exclusion_in(key).is_none());
        let written = Written { exclusion, ..self.written(call)? };
        let partition: Vec<Expr> =
            self.expressions(&partition_by)?.into_iter().map(crate::types::interval_length).collect();
        let mut order = self.sort_keys(&order_by, Self::expression)?;
        (self.level().clause, self.level().guards) = (clause, guards);

        let keys = || partition.iter().chain(order.iter().map(|key| &key.value));
        self.check_outside_lambdas(keys(), "a window")?;
        let deferred = &mut self.level().deferred;
        let later = deferred.columns_of(|step| step.is_window() || step.is_unnest());
        if !deferred.reads_of(keys().chain(written.expressions())).is_disjoint(&later) {
            return Err(Error::invalid(format!(
                "the window function {}() cannot use another, or unnest(); put that in a subquery",
                call.name
            )));
        }
        // A frame of values reads its key again.
        order
            .iter_mut()
            .filter(|key| key.value.is_volatile())
            .for_each(|key| key.value = deferred.column_for(key.value.clone()));
        let frame = self.frame(window_frame.as_ref(), &order)?;
        let last = self.levels.len() - 1;
        let deferred = &mut self.levels[last].deferred;
        let mut add = |bound: WindowCall| {
            let column = Column::new(&format!("{}()", call.name), bound.data_type.clone());
            Expr::from(deferred.window(Window {
                partition: partition.clone(),
                order: order.clone(),
                calls: vec![(column, bound)],
            }))
        };
        self.functions.window(written, frame, &mut add)
    }

    fn frame(&mut self, frame: Option<&ast::WindowFrame>, order: &[SortKey]) -> Result<[FrameBound; 2]> {
        let Some(ast::WindowFrame { units, start_bound, end_bound }) = frame else {
            return Ok([
                FrameBound::Unbounded,
                if order.is_empty() { FrameBound::Unbounded } else { FrameBound::Peers(0) },
            ]);
        };
        let end_bound = end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow);
        if rank(start_bound) > rank(end_bound) || rank(start_bound) == 4 || rank(end_bound) == 0 {
            return Err(Error::invalid(format!(
                "a frame cannot start at {start_bound} and end at {end_bound}"
            )));
        }
        if *units == WindowFrameUnits::Groups && order.is_empty() {
            return Err(Error::invalid("a frame of GROUPS needs an ORDER BY"));
        }
        Ok([self.frame_bound(*units, start_bound, order)?, self.frame_bound(*units, end_bound, order)?])
    }

    fn frame_bound(
        &mut self,
        units: WindowFrameUnits,
        bound: &WindowFrameBound,
        order: &[SortKey],
    ) -> Result<FrameBound> {
        let counted = |count| {
            if units == WindowFrameUnits::Rows { FrameBound::Rows(count) } else { FrameBound::Peers(count) }
        };
        let (written, is_preceding) = match bound {
            WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None) => {
                return Ok(FrameBound::Unbounded);
            }
            WindowFrameBound::CurrentRow => return Ok(counted(0)),
            WindowFrameBound::Preceding(Some(distance)) => (distance, true),
            WindowFrameBound::Following(Some(distance)) => (distance, false),
        };
        let distance = self.constant(written, "a frame")?;
        let refusal = || Error::invalid(format!("a frame of {units} cannot reach {written} from a row"));
        if units != WindowFrameUnits::Range {
            let count = distance.as_integer().filter(|count| *count >= 0).ok_or_else(refusal)?;
            return Ok(counted(if is_preceding { -count } else { count }));
        }
        let [key] = order else {
            return Err(Error::invalid("a frame of RANGE with a distance needs one key in its ORDER BY"));
        };
        let key_type = key.value.data_type();
        let distance = match distance.as_text() {
            Some(_) if key_type.is_temporal() => {
                crate::functions::time::interval(Expr::Literal(distance), None)?
            }
            Some(text) => crate::types::number(text).ok_or_else(refusal)?,
            None => Expr::Literal(distance),
        };
        let zero = if is_interval(distance.data_type()) {
            self.arithmetic(Arithmetic::Multiply, distance.clone(), Expr::integer(0))?
        } else {
            Expr::integer(0)
        };
        if folded(self.typing().compare(Comparison::GreaterOrEqual, distance.clone(), zero)?).as_truth()
            != Some(true)
        {
            return Err(refusal());
        }
        // The limit is computed in a type that leaves room beyond the key's own values.
        let wide = match digits(key_type) {
            Some((..=10, 0))
                if key_type.is_integer()
                    && distance
                        .as_literal()
                        .and_then(|value| value.as_integer())
                        .is_some_and(|value| value < 1 << 62) =>
            {
                DataType::Int64
            }
            Some((whole, places)) => decimal(whole, places),
            None if key_type.is_floating() => DataType::Float64,
            None if key_type.is_temporal() => key_type.clone(),
            None if key_type.is_null() => return Ok(FrameBound::Peers(0)),
            None => {
                return Err(Error::invalid(format!(
                    "a frame of RANGE with a distance cannot be ordered by {}",
                    Type::describe(key_type)
                )));
            }
        };
        let operator =
            if is_preceding == key.options.descending { Arithmetic::Add } else { Arithmetic::Subtract };
        let limit = self.arithmetic(operator, key.value.clone().cast(&wide), distance)?;
        let [value, limit] = self.typing().comparable(key.value.clone(), limit)?;
        Ok(FrameBound::Value(SortKey { value, options: key.options }, limit))
    }
}
