"""delta-rs, fed by pyarrow's streaming reader, writing zstd Parquet."""

from pathlib import Path

import deltalake
import pyarrow.dataset

from . import TOTAL, Engine, Rows, arrow, as_text, time_each, timed

ZSTD = deltalake.WriterProperties(compression="ZSTD")


class Adapter(Engine):
    def version(self) -> str:
        return str(deltalake.__version__)

    def load(self, source: Path, folder: Path) -> None:
        rows = pyarrow.dataset.dataset(source).scanner().to_reader()
        deltalake.write_deltalake(folder, rows, writer_properties=ZSTD)

    def load_keyed(self, source: Path) -> None:
        self.load(source, self.setup.scratch)
        self.table = deltalake.DeltaTable(self.setup.scratch)

    def upsert(self, batch: Path) -> float:
        rows = arrow.read(batch)

        def merge() -> object:
            merger = self.table.merge(rows, "s.o_orderkey = t.o_orderkey", "s", "t", writer_properties=ZSTD)
            return merger.when_matched_update_all().when_not_matched_insert_all().execute()

        return timed(merge)[0]

    def total(self) -> tuple[float, Rows]:
        engine = deltalake.QueryBuilder().register("t", self.table)
        seconds, result = timed(lambda: engine.execute(TOTAL).read_all())
        return seconds, as_text([tuple(row.values()) for row in pyarrow.table(result).to_pylist()])

    def commit_rows(self, count: int) -> tuple[list[float], int]:
        table = deltalake.DeltaTable.create(self.setup.scratch, arrow.one_row(0).schema)
        times = time_each(lambda number: deltalake.write_deltalake(table, arrow.one_row(number), mode="append"), count)
        return times, int(table.to_pyarrow_dataset().count_rows())

    def append_in_bucket(self, url: str, count: int) -> float:
        table = deltalake.DeltaTable.create(url, arrow.one_row(0).schema, mode="ignore")
        return sum(
            time_each(lambda number: deltalake.write_deltalake(table, arrow.one_row(number), mode="append"), count)
        )

    def open_in_bucket(self, url: str, count: int) -> float:
        seconds, table = timed(lambda: deltalake.DeltaTable(url))
        if table.version() != count:
            raise RuntimeError(f"the table has version {table.version()} after {count} commits")
        return seconds

    def load_in_pieces(self, source: Path, count: int) -> int:
        self.table = deltalake.DeltaTable.create(self.setup.scratch, arrow.plain_schema(source))
        for rows in arrow.pieces(source, count):
            deltalake.write_deltalake(self.table, rows, mode="append", writer_properties=ZSTD)
        return len(self.table.file_uris())

    def optimize(self) -> tuple[float, int]:
        return timed(lambda: self.table.optimize.compact(writer_properties=ZSTD))[0], len(self.table.file_uris())
