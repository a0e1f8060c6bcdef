"""Paimon's Rust core: a primary-key table with one bucket, written through its Arrow API and merged on read."""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import pyarrow
from pypaimon_rust.datafusion import PaimonCatalog, SQLContext

from . import TOTAL, Engine, Rows, arrow, as_text, time_each, timed

ORDERS = """o_orderkey BIGINT, o_custkey BIGINT, o_orderstatus STRING, o_totalprice DECIMAL(15,2), o_orderdate DATE,
    o_orderpriority STRING, o_clerk STRING, o_shippriority INT, o_comment STRING, PRIMARY KEY (o_orderkey)"""


class Adapter(Engine):
    def version(self) -> str:
        return version("pypaimon-rust")

    def _create(self, definition: str) -> None:
        self.context, options = SQLContext(), {"warehouse": str(self.setup.scratch)}
        self.context.register_catalog("paimon", options)
        self.context.sql("CREATE SCHEMA paimon.bench")
        self.context.set_current_database("bench")
        self.context.sql(f"CREATE TABLE paimon.bench.t {definition}")
        self.table = PaimonCatalog(options).get_table("bench.t")

    def _write(self, batches: Iterable[pyarrow.RecordBatch]) -> None:
        builder = self.table.new_batch_write_builder()
        writer = builder.new_write()
        for batch in batches:
            writer.write_arrow(batch)
        builder.new_commit().commit(writer.prepare_commit())

    def load_keyed(self, source: Path) -> None:
        self._create(f"({ORDERS}) WITH ('bucket' = '1')")
        self._write(arrow.read(source).to_batches(1 << 17))

    def upsert(self, batch: Path) -> float:
        batches = arrow.read(batch).to_batches()
        return timed(lambda: self._write(batches))[0]

    def total(self) -> tuple[float, Rows]:
        seconds, batches = timed(lambda: self.context.sql(TOTAL))
        return seconds, as_text([tuple(row.values()) for batch in batches for row in batch.to_pylist()])

    def commit_rows(self, count: int) -> tuple[list[float], int]:
        self._create("(id BIGINT, note STRING)")
        times = time_each(lambda number: self._write(arrow.one_row(number).to_batches()), count)
        return times, sum(batch.num_rows for batch in self.context.sql("SELECT id FROM t"))
