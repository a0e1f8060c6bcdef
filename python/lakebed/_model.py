"""Models: numbered versions of files, with metrics and aliases."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from . import _inputs
from ._rows import Result

if TYPE_CHECKING:
    from ._lake import Connection


def _pairs(keyword: str, pairs: Mapping[str, str | int | float] | None) -> str:
    listed = [f"{_inputs.literal(key)} = {_inputs.literal(value)}" for key, value in (pairs or {}).items()]
    return f"{keyword} ({', '.join(listed)})" if listed else ""


def _location(path: str | os.PathLike[str]) -> str:
    return _inputs.literal(os.path.expanduser(os.fsdecode(path)))


class Model:
    """A model in the catalog. See `Lake.model` and `Lake.create_model`."""

    def __init__(self, connection: Connection, path: list[str]) -> None:
        self._connection, self._quoted = connection, _inputs.quoted(*path)

    def add_version(
        self,
        path: str | os.PathLike[str],
        *,
        metrics: Mapping[str, float] | None = None,
        properties: Mapping[str, str | int | float] | None = None,
        trained_on: str | Iterable[str] | Mapping[str, int] = (),
        comment: str | None = None,
    ) -> int:
        """Copies a file or a whole folder into the lake as the next version, and returns its number.

        `trained_on` names tables as they are now, or maps each to the version that was read.
        """
        tables = []
        for name in [trained_on] if isinstance(trained_on, str) else trained_on:
            version = f" VERSION AS OF {trained_on[name]:d}" if isinstance(trained_on, Mapping) else ""
            tables.append(_inputs.quoted(*_inputs.path(name)) + version)
        clauses = [
            f"ALTER MODEL {self._quoted} ADD VERSION FROM {_location(path)}",
            _pairs("METRICS", {name: float(value) for name, value in (metrics or {}).items()}),
            _pairs("PROPERTIES", properties),
            f"TRAINED ON ({', '.join(tables)})" if tables else "",
            "" if comment is None else f"COMMENT {_inputs.literal(comment)}",
        ]
        with self._connection._atomically() as transaction:
            transaction.sql(" ".join(clauses))
            return int(transaction.sql(f"SHOW VERSIONS IN MODEL {self._quoted}").to_arrow()["version"][-1].as_py())

    def versions(self) -> Result:
        """A row for each version, the oldest first, with its aliases, metrics and properties."""
        return self._connection._current().sql(f"SHOW VERSIONS IN MODEL {self._quoted}")

    def set_alias(self, alias: str, version: int) -> None:
        """Makes `alias` name `version`, in place of any that it named before."""
        self._connection._current().sql(f"ALTER MODEL {self._quoted} SET ALIAS {_inputs.literal(alias)} = {version:d}")

    def get(self, folder: str | os.PathLike[str], version: int | str | None = None, *, overwrite: bool = False) -> None:
        """Copies the files of a version into `folder`. `version` is a number or an alias, and by default the newest."""
        named = "" if version is None else f"VERSION {_inputs.literal(version)}"
        self._connection._current().sql(
            f"GET MODEL {self._quoted} {named} TO {_location(folder)} OVERWRITE = {bool(overwrite)}"
        )

    def __repr__(self) -> str:
        return f"<Model {self._quoted}>"
