//! Rewrites of a logical plan. Removing dependent joins is the one that must happen. Each other is a rule that
//! can be switched off, and the answer without rules is the oracle for the answer with them.

mod common_subexpressions;
mod distinct_aggregates;
mod early_aggregates;
mod empty_results;
mod grouping_sets;
mod hoist_correlations;
mod inline_definitions;
mod join_order;
mod json_paths;
mod ordered_correlations;
mod outer_joins;
mod partial;
mod partition_totals;
mod prune_columns;
mod push_filters;
mod push_limits;
mod sharing;
mod simplify;
mod struct_fields;
mod unnest;

use lakebed_format::{Cancellation, Error, Result};

use crate::logical::{Plan, Query};

#[derive(Clone, Copy)]
enum Rule {
    InlineDefinitions,
    Simplify,
    HoistCorrelations,
    OrderedCorrelations,
    OuterJoins,
    PushFilters,
    EmptyResults,
    PushLimits,
    DistinctAggregates,
    JoinOrder,
    GroupingSets,
    EarlyAggregates,
    PartitionTotals,
    StructFields,
    JsonPaths,
    CommonSubexpressions,
    PruneColumns,
}

impl Rule {
    /// Whether it gives plans through which a derived table could not follow the changes of its sources as well.
    fn obscures_changes(self) -> bool {
        use Rule::*;
        matches!(
            self,
            OrderedCorrelations | GroupingSets | EarlyAggregates | PartitionTotals | StructFields | JsonPaths
        )
    }
}

/// Which of the optimizer's rules are switched on. By default, all are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// A bit for each rule.
    disabled: u32,
}

impl Rules {
    /// The names of the rules, in the order in which they run.
    pub const NAMES: [&str; 17] = [
        "inline_definitions",
        "simplify",
        "hoist_correlations",
        "ordered_correlations",
        "outer_joins",
        "push_filters",
        "empty_results",
        "push_limits",
        "distinct_aggregates",
        "join_order",
        "grouping_sets",
        "early_aggregates",
        "partition_totals",
        "struct_fields",
        "json_paths",
        "common_subexpressions",
        "prune_columns",
    ];

    /// All rules but those in `list`, which has commas between their names. `all` stands for every rule.
    pub fn without(list: &str) -> Result<Self> {
        let bits = |name: &str| match Self::NAMES.iter().position(|known| known.eq_ignore_ascii_case(name)) {
            Some(position) => Ok(1 << position),
            None if name.eq_ignore_ascii_case("all") => Ok((1 << Self::NAMES.len()) - 1),
            None => Err(Error::invalid(format!(
                "there is no rule {name}; the rules are {}",
                Self::NAMES.join(", ")
            ))),
        };
        let mut names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
        Ok(Self {
            disabled: names.try_fold(0, |disabled, name| bits(name).map(|bits: u32| disabled | bits))?,
        })
    }

    /// The names of the rules that are switched off.
    pub fn disabled(self) -> Vec<&'static str> {
        (0..Self::NAMES.len())
            .filter(|position| self.disabled >> position & 1 == 1)
            .map(|position| Self::NAMES[position])
            .collect()
    }

    fn has(self, rule: Rule) -> bool {
        self.disabled >> rule as u32 & 1 == 0
    }
}

/// `query` with its definitions inlined and its expressions simplified, but otherwise in the shape in which it
/// was written. Two queries that differ only in their spelling then look alike.
pub fn normalized(query: Query) -> Result<Query> {
    inline_definitions::rewrite(query, true).map_plans(|plan| Ok(simplify::rewrite(plan)))
}

pub(crate) struct Optimizer<'a> {
    pub rules: Rules,
    pub cancellation: &'a Cancellation,
    /// Whether definitions are to be copied even where sharing them would be cheaper.
    pub wants_one_tree: bool,
}

impl Optimizer<'_> {
    pub fn run(&self, query: Query) -> Result<Query> {
        let query = self.inline(query)?.map_plans(|plan| Ok(unnest::keep_order(plan)))?;
        let query = self.each_plan(Rule::Simplify, query, simplify::rewrite)?;
        let query =
            self.apply(Rule::HoistCorrelations, query, |query| query.map_plans(hoist_correlations::rewrite))?;
        let query = self.apply(Rule::OrderedCorrelations, query, ordered_correlations::rewrite)?;
        let mut query = self.filter_early(query)?;
        if query.plans().flat_map(Plan::nodes).any(Plan::is_dependent_join) {
            let unnested =
                unnest::rewrite(query, self.rules.has(Rule::HoistCorrelations), self.cancellation)?;
            query = self.filter_early(self.inline(unnested)?)?;
        }
        // A condition that has moved past a constant may be one itself.
        let query = self.each_plan(Rule::Simplify, query, simplify::rewrite)?;
        let query = self.each_plan(Rule::EmptyResults, query, empty_results::rewrite)?;
        let query = self.each_plan(Rule::PushLimits, query, push_limits::rewrite)?;
        let query = self.each_plan(Rule::DistinctAggregates, query, distinct_aggregates::rewrite)?;
        let query =
            self.apply(Rule::JoinOrder, query, |query| join_order::rewrite(query, self.cancellation))?;
        let query = self.apply(Rule::GroupingSets, query, |query| Ok(grouping_sets::rewrite(query)))?;
        let query = self.apply(Rule::EarlyAggregates, query, early_aggregates::rewrite)?;
        let query = self.apply(Rule::PartitionTotals, query, |query| Ok(partition_totals::rewrite(query)))?;
        let query = self.each_plan(Rule::StructFields, query, struct_fields::rewrite)?;
        let query = self.each_plan(Rule::JsonPaths, query, json_paths::rewrite)?;
        let query = self.each_plan(Rule::CommonSubexpressions, query, common_subexpressions::rewrite)?;
        let mut query = self.apply(Rule::PruneColumns, query, |query| Ok(prune_columns::rewrite(query)))?;
        query.drop_unused_definitions();
        Ok(query)
    }

    fn inline(&self, query: Query) -> Result<Query> {
        self.apply(Rule::InlineDefinitions, query, |query| {
            Ok(inline_definitions::rewrite(query, self.wants_one_tree))
        })
    }

    fn filter_early(&self, query: Query) -> Result<Query> {
        let query = self.each_plan(Rule::OuterJoins, query, outer_joins::rewrite)?;
        self.apply(Rule::PushFilters, query, |query| push_filters::rewrite(query, self.cancellation))
    }

    fn apply(&self, rule: Rule, query: Query, rewrite: impl FnOnce(Query) -> Result<Query>) -> Result<Query> {
        self.cancellation.check()?;
        if self.rules.has(rule) && !(self.wants_one_tree && rule.obscures_changes()) {
            rewrite(query)
        } else {
            Ok(query)
        }
    }

    fn each_plan(&self, rule: Rule, query: Query, rewrite: fn(&Plan) -> Plan) -> Result<Query> {
        self.apply(rule, query, |query| {
            query.map_plans(|plan| self.cancellation.check().map(|()| rewrite(plan)))
        })
    }
}
