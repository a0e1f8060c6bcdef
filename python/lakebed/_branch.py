"""Branches: a catalog or a schema that changes apart from the trunk until it is merged."""

from __future__ import annotations

from typing import Literal

from . import _inputs, _native
from ._address import Address
from ._errors import InvalidError
from ._inputs import Names
from ._lake import Choices, Lake
from ._rows import Result

_ON_CONFLICT = {"fail": "FAIL", "keep_main": "KEEP MAIN", "keep_branch": "KEEP BRANCH"}


class Branch(Lake):
    """The lake as one branch has it. All that a `Lake` does works on it. See `Lake.branch` and `Lake.create_branch`."""

    def __init__(self, name: str, address: Address, choices: Choices, session: _native.Session | None = None) -> None:
        super().__init__(address, False, choices, session)
        self._name = name

    @property
    def name(self) -> str:
        """What it is called."""
        return self._name

    def diff(self, table: Names | None = None) -> Result:
        """The objects that the branch has changed, or with `table` the changed rows of that table."""
        arguments = [self._name] if table is None else [self._name, _inputs.quoted(*_inputs.path(table))]
        return self.sql(f"FROM branch_diff({', '.join(map(_inputs.literal, arguments))})")

    def merge(self, *, on_conflict: Literal["fail", "keep_main", "keep_branch"] = "fail") -> Result:
        """Gives the trunk all its changes in one commit, or none. It then starts again from the trunk."""
        if on_conflict not in _ON_CONFLICT:
            raise InvalidError(f"on_conflict must be one of {', '.join(_ON_CONFLICT)}, not {on_conflict!r}")
        return self.sql(f"MERGE BRANCH {_inputs.quoted(self._name)} ON CONFLICT {_ON_CONFLICT[on_conflict]}")

    def drop(self) -> None:
        """Drops it with the changes that were not merged, and closes this handle."""
        self.sql(f"DROP BRANCH {_inputs.quoted(self._name)}")
        self.close()

    def __repr__(self) -> str:
        return f"<Branch {self._name} of {self.path}>"

    def __reduce__(self) -> tuple[object, ...]:
        return Branch, (self._name, self._address, self._choices)
