"""How a branch starts and ends, and what the lake is on it."""

from copy import deepcopy
from dataclasses import replace

from failures import require
from state import Branch, Lake, Span, at, definition
from storage import Json

COPIED_KINDS = ("schema", "table", "view", "stream", "external_table", "quality_rule")


def kind_name(item: Json) -> str:
    """A kind is a name, or an object whose one member has that name (LOG-7)."""
    return item["kind"] if isinstance(item["kind"], str) else str(next(iter(item["kind"])))


def with_descendants(ids: set[str], objects: list[Json]) -> set[str]:
    """These ids, and those of the objects that they hold at any depth."""
    while held := {item["id"] for item in objects if item["parent"] in ids} - ids:
        ids = ids | held
    return ids


def copied_ids(objects: list[Json], scope: str) -> set[str]:
    """The ids of the objects that a branch of this scope would copy (BRANCH-2)."""
    require(any(item["id"] == scope for item in objects), f"a branch lacks its scope {scope} (BRANCH-2)")
    return with_descendants({scope}, [item for item in objects if kind_name(item) in COPIED_KINDS])


def start_branch(lake: Lake, defined: Json) -> Branch:
    """BRANCH-2. The copy is deep, as both sides go on to change their tables."""
    ids = copied_ids(at(lake.objects, lake.version), defined["scope"])
    dropped = {table_id: item for table_id, item in lake.dropped.items() if item["parent"] in ids}
    tables = {table_id: table for table_id, table in lake.tables.items() if table_id in ids or table_id in dropped}
    return Branch(
        defined,
        lake.version,
        objects=[replace(span) for span in lake.objects if span.removed is None and span.item["id"] in ids],
        tables=deepcopy(tables),
        dropped=dropped,
        table_horizons={table_id: horizon for table_id, horizon in lake.table_horizons.items() if table_id in tables},
    )


def find_branch(lake: Lake, branch_id: str) -> Branch:
    require(branch_id in lake.branches, f"there is no branch {branch_id} (BRANCH-1)")
    return lake.branches[branch_id]


def apply_branch_action(lake: Lake, action: Json) -> None:
    """BRANCH-1. Ordinary actions do the work of an `as_of`, and bring the changes of a merge (BRANCH-5)."""
    match action:
        case {"create": defined}:
            taken = ["main", *(branch.definition["name"].lower() for branch in lake.branches.values())]
            require(defined["id"] not in lake.branches, f"the branch {defined['id']} exists (BRANCH-1)")
            require(defined["name"].lower() not in taken, f"the branch name {defined['name']} is taken (BRANCH-1)")
            lake.branches[defined["id"]] = start_branch(lake, defined)
        case {"merge": branch_id}:
            lake.branches[branch_id] = start_branch(lake, find_branch(lake, branch_id).definition)
        case {"drop": branch_id}:
            find_branch(lake, branch_id)
            del lake.branches[branch_id]
        case _:
            require(False, "it has an unknown action on a branch (BRANCH-1)")


def check_own_objects(branch: Branch, version: int) -> None:
    """A branch has only what it would copy, and its hidden volumes with their tables (BRANCH-4)."""
    objects = at(branch.objects, version)
    volumes = {
        item["id"] for item in objects if kind_name(item) == "volume" and item["name"].endswith(branch.definition["id"])
    }
    allowed = copied_ids(objects, branch.definition["scope"]) | with_descendants(volumes, objects)
    require(all(item["id"] in allowed for item in objects), "it leaves a branch an object outside its scope (BRANCH-4)")


def objects_on(lake: Lake, branch: Branch, version: int) -> list[Json]:
    """The branch's own objects, and those of the trunk that show beside them (BRANCH-3)."""
    trunk, scope = at(lake.objects, version), branch.definition["scope"]
    [place] = [{"name": item["name"], "parent": item["parent"]} for item in trunk if item["id"] == scope]
    own = [item | place if item["id"] == scope else item for item in at(branch.objects, version)]
    hidden = copied_ids(trunk, scope) | {item["id"] for item in own} | set(branch.tables)
    taken = {(item["parent"], item["name"].lower()) for item in own}
    objects = own + [
        item for item in trunk if item["id"] not in hidden and (item["parent"], item["name"].lower()) not in taken
    ]
    present = with_descendants({item["id"] for item in objects if item["parent"] is None}, objects)
    return [item for item in objects if item["id"] in present]


def lake_on(lake: Lake, branch: Branch, version: int) -> Lake:
    """The lake on a branch, to be read at this version alone. A table has the horizon of its side (BRANCH-7)."""
    lake.check_version(version)
    if version < branch.start:
        return lake
    own = {item["id"] for item in at(branch.objects, version)}
    view = replace(lake, objects=[], tables={}, dropped={}, table_horizons={}, branches={})
    for item in objects_on(lake, branch, version):
        view.objects.append(Span(item, version, version + 1))
        side = branch if item["id"] in own else lake
        if definition(item) and side.retains_table(item["id"], version):
            view.tables[item["id"]] = side.tables[item["id"]]
    return view
