//! Turns a predicate on columns into one on partition values.

use crate::{Comparison, Condition, Datum, PartitionField, Predicate, Schema, Transform, Type};

/// Past this many combinations of key values, nearly every bucket is needed anyway.
const MAX_BUCKET_KEYS: usize = 4096;

impl PartitionField {
    /// A predicate on this field's id that holds for the partition of every row that `predicate`
    /// accepts.
    pub fn project(&self, schema: &Schema, predicate: &Predicate) -> Predicate {
        let types: Option<Vec<&Type>> =
            self.sources.iter().map(|&id| schema.field_of(id).ok().map(|field| &field.data_type)).collect();
        types.map_or(Predicate::TRUE, |types| self.project_with(&types, predicate))
    }

    fn project_with(&self, types: &[&Type], predicate: &Predicate) -> Predicate {
        let each =
            |parts: &[Predicate]| parts.iter().map(|part| self.project_with(types, part)).collect::<Vec<_>>();
        match (predicate, types) {
            (Predicate::Or(parts), _) => Predicate::or(each(parts)),
            (Predicate::And(parts), [_]) => Predicate::and(each(parts)),
            (Predicate::And(parts), _) => {
                Predicate::and(each(parts).into_iter().chain(self.project_keys(types, predicate)))
            }
            (Predicate::Test(id, condition), [source]) if *id == self.sources[0] => self
                .project_condition(source, condition)
                .map_or(Predicate::TRUE, |projected| Predicate::Test(self.id, projected)),
            _ => Predicate::TRUE,
        }
    }

    fn project_condition(&self, source: &Type, condition: &Condition) -> Option<Condition> {
        use Comparison::*;
        let apply = |value: &Datum| self.transform.apply(source, value);
        let step = |value: &Datum, by: i128| {
            value.as_int().map_or_else(|| value.clone(), |int| Datum::Int(int.saturating_add(by)))
        };
        Some(match (self.transform, condition) {
            (Transform::Identity, _) | (_, Condition::IsNull | Condition::IsNotNull) => condition.clone(),
            (_, Condition::In(values)) => Condition::any_of(values.iter().map(apply)),
            (_, Condition::Compare(Equal, value)) => Condition::Compare(Equal, apply(value)),
            (Transform::Bucket(_), _) => Condition::IsNotNull,
            // The other transforms keep the order of values.
            (_, Condition::Compare(Less, value)) => Condition::Compare(LessOrEqual, apply(&step(value, -1))),
            (_, Condition::Compare(Greater, value)) => {
                Condition::Compare(GreaterOrEqual, apply(&step(value, 1)))
            }
            (_, Condition::Compare(order @ (LessOrEqual | GreaterOrEqual), value)) => {
                Condition::Compare(*order, apply(value))
            }
            (_, Condition::StartsWith(prefix)) => Condition::StartsWith(apply(prefix)),
            _ => return None,
        })
    }

    /// For a bucket over several columns, where `predicate` pins each of them to a few values.
    fn project_keys(&self, types: &[&Type], predicate: &Predicate) -> Option<Predicate> {
        let keys = predicate.pinned(&self.sources, MAX_BUCKET_KEYS)?;
        let buckets = keys.into_iter().filter_map(|key| self.value(types.iter().copied().zip(key)));
        Some(Predicate::Test(self.id, Condition::any_of(buckets)))
    }
}
