"""Writes the tables and the queries of TPC-DS into a folder. It runs in an environment of its own."""

import sys
from importlib.resources import files
from pathlib import Path

import duckdb


def main(folder: Path, scale: float) -> None:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    extension = next(Path(str(files("duckdb_extension_tpcds"))).rglob("tpcds.duckdb_extension"))
    connection.execute(f"LOAD '{extension}'; SET enable_progress_bar = false; CALL dsdgen(sf = {scale})")
    for (table,) in connection.execute("SHOW TABLES").fetchall():
        connection.execute(f"COPY {table} TO '{folder / table}.parquet' (COMPRESSION zstd)")
    for number, text in connection.execute("FROM tpcds_queries()").fetchall():
        (folder / f"{number}.sql").write_text(text.strip().removesuffix(";"))


main(Path(sys.argv[1]), float(sys.argv[2]))
