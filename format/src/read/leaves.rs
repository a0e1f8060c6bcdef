//! Finds the Parquet columns that hold the fields of structs and the elements of arrays.

use arrow::datatypes::{DataType, Field as ArrowField, FieldRef};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::basic::Type as PhysicalType;

use super::{ParquetFile, is_stored_as};
use crate::{Field, FieldId, Type};

/// Where a file keeps an array of flat values.
#[derive(Clone, Copy, Debug)]
pub struct StoredArray {
    /// The leaf of its elements.
    pub leaf: usize,
    /// Whether the array itself can be NULL, which takes a definition level.
    pub is_optional: bool,
}

fn count_leaves(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| count_leaves(field.data_type())).sum(),
        DataType::List(part)
        | DataType::LargeList(part)
        | DataType::FixedSizeList(part, _)
        | DataType::Map(part, _) => count_leaves(part.data_type()),
        _ => 1,
    }
}

pub(super) fn id_of(stored: &ArrowField) -> Option<u32> {
    stored.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}

impl ParquetFile {
    /// Whether the values of `leaf`, which Arrow reads as `stored`, need no conversion to be those of `wanted`.
    pub(super) fn is_direct(&self, leaf: usize, stored: &DataType, wanted: &Type) -> bool {
        is_stored_as(stored, wanted)
            && self.metadata.parquet_schema().column(leaf).physical_type() != PhysicalType::INT96
            && self.calendar.is_plain(wanted)
    }

    /// The field `id`, which is one of `columns` or lies within their structs, and the leaf that has just its values.
    pub fn leaf_of<'a>(&self, id: FieldId, columns: &'a [Field]) -> Option<(&'a Field, usize)> {
        let (column, path) = columns.iter().find_map(|column| Some((column, column.path_to(id)?)))?;
        let stored = self.column(column)?;
        let leaves = &self.columns[stored.position].leaves;
        let mut data_type = self.metadata.schema().field(stored.position).data_type();
        (count_leaves(data_type) == leaves.len()).then_some(())?;
        let (mut field, mut leaf) = (column, leaves.start);
        for position in path {
            let (DataType::Struct(members), Type::Struct(fields)) = (data_type, &field.data_type) else {
                return None;
            };
            field = &fields[position];
            let is_it = |member: &FieldRef| match self.matches_by_id {
                true => self.is_field(id_of(member), member.name(), field),
                false => *member.name() == field.name,
            };
            let place = members.iter().position(is_it)?;
            leaf += members[..place].iter().map(|member| count_leaves(member.data_type())).sum::<usize>();
            data_type = members[place].data_type();
        }
        self.is_direct(leaf, data_type, &field.data_type).then_some((field, leaf))
    }

    /// The place of `column`, if it is an array whose elements need no conversion, and each page starts with a row.
    pub fn array_of(&self, group: usize, column: &Field) -> Option<StoredArray> {
        let Type::Array(element) = &column.data_type else { return None };
        let position = self.column(column)?.position;
        let (stored, leaf) = (self.metadata.schema().field(position), self.columns[position].leaves.start);
        let DataType::List(stored_element) = stored.data_type() else { return None };
        let is_known = self.is_direct(leaf, stored_element.data_type(), &element.data_type)
            && matches!(self.page_locations(group, leaf), Ok(Some(_)));
        is_known.then_some(StoredArray { leaf, is_optional: stored.is_nullable() })
    }
}
