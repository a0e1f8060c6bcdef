//! Rows that went and rows that came, and the operators that refreshes build on them.

use std::sync::Arc;

use arrow::array::{Int64Array, new_null_array};
use arrow::datatypes::DataType;
use lakebed_format::convert::native_values;
use lakebed_format::{Comparison, Result};
use lakebed_plan::lower::cast_if_needed;
use lakebed_query::{Aggregate, Arithmetic, Context, Expr, Function, Join, Keep, Plan};

/// The old rows, less `went` and plus `came`, are the new rows. Duplicates count, and a row may be in both.
#[derive(Clone, Default)]
pub(super) struct Delta {
    pub went: Option<Plan>,
    pub came: Option<Plan>,
}

pub(super) fn columns(range: std::ops::Range<usize>) -> Vec<Expr> {
    range.map(Expr::Column).collect()
}

pub(super) fn number(value: i64) -> Expr {
    Expr::Literal(Arc::new(Int64Array::from(vec![value])))
}

pub(super) fn null(data_type: &DataType) -> Expr {
    Expr::Literal(new_null_array(data_type, 1))
}

pub(super) fn is_positive(value: Expr) -> Expr {
    Expr::compare(Comparison::Greater, value, number(0))
}

pub(super) fn negated(value: Expr, data_type: &DataType) -> Expr {
    Expr::Arithmetic(Arithmetic::Multiply, Box::new([value, number(-1)]), data_type.clone())
}

pub(super) fn count_all() -> Aggregate {
    Aggregate::new(Function::Count, Vec::new(), DataType::Int64)
}

pub(super) fn union(plans: impl IntoIterator<Item = Plan>) -> Option<Plan> {
    let mut plans = plans.into_iter();
    plans.next().map(|first| first.union(plans.collect()))
}

/// `plan`, unless it has no rows. It should be shared, as this runs it.
pub(super) fn unless_empty(plan: Plan, context: &Context) -> Result<Option<Plan>> {
    let counted =
        plan.clone().aggregate(Vec::new(), vec![count_all()]).execute(context)?.next().transpose()?;
    Ok(counted.is_some_and(|batch| native_values::<i64>(batch.column(0))[0] > 0).then_some(plan))
}

/// The rows of `plan` whose `keys` are among those of `few`, whose keys then also prune its scans.
pub(super) fn among(plan: Plan, keys: &[Expr], few: Plan, few_keys: &[Expr], nulls_match: bool) -> Plan {
    if keys.is_empty() {
        return plan;
    }
    let join = Join {
        emits_pairs: false,
        keep: [Keep::Matched, Keep::Nothing],
        keys: [keys.to_vec(), few_keys.to_vec()],
        inequalities: Vec::new(),
        alternatives: Vec::new(),
        condition: None,
        nulls_match,
        is_null_aware: false,
        build_side: 1,
        is_read: vec![true; plan.types().len()],
    };
    plan.join(few, join)
}

/// Keys that are equal just for rows that are the same: the columns, and the text of each zero, as -0.0 equals 0.0.
pub(super) fn identity(types: &[DataType]) -> Vec<Expr> {
    let sign = |(column, data_type): (usize, &DataType)| {
        let is_zero = Expr::compare(
            Comparison::Equal,
            Expr::Column(column),
            cast_if_needed(number(0), &DataType::Int64, data_type),
        );
        Expr::Case(
            vec![[is_zero, Expr::Cast(Box::new(Expr::Column(column)), DataType::Utf8View)]],
            Box::new(null(&DataType::Utf8View)),
        )
    };
    let signs = types.iter().enumerate().filter(|(_, data_type)| data_type.is_floating()).map(sign);
    columns(0..types.len()).into_iter().chain(signs).collect()
}

/// The columns again, from the keys of [`identity`].
fn from_identity(types: &[DataType]) -> Vec<Expr> {
    let mut signs = (types.len()..).map(Expr::Column);
    let column = |(column, data_type): (usize, &DataType)| match data_type
        .is_floating()
        .then(|| signs.next())
        .flatten()
    {
        Some(sign) => Expr::Case(
            vec![[Expr::IsNull(Box::new(sign.clone())), Expr::Column(column)]],
            Box::new(Expr::Cast(Box::new(sign), data_type.clone())),
        ),
        None => Expr::Column(column),
    };
    types.iter().enumerate().map(column).collect()
}

impl Delta {
    pub fn is_empty(&self) -> bool {
        self.went.is_none() && self.came.is_none()
    }

    /// The same operators over both.
    pub fn map(self, step: impl Fn(Plan) -> Result<Plan>) -> Result<Self> {
        Ok(Self { went: self.went.map(&step).transpose()?, came: self.came.map(&step).transpose()? })
    }

    pub fn sum(deltas: Vec<Self>) -> Self {
        let (went, came): (Vec<_>, Vec<_>) = deltas.into_iter().map(|delta| (delta.went, delta.came)).unzip();
        Self { went: union(went.into_iter().flatten()), came: union(came.into_iter().flatten()) }
    }

    /// The rows of both.
    pub fn touched(&self) -> Option<Plan> {
        union(self.went.iter().chain(&self.came).cloned())
    }

    /// Computes it, so that it can be read many times and is known to be empty or not.
    pub fn settled(self, context: &Context) -> Result<Self> {
        let settle = |rows: Option<Plan>| rows.map_or(Ok(None), |rows| unless_empty(rows.shared(), context));
        Ok(Self { went: settle(self.went)?, came: settle(self.came)? })
    }

    /// The same change, with no row in both.
    pub fn netted(self, context: &Context) -> Result<Self> {
        let Self { went: Some(went), came: Some(came) } = self else { return Ok(self) };
        let (types, keys) = (went.types().to_vec(), identity(went.types()));
        let signed = |rows: Plan, sign| rows.project([keys.clone(), vec![number(sign)]].concat());
        let balance = Expr::Column(keys.len());
        let sum = Aggregate::new(Function::Sum, vec![balance.clone()], DataType::Int64);
        let balances = signed(went, -1)
            .union(vec![signed(came, 1)])
            .aggregate(columns(0..keys.len()), vec![sum])
            .shared();
        let side = |copies: Expr| {
            let rows = unless_empty(balances.clone().filter(is_positive(copies.clone())), context)?;
            Ok::<_, lakebed_format::Error>(
                rows.map(|rows| rows.project([from_identity(&types), vec![copies]].concat()).repeat()),
            )
        };
        Ok(Self { went: side(negated(balance.clone(), &DataType::Int64))?, came: side(balance)? })
    }
}
