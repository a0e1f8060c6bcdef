"""delta-rs, fed by pyarrow's streaming reader, writing zstd Parquet."""

from pathlib import Path

import deltalake
import pyarrow.dataset

from . import Engine


class Adapter(Engine):
    def version(self) -> str:
        return str(deltalake.__version__)

    def load(self, source: Path, folder: Path) -> None:
        rows = pyarrow.dataset.dataset(source).scanner().to_reader()
        deltalake.write_deltalake(folder, rows, writer_properties=deltalake.WriterProperties(compression="ZSTD"))
