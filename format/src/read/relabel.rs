//! Gives another program's file the field ids of a table, so that it can join that table with its pages as they are.

use arrow::datatypes::DataType;
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::basic::Repetition;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::FooterTail;
use parquet::schema::types::Type as Element;

use super::{ParquetFile, thrift};
use crate::{Field, Result, Type, same_name};

/// A file with other field ids: the first bytes of the original, and then a new ending.
pub struct Relabeled {
    /// How many bytes of the original stay. That is all of them if its ids are right already.
    pub kept_bytes: u64,
    /// The new footer, with its length and the magic number.
    pub ending: Vec<u8>,
}

/// Collects the id of each element of a file's schema, in the footer's order.
struct Labels<'a> {
    file: &'a ParquetFile,
    ids: Vec<Option<u32>>,
    are_present: bool,
    next_leaf: usize,
}

fn id_of(element: &Element) -> Option<u32> {
    element.get_basic_info().has_id().then(|| element.get_basic_info().id() as u32)
}

fn is_repeated(element: &Element) -> bool {
    let info = element.get_basic_info();
    info.has_repetition() && info.repetition() == Repetition::REPEATED
}

impl Labels<'_> {
    fn push(&mut self, element: &Element, id: Option<u32>) {
        self.are_present &= id_of(element) == id;
        self.ids.push(id);
    }

    /// Labels the members of a group. Each must be one of `from`, and gets the id of the field in its place in `to`.
    fn members(
        &mut self,
        group: &Element,
        stored: &arrow::datatypes::Fields,
        from: &[Field],
        to: &[Field],
    ) -> Option<()> {
        let mut is_found = vec![false; from.len()];
        for (element, stored) in group.get_fields().iter().zip(stored) {
            let place = from.iter().position(|field| match self.file.matches_by_id {
                true => self.file.is_field(id_of(element), element.name(), field),
                false => same_name(element.name(), &field.name),
            })?;
            (!std::mem::replace(&mut is_found[place], true)).then_some(())?;
            self.element(element, stored.data_type(), &from[place], to.get(place)?)?;
        }
        // The table gives NULL for a field that the file lacks.
        let is_null = |field: &Field| self.file.absent_value(field).is_none();
        from.iter().zip(is_found).all(|(field, is_found)| is_found || is_null(field)).then_some(())
    }

    fn element(&mut self, element: &Element, stored: &DataType, from: &Field, to: &Field) -> Option<()> {
        // Lists and maps must have the standard's three levels.
        (!is_repeated(element)).then_some(())?;
        self.push(element, Some(to.id.0));
        let stored_parts = match (stored, &from.data_type, &to.data_type) {
            (DataType::Struct(stored), Type::Struct(from), Type::Struct(to)) => {
                return self.members(element, stored, from, to);
            }
            (DataType::List(item), _, Type::Array(_)) => vec![item],
            (DataType::Map(entries, _), _, Type::Map(..))
                if let DataType::Struct(pair) = entries.data_type() =>
            {
                pair.iter().collect()
            }
            _ => {
                self.next_leaf += 1;
                let is_leaf = element.is_primitive() && !to.data_type.is_nested();
                return (is_leaf && self.file.is_direct(self.next_leaf - 1, stored, &to.data_type))
                    .then_some(());
            }
        };
        let [middle] = element.get_fields() else { return None };
        (middle.is_group() && ["list", "key_value"].contains(&middle.name())).then_some(())?;
        (middle.get_fields().len() == stored_parts.len()).then_some(())?;
        self.push(middle, None);
        let fields = from.data_type.children().into_iter().zip(to.data_type.children());
        let mut parts = middle.get_fields().iter().zip(stored_parts).zip(fields);
        parts.try_for_each(|((element, stored), (from, to))| {
            self.element(element, stored.data_type(), from, to)
        })
    }
}

impl ParquetFile {
    /// The same file with the ids of `to` on the columns that it has for `from`. There is none unless it then holds
    /// those values and no others, stored as our writer would store their types.
    pub fn relabeled(&self, from: &[Field], to: &[Field]) -> Result<Option<Relabeled>> {
        let root = self.metadata.parquet_schema().root_schema();
        let mut labels = Labels { file: self, ids: vec![id_of(root)], are_present: true, next_leaf: 0 };
        if labels.members(root, self.metadata.schema().fields(), from, to).is_none() {
            return Ok(None);
        }
        let size_bytes = self.source().size_bytes();
        if labels.are_present {
            return Ok(Some(Relabeled { kept_bytes: size_bytes, ending: Vec::new() }));
        }
        let end = size_bytes - FOOTER_SIZE as u64;
        let length = FooterTail::try_from(&self.source().read(end..size_bytes)?[..])?.metadata_length();
        let kept_bytes = end.saturating_sub(length as u64);
        let footer = thrift::with_field_ids(&self.source().read(kept_bytes..end)?, &labels.ids);
        Ok(footer.map(|footer| {
            // Other engines would take the writer's Arrow schema, with its own ids and types, for that of the table.
            let footer = thrift::without_key(&footer, ARROW_SCHEMA_META_KEY).unwrap_or(footer);
            let ending = [&footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
            Relabeled { kept_bytes, ending }
        }))
    }
}
