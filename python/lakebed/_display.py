"""The first rows as a table, for terminals and notebooks."""

import html

import pyarrow as pa

SHOWN_ROWS = 20
_CELL_CHARACTERS = 60


def _cell(value: pa.Scalar) -> str:
    try:
        text = "NULL" if not value.is_valid else str(value.as_py())
    except (ValueError, OverflowError):  # Python has no years past 9999, and no nanoseconds.
        text = str(value.value)
    text = text.replace("\n", "\\n")
    return text if len(text) <= _CELL_CHARACTERS else text[: _CELL_CHARACTERS - 1] + "…"


def _grid(head: pa.Table) -> list[list[str]]:
    columns = [[_cell(value) for value in column[:SHOWN_ROWS]] for column in head.columns]
    return [head.column_names, *map(list, zip(*columns, strict=True))]


def _count(head: pa.Table, rows: int | None) -> str:
    if head.num_rows <= SHOWN_ROWS:
        return f"{head.num_rows} row{'' if head.num_rows == 1 else 's'}"
    return f"the first {SHOWN_ROWS} rows" if rows is None else f"the first {SHOWN_ROWS} of {rows:,} rows"


def as_text(head: pa.Table, rows: int | None) -> str:
    grid = _grid(head)
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    grid.insert(1, ["-" * width for width in widths])
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in grid]
    return "\n".join([*lines, f"({_count(head, rows)})"])


def as_html(head: pa.Table, rows: int | None) -> str:
    def line(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    names, *body = _grid(head)
    lines = "".join(line("td", row) for row in body)
    return f"<table><thead>{line('th', names)}</thead><tbody>{lines}</tbody></table><small>{_count(head, rows)}</small>"
