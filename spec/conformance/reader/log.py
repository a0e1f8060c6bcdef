"""Finds the newest version, by applying records to a checkpoint."""

import json

from branches import apply_branch_action, check_own_objects, find_branch
from checkpoints import load_root, root_path
from failures import Failure, blaming, require
from state import File, Lake, Side, Span, Table, at, check_features, definition
from storage import Cursor, Json, Store, Stored, positions


def record_path(version: int) -> str:
    return f"log/{version:020}.commit" if version else "lakebed.lake"


def open_lake(store: Store) -> Lake:
    """LOG-8. A newer root explains a failure: its writer may have deleted what was being read."""
    if not store.has(record_path(0)):
        raise Failure("not_found", f"{store.folder} is no lake")
    while True:
        start = store.newest("checkpoints", "checkpoint")
        try:
            return read_from(store, start)
        except Failure:
            if store.newest("checkpoints", "checkpoint") == start:
                raise


def read_from(store: Store, start: int) -> Lake:
    lake = Lake(store)
    apply_record(lake)
    if start:
        lake = load_root(store, start)
    while True:
        while store.has(record_path(lake.version + 1)):
            apply_record(lake)
        if (floor := store.newest("floor", "floor")) > start:
            raise Failure("damaged", f"{root_path(floor)}: the root at the floor is missing (RETENTION-8)")
        if store.newest("log", "commit") <= lake.version:
            return lake
        if not store.has(record_path(lake.version + 1)):
            raise Failure("damaged", f"{record_path(lake.version + 1)}: the log has a gap (LOG-8)")


def apply_record(lake: Lake) -> None:
    """Applies the record of the next version (LOG-2)."""
    path = record_path(lake.version + 1)
    with blaming(path):
        body, attachment = lake.store.frame(path, b"R")
        record = json.loads(body)
        for transaction in record["transactions"]:
            check_features(transaction["features"])
        require(record["transactions"], "it has no transaction (LOG-2)")
        require(record["follows"] == lake.last_id, "it follows another transaction (LOG-2)")
        for transaction in record["transactions"]:
            version, time = transaction["version"], transaction["time_micros"]
            require(version == lake.version + 1, f"it has version {version} out of turn (LOG-2)")
            require(lake.time_micros is None or time > lake.time_micros, "its time does not advance (LOG-2)")
            lake.version, lake.last_id, lake.time_micros = version, transaction["id"], time
            apply_transaction(lake, transaction, path, attachment)


def apply_transaction(lake: Lake, transaction: Json, path: str, attachment: Cursor) -> None:
    """Branches start and end after the other actions on the trunk, and before those on a branch (BRANCH-1)."""
    actions = [action for action in transaction["actions"] if "branch" not in action]
    branch_id = transaction.get("branch")
    if branch_id is None:
        apply_actions(lake, lake, actions, path, attachment)
    for action in transaction["actions"]:
        if "branch" in action:
            apply_branch_action(lake, action["branch"])
    if branch_id is not None:
        branch = find_branch(lake, branch_id)
        apply_actions(lake, branch, actions, path, attachment)
        check_own_objects(branch, lake.version)
    live = {item["id"]: item for item in at(lake.objects, lake.version)}
    parents = {item["parent"] for item in live.values()} - {None}
    scopes = {branch.definition["scope"] for branch in lake.branches.values()}
    require(parents <= set(live), "it leaves an object no parent (LOG-7)")
    require(scopes <= set(live), "it drops the scope of a branch (BRANCH-6)")


def apply_actions(lake: Lake, side: Side, actions: Json, path: str, attachment: Cursor) -> None:
    """LOG-3, on the trunk or on one branch."""
    live = {span.item["id"]: span for span in side.objects if span.removed is None}
    dropped: set[str] = set()

    def add(item: Json) -> None:
        require(item["id"] not in live, f"the object {item['id']} exists (LOG-3)")
        live[item["id"]] = Span(item, lake.version)
        side.objects.append(live[item["id"]])

    def remove(object_id: str) -> Json:
        require(object_id in live, f"there is no object {object_id} (LOG-3)")
        span = live.pop(object_id)
        span.removed = lake.version
        return span.item

    for action in actions:
        match action:
            case {"create": item}:
                add(item)
                if definition(item):
                    side.tables[item["id"]] = Table()
            case {"alter": item}:
                remove(item["id"])
                add(item)
            case {"drop": object_id}:
                if definition(item := remove(object_id)):
                    side.dropped[object_id] = item
                dropped.add(object_id)
            case {"undrop": item}:
                require(item["id"] in side.dropped, f"there is no dropped table {item['id']} (LOG-3)")
                del side.dropped[item["id"]]
                add(item)
            case {"vacuum": vacuum}:
                require(side is lake, "it has a vacuum on a branch (BRANCH-1)")
                apply_vacuum(lake, vacuum)
            case {"write": {"table": table_id} as write}:
                require(table_id in live or table_id in dropped, f"there is no table {table_id} (LOG-4)")
                apply_write(side.tables[table_id], write, lake.version, path, attachment)
            case _:
                require("progress" in action, "it has an unknown action (LOG-3)")
    names = [(item["parent"], item["name"].lower()) for item in at(side.objects, lake.version)]
    require(len(set(names)) == len(names), "it leaves two objects of one name (LOG-7)")


def apply_vacuum(lake: Lake, vacuum: Json) -> None:
    """RETENTION-1 and BRANCH-7. It may name a branch that was dropped while it ran, as that is no conflict."""
    lake.horizon = vacuum["lake"]
    lake.give_up(vacuum)
    for branch_id, part in vacuum.get("branches", {}).items():
        if branch_id in lake.branches:
            lake.branches[branch_id].give_up(part)


def apply_write(table: Table, write: Json, version: int, path: str, attachment: Cursor) -> None:
    """Takes the write's part of the attachment (LOG-5), and then applies it in another order (LOG-4)."""

    def locate(entry: Json) -> Stored:
        if entry["location"] != "attached":
            return Stored.at_location(entry)
        stored = Stored(entry, path, attachment.offset)
        attachment.take(entry["size_bytes"])
        return stored

    def bitmaps(member: str) -> list[tuple[str, set[int]]]:
        return [(rows["file"], positions(attachment.take(rows["size_bytes"]))) for rows in write.get(member, [])]

    revived = [File(locate(old["file"]), old["first_row_id"], old["changed"]) for old in write.get("revive_files", [])]
    new_files = [locate(entry) for entry in write.get("add_files", [])]
    new_runs = [locate(entry) for entry in write.get("add_runs", [])]
    deletes, undeletes = bitmaps("delete_rows"), bitmaps("undelete_rows")
    live = {span.item.id: span for span in table.files if span.removed is None}

    def add(file: File) -> None:
        require(file.id not in live, f"the file {file.id} is live already (LOG-4)")
        live[file.id] = Span(file, version)
        table.files.append(live[file.id])

    def flip(file_id: str, flipped: set[int]) -> None:
        require(file_id in live, f"the file {file_id} is not live (LOG-4)")
        require(max(flipped, default=-1) < live[file_id].item.stored.entry["rows"], "it names no row (TABLE-9)")
        table.deleted[file_id] ^= flipped
        table.flips[file_id].append((version, flipped))

    if "source" in write:
        table.next_row_id = max(table.next_row_id, write["source"]["next_row_id"])
    for file in revived:
        add(file)
    for file_id, flipped in undeletes:
        require(flipped <= table.deleted[file_id], "it brings back a row that is not deleted (RETENTION-9)")
        flip(file_id, flipped)
    for stored in new_files:
        add(File(stored, table.next_row_id, version))
        table.next_row_id += stored.entry["rows"]
    for file_id, flipped in deletes:
        require(flipped.isdisjoint(table.deleted[file_id]), "it deletes a row again (LOG-4)")
        flip(file_id, flipped)
    for removal in write.get("remove_files", []):
        span = live.pop(removal["id"])
        span.removed = version
        rows = span.item.stored.entry["rows"] - len(table.deleted[span.item.id])
        require(removal["rows"] == rows, f"it miscounts the live rows of {span.item.id} (LOG-4)")
    for run_id in write.get("remove_runs", []):
        del table.runs[run_id]
    table.runs |= {run.entry["id"]: run for run in new_runs}
