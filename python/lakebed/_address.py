"""How another process finds the same lake."""

import functools
import os
import uuid
from dataclasses import dataclass, field

from . import _native
from ._errors import ExpiredError

# The name under which a session keeps the id that USE BRANCH has chosen.
BRANCH_CHOICE = "$branch"


@dataclass(frozen=True)
class Address:
    path: str
    threads: int
    memory_limit: str | None
    user: str | None
    storage_options: tuple[tuple[str, str], ...] = field(repr=False)
    # A lake may be deleted, and another made at its path. A worker must not take one for the other.
    opening: uuid.UUID = field(default_factory=uuid.uuid4)

    def open(self, create: bool = False) -> _native.Session:
        storage = dict(self.storage_options)
        return _native.Session(self.path, create, self.threads, self.memory_limit, self.user, storage)

    def table(self, name: list[str], version: int, branch: tuple[str, int] | None) -> _native.Table:
        """A worker takes many splits of one lake, and opens it once. `branch` is that of the table in the scan."""
        session = _opened(self, os.getpid(), branch[0] if branch else None)
        table = session.table(name, version)
        if table.branch != branch:
            raise ExpiredError("the branch of this scan has been merged since; scan the table again")
        return table


@functools.lru_cache(maxsize=4)
def _opened(address: Address, process: int, branch_id: str | None) -> _native.Session:
    session = address.open()
    if branch_id is not None:
        session.choose(BRANCH_CHOICE, [branch_id])
    return session
