"""Lakebed, an embeddable lakehouse table format.

    lake = lakebed.open("my-lake")
    users = lake.create_table("users", {"id": [1, 2], "city": ["Oslo", "Lima"]}, primary_key="id")
    users.upsert({"id": [2], "city": ["Rome"]})
    users.scan(filter="id > 1").to_polars()
    lake.sql("SELECT count(*) FROM users WHERE city = $1", ["Rome"]).to_arrow()

Warnings go to the logger `lakebed`.
"""

from ._branch import Branch
from ._errors import (
    AlreadyExistsError,
    ConflictError,
    CorruptError,
    DuplicateKeyError,
    Error,
    ExpiredError,
    InvalidError,
    NotFoundError,
    OutcomeUnknownError,
    OutOfMemoryError,
    PermissionDeniedError,
    StorageError,
    UnsupportedError,
)
from ._lake import Lake, Statement, Transaction, open
from ._merge import Merger
from ._model import Model
from ._native import VERSION
from ._progress import show_progress
from ._rows import Result, Rows
from ._scan import Scan, Split
from ._table import Table
from .dbapi import connect

__version__: str = VERSION
del VERSION

__all__ = [
    "AlreadyExistsError",
    "Branch",
    "ConflictError",
    "CorruptError",
    "DuplicateKeyError",
    "Error",
    "ExpiredError",
    "InvalidError",
    "Lake",
    "Merger",
    "Model",
    "NotFoundError",
    "OutOfMemoryError",
    "OutcomeUnknownError",
    "PermissionDeniedError",
    "Result",
    "Rows",
    "Scan",
    "Split",
    "Statement",
    "StorageError",
    "Table",
    "Transaction",
    "UnsupportedError",
    "connect",
    "open",
    "show_progress",
]

# Tracebacks and `help` then show the names that users import.
for _name in __all__:
    globals()[_name].__module__ = __name__
