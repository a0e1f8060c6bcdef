"""Talks to an implementation, and compares what it says."""

import json
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = Any
TIMEOUT_SECONDS = 60


class Mismatch(Exception):
    """The implementation did something else than the case says."""


class Unimplemented(Exception):
    """The implementation lacks what the case needs."""


def expect(what: str, found: Json, expected: Json) -> None:
    if found != expected:
        raise Mismatch(f"{what}: expected {json.dumps(expected)[:600]}, got {json.dumps(found)[:600]}")


def in_order(rows: list[Json]) -> list[Json]:
    return sorted(rows, key=lambda row: json.dumps(row, sort_keys=True))


def normal(answer: Json) -> Json:
    """An answer with its rows in one order, and an error without its message."""
    if not isinstance(answer, dict):
        return answer
    if "error" in answer:
        return {"error": answer["error"]}
    return {name: in_order(value) if name == "rows" else normal(value) for name, value in answer.items()}


def parsed(what: str, output: bytes) -> Json:
    try:
        answer = json.loads(output)
    except ValueError:
        answer = None
    if not isinstance(answer, dict):
        raise Mismatch(f"{what}: the answer is no JSON object: {output[:300]!r}")
    if answer.get("error") == "unimplemented":
        raise Unimplemented
    return answer


@dataclass(frozen=True)
class Adapter:
    command: list[str]

    def ask(self, command: str, lake: Path, *arguments: Json) -> Json:
        texts = [argument if isinstance(argument, str) else json.dumps(argument) for argument in arguments]
        try:
            done = subprocess.run(
                [*self.command, command, lake, *texts], capture_output=True, timeout=TIMEOUT_SECONDS, check=True
            )
        except subprocess.CalledProcessError as error:
            raise Mismatch(f"{command} exits with {error.returncode}: {error.stderr[-300:]!r}") from None
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Mismatch(str(error)) from None
        return parsed(command, done.stdout)

    def expect(self, expected: Json, command: str, lake: Path, *arguments: Json) -> None:
        answer = self.ask(command, lake, *arguments)
        what = " ".join(str(part) for part in [command, *arguments, answer.get("message", "")]).strip()
        expect(what, normal(answer), normal(expected))

    @contextmanager
    def writer(self, lake: Path) -> Iterator[Callable[[Json], Json]]:
        """Gives a function that sends an operation and returns the answer."""
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen([*self.command, "write", lake], stdin=pipe, stdout=pipe, bufsize=0)
        except OSError as error:
            raise Mismatch(str(error)) from None

        def send(operation: Json) -> Json:
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError):
                process.stdin.write(json.dumps(operation).encode() + b"\n")
            return parsed(operation["op"], process.stdout.readline())

        limit = threading.Timer(TIMEOUT_SECONDS, process.kill)
        limit.start()
        try:
            with process:
                yield send
        finally:
            limit.cancel()
