//! Rewrites the text of a query so that it means the same in any schema and at any later time.
//!
//! Each table gets its full name and a version, each view is replaced by its query, and each call such as `now()` by its
//! value. The text is edited in place, because a syntax tree does not always print as SQL that can be parsed again.

use std::ops::{ControlFlow, Range};

use arrow::util::display::array_value_to_string;
use lakebed_catalog::Need;
use lakebed_format::{Error, Result, Type, same_name};
use lakebed_plan::types::Edition;
use lakebed_plan::{Planner, is_volatile, reference};
use lakebed_syntax::compose::{quoted, string};
use lakebed_syntax::{Privileges, parse_expression, parse_query};
use lakebed_table::Version;
use lakebed_table::engine::EngineTable;
use lakebed_txlog::{Kind, Object, ViewDefinition};
use sqlparser::ast::{
    Expr, Function, FunctionArguments, Ident, ObjectName, Query, Spanned, TableFactor, TableVersion, Visit,
    Visitor,
};
use sqlparser::tokenizer::Location;

/// Views that each read another twice double the text at every level, so its length is bounded.
const MAX_TEXT_BYTES: usize = 256 << 10;

/// The state of the lake that a query has read.
#[derive(Clone, Copy)]
pub(super) struct Pin {
    pub version: Version,
    /// Whether the query has read the past, and so has not seen the changes of an open transaction.
    pub is_past: bool,
}

/// The CTEs of one query around the place that is being visited.
struct Scope {
    names: Vec<String>,
    /// How many of the CTEs' own queries have been visited.
    defined: usize,
    is_recursive: bool,
}

struct Rewriter<'a> {
    planner: &'a Planner,
    pin: Pin,
    sql: &'a str,
    scopes: Vec<Scope>,
    /// The ranges of bytes in `sql` that are to be replaced, each with its new text.
    edits: Vec<(Range<usize>, String)>,
}

/// `sql`, which `planner` binds, as it would have to be written to read the lake at `pin`. It fails where that is known
/// to be impossible. Anything else that cannot be pinned stays as it is, so the caller must check the result.
pub(super) fn pinned(planner: &Planner, sql: &str, pin: Pin) -> Result<String> {
    let mut rewriter = Rewriter { planner, pin, sql, scopes: Vec::new(), edits: Vec::new() };
    if let ControlFlow::Break(error) = parse_query(sql)?.visit(&mut rewriter) {
        return Err(error);
    }
    rewriter.edits.sort_by_key(|(range, _)| range.start);
    // The parser repeats a part of the text where it spells out an abbreviation.
    rewriter.edits.dedup();
    let (mut text, mut end) = (String::new(), 0);
    for (range, replacement) in rewriter.edits {
        text += sql.get(end..range.start).ok_or_else(|| Error::internal("two edits of a query overlap"))?;
        text += &replacement;
        end = range.end;
    }
    text += &sql[end..];
    if text.len() > MAX_TEXT_BYTES { Err(Error::unsupported("so long a query")) } else { Ok(text) }
}

impl Rewriter<'_> {
    fn offset(&self, Location { line, column }: Location) -> Result<usize> {
        if line == 0 {
            return Err(Error::unsupported("a name that has no place in the text"));
        }
        let mut lines = self.sql.split_inclusive('\n');
        let before: usize = lines.by_ref().take(line as usize - 1).map(str::len).sum();
        let letters = lines.next().unwrap_or_default().chars().take(column as usize - 1);
        Ok(before + letters.map(char::len_utf8).sum::<usize>())
    }

    fn range(&self, name: &ObjectName) -> Result<Range<usize>> {
        Ok(self.offset(name.span().start)?..self.offset(name.span().end)?)
    }

    /// A CTE is visible after its definition, and within it too if it is recursive.
    fn is_cte(&self, path: &[String]) -> bool {
        let [name] = path else { return false };
        self.scopes.iter().any(|scope| {
            let mut visible = scope.names.iter().take(scope.defined + usize::from(scope.is_recursive));
            visible.any(|own| same_name(own, name))
        })
    }

    fn table(&mut self, factor: &TableFactor) -> Result<()> {
        let TableFactor::Table { name, alias, args: None, version, .. } = factor else { return Ok(()) };
        let parts = name.0.iter().filter_map(|part| part.as_ident());
        let path = Vec::from_iter(parts.map(|part: &Ident| part.value.clone()));
        if self.is_cte(&path) {
            return Ok(());
        }
        let catalog = &self.planner.catalog;
        let full = catalog.name(&path, 3);
        let text = match (version, catalog.visible(&full, 3)) {
            (Some(TableVersion::VersionAsOf(Expr::Value(_))), _) => quoted(full.parts()),
            (Some(_), _) => {
                return Err(Error::unsupported("AS OF a tag or a time, whose version may change"));
            }
            (None, None) => return Ok(()),
            (None, Some(object)) => match &object.kind {
                Kind::View(view) if alias.is_some() => {
                    format!("(SELECT * FROM {})", self.view(object, view)?)
                }
                Kind::View(view) => self.view(object, view)?,
                _ => {
                    let table = catalog.table(full.parts(), Privileges::SELECT)?;
                    let last_change = table.view().last_change(|_| true)?;
                    if !self.pin.is_past && last_change.is_some_and(|last| last.version > self.pin.version) {
                        return Err(Error::unsupported("a table with changes that are not committed"));
                    }
                    format!("{} VERSION AS OF {}", quoted(full.parts()), self.pin.version)
                }
            },
        };
        self.edits.push((self.range(name)?, text));
        Ok(())
    }

    /// The pinned query of a view, as a subquery with the view's name and columns.
    fn view(&self, object: &Object, view: &ViewDefinition) -> Result<String> {
        // The result discloses the view's definition.
        self.planner.catalog.check(object, Need::Definition)?;
        let planner = self.planner.for_stored(&view.context, &self.planner.time_zone);
        if Edition::of(object) != Edition::Current
            && planner.bind(&*parse_query(&view.sql)?)?.edition_property().is_some()
        {
            return Err(Error::unsupported("a view whose types follow the rules of an earlier release"));
        }
        let name = |name: &String| quoted(std::slice::from_ref(name));
        let columns = Vec::from_iter(view.columns.iter().map(name)).join(", ");
        Ok(format!("({}\n) AS {} ({columns})", pinned(&planner, &view.sql, self.pin)?, name(&object.name)))
    }

    /// Replaces `call` by its value, if it has no arguments and asks for the time or for something of the session.
    fn call(&mut self, call: &Function) -> Result<()> {
        let has_brackets = match &call.args {
            FunctionArguments::None => false,
            FunctionArguments::List(list) if list.args.is_empty() => true,
            _ => return Ok(()),
        };
        let Some(entry) = reference::value_function(&call.name.to_string().to_lowercase()) else {
            return Ok(());
        };
        if call.over.is_some() || is_volatile(entry.name()) {
            return Ok(());
        }
        let bound = self.planner.bind(&*parse_query(&format!("SELECT {call}"))?)?;
        if bound.reads.unsteady.is_none()
            && !entry.name().starts_with("current_")
            && entry.name() != "version"
        {
            return Ok(());
        }
        let value = self.planner.constant(&parse_expression(&format!("CAST({call} AS STRING)"))?)?;
        let literal =
            if value.is_null(0) { "NULL".to_owned() } else { string(&array_value_to_string(&value, 0)?) };
        let mut range = self.range(&call.name)?;
        if has_brackets {
            let rest = self.sql[range.end..].trim_start().strip_prefix('(');
            let rest = rest.and_then(|rest| rest.trim_start().strip_prefix(')'));
            range.end =
                self.sql.len() - rest.ok_or_else(|| Error::unsupported("a comment within a call"))?.len();
        }
        self.edits.push((range, format!("CAST({literal} AS {})", Type::describe(&bound.types()[0]))));
        Ok(())
    }
}

impl Visitor for Rewriter<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        self.scopes.push(Scope {
            names: ctes.map(|cte| cte.alias.name.value.clone()).collect(),
            defined: 0,
            is_recursive: query.with.as_ref().is_some_and(|with| with.recursive),
        });
        ControlFlow::Continue(())
    }

    /// The first queries that are visited within a query are those of its CTEs, in their order.
    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Error> {
        self.scopes.pop();
        if let Some(outer) = self.scopes.last_mut() {
            outer.defined += 1;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        self.table(factor).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<Error> {
        let Expr::Function(call) = expression else { return ControlFlow::Continue(()) };
        self.call(call).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}
