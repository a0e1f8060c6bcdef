"""The three kinds of case: golden lakes, damaged lakes and scripts."""

import hashlib
import json
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from adapter import Adapter, Json, Mismatch, expect, in_order, normal

KIT = Path(__file__).resolve().parent
SECOND_READER = Adapter([sys.executable, str(KIT / "reader")])
SCHEMA = "default.default."
HIDDEN_MEMBERS = ("error", "as", "then", "changes")


@dataclass(frozen=True)
class Case:
    name: str
    requirements: list[str]
    check: Callable[[Adapter, Path], None]


def load(path: Path) -> Json:
    return json.loads(path.read_text("utf-8"))


def unpack(name: str, lake: Path) -> Json:
    """Puts a golden lake in place, and returns its case."""
    case, archive = load(KIT / "golden" / f"{name}.json"), KIT / "golden" / f"{name}.zip"
    expect(f"the SHA-256 of {archive.name}", hashlib.sha256(archive.read_bytes()).hexdigest(), case["sha256"])
    with zipfile.ZipFile(archive) as files:
        files.extractall(lake)
    return case


def versions(case: Json) -> Iterator[Json]:
    """What `read` gives at each version. The case lists the tables that changed, and null for one that went."""
    tables: Json = {}
    for version, changed in enumerate(case["versions"]):
        if changed == "expired":
            yield {"error": "expired"}
        else:
            tables = {name: table for name, table in (tables | changed).items() if table is not None}
            yield {"version": version, "tables": tables}


def check_versions(name: str, adapter: Adapter, lake: Path) -> None:
    answers = list(versions(unpack(name, lake)))
    adapter.expect(answers[-1], "read", lake)
    for version, answer in enumerate([*answers, {"error": "not_found"}]):
        adapter.expect(answer, "read", lake, version)


def check_questions(name: str, command: str, adapter: Adapter, lake: Path) -> None:
    for question in unpack(name, lake)[command]["questions"]:
        adapter.expect(question["answer"], command, lake, *question["arguments"])


def damage(lake: Path, change: Json) -> None:
    path = lake / change["path"]
    contents = bytearray(path.read_bytes())
    if "flip" in change:
        contents[change["flip"]] ^= 4
    if "cut" in change:
        del contents[change["cut"] :]
    if "replace" in change:
        # In a frame with no codec, whose length and checksum are then made right.
        old, new = (text.encode() for text in change["replace"])
        length = int.from_bytes(contents[8:12], "little") + len(new) - len(old)
        contents = contents[:-4].replace(old, new, 1)
        contents[8:12] = length.to_bytes(4, "little")
        contents += zlib.crc32(contents).to_bytes(4, "little")
    path.write_bytes(contents)
    if "delete" in change:
        path.unlink()


def check_damage(case: Json, adapter: Adapter, lake: Path) -> None:
    *_, right = versions(unpack(case["lake"], lake))
    for change in case["changes"]:
        damage(lake, change)
    answer = adapter.ask(case.get("command", "read"), lake)
    if "error" not in answer and (case.get("may_succeed") or "error" not in case):
        return expect("the answer despite the change", normal(answer), normal(right))
    expect(answer.get("message", "the error"), answer.get("error"), case.get("error"))
    if case.get("names", "") not in answer.get("message", ""):
        raise Mismatch(f"the message does not name {case['names']}: {answer.get('message')}")


def check_script(case: Json, adapter: Adapter, lake: Path) -> None:
    named: dict[str, int] = {}
    commits = [({"op": "create"}, 0)]
    with adapter.writer(lake) as send:
        for number, step in enumerate(case["steps"], 1):
            operation = {name: value for name, value in step.items() if name not in HIDDEN_MEMBERS}
            answer = send(operation | ({"version": named[step["version"]]} if "version" in step else {}))
            expect(f"the error of step {number} ({answer.get('message')})", answer.get("error"), step.get("error"))
            if "error" not in step and ("in" not in step or step["op"] == "commit"):
                expect(f"step {number} gives a version", isinstance(answer.get("version"), int), True)
                named[step.get("as", "")] = answer["version"]
                commits.append((step, answer["version"]))
    SECOND_READER.expect({}, "verify", lake)
    for (_, before), (step, version) in zip(commits, commits[1:], strict=False):
        check_commit(step, lake, before, version)


def check_commit(step: Json, lake: Path, before: int, version: int) -> None:
    state = SECOND_READER.ask("read", lake, version) if "then" in step else {}
    for name, expected in step.get("then", {}).items():
        table = state.get("tables", {}).get(SCHEMA + name, state)
        found = in_order([row[1:] for row in table["rows"]]) if "rows" in table else table.get("error")
        expect(f"{name} at version {version}", found, expected if expected == "expired" else in_order(expected))
    for name, expected in step.get("changes", {}).items():
        answer = SECOND_READER.ask("changes", lake, SCHEMA + name, before, version)
        found = in_order([[kind, *values] for kind, _, *values in answer["rows"]]) if "rows" in answer else answer
        expect(f"the changes of {name} at version {version}", found, in_order(expected))


def all_cases() -> Iterator[Case]:
    for path in sorted((KIT / "golden").glob("*.json")):
        case, name = load(path), path.stem
        yield Case(f"golden/{name}", case["requirements"], partial(check_versions, name))
        for command in filter(case.__contains__, ["changes", "lookup", "branches", "verify"]):
            check = partial(check_questions, name, command)
            yield Case(f"golden/{name}/{command}", case[command]["requirements"], check)
    for name, case in load(KIT / "damage.json").items():
        yield Case(f"damage/{name}", case["requirements"], partial(check_damage, case))
    for path in sorted((KIT / "scripts").glob("*.json")):
        case = load(path)
        yield Case(f"scripts/{path.stem}", case["requirements"], partial(check_script, case))
