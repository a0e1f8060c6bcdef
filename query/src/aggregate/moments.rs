//! Aggregates of doubles whose state is a few doubles: the product, the skewness and the kurtosis.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::Float64Type;
use lakebed_format::Result;

use super::{Accumulator, AggregateFunction, Groups};
use crate::vector::Vector;

/// An aggregate of one DOUBLE, which skips NULL.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    /// The product.
    Product,
    /// The skewness of a sample, corrected for its size.
    Skewness,
    /// The excess kurtosis of a sample, corrected for its size.
    Kurtosis,
}

/// The count and the mean of some values, and the sums of the second to fourth powers of their distances from the mean.
/// For a product, that takes the place of the mean.
type State = [f64; 5];

impl Statistic {
    /// The state of two sets of values together.
    #[inline]
    fn combine(self, first: State, second: State) -> State {
        let ([a, a_mean, a2, a3, a4], [b, b_mean, b2, b3, b4]) = (first, second);
        if a == 0.0 || b == 0.0 {
            return if a == 0.0 { second } else { first };
        }
        if self == Self::Product {
            return [a + b, a_mean * b_mean, 0.0, 0.0, 0.0];
        }
        let step = (b_mean - a_mean) / (a + b);
        let between = (b_mean - a_mean) * step * a * b;
        [
            a + b,
            a_mean + step * b,
            a2 + b2 + between,
            a3 + b3 + between * step * (a - b) + 3.0 * step * (a * b2 - b * a2),
            a4 + b4
                + step * step * (between * (a * a - a * b + b * b) + 6.0 * (a * a * b2 + b * b * a2))
                + 4.0 * step * (a * b3 - b * a3),
        ]
    }

    fn result(self, [count, mean, squares, cubes, fourths]: State) -> Option<f64> {
        let variance = squares / count;
        match self {
            Self::Product => (count > 0.0).then_some(mean),
            _ if squares == 0.0 => None,
            Self::Skewness => (count >= 3.0)
                .then(|| cubes / count / variance.powf(1.5) * (count * (count - 1.0)).sqrt() / (count - 2.0)),
            Self::Kurtosis => (count >= 4.0).then(|| {
                let standardized = fourths / count / (variance * variance);
                (count - 1.0) * ((count + 1.0) * standardized - 3.0 * (count - 1.0))
                    / ((count - 2.0) * (count - 3.0))
            }),
        }
    }

    /// Its result for `values`.
    pub fn of(self, values: impl Iterator<Item = f64>) -> Option<f64> {
        self.result(values.fold(State::default(), |state, value| self.combine(state, state_of(value))))
    }
}

fn state_of(value: f64) -> State {
    [1.0, value, 0.0, 0.0, 0.0]
}

impl AggregateFunction for Statistic {
    fn accumulator(&self) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(States { statistic: *self, states: Vec::new() }))
    }
}

struct States {
    statistic: Statistic,
    states: Vec<State>,
}

impl States {
    fn add(&mut self, groups: &Groups<'_>, states: impl Iterator<Item = State>) {
        self.states.resize(groups.count, State::default());
        for (&group, state) in groups.ids.iter().zip(states) {
            let own = &mut self.states[group as usize];
            *own = self.statistic.combine(*own, state);
        }
    }
}

impl Accumulator for States {
    fn update(&mut self, arguments: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let values = arguments[0].flat()?;
        self.add(
            groups,
            values.as_primitive::<Float64Type>().iter().map(|value| value.map_or([0.0; 5], state_of)),
        );
        Ok(())
    }

    fn merge(&mut self, states: &[Vector], groups: &Groups<'_>) -> Result<()> {
        let columns = states.iter().map(Vector::flat).collect::<Result<Vec<_>>>()?;
        let parts =
            Vec::from_iter(columns.iter().map(|column| column.as_primitive::<Float64Type>().values()));
        self.add(groups, (0..groups.ids.len()).map(|row| std::array::from_fn(|part| parts[part][row])));
        Ok(())
    }

    fn state(mut self: Box<Self>, groups: usize) -> Result<Vec<ArrayRef>> {
        self.states.resize(groups, State::default());
        let column =
            |part| Arc::new(Float64Array::from_iter_values(self.states.iter().map(|state| state[part])));
        Ok((0..State::default().len()).map(|part: usize| column(part) as ArrayRef).collect())
    }

    fn finish(mut self: Box<Self>, groups: usize) -> Result<ArrayRef> {
        self.states.resize(groups, State::default());
        Ok(Arc::new(self.states.iter().map(|state| self.statistic.result(*state)).collect::<Float64Array>()))
    }

    fn size_bytes(&self) -> usize {
        size_of::<State>() * self.states.capacity()
    }
}
