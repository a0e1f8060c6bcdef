"""Checks that each crate uses only those beneath it, that the lower ones stay light, that the modules
of a crate form no circle, and that names are resolved only where access is checked."""

import graphlib
import re
import subprocess
import sys
from pathlib import Path

ORDER = [
    "format",
    "query",
    "txlog",
    "iceberg",
    "table",
    "compaction",
    "compute",
    "files",
    "connect",
    "syntax",
    "catalog",
    "plan",
    "sql",
    "jobs",
    "client",
    "server",
]
DOORS = ["lakebed-adbc", "lakebed-datafusion", "lakebed-python", "lakebed"]
LIGHT = ORDER[: ORDER.index("compaction") + 1]
HEAVY = ("datafusion", "sqlparser", "tokio", "hyper", "reqwest", "ureq", "object_store")

# Only these files may look at the lake without a check of access. They follow ids, and resolve no name.
UNGUARDED = [
    "plan/src/planner.rs",
    "plan/src/bind/derived.rs",
    "sql/src/alerts.rs",
    "sql/src/answer/mod.rs",
    "sql/src/derived/",
    "sql/src/pipes/",
    "sql/src/quality/mod.rs",
    "sql/src/session/execute_task.rs",
    "sql/src/session/task_runner.rs",
    "sql/src/session/unattended.rs",
    "sql/src/statements/jobs/",
    "sql/src/statements/sync.rs",
    "sql/src/syncs/runner.rs",
    "sql/src/templates.rs",
]
# The look-ups by name that a snapshot, a transaction and a lake have, which know of no principal.
BY_NAME = re.compile(r"(?:snapshot\(\)|unguarded\(\)|transaction|lake(?:\(\))?)\s*\.(?:table|object|table_names)\(")


def dependencies(package: str) -> set[tuple[str, str]]:
    """The name and version of all that a user of the package's default features builds."""
    command = ["cargo", "tree", "--locked", "--edges", "normal,build", "--prefix", "none", "--package", package]
    lines = subprocess.check_output(command, text=True).splitlines()
    return {(line.split()[0], line.split()[1]) for line in lines[1:]}


def breaches(package: str) -> list[str]:
    used, layer = dependencies(package), package.removeprefix("lakebed-")
    beneath = {f"lakebed-{name}" for name in ORDER[: ORDER.index(layer) if layer in ORDER else None]}
    if layer == "txlog":
        beneath.remove("lakebed-query")

    def is_banned(name: str) -> bool:
        if name.startswith("lakebed"):
            return name not in beneath
        return name.startswith(HEAVY) if layer in LIGHT else name == "datafusion" and layer != "datafusion"

    found = [f"{package} uses {name}" for name, _ in sorted(used) if is_banned(name)]
    if len({version for name, version in used if name == "arrow-array"}) != 1:
        found.append(f"{package} has not exactly one version of arrow")
    return found


def code_of(file: Path) -> str:
    """The text of a source file, without its comments and its unit tests."""
    return re.sub(r"(?m)^\s*//.*", "", file.read_text().split("#[cfg(test)]\nmod tests {")[0])


def names_after(prefix: str, code: str) -> set[str]:
    """The first name of each path that starts with `prefix`, in a list of imports too."""
    names = set()
    for match in re.finditer(rf"(?<![:\w]){prefix}(?:(\w+)|\{{([^;]*)\}};)", code):
        listed = match[2] or match[1]
        while "{" in listed:
            listed = re.sub(r"\{[^{}]*\}", "", listed)
        names.update(re.findall(r"(?:^|,)\s*(\w+)", listed))
    return names


def module_uses(source: Path) -> dict[str, set[str]]:
    """For each module at the top of a crate, the others that it or its submodules name."""
    root = code_of(next(file for file in [source / "lib.rs", source / "main.rs"] if file.exists()))
    modules = re.findall(r"(?m)^(?:pub(?:\(crate\))? )?mod (\w+);", root)
    owners = {module: module for module in modules}
    for module, exported in re.findall(r"(?m)^(?:pub(?:\(crate\))? )?use (?:crate::)?(\w+)::([^;]*);", root):
        owners |= {name: module for name in re.findall(r"\w+", exported) if module in modules and name not in modules}
    uses: dict[str, set[str]] = {module: set() for module in modules}
    for file in source.rglob("*.rs"):
        path = [part for part in file.relative_to(source).with_suffix("").parts if part != "mod"]
        if path[0] in uses and path[-1] != "tests":
            names = names_after("crate::", code_of(file)) | names_after("super::" * len(path), code_of(file))
            uses[path[0]] |= {owners[name] for name in names if name in owners} - {path[0]}
    return uses


def circles(source: Path) -> list[str]:
    try:
        graphlib.TopologicalSorter(module_uses(source)).prepare()
    except graphlib.CycleError as error:
        return [f"the modules of {source} form a circle: {' uses '.join(reversed(error.args[1]))}"]
    return []


def ways_past_the_gate() -> list[str]:
    """The files of the planner and of the statements that reach an object other than through `lakebed-catalog`."""
    found = []
    for file in sorted([*Path("plan/src").rglob("*.rs"), *Path("sql/src").rglob("*.rs")]):
        code = code_of(file)
        if BY_NAME.search(code) or (".unguarded()" in code and not file.as_posix().startswith(tuple(UNGUARDED))):
            found.append(f"{file} reaches an object with no check of access; ask the statement's Catalog for it")
    return found


if __name__ == "__main__":
    packages = [*(f"lakebed-{name}" for name in ORDER), *DOORS]
    problems = [problem for package in packages for problem in breaches(package)]
    sources = [*Path().glob("*/src"), *Path("tests").glob("*/src")]
    problems += [problem for source in sources if any(source.glob("*.rs")) for problem in circles(source)]
    problems += ways_past_the_gate()
    sys.exit("\n".join(problems) or None)
