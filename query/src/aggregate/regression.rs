//! Aggregates of pairs of doubles: covariances, and the parts of a linear regression.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::Float64Type;
use lakebed_format::Result;

use super::{Accumulator, AggregateFunction, Groups};
use crate::vector::Vector;

/// The rows in which both `y` and `x` have values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pairs {
    /// Their number.
    pub count: f64,
    /// The mean of `y`.
    pub y: f64,
    /// The mean of `x`.
    pub x: f64,
    /// The sum of the squares of the distances of `y` from its mean.
    pub yy: f64,
    /// The same of `x`.
    pub xx: f64,
    /// The sum of the products of the two distances.
    pub xy: f64,
}

impl Pairs {
    #[inline]
    fn add(&mut self, other: Self) {
        if self.count == 0.0 || other.count == 0.0 {
            *self = if self.count == 0.0 { other } else { *self };
            return;
        }
        let share = other.count / (self.count + other.count);
        let (y, x, weight) = (other.y - self.y, other.x - self.x, self.count * share);
        *self = Self {
            count: self.count + other.count,
            y: self.y + y * share,
            x: self.x + x * share,
            yy: self.yy + other.yy + y * y * weight,
            xx: self.xx + other.xx + x * x * weight,
            xy: self.xy + other.xy + x * y * weight,
        };
    }
}

/// An aggregate of two DOUBLEs, `y` and `x`, by the function that gives its result.
#[derive(Clone, Copy)]
pub struct Regression(pub fn(Pairs) -> Option<f64>);

impl std::fmt::Debug for Regression {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Regression")
    }
}

impl AggregateFunction for Regression {
    fn accumulator(&self) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(States { function: *self, states: Vec::new() }))
    }
}

struct States {
    function: Regression,
    states: Vec<Pairs>,
}

impl States {
    fn add(&mut self, groups: &Groups<'_>, states: impl Iterator<Item = Pairs>) {
        self.states.resize(groups.count, Pairs::default());
        groups.ids.iter().zip(states).for_each(|(&group, state)| self.states[group as usize].add(state));
    }
}

impl Accumulator for States {
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let (y, x) = (arguments[0].flat()?, arguments[1].flat()?);
        let state = |(y, x): (Option<f64>, Option<f64>)| {
            // A value that is not finite makes its sums NaN.
            let pair =
                |(y, x)| Pairs { count: 1.0, y, x, yy: 0.0 * y * y, xx: 0.0 * x * x, xy: 0.0 + 0.0 * x * y };
            y.zip(x).map(pair).unwrap_or_default()
        };
        self.add(
            groups,
            y.as_primitive::<Float64Type>().iter().zip(x.as_primitive::<Float64Type>()).map(state),
        );
        Ok(())
    }

    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let columns = states.iter().map(Vector::flat).collect::<Result<Vec<_>>>()?;
        let parts =
            Vec::from_iter(columns.iter().map(|column| column.as_primitive::<Float64Type>().values()));
        let state = |row: usize| {
            let [count, y, x, yy, xx, xy] = std::array::from_fn(|part| parts[part][row]);
            Pairs { count, y, x, yy, xx, xy }
        };
        self.add(groups, (0..groups.ids.len()).map(state));
        Ok(())
    }

    fn state(mut self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>> {
        self.states.resize(groups, Pairs::default());
        let column = |part: usize| {
            let value = |&Pairs { count, y, x, yy, xx, xy }: &Pairs| [count, y, x, yy, xx, xy][part];
            Arc::new(Float64Array::from_iter_values(self.states.iter().map(value))) as ArrayRef
        };
        Ok((0..size_of::<Pairs>() / size_of::<f64>()).map(column).collect())
    }

    fn finish(mut self: Box<Self>, groups: usize) -> Result<ArrayRef> {
        self.states.resize(groups, Pairs::default());
        Ok(Arc::new(self.states.iter().copied().map(self.function.0).collect::<Float64Array>()))
    }

    fn size_bytes(&self) -> usize {
        size_of::<Pairs>() * self.states.capacity()
    }
}
