//! The columns that say which row a row is. The first two have Iceberg's names and ids.

use crate::{Field, FieldId, Type};

/// The id that a row keeps through updates and rewrites. Where a file has none, it is the row's address.
pub const ROW_ID: FieldId = FieldId(2_147_483_540);
/// The version that last changed the row. Where a file has none, it is the version that added the file.
pub const CHANGED: FieldId = FieldId(2_147_483_539);
/// The file's first row id plus the row's position. It is never stored.
pub const ADDRESS: FieldId = FieldId(2_147_483_401);
/// When the row that a tombstone stands for was deleted, in microseconds since 1970.
pub const DELETED_AT: FieldId = FieldId(2_147_483_400);

const NAMES: [(FieldId, &str); 4] = [
    (ROW_ID, "_row_id"),
    (CHANGED, "_last_updated_sequence_number"),
    (ADDRESS, "_row_address"),
    (DELETED_AT, "_row_deleted_at"),
];

/// The column with one of the ids above. Each is a BIGINT.
pub fn field(id: FieldId) -> Field {
    let name = NAMES.iter().find(|(known, _)| *known == id).map_or("", |(_, name)| name);
    Field { id, ..Field::new(name, Type::BigInt) }
}

/// Whether `id` is one of the ids above.
pub fn is_reserved(id: FieldId) -> bool {
    id >= DELETED_AT
}

/// Whether `name` is that of one of these columns, so that no table may use it.
pub fn is_reserved_name(name: &str) -> bool {
    NAMES.iter().any(|(_, reserved)| reserved.eq_ignore_ascii_case(name))
}
