"""PyIceberg with a SQLite catalog."""

from pathlib import Path

import pyarrow.parquet
import pyiceberg
from pyiceberg.catalog.sql import SqlCatalog

from . import Engine


class Adapter(Engine):
    def version(self) -> str:
        return str(pyiceberg.__version__)

    def load(self, source: Path, folder: Path) -> None:
        catalog = SqlCatalog("bench", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
        catalog.create_namespace("bench")
        rows = pyarrow.parquet.read_table(source)
        catalog.create_table("bench.t", rows.schema).append(rows)
