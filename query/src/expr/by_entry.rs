//! Computes a costly function of one column once for each entry of its dictionary, and keeps the results for the
//! next batches. The columns of a join's build side come as dictionaries too.

use std::sync::{Arc, Mutex, Weak};

use arrow::array::Array;
use arrow::datatypes::DataType;
use lakebed_format::{Result, lock};

use super::Expr;
use crate::vector::{Batch, Coded, Vector};

/// A function of the first column of a batch, and what is known of the dictionaries that it has met.
#[derive(Debug)]
pub struct ByEntry {
    pub(super) body: Expr,
    pub(super) data_type: DataType,
    seen: Mutex<Vec<(Weak<dyn Array>, Knowledge)>>,
}

#[derive(Clone, Debug)]
enum Knowledge {
    /// So many rows were computed one by one. The entries are worth it once there are as many.
    Rows(usize),
    /// The result for each entry, and whether one that is not NULL gives NULL.
    Results(Coded),
    /// It fails for an entry, which may belong to no row.
    Fails,
}

impl ByEntry {
    pub(super) fn compute(&self, input: Vector) -> Result<Vector> {
        if let Vector::Coded(coded) = &input
            && let Some(results) = self.results(coded)
        {
            let has_nulls = results.has_nulls || coded.has_nulls;
            return Ok(Vector::Coded(Coded { has_nulls, ..results.with_codes(coded.codes.clone()) }));
        }
        self.body.compute(&Batch { rows: input.rows(), columns: vec![input] })
    }

    fn results(&self, coded: &Coded) -> Option<Coded> {
        let dictionary = Arc::downgrade(&coded.dictionary);
        let mut seen = lock(&self.seen);
        seen.retain(|(dictionary, _)| dictionary.strong_count() > 0);
        let place = seen.iter().position(|(known, _)| known.ptr_eq(&dictionary)).unwrap_or_else(|| {
            seen.push((dictionary.clone(), Knowledge::Rows(0)));
            seen.len() - 1
        });
        match &mut seen[place].1 {
            Knowledge::Results(results) => return Some(results.clone()),
            Knowledge::Fails => return None,
            Knowledge::Rows(rows) => {
                *rows += coded.codes.len();
                (*rows >= coded.dictionary.len()).then_some(())?;
                // The other workers go on row by row meanwhile.
                *rows = 0;
            }
        }
        drop(seen);
        let entries =
            Batch { columns: vec![Vector::Flat(coded.dictionary.clone())], rows: coded.dictionary.len() };
        let results = self.body.compute(&entries).and_then(|results| results.flat()).ok().map(|results| {
            let has_nulls = Coded { has_nulls: false, ..coded.clone() }.has_nulls_in(&results);
            Coded::of_dictionary(results, has_nulls)
        });
        for (_, knowledge) in lock(&self.seen).iter_mut().filter(|(known, _)| known.ptr_eq(&dictionary)) {
            *knowledge = results.clone().map_or(Knowledge::Fails, Knowledge::Results);
        }
        results
    }
}

impl Expr {
    /// The same expression over columns of `types`, with its costly functions of one column computed by entry.
    pub(crate) fn by_entries(mut self, types: &[DataType]) -> Self {
        let columns = self.columns();
        if let (Some(&column), 1) = (columns.first(), columns.len())
            && !matches!(self, Self::Column(_) | Self::ByEntry(..) | Self::And(_))
            && (self.is_costly() || types[column].is_string())
            && !self.is_volatile()
        {
            let function = ByEntry {
                data_type: self.data_type(types),
                body: self.with_columns(&|_| 0),
                seen: Mutex::default(),
            };
            return Self::ByEntry(Box::new(Self::Column(column)), Arc::new(function));
        }
        for child in self.children_mut() {
            *child = std::mem::replace(child, Self::Column(0)).by_entries(types);
        }
        self
    }
}
