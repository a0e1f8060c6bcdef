"""Checks that each crate uses only those beneath it, and that the lower ones stay light."""

import subprocess
import sys

ORDER = ["format", "query", "txlog", "iceberg", "table", "compaction", "sql", "server"]
DOORS = ["lakebed-datafusion", "lakebed-python", "lakebed"]
LIGHT = ORDER[: ORDER.index("compaction") + 1]
HEAVY = ("datafusion", "sqlparser", "tokio", "hyper", "reqwest", "ureq", "object_store")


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


problems = [problem for package in [*(f"lakebed-{name}" for name in ORDER), *DOORS] for problem in breaches(package)]
sys.exit("\n".join(problems) or None)
