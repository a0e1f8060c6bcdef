"""A lake's retained history, from which the state at any version follows."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from failures import Failure
from storage import Json, Store, Stored

T = TypeVar("T")
TOMBSTONE_SPEC = 2147483647
READER_FEATURES = ("branches", "models", "syncs", "tasks")


@dataclass
class Span(Generic[T]):
    """Something that holds from `added` up to, and without, `removed` (CHECKPOINT-3)."""

    item: T
    added: int
    removed: int | None = None


def at(spans: list[Span[T]], version: int) -> list[T]:
    return [span.item for span in spans if span.added <= version and (span.removed is None or version < span.removed)]


def retains(horizon: Json, version: int) -> bool:
    """RETENTION-2. Without a horizon, nothing was given up."""
    return horizon is None or version >= horizon["version"] or version in horizon.get("pins", [])


@dataclass(frozen=True)
class File:
    """A data file, with the defaults of its rows' ids and versions (TABLE-10)."""

    stored: Stored
    first_row_id: int
    changed: int
    is_from_segment: bool = False

    @property
    def id(self) -> str:
        return str(self.stored.entry["id"])

    @property
    def is_tombstones(self) -> bool:
        return bool(self.stored.entry["spec"] == TOMBSTONE_SPEC)


@dataclass
class Table:
    """The files of all versions; the runs and deleted positions of the newest, and the flips that led to them."""

    next_row_id: int = 0
    files: list[Span[File]] = field(default_factory=list)
    runs: dict[str, Stored] = field(default_factory=dict)
    deleted: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    flips: defaultdict[str, list[tuple[int, set[int]]]] = field(default_factory=lambda: defaultdict(list))

    def live_positions(self, file: File, version: int) -> list[int]:
        """TABLE-9, by undoing the later flips (CHECKPOINT-6)."""
        deleted = self.deleted[file.id]
        for flipped, positions in self.flips[file.id]:
            if flipped > version:
                deleted = deleted ^ positions
        return [position for position in range(file.stored.entry["rows"]) if position not in deleted]


def definition(item: Json) -> Json:
    """An object's definition, or None if it is no table (LOG-7)."""
    return item["kind"].get("table") if isinstance(item["kind"], dict) else None


def check_features(features: Json) -> None:
    """This reader passes over the kinds of object that are no tables. Writer features ask nothing of it (LOG-15)."""
    if names := [name for name in features.get("reader", []) if name not in READER_FEATURES]:
        raise Failure("unsupported", f"the lake needs the reader features {', '.join(names)}")


@dataclass(kw_only=True)
class Side:
    """What the trunk and each branch have by themselves. `dropped` has the last object of each dropped table."""

    objects: list[Span[Json]] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)
    dropped: dict[str, Json] = field(default_factory=dict)
    table_horizons: dict[str, Json] = field(default_factory=dict)

    def retains_table(self, table_id: str, version: int) -> bool:
        """A purged table retains no version."""
        return table_id in self.tables and retains(self.table_horizons.get(table_id), version)

    def give_up(self, vacuum: Json) -> None:
        """Takes the new horizons of tables, and forgets the purged ones (RETENTION-1, BRANCH-7)."""
        self.table_horizons |= vacuum["tables"]
        for table_id in vacuum["purged"]:
            del self.tables[table_id], self.dropped[table_id]


@dataclass
class Branch(Side):
    """A branch since its last start (BRANCH-2)."""

    definition: Json
    start: int


@dataclass
class Lake(Side):
    """The trunk, with the branches by their ids. The defaults are the state before version 0."""

    store: Store
    version: int = -1
    last_id: str = "0" * 32
    time_micros: int | None = None
    horizon: Json = None
    branches: dict[str, Branch] = field(default_factory=dict)

    def check_version(self, version: int) -> None:
        if not 0 <= version <= self.version:
            raise Failure("not_found", f"there is no version {version}")
        if not retains(self.horizon, version):
            raise Failure("expired", f"version {version} is no longer retained")

    def named_tables(self, version: int) -> dict[str, Json]:
        """The objects of the tables that are right in a schema, by their full names."""
        self.check_version(version)
        objects = {item["id"]: item for item in at(self.objects, version)}
        return {
            f"{objects[schema['parent']]['name']}.{schema['name']}.{item['name']}": item
            for item in objects.values()
            if definition(item) and (schema := objects[item["parent"]])["kind"] == "schema"
        }
