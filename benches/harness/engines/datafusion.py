"""DataFusion on Parquet files: the faster of a run with filter pushdown and one without."""

from pathlib import Path

import datafusion

from . import Engine, Rows, Tables, arrow, timed


class Adapter(Engine):
    def version(self) -> str:
        return str(datafusion.__version__)

    def prepare_queries(self, tables: Tables) -> None:
        self.contexts = []
        for pushes in ["true", "false"]:
            config = datafusion.SessionConfig().with_target_partitions(self.setup.threads)
            config = config.set("datafusion.execution.parquet.pushdown_filters", pushes)
            self.contexts.append(
                datafusion.SessionContext(config.set("datafusion.sql_parser.parse_float_as_decimal", "true"))
            )
            for table, files in tables.items():
                folder = self.setup.scratch / pushes / table
                folder.mkdir(parents=True)
                for file in files:
                    (folder / Path(file).name).hardlink_to(file)
                self.contexts[-1].register_parquet(table, folder)

    def query(self, name: str, sql: str) -> tuple[float, Rows]:
        def run(context: datafusion.SessionContext) -> tuple[float, Rows]:
            seconds, table = timed(lambda: context.sql(sql).to_arrow_table())
            return seconds, arrow.rows(table)

        return min(map(run, self.contexts), key=lambda result: result[0])
