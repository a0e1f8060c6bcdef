//! TABLESAMPLE.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float64Type};
use lakebed_format::convert::convert;
use lakebed_format::{Comparison, Error, Result};
use lakebed_query::Arithmetic;
use sqlparser::ast::{TableSample, TableSampleKind, TableSampleQuantity, TableSampleUnit};

use super::join::Joined;
use super::{Binder, refuse};
use crate::logical::{Expr, Operator, SortKey};

impl Binder<'_> {
    /// Every method picks single rows, each with the same chance.
    pub(super) fn sampled(
        &mut self,
        (plan, names): Joined,
        sample: Option<&TableSampleKind>,
    ) -> Result<Joined> {
        let Some(TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)) =
            sample
        else {
            return Ok((plan, names));
        };
        let TableSample { modifier: _, name: _, quantity, seed, bucket, offset } = &**sample;
        refuse([(bucket.is_some() || offset.is_some(), "BUCKET or OFFSET in TABLESAMPLE")])?;
        let Some(TableSampleQuantity { parenthesized: _, value, unit }) = quantity else {
            return Err(Error::invalid("TABLESAMPLE needs a size, such as (10 PERCENT) or (100 ROWS)"));
        };
        // A number from 0 to 1 for each row. With a seed, it follows from the row's values.
        let draw = match seed {
            None => self.native("random", Vec::new())?,
            Some(seed) => {
                let values = names.columns.iter().map(|named| Expr::from(&named.column));
                let hash = self.functions.call(
                    "xxhash64",
                    [self.literal(&seed.value.value)?].into_iter().chain(values).collect(),
                )?;
                let size = self.functions.call("abs", vec![hash.cast(&DataType::Float64)])?;
                self.arithmetic(Arithmetic::Divide, size, Expr::integer(i64::MAX).cast(&DataType::Float64))?
            }
        };
        if *unit == Some(TableSampleUnit::Rows) {
            let take = self.row_count(Some(value), "TABLESAMPLE")?;
            let (plan, draws) = plan.with_columns([draw]);
            let order = vec![SortKey { value: Expr::from(&draws[0]), options: Default::default() }];
            return Ok((plan.then(Operator::Sort(order)).then(Operator::Limit { skip: 0, take }), names));
        }
        let percent = convert(&self.constant(value, "TABLESAMPLE")?.0, &DataType::Float64)?;
        let percent = percent
            .as_primitive::<Float64Type>()
            .iter()
            .flatten()
            .find(|percent| (0.0..=100.0).contains(percent));
        let percent = percent.ok_or_else(|| {
            Error::invalid(format!("TABLESAMPLE takes from 0 to 100 per cent, not {value}"))
        })?;
        let share = Expr::literal(arrow::array::Float64Array::from(vec![percent / 100.0]));
        Ok((
            if percent == 100.0 { plan } else { plan.filter(vec![draw.compare(Comparison::Less, share)]) },
            names,
        ))
    }
}
