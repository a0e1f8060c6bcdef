"""How another process finds the same lake."""

import functools
import os
import uuid
from dataclasses import dataclass, field

from . import _native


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

    def table(self, name: list[str], version: int) -> _native.Table:
        """A worker takes many splits of one lake, and opens it once."""
        return _opened(self, os.getpid()).table(name, version)


@functools.lru_cache(maxsize=4)
def _opened(address: Address, process: int) -> _native.Session:
    return address.open()
