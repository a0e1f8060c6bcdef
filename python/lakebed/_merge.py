"""MERGE, built clause by clause under the names of delta-rs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Self

from ._errors import InvalidError
from ._inputs import quoted


class Merger:
    """The clauses of a merge. Values and predicates are SQL. Of the clauses that fit a row, the first takes it."""

    def __init__(
        self,
        source_alias: str,
        target_alias: str,
        columns: Sequence[str],
        run: Callable[[str, list[str]], dict[str, int]],
    ) -> None:
        self._source_alias = source_alias
        self._target_alias = target_alias
        self._columns = columns
        self._run = run
        self._clauses: list[str] = []
        # The source's columns that go into the table's of the same names.
        self._copied: set[str] = set()

    def when_matched_update(self, updates: Mapping[str, str], predicate: str | None = None) -> Self:
        """Sets these columns in the rows that the source matches."""
        return self._add("MATCHED", predicate, f"UPDATE SET {assignments(self._bare(updates))}")

    def when_matched_update_all(self, predicate: str | None = None, except_cols: Sequence[str] = ()) -> Self:
        """Sets each column that the source has."""
        return self.when_matched_update(self._all(except_cols), predicate)

    def when_matched_delete(self, predicate: str | None = None) -> Self:
        """Deletes the rows that the source matches."""
        return self._add("MATCHED", predicate, "DELETE")

    def when_not_matched_insert(self, updates: Mapping[str, str], predicate: str | None = None) -> Self:
        """Inserts these values for each row of the source that matches none."""
        values = ", ".join(map(enclosed, updates.values()))
        return self._add(
            "NOT MATCHED", predicate, f"INSERT ({', '.join(map(quoted, self._bare(updates)))}) VALUES ({values})"
        )

    def when_not_matched_insert_all(self, predicate: str | None = None, except_cols: Sequence[str] = ()) -> Self:
        """Inserts each row of the source that matches none."""
        return self.when_not_matched_insert(self._all(except_cols), predicate)

    def when_not_matched_by_source_update(self, updates: Mapping[str, str], predicate: str | None = None) -> Self:
        """Sets these columns in the rows that the source does not match."""
        return self._add("NOT MATCHED BY SOURCE", predicate, f"UPDATE SET {assignments(self._bare(updates))}")

    def when_not_matched_by_source_delete(self, predicate: str | None = None) -> Self:
        """Deletes the rows that the source does not match."""
        return self._add("NOT MATCHED BY SOURCE", predicate, "DELETE")

    def execute(self) -> dict[str, int]:
        """Merges in one commit, and returns `num_target_rows_inserted`, `…_updated` and `…_deleted`."""
        if not self._clauses:
            raise InvalidError("a merge needs a clause, such as when_matched_update_all()")
        return self._run(" ".join(self._clauses), sorted(self._copied))

    def _all(self, left_out: Sequence[str]) -> dict[str, str]:
        if unknown := [name for name in left_out if name not in self._columns]:
            raise InvalidError(f"the source has no column {unknown[0]}")
        self._copied.update(name for name in self._columns if name not in left_out)
        return {name: quoted(self._source_alias, name) for name in self._columns if name not in left_out}

    def _bare(self, updates: Mapping[str, str]) -> dict[str, str]:
        """As in delta-rs, a column may be written with the target's alias, or in backticks."""
        names = (name.removeprefix(f"{self._target_alias}.") for name in updates)
        unquoted = (name[1:-1] if name[:1] == name[-1:] == "`" else name for name in names)
        return dict(zip(unquoted, updates.values(), strict=True))

    def _add(self, rows: str, predicate: str | None, action: str) -> Self:
        self._clauses.append(f"WHEN {rows}{'' if predicate is None else ' AND ' + enclosed(predicate)} THEN {action}")
        return self


def enclosed(expression: object) -> str:
    """A user's SQL expression in brackets, where a comment at its end hides nothing after it."""
    if not isinstance(expression, str):
        raise TypeError(f"expected a SQL expression such as 'price * 2', not {type(expression).__name__}")
    return f"({expression}\n)"


def assignments(updates: Mapping[str, str]) -> str:
    return ", ".join(f"{quoted(column)} = {enclosed(value)}" for column, value in updates.items())
