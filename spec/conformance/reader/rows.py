"""The rows of data files, as values by field id, and in the form of the protocol."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from datums import normal, parse
from failures import Failure, blaming, require
from state import File, Lake, at
from storage import Json, Store

Arrow = Any
# None, a datum, a list for an array, a list of pairs for a map, or a dict by field id for a struct.
Value = Any
ROW_ID, LAST_UPDATED = 2147483540, 2147483539


@dataclass(frozen=True)
class Row:
    id: int
    changed: int
    values: dict[int, Value]

    def shown(self, schema: Json) -> Json:
        return [self.id, *(shown(value_of(self.values, field), field["type"]) for field in schema)]


def read_file(store: Store, file: File) -> tuple[list[Row], dict[int, str]]:
    """All rows of a file, deleted ones too (DATA-1, TABLE-10), and the kind of each column."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    with blaming(file.stored.name):
        table = ParquetFile(pa.BufferReader(store.contents(file.stored))).read(use_threads=False)
        require(table.num_rows == file.stored.entry["rows"], f"it has {table.num_rows} rows (TABLE-8)")
        ids = [field_id(field) for field in table.schema]
        rows = []
        for address, scalars in enumerate(zip(*table.columns, strict=True), file.first_row_id):
            values = dict(zip(ids, map(decode, scalars), strict=True))
            row_id, changed = values.get(ROW_ID), values.get(LAST_UPDATED)
            rows.append(
                Row(address if row_id is None else row_id, file.changed if changed is None else changed, values)
            )
        return rows, {field_id(field): kind_of(field.type) for field in table.schema}


def live_rows(lake: Lake, table_id: str, version: int) -> Iterator[Row]:
    """TABLE-9, without the files of tombstones (KEY-1)."""
    lake.check_version(version)
    if not lake.retains_table(table_id, version):
        raise Failure("expired", f"version {version} of the table {table_id} is no longer retained")
    table = lake.tables[table_id]
    for file in at(table.files, version):
        if not file.is_tombstones:
            rows, _ = read_file(lake.store, file)
            yield from (rows[position] for position in table.live_positions(file, version))


def field_id(field: Arrow) -> int:
    found = (field.metadata or {}).get(b"PARQUET:field_id")
    require(found, f"the field {field.name} has no id (DATA-1)")
    return int(found or 0)


def kind_of(arrow_type: Arrow) -> str:
    """As much of a type as transforms need. It comes from the file, as the table may have dropped the column."""
    name = str(getattr(arrow_type, "value_type", arrow_type))
    kinds = {"string": "text", "bool": "boolean", "decimal": "decimal", "date": "date", "timestamp[ns": "nanos"}
    return next((kind for part, kind in kinds.items() if part in name), "other")


def decode(scalar: Arrow) -> Value:
    """TABLE-4. A datum does not depend on the width of its type, so a narrower file needs no cast (TABLE-3)."""
    import pyarrow as pa

    if not scalar.is_valid:
        return None
    match scalar:
        case pa.ExtensionScalar() | pa.DictionaryScalar():
            return decode(scalar.value)
        case pa.StructScalar():
            return {field_id(field): decode(scalar[place]) for place, field in enumerate(scalar.type)}
        case pa.MapScalar():
            return [(decode(pair[0]), decode(pair[1])) for pair in scalar.values]
        case pa.ListScalar():
            return [decode(element) for element in scalar.values]
        case pa.Date32Scalar() | pa.Time64Scalar() | pa.TimestampScalar():
            return scalar.value
    value = scalar.as_py()
    if pa.types.is_decimal(scalar.type):
        numerator, denominator = value.as_integer_ratio()
        return numerator * 10**scalar.type.scale // denominator
    return value.encode() if isinstance(value, str) else int(value) if isinstance(value, bool) else value


def value_of(values: dict[int, Value], field: Json) -> Value:
    """A column or a struct's field, matched by its id alone (TABLE-2)."""
    if field["id"] in values or field.get("initial_default") is None:
        return values.get(field["id"])
    return parse(field["initial_default"])


def shown(value: Value, field_type: Json) -> Json:
    if value is None:
        return None
    match field_type:
        case {"array": element}:
            return [shown(item, element["type"]) for item in value]
        case {"map": [keys, items]}:
            return [[shown(key, keys["type"]), shown(item, items["type"])] for key, item in value]
        case {"struct": fields}:
            return {field["name"]: shown(value_of(value, field), field["type"]) for field in fields}
    return normal(value)
