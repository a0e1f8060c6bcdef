"""The memory of the process while statements make far more than its limit. Each must answer or be refused."""

import os
import resource
import subprocess
from pathlib import Path

from .bench import Bench
from .report import Figure
from .shapes import queries

LIMIT_BYTES = 200_000_000
PROMISED_BYTES = 1.5 * LIMIT_BYTES + 150_000_000
# The operating system ends a process that goes far past the promise. Stacks and the allocator reserve most of this.
CAP_BYTES = 4 << 30
STATEMENTS = Path(__file__).with_suffix(".sql")


def measure(folder: Path, script: str, threads: int) -> tuple[int, str]:
    """The peak resident bytes of a shell that runs `script`, mapped files included, and its error if it has one."""
    folder.mkdir(exist_ok=True)
    options = ["--format", "csv", "--threads", str(threads), "--memory-limit", f"{LIMIT_BYTES}B"]
    process = subprocess.Popen(
        [os.environ["LAKEBED"], "sql", "lake", *options, "-c", script],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES)),
    )
    said = process.stderr.read() if process.stderr else ""
    _, status, usage = os.wait4(process.pid, 0)
    return usage.ru_maxrss * 1024, f"status {status}: {said}" if status else ""


def run(bench: Bench) -> None:
    scripts, peaks, refused = list(queries(STATEMENTS).items()), {}, 0
    for name, script in scripts[: max(1, int(len(scripts) * min(bench.scale, 1)))]:
        peaks[name], error = measure(bench.folder(), script, bench.threads)
        if error and "memory limit" not in error:
            raise RuntimeError(f"{name} neither answers nor is refused for its memory: {error}")
        refused += bool(error)
    worst = max(peaks, key=lambda name: peaks[name])
    row = [str(len(peaks)), str(len(peaks) - refused), str(refused), worst, f"{peaks[worst] / 1e6:.0f}"]
    header = ["scripts", "answered", "refused", "the largest", "its peak MB"]
    bench.report.table("Statements that make large values, within 200 MB", header, [row])
    figures = [Figure("lakebed", peaks[worst] / 1e6), Figure("the promise", PROMISED_BYTES / 1e6)]
    bench.report.score(f"Memory under a limit of 200 MB, the worst: {worst}", figures, 1, "MB")
