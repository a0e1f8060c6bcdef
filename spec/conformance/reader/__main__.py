"""A reader of the Lakebed format, as an adapter for the conformance kit's protocol."""

import json
import sys
from pathlib import Path

from branches import lake_on
from datums import parse
from failures import Failure
from keys import encode_key, read_run
from log import open_lake
from rows import live_rows, read_file
from state import Lake, at, definition
from storage import Json, Store
from verify import verify

USAGE = (
    "usage: reader read LAKE [VERSION] | changes LAKE NAME FROM TO | lookup LAKE NAME KEY | branches LAKE | verify LAKE"
)


def read(lake: Lake, version: int) -> Json:
    tables: Json = {}
    for name, item in lake.named_tables(version).items():
        if lake.retains_table(item["id"], version):
            schema = definition(item)["schema"]
            rows = [row.shown(schema) for row in live_rows(lake, item["id"], version)]
            tables[name] = {"columns": [field["name"] for field in schema], "rows": rows}
        else:
            tables[name] = {"error": "expired"}
    return {"version": version, "tables": tables}


def branches(lake: Lake) -> Json:
    found: Json = {}
    for branch in lake.branches.values():
        now, then = (read(lake_on(lake, branch, version), version) for version in (lake.version, branch.start))
        found[branch.definition["name"]] = {"start": branch.start, "tables": now["tables"], "at_start": then["tables"]}
    return {"branches": found}


def find(lake: Lake, name: str, version: int) -> Json:
    """Names match after lower-casing (LOG-7)."""
    for found, item in lake.named_tables(version).items():
        if found.lower() == name.lower():
            return item
    raise Failure("not_found", f"there is no table {name} at version {version}")


def changes(lake: Lake, name: str, start: int, end: int) -> Json:
    """CHANGE-1, over the rows that are live at each version."""
    item = find(lake, name, end)
    old, new = ({row.id: row for row in live_rows(lake, item["id"], version)} for version in (start, end))
    found = [("delete", row) for row in old.values() if row.id not in new]
    for row in new.values():
        if row.id not in old:
            found.append(("insert", row))
        elif old[row.id].changed != row.changed:
            found += [("before", old[row.id]), ("after", row)]
    return {"rows": [[kind, *row.shown(definition(item)["schema"])] for kind, row in found]}


def lookup(lake: Lake, name: str, key: list[str]) -> Json:
    """An entry counts only while its file is live and its position is not deleted (KEY-2)."""
    item = find(lake, name, lake.version)
    table, wanted = lake.tables[item["id"]], encode_key([parse(text) for text in key])
    files = {file.id: file for file in at(table.files, lake.version) if not file.is_tombstones}
    found = []
    for run in table.runs.values():
        for entry in read_run(lake.store, run, wanted):
            if entry.file_id in files and entry.position not in table.deleted[entry.file_id]:
                rows, _ = read_file(lake.store, files[entry.file_id])
                found.append(rows[entry.position].shown(definition(item)["schema"]))
    return {"rows": found}


def answer(arguments: list[str]) -> Json:
    match arguments:
        case ["read", folder, *version] if len(version) <= 1:
            lake = open_lake(Store(Path(folder)))
            return read(lake, int(version[0]) if version else lake.version)
        case ["changes", folder, name, start, end]:
            return changes(open_lake(Store(Path(folder))), name, int(start), int(end))
        case ["lookup", folder, name, key]:
            return lookup(open_lake(Store(Path(folder))), name, json.loads(key))
        case ["branches", folder]:
            return branches(open_lake(Store(Path(folder))))
        case ["verify", folder]:
            verify(open_lake(Store(Path(folder))))
            return {}
        case ["write", _]:
            raise Failure("unimplemented", "this adapter only reads")
    sys.exit(USAGE)


if __name__ == "__main__":
    try:
        print(json.dumps(answer(sys.argv[1:])))
    except Failure as failure:
        print(json.dumps({"error": failure.kind, "message": str(failure)}))
