"""Lance, with a B-tree index on the key."""

from pathlib import Path

import lance

from . import Engine, Rows, arrow, time_each, timed


class Adapter(Engine):
    def version(self) -> str:
        return str(lance.__version__)

    def load_keyed(self, source: Path) -> None:
        self.table = lance.write_dataset(arrow.read(source), self.setup.scratch / "t")
        self.table.create_scalar_index("o_orderkey", "BTREE")

    def upsert(self, batch: Path) -> float:
        rows = arrow.read(batch)
        merge = self.table.merge_insert("o_orderkey").when_matched_update_all().when_not_matched_insert_all()
        return timed(lambda: merge.execute(rows))[0]

    def total(self) -> tuple[float, Rows]:
        return timed(lambda: arrow.count_and_sum(self.table.to_table(["o_totalprice"])))

    def get(self, key: int) -> tuple[float, str]:
        seconds, row = timed(lambda: self.table.to_table(filter=f"o_orderkey = {key}"))
        return seconds, str(row["o_totalprice"][0].as_py())

    def commit_rows(self, count: int) -> tuple[list[float], int]:
        table = lance.write_dataset(arrow.one_row(0).slice(0, 0), self.setup.scratch / "t")
        return time_each(lambda number: table.insert(arrow.one_row(number)), count), int(table.count_rows())

    def load_in_pieces(self, source: Path, count: int) -> int:
        for rows in arrow.pieces(source, count):
            self.table = lance.write_dataset(rows, self.setup.scratch / "t", mode="append")
        return len(self.table.get_fragments())

    def optimize(self) -> tuple[float, int]:
        seconds, _ = timed(lambda: self.table.optimize.compact_files(num_threads=self.setup.threads))
        return seconds, len(self.table.get_fragments())
