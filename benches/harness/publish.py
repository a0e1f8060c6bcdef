"""Writes the page and the chart of docs/ from the newest results of each workload."""

import json
import os
import platform
import re
import subprocess
from dataclasses import asdict
from datetime import date
from pathlib import Path

from .report import Figure, Report, Score, scoreboard

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "benches" / "results.json"


def machine(threads: int) -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / (1 << 30)
    rust = subprocess.check_output(["rustc", "--version"], text=True).split()[1]
    processor = model[1] if model else platform.machine()
    return f"{threads} threads on {processor} with {memory:.0f} GiB, {platform.system()}, Rust {rust}, {date.today()}"


def publish(workload: str, report: Report, threads: int, order: list[str]) -> None:
    known = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    known[workload] = {"machine": machine(threads), **asdict(report)}
    results = {name: known[name] for name in order if name in known}
    RESULTS.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(one)}' for name, one in results.items()) + "\n}\n")
    scores = [
        Score(**score | {"ours": Figure(**score["ours"]), "other": Figure(**score["other"])})
        for result in results.values()
        for score in result["scores"]
    ]
    machines: dict[str, list[str]] = {}
    for name, result in results.items():
        machines.setdefault(result["machine"], []).append(name)
    parts = [
        "# Benchmark results\n",
        "`benches/run --publish` writes this page. [benchmarks.md](benchmarks.md) has the method.\n",
        "".join(f"- {text}: {', '.join(names)}\n" for text, names in machines.items()),
        "![Each ratio beside its target](results.svg)\n",
        scoreboard(scores),
        "## All figures\n",
        *(table for result in results.values() for table in result["tables"]),
    ]
    (ROOT / "docs" / "results.md").write_text("\n".join(parts))
    draw(scores, ROOT / "docs" / "results.svg")


def draw(scores: list[Score], path: Path) -> None:
    import matplotlib.figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "lakebed", "font.size": 9})
    figure = matplotlib.figure.Figure(figsize=(9, 0.8 + 0.25 * len(scores)), layout="constrained")
    axes, rows = figure.subplots(), range(len(scores))
    colours = ["#2a7ab0" if score.ratio <= score.target else "#d9822b" for score in scores]
    axes.barh(rows, [score.ratio for score in scores], color=colours)
    axes.scatter([score.target for score in scores], rows, marker="|", s=200, color="black", label="target")
    axes.set_yticks(rows, [f"{score.work} ({score.other.name})" for score in scores])
    axes.set_xlabel("Lakebed over what it is measured beside; less is better")
    axes.invert_yaxis()
    axes.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})
