//! A timestamp plus or minus an interval of one length, which needs no calendar.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType};
use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::{Expr, ExprSchemable, Operator};
use lakebed_format::calendar::DAY_MICROS;
use lakebed_format::{Error, Result};
use lakebed_query::{self as query, ScalarFunction};

use super::Lowering;
use crate::error::IntoOurs;

const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

#[derive(Debug)]
struct Shift {
    micros: i64,
}

impl ScalarFunction for Shift {
    fn call(&self, arguments: &[ArrayRef], _: usize) -> Result<ArrayRef> {
        let days =
            |date: chrono::NaiveDate| date.signed_duration_since(chrono::NaiveDate::default()).num_days();
        let calendar = days(chrono::NaiveDate::MIN) * DAY_MICROS..days(chrono::NaiveDate::MAX) * DAY_MICROS;
        let shifted = |time: i64| {
            let time = time.checked_add(self.micros).filter(|time| calendar.contains(time));
            time.ok_or_else(|| Error::invalid("overflow: the result is out of range for TIMESTAMP"))
        };
        let times = arguments[0].as_primitive::<TimestampMicrosecondType>();
        Ok(Arc::new(times.try_unary::<_, TimestampMicrosecondType, _>(shifted)?))
    }

    fn data_type(&self) -> DataType {
        TIMESTAMP
    }

    fn is_volatile(&self) -> bool {
        false
    }
}

impl Lowering<'_> {
    /// None unless `time` has no zone, and `interval` is a constant of days and whole microseconds.
    pub(super) fn shift(
        &self,
        time: &Expr,
        operator: Operator,
        interval: &Expr,
        schema: &DFSchema,
    ) -> Result<Option<query::Expr>> {
        let (Operator::Plus | Operator::Minus, Some(ScalarValue::IntervalMonthDayNano(Some(interval)))) =
            (operator, interval.as_literal())
        else {
            return Ok(None);
        };
        let micros =
            i128::from(interval.days) * i128::from(DAY_MICROS) + i128::from(interval.nanoseconds / 1000);
        match i64::try_from(if operator == Operator::Plus { micros } else { -micros }) {
            Ok(micros)
                if interval.months == 0
                    && interval.nanoseconds % 1000 == 0
                    && time.get_type(schema).ours()? == TIMESTAMP =>
            {
                Ok(Some(query::Expr::Call(Arc::new(Shift { micros }), vec![self.expression(time, schema)?])))
            }
            _ => Ok(None),
        }
    }
}
