//! Edits the bytes of a footer, which are in Thrift's compact protocol, and leaves all else in it as it is.

const STOP: u8 = 0;
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const STRUCT: u8 = 12;

/// The numbers of the fields that lead from `FileMetaData` through row groups and chunks to `ColumnMetaData`.
const PATH_TO_COLUMNS: [u64; 3] = [4, 1, 3];
/// The types of the fields of `ColumnMetaData`, from the number 1 on.
const COLUMN_FIELD_TYPES: [u8; 17] =
    [I32, LIST, LIST, I32, I64, I64, I64, LIST, I64, I64, I64, STRUCT, LIST, I64, I32, STRUCT, STRUCT];
/// The numbers of the field `schema` in `FileMetaData`, and of `field_id` in each of its elements.
const SCHEMA: u64 = 2;
const FIELD_ID: u64 = 9;
/// The number of the field `key_value_metadata` in `FileMetaData`.
const KEY_VALUES: u64 = 5;
const MAX_DEPTH: usize = 32;

/// `footer` without the fields of its columns that have the wrong type, or nothing if it is damaged.
///
/// Forks of Parquet writers have added fields under numbers that the format later gave to others. Thrift has a reader
/// skip a field whose type is not the expected one, which the `parquet` crate does not do.
pub(super) fn without_mistyped_fields(footer: &[u8]) -> Option<Vec<u8>> {
    let mut output = Vec::with_capacity(footer.len());
    Input(footer).copy_struct(&PATH_TO_COLUMNS, &mut output)?;
    Some(output)
}

/// `footer` with one of `ids` on each element of its schema, or nothing if it is damaged.
pub(super) fn with_field_ids(footer: &[u8], ids: &[Option<u32>]) -> Option<Vec<u8>> {
    let mut input = Input(footer);
    input.find_list(SCHEMA)?;
    input.list_header().filter(|header| *header == (ids.len() as u64, STRUCT))?;
    let mut output = footer[..footer.len() - input.0.len()].to_vec();
    ids.iter().try_for_each(|id| input.copy_schema_element(*id, &mut output))?;
    output.extend(input.0);
    Some(output)
}

/// `footer` without the writer's value for `key`, or nothing if it has no such values or is damaged.
pub(super) fn without_key(footer: &[u8], key: &str) -> Option<Vec<u8>> {
    let mut input = Input(footer);
    input.find_list(KEY_VALUES)?;
    let mut output = footer[..footer.len() - input.0.len()].to_vec();
    let (length, _) = input.list_header().filter(|(_, element_type)| *element_type == STRUCT)?;
    let mut kept = Vec::new();
    for _ in 0..length {
        let (pair, ()) = input.consumed_by(|input| input.skip_value(STRUCT, 0))?;
        let mut fields = Input(pair);
        let has_key = fields.field_header(0)? == (1, BINARY)
            && fields.varint()? == key.len() as u64
            && fields.0.starts_with(key.as_bytes());
        kept.extend((!has_key).then_some(pair));
    }
    // The long form of a list's header suits any length.
    output.push(0xf0 | STRUCT);
    write_varint(kept.len() as u64, &mut output);
    output.extend(kept.concat());
    output.extend(input.0);
    Some(output)
}

/// The bytes that are still to be read.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn varint(&mut self) -> Option<u64> {
        let length = self.0.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
        let bytes = self.0.split_off(..length)?;
        Some(bytes.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
    }

    /// The number and the type of the field after the one numbered `previous`.
    fn field_header(&mut self, previous: u64) -> Option<(u64, u8)> {
        let header = self.byte()?;
        let number = match header >> 4 {
            0 if header != STOP => self.varint()? >> 1,
            step => previous + u64::from(step),
        };
        (number <= i16::MAX as u64).then_some((number, header & 0xf))
    }

    /// Skips the fields of a struct up to the value of the one numbered `wanted`, which must be a list.
    fn find_list(&mut self, wanted: u64) -> Option<()> {
        let mut previous = 0;
        loop {
            let (number, field_type) = self.field_header(previous).filter(|(_, found)| *found != STOP)?;
            if (number, field_type) == (wanted, LIST) {
                return Some(());
            }
            self.skip_value(field_type, 0)?;
            previous = number;
        }
    }

    /// The length of a list and the type of its elements.
    fn list_header(&mut self) -> Option<(u64, u8)> {
        let header = self.byte()?;
        let length = if header >> 4 == 0xf { self.varint()? } else { u64::from(header >> 4) };
        Some((length, header & 0xf))
    }

    /// The bytes that `read` consumes.
    fn consumed_by<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<(&'a [u8], T)> {
        let before = self.0;
        let outcome = read(self)?;
        Some((&before[..before.len() - self.0.len()], outcome))
    }

    fn skip_value(&mut self, value_type: u8, depth: usize) -> Option<()> {
        match value_type {
            _ if depth > MAX_DEPTH => return None,
            // A field's header holds its truth value.
            TRUE | FALSE => {}
            BYTE => _ = self.byte()?,
            I16 | I32 | I64 => _ = self.varint()?,
            DOUBLE => _ = self.0.split_off(..8)?,
            BINARY => {
                let length = usize::try_from(self.varint()?).ok()?;
                self.0.split_off(..length)?;
            }
            LIST | SET => {
                let (length, element_type) = self.list_header()?;
                let element_type = if matches!(element_type, TRUE | FALSE) { BYTE } else { element_type };
                (0..length).try_for_each(|_| self.skip_value(element_type, depth + 1))?;
            }
            STRUCT => loop {
                match self.field_header(0)? {
                    (_, STOP) => break,
                    (_, field_type) => self.skip_value(field_type, depth + 1)?,
                }
            },
            // Parquet has no maps.
            _ => return None,
        }
        Some(())
    }

    /// Copies an element of the schema, with `id` in the place of any id that it has.
    fn copy_schema_element(&mut self, mut id: Option<u32>, output: &mut Vec<u8>) -> Option<()> {
        let mut previous = 0;
        loop {
            let (number, field_type) = self.field_header(previous)?;
            if let Some(id) = id.take_if(|_| field_type == STOP || number >= FIELD_ID) {
                write_field_header(FIELD_ID, I32, output);
                write_number(id.into(), output);
            }
            if field_type == STOP {
                output.push(STOP);
                return Some(());
            }
            let (value, ()) = self.consumed_by(|input| input.skip_value(field_type, 0))?;
            if number != FIELD_ID {
                write_field_header(number, field_type, output);
                output.extend(value);
            }
            previous = number;
        }
    }

    /// Copies a struct, from which `path` leads to the columns.
    fn copy_struct(&mut self, path: &[u64], output: &mut Vec<u8>) -> Option<()> {
        let mut previous = 0;
        loop {
            let (number, field_type) = self.field_header(previous)?;
            if field_type == STOP {
                output.push(STOP);
                return Some(());
            }
            previous = number;
            let expected = COLUMN_FIELD_TYPES.get((number as usize).wrapping_sub(1));
            if path.is_empty() && expected != Some(&field_type) {
                self.skip_value(field_type, 0)?;
                continue;
            }
            write_field_header(number, field_type, output);
            match (path.split_first(), field_type) {
                (Some((&next, rest)), STRUCT) if next == number => self.copy_struct(rest, output)?,
                (Some((&next, rest)), LIST) if next == number => {
                    let (header, (length, _)) = self.consumed_by(Self::list_header)?;
                    output.extend(header);
                    (0..length).try_for_each(|_| self.copy_struct(rest, output))?;
                }
                _ => output.extend(self.consumed_by(|input| input.skip_value(field_type, 0))?.0),
            }
        }
    }
}

/// Writes the long form of a header, which does not depend on the field before it.
fn write_field_header(number: u64, field_type: u8, output: &mut Vec<u8>) {
    output.push(field_type);
    write_number(number, output);
}

fn write_number(number: u64, output: &mut Vec<u8>) {
    write_varint(number << 1, output);
}

fn write_varint(mut bits: u64, output: &mut Vec<u8>) {
    while bits >= 0x80 {
        output.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    output.push(bits as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A footer with one row group of one column, whose `ColumnMetaData` has `fields`.
    fn footer(fields: &[u8]) -> Vec<u8> {
        [&[LIST, 8, 0x1c, LIST, 2, 0x1c, STRUCT, 6], fields, &[STOP; 4]].concat()
    }

    #[test]
    fn only_the_field_of_the_wrong_type_is_removed() {
        // The fields 14, 15 and 16, of which the second should be a number and is a list of one struct.
        let given = footer(&[0xe6, 0x81, 1, 0x19, 0x1c, 0x18, 1, b'x', STOP, 0x1c, 0x16, 5, STOP]);
        let expected = footer(&[I64, 28, 0x81, 1, STRUCT, 32, 0x16, 5, STOP]);
        assert_eq!(without_mistyped_fields(&given), Some(expected));
        assert!((0..given.len()).all(|length| without_mistyped_fields(&given[..length]).is_none()));
    }

    #[test]
    fn endless_nesting_is_refused() {
        assert_eq!(without_mistyped_fields(&[0x1c; 100_000]), None);
    }
}
