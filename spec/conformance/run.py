"""Runs the conformance cases against an adapter, and prints a table of the results."""

import argparse
import re
import sys
import tempfile
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

from adapter import Adapter, Mismatch, Unimplemented
from cases import KIT, Case, all_cases


def requirements() -> list[str]:
    pages = sorted(KIT.parent.glob("*.md"))
    return [name for page in pages for name in re.findall(r"^\*\*([A-Z]+-\d+)\*\*", page.read_text("utf-8"), re.M)]


def outcome(case: Case, adapter: Adapter) -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        try:
            case.check(adapter, Path(folder) / "lake")
        except Unimplemented:
            return "skip", ""
        except Mismatch as mismatch:
            return "FAIL", f"\n      {mismatch}"
    return "pass", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="*", metavar="PATTERN", help="the cases to run, such as 'damage/*'")
    parser.add_argument("--requirements", action="store_true", help="list the cases of each requirement, and run none")
    parser.add_argument("adapter", nargs="*", help="the adapter's command, after --")
    arguments = parser.parse_args()
    cases, known = [case for case in all_cases() if fnmatch(case.name, arguments.only)], requirements()
    if unknown := {name for case in cases for name in case.requirements}.difference(known):
        parser.error(f"the specification has no {', '.join(sorted(unknown))}")
    if arguments.requirements:
        for name in known:
            print(f"{name:14}{' '.join(case.name for case in cases if name in case.requirements) or '-'}")
        return 0
    if not arguments.adapter or not cases:
        parser.error("name an adapter" if cases else f"no case matches {arguments.only}")
    counts, width = Counter[str](), max(len(case.name) for case in cases)
    for case in cases:
        result, detail = outcome(case, Adapter(arguments.adapter))
        counts[result] += 1
        print(f"{result}  {case.name:{width}}  {' '.join(case.requirements)}{detail}", flush=True)
    print(f"{counts['pass']} passed, {counts['FAIL']} failed, {counts['skip']} skipped")
    return 1 if counts["FAIL"] else 0


if __name__ == "__main__":
    sys.exit(main())
