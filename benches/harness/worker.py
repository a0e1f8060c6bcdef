"""An engine in a process of its own, so that its memory is its own and its threads sleep in others' turns."""

import importlib
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from .engines import Setup
from .report import Figure


def memory_bytes(pid: int, field: str) -> int:
    """A figure from /proc/PID/status, or 0 on a system without it."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith(field + ":"))


class OwnMemory:
    """Samples the resident memory of a process, mapped files aside, every two milliseconds."""

    def __init__(self, pid: int) -> None:
        self.pid, self.peak_bytes = pid, 0
        self.is_over = threading.Event()

    def sample(self) -> None:
        self.peak_bytes = max(self.peak_bytes, memory_bytes(self.pid, "RssAnon"))

    def _keep_sampling(self) -> None:
        while not self.is_over.wait(0.002):
            self.sample()

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_sampling, daemon=True).start()
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self.is_over.set()


class Worker:
    def __init__(self, name: str, setup: Setup, environments: Path) -> None:
        own = environments / f"python-{name}" / "bin" / "python"
        threads = {key: str(setup.threads) for key in ["POLARS_MAX_THREADS", "OMP_NUM_THREADS", "TOKIO_WORKER_THREADS"]}
        command = [str(own) if own.exists() else sys.executable, "-m", "harness.worker", name]
        self.name = name
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | threads
        )
        version, self.tolerance = self._exchange(setup)
        self.label = f"{name} {version}"

    def _exchange(self, message: object) -> Any:
        assert self.process.stdin and self.process.stdout
        pickle.dump(message, self.process.stdin)
        self.process.stdin.flush()
        try:
            return pickle.load(self.process.stdout)
        except EOFError:
            raise RuntimeError(f"{self.name} failed") from None

    def call(self, method: str, *arguments: object) -> Any:
        return self._exchange((method, arguments))

    def peak_bytes(self) -> int:
        """The most resident memory so far, mapped files included."""
        return memory_bytes(self.call("pid"), "VmHWM")

    def figure(self, seconds: float) -> Figure:
        return Figure(self.label, seconds, self.peak_bytes())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self.process.kill()
        self.process.wait()


def serve(name: str) -> None:
    # An engine that prints must not disturb the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    engine = importlib.import_module(f"harness.engines.{name}").Adapter(pickle.load(sys.stdin.buffer))
    reply = engine.version(), engine.tolerance
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        method, arguments = pickle.load(sys.stdin.buffer)
        reply = getattr(engine, method)(*arguments)


if __name__ == "__main__":
    serve(sys.argv[1])
