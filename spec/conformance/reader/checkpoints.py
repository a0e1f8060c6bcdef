"""Loads a checkpoint: its root, each table's manifest, and their segments."""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from branches import copied_ids
from failures import blaming, require
from state import Branch, File, Lake, Span, Table, check_features, definition
from storage import Json, Store, Stored, positions

T = TypeVar("T")


def root_path(version: int) -> str:
    return f"checkpoints/{version:020}.checkpoint"


def load_root(store: Store, version: int) -> Lake:
    """CHECKPOINT-4."""
    with blaming(root_path(version)):
        root = json.loads(store.frame(root_path(version), b"C")[0])
        check_features(root["features"])
        require(root["version"] == version, "it is the root of another version (CHECKPOINT-4)")
        retired = entries(store, root["retired"], retired_object)
        return Lake(
            store,
            version,
            root["id"],
            root["time_micros"],
            objects=retired + live_objects(root),
            tables={table_id: load_manifest(store, path) for table_id, path in root["manifests"].items()},
            dropped=dropped_objects(root["retention"]["dropped"]),
            horizon=root["retention"]["lake"],
            table_horizons=root["retention"]["tables"],
            branches={each["definition"]["id"]: load_branch(store, root, each) for each in root.get("branches", [])},
        )


def load_branch(store: Store, root: Json, branch: Json) -> Branch:
    """A root lists only the objects and manifests in which a branch differs from the trunk (BRANCH-8)."""
    trunk = live_objects(root)
    shared = copied_ids([span.item for span in trunk], branch["definition"]["scope"]) - set(branch["lacks"])
    live = [span for span in trunk if span.item["id"] in shared] + live_objects(branch)
    table_ids = [span.item["id"] for span in live if definition(span.item)] + list(branch["dropped"])
    manifests = root["manifests"] | branch["manifests"]
    return Branch(
        branch["definition"],
        branch["start"],
        objects=entries(store, branch["retired"], retired_object) + live,
        tables={table_id: load_manifest(store, manifests[table_id]) for table_id in table_ids},
        dropped=dropped_objects(branch["dropped"]),
        table_horizons=branch["horizons"],
    )


def load_manifest(store: Store, path: str) -> Table:
    """CHECKPOINT-5 and CHECKPOINT-6."""
    with blaming(path):
        manifest = json.loads(store.frame(path, b"M")[0])
        table = Table(manifest["next_row_id"], entries(store, manifest["live"] + manifest["dead"], file))
        table.runs = {live["run"]["id"]: Stored.at_location(live["run"]) for live in manifest["runs"]}
        for file_id, _, layer in entries(store, manifest["deletes"]["layers"], flip):
            table.deleted[file_id] ^= layer
        for file_id, version, flipped in entries(store, manifest["deletes"]["flips"], flip):
            table.flips[file_id].append((version, flipped))
        return table


def entries(store: Store, segments: Json, parse: Callable[[Json], T]) -> list[T]:
    """The entries of a list of segments. A missing column is all NULL (CHECKPOINT-9)."""
    import pyarrow as pa

    found: list[T] = []
    for path in [segment["path"] for segment in segments]:
        with blaming(path):
            rows = pa.ipc.open_stream(store.frame(path, b"S")[0]).read_all().to_pylist()
            found += (parse(defaultdict(lambda: None, row)) for row in rows)
    return found


def live_objects(holder: Json) -> list[Span[Json]]:
    return [Span(live["object"], live["added"]) for live in holder["objects"]]


def dropped_objects(dropped: Json) -> dict[str, Json]:
    return {table_id: entry["object"] for table_id, entry in dropped.items()}


def retired_object(row: Json) -> Span[Json]:
    return Span(json.loads(row["object"]), row["added"], row["removed"])


def flip(row: Json) -> tuple[str, int, set[int]]:
    return row["file"], row["version"], positions(row["positions"])


def file(row: Json) -> Span[File]:
    """Gives the entry the form that it has in a record (TABLE-8), but that its partition may lack NULLs at the end."""

    def numbers(prefix: str) -> list[int]:
        return [int(name.removeprefix(prefix)) for name in row if name.startswith(prefix) and row[name] is not None]

    entry = {name: row[name] for name in ("id", "size_bytes", "rows", "spec")}
    entry["checksums"] = {name: row[name] for name in ("block_bytes", "tail_offset", "tail_crc")}
    entry["partition"] = [row[f"partition.{place}"] for place in range(max(numbers("partition."), default=-1) + 1)]
    entry["stats"] = {
        str(field_id): {name: row[f"{name}.{field_id}"] for name in ("lower", "upper", "inexact", "nulls", "nans")}
        for field_id in numbers("inexact.")
    }
    stored = Stored(entry, row["path"], row["offset"])
    return Span(File(stored, row["first_row_id"], row["changed"], is_from_segment=True), row["added"], row["removed"])
