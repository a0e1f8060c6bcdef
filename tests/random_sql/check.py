"""Holds Lakebed's answers to random statements against DuckDB's, against PostgreSQL's where those two disagree,
and against its own with optimizer rules switched off. It shrinks and prints each statement that fails."""

import argparse
import random
import sys
from collections import Counter

from engines import DuckDB, Lakebed, postgresql
from statements import Generator
from tables import ZONES, inserts
from tree import shrink

# Each seed gives new rows and this many statements.
STATEMENTS_PER_SEED = 100
RULES = [
    "inline_definitions",
    "simplify",
    "hoist_correlations",
    "ordered_correlations",
    "outer_joins",
    "push_filters",
    "empty_results",
    "push_limits",
    "distinct_aggregates",
    "join_order",
    "grouping_sets",
    "common_subexpressions",
    "prune_columns",
]
FAILURES = ["wrong", "wrong without some rules", "internal error"]
WORTH_A_LOOK = ["refused", "disputed by DuckDB alone"]


def has_rows(answer):
    return isinstance(answer, Counter)


class Judge:
    def __init__(self, postgres):
        self.ours, self.duckdb, self.postgres = Lakebed(), DuckDB(), postgres

    def load(self, zone, rows):
        for engine in [self.ours, self.duckdb, self.postgres]:
            engine.load(zone, rows)

    def verdict(self, sql, target, rules):
        """What to make of a statement, and the answers that say so."""
        answers = {
            f"Lakebed without {off or 'none'}": self.ours.answer_without(off, sql, target) for off in ["", "all", rules]
        }
        ours, *others = answers.values()
        if any(not has_rows(answer) and "internal error" in str(answer) for answer in answers.values()):
            return "internal error", answers
        if any(has_rows(other) and has_rows(ours) and other != ours for other in others):
            return "wrong without some rules", answers
        answers["DuckDB"] = duckdb = self.duckdb.answer(sql, target)
        if has_rows(ours) and ours == duckdb:
            return "same as DuckDB" if all(map(has_rows, others)) else "refused", answers
        answers["PostgreSQL"] = postgres = self.postgres.answer(sql, target)
        if not has_rows(ours):
            return "refused" if has_rows(duckdb) or has_rows(postgres) else "refused by all", answers
        if has_rows(postgres):
            return "same as PostgreSQL" if ours == postgres else "wrong", answers
        return "disputed by DuckDB alone" if has_rows(duckdb) else "answered by Lakebed alone", answers

    def report(self, statement, rules, verdict):
        def outcome(tree):
            found, answers = self.verdict(str(tree), statement.target, rules)
            return found, [
                str(answer)[:25] for name, answer in answers.items() if "Lakebed" in name and not has_rows(answer)
            ]

        original = outcome(statement.tree)
        tree = shrink(statement.tree, lambda tree: outcome(tree) == original)
        print(f"{verdict}: {tree}")
        for name, answer in self.verdict(str(tree), statement.target, rules)[1].items():
            shown = str(dict(sorted(answer.items())) if has_rows(answer) else answer)
            print(f"    {name}: {shown.splitlines()[0][:300]}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--statements", type=int, default=1000)
    parser.add_argument(
        "--reports", type=int, default=10, help="the most statements of each verdict to shrink and print"
    )
    arguments = parser.parse_args()
    counts = Counter()
    with postgresql() as postgres:
        judge = Judge(postgres)
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.statements // STATEMENTS_PER_SEED):
            draws = random.Random(seed)
            judge.load(draws.choice(ZONES), list(inserts(draws)))
            generator = Generator(draws)
            for _ in range(STATEMENTS_PER_SEED):
                statement = generator.statement()
                rules = ",".join(draws.sample(RULES, draws.randint(1, 4)))
                verdict, _ = judge.verdict(str(statement.tree), statement.target, rules)
                counts[verdict] += 1
                if verdict in FAILURES + WORTH_A_LOOK and counts[verdict] <= arguments.reports:
                    print(f"seed {seed}, ", end="")
                    judge.report(statement, rules, verdict)
    for verdict, count in counts.most_common():
        print(f"{count:8} {verdict}")
    sys.exit(
        any(counts[verdict] for verdict in FAILURES)
        or sum(counts[verdict] for verdict in WORTH_A_LOOK) * 100 >= counts.total()
    )


if __name__ == "__main__":
    main()
