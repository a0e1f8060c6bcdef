"""Holds the files and the index of each live table, on the trunk and on each branch, to what the log says of them."""

import math
from collections import Counter

from datums import Datum, bucket, normal, parse, transform
from failures import blaming, require
from keys import Entry, encode_key, read_run
from rows import Row, Value, read_file, value_of
from state import File, Lake, Side, Table, at, definition
from storage import Json

# The key and the row id of each live row and tombstone, by its file's id and its position.
Keyed = dict[tuple[str, int], tuple[bytes, int]]
DELETED_AT = 2147483400


def verify(lake: Lake) -> None:
    verify_side(lake, lake, "")
    for branch in lake.branches.values():
        verify_side(lake, branch, f" on the branch {branch.definition['name']}")


def verify_side(lake: Lake, side: Side, where: str) -> None:
    for item in at(side.objects, lake.version):
        if definition(item):
            with blaming(f"the table {item['name']}{where}"):
                verify_table(lake, side.tables[item["id"]], definition(item))


def verify_table(lake: Lake, table: Table, defined: Json) -> None:
    fields = {field["id"]: field for field in defined["schema"]}
    specs = {spec["id"]: spec for spec in defined["specs"]}
    key = defined.get("key")
    keyed: Keyed = {}
    row_ids: set[int] = set()
    row_keys: set[bytes] = set()
    for file in at(table.files, lake.version):
        rows, kinds = read_file(lake.store, file)
        with blaming(file.stored.name):
            if file.is_tombstones:
                require(DELETED_AT in kinds, "it lacks the times of its deletes (KEY-7)")
            else:
                check_partition(file, specs[file.stored.entry["spec"]], rows, kinds)
            for number, stats in file.stored.entry["stats"].items():
                field = fields.get(int(number), {"id": int(number)})
                check_stats(number, stats, [value_of(row.values, field) for row in rows])
            for position in table.live_positions(file, lake.version):
                row = rows[position]
                if not file.is_tombstones:
                    require(row.id not in row_ids, f"a second row has the id {row.id} (TABLE-10)")
                    row_ids.add(row.id)
                if key:
                    datums = [value_of(row.values, fields[number]) for number in key["fields"]]
                    require(None not in datums, f"the key of row {position} holds NULL (KEY-1)")
                    encoded = encode_key(datums)
                    keyed[file.id, position] = encoded, row.id
                    if key["is_enforced"] and not file.is_tombstones:
                        require(encoded not in row_keys, f"row {position} repeats an enforced key (KEY-1)")
                        row_keys.add(encoded)
    if key:
        check_index(lake, table, keyed)


def check_partition(file: File, spec: Json, rows: list[Row], kinds: dict[int, str]) -> None:
    """Every row has the file's partition values (TABLE-8)."""
    stated = [None if text is None else normal(parse(text)) for text in file.stored.entry["partition"]]
    if file.is_from_segment:  # It may lack columns that are all NULL (CHECKPOINT-9).
        stated += [None] * (len(spec["fields"]) - len(stated))
    for position, row in enumerate(rows):
        values: list[Datum | None] = []
        for field in spec["fields"]:
            [source] = field["sources"]
            values.append(transform(field["transform"], row.values[source], kinds[source]))
        if buckets := spec.get("buckets"):
            sources = [(row.values[source], kinds[source]) for source in buckets["sources"]]
            values.append(bucket(buckets["transform"]["bucket"], sources))
        found = [normal(value) for value in values]
        require(found == stated, f"row {position} is of the partition {found} and not {stated} (TABLE-8)")


def check_stats(number: str, stats: Json, values: list[Value]) -> None:
    """TABLE-12, over all rows of a file."""
    present = [value for value in values if value is not None]
    ordered = [value for value in present if not (isinstance(value, float) and math.isnan(value))]
    for name, count in ("nulls", len(values) - len(present)), ("nans", len(present) - len(ordered)):
        require(stats.get(name) in (None, count), f"the field {number} has {count} {name} (TABLE-12)")
    for name, extreme in ("lower", min), ("upper", max):
        if stats.get(name) is not None:
            bound: Value = parse(stats[name])
            found = extreme([*ordered, bound] if stats.get("inexact") else ordered, default=None)
            problem = f"the {name} bound of the field {number} is {normal(found)} and not {stats[name]} (TABLE-12)"
            require(normal(found) == normal(bound), problem)


def check_index(lake: Lake, table: Table, keyed: Keyed) -> None:
    """Each live row and tombstone has exactly one entry, with its key and its id (KEY-2, KEY-4)."""
    files = {file.id: file for file in at(table.files, lake.version)}
    counts = Counter[tuple[str, int]]()

    def does_count(entry: Entry) -> bool:
        return entry.file_id in files and entry.position not in table.deleted[entry.file_id]

    for run in table.runs.values():
        entries = read_run(lake.store, run)
        with blaming(run.name):
            require(len(entries) == run.entry["entries"], f"it has {len(entries)} entries (KEY-2)")
            keys = [entry.key for entry in entries]
            require(keys == sorted(keys), "its keys are out of order (KEY-4)")
            for key, file_id, position, stored_id in filter(does_count, entries):
                row_id = files[file_id].first_row_id + position if stored_id is None else stored_id
                problem = f"its entry does not match row {position} of {file_id} (KEY-2)"
                require(keyed.get((file_id, position)) == (key, row_id), problem)
                counts[file_id, position] += 1
    for file_id, position in keyed:
        count = counts[file_id, position]
        require(count == 1, f"row {position} of {files[file_id].stored.name} has {count} entries in the index (KEY-2)")
