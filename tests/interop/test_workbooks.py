"""Workbooks that openpyxl wrote, Avro files that fastavro wrote, and amounts with signs."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

ORDERS = [
    ["Order ID", "zip", "price", "day", "seen", "opens", "paid"],
    [1, "007", 1700000000.123456, date(2024, 2, 29), datetime(2024, 1, 1, 10, 30), time(9, 15), True],
    [2, 'a,"b"\nc', None, date(1904, 1, 3), datetime(2024, 1, 2), time(0, 0), False],
]
EXPECTED = [
    [1, "007", Decimal("1700000000.123456"), "2024-02-29", "2024-01-01 10:30:00", "09:15:00", True],
    [2, 'a,"b"\nc', None, "1904-01-03", "2024-01-02 00:00:00", "00:00:00", False],
]


def values(rows):
    return [list(row.values()) for row in rows]


def save(path, sheets, epoch=CALENDAR_WINDOWS_1900):
    workbook = openpyxl.Workbook()
    workbook.epoch = epoch
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
@pytest.mark.parametrize("above", [[], [["Orders of 2024"], []]])
def test_a_sheet_gives_its_values(lake, tmp_path, epoch, above):
    path = save(tmp_path / "orders.xlsx", {"Orders": above + ORDERS}, epoch)
    rows = lake.rows(f"SELECT * FROM read_xlsx('{path}')")
    assert list(rows[0]) == ORDERS[0]
    assert values(rows) == EXPECTED


def test_options_pick_the_sheet_and_the_cells(lake, tmp_path):
    path = save(tmp_path / "book.xlsx", {"Notes": [["none"]], "Orders": ORDERS})
    assert lake.rows(f"FROM read_xlsx('{path}', sheet => 'orders', range => 'B1:C2')") == [
        {"zip": "007", "price": Decimal("1700000000.123456")}
    ]
    assert "its sheets are Notes, Orders" in lake.run("-c", f"FROM read_xlsx('{path}', sheet => 'Sales')").stderr


def test_copy_loads_a_workbook_or_names_the_cell(lake, tmp_path):
    good = save(tmp_path / "good.xlsx", {"S": [["Order ID", "price"], [1, 2.5]]})
    bad = save(tmp_path / "bad.xlsx", {"S": [["Order ID", "price"], [2, 1], [3, "soon"]]})
    lake.rows(f"CREATE TABLE t (order_id INT, price DECIMAL(5,2)); COPY INTO t FROM '{good}'")
    error = lake.run("-c", f"COPY INTO t FROM '{bad}'").stderr
    assert all(part in error for part in ["bad.xlsx", "3", "price", "soon"]), error
    assert values(lake.rows("FROM t")) == [[1, Decimal("2.50")]]


def test_a_formula_without_a_value_is_named(lake, tmp_path):
    path = save(tmp_path / "new.xlsx", {"S": [["a", "b"], [1, 2], ["=1+1", "=2+2"]]})
    assert "the formula in A3 has no saved value" in lake.run("-c", f"FROM '{path}'").stderr
    assert lake.rows(f"FROM read_xlsx('{path}', range => 'A1:B2')") == [{"a": 1, "b": 2}]


def test_a_number_that_no_date_has_stays_a_number(lake, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["day"])
    workbook.active.append([20240131])
    workbook.active["A2"].number_format = "yyyy-mm-dd"
    workbook.save(tmp_path / "days.xlsx")
    (tmp_path / "~$days.xlsx").write_text("the lock of an open workbook")
    assert lake.rows(f"FROM '{tmp_path}/*.xlsx'") == [{"day": 20240131}]


def test_an_avro_uuid_is_one(lake, tmp_path):
    key = "550e8400-e29b-41d4-a716-446655440000"
    schema = {
        "type": "record",
        "name": "r",
        "fields": [{"name": "id", "type": {"type": "string", "logicalType": "uuid"}}],
    }
    with (tmp_path / "keys.avro").open("wb") as file:
        fastavro.writer(file, schema, [{"id": key}])
    assert lake.rows(f"FROM '{tmp_path}/keys.avro' WHERE id = '{key}'") == [{"id": key}]


def test_a_file_that_is_no_workbook_is_named(lake, tmp_path):
    (tmp_path / "text.xlsx").write_text("id\n1\n")
    assert "text.xlsx: it is no workbook" in lake.run("-c", f"FROM '{tmp_path}/text.xlsx'").stderr


def save_avro(path, codec):
    fields = {
        "id": "long",
        "name": ["null", "string"],
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 8, "scale": 2},
        "seen": {"type": "long", "logicalType": "timestamp-micros"},
        "state": {"type": "enum", "name": "state", "symbols": ["open", "paid"]},
        "tags": {"type": "array", "items": "int"},
    }
    schema = {"type": "record", "name": "r", "fields": [{"name": name, "type": kind} for name, kind in fields.items()]}
    row = {"name": None, "price": Decimal("-1.50"), "seen": datetime(2024, 1, 1, tzinfo=UTC), "state": "paid"}
    with path.open("wb") as file:
        fastavro.writer(file, schema, [row | {"id": key, "tags": [key]} for key in range(3000)], codec)


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2"])
def test_an_avro_file_gives_its_values(lake, tmp_path, codec):
    save_avro(tmp_path / "rows.avro", codec)
    rows = lake.rows(f"FROM read_avro('{tmp_path}/rows.avro') ORDER BY id")
    assert values(rows) == [[key, None, Decimal("-1.50"), "2024-01-01 00:00:00", "paid", [key]] for key in range(3000)]


@pytest.mark.parametrize("lost", [1, 16, 500])
def test_an_avro_file_that_is_cut_short_is_refused(lake, tmp_path, lost):
    path = tmp_path / "rows.avro"
    save_avro(path, "null")
    path.write_bytes(path.read_bytes()[:-lost])
    done = lake.run("-c", f"SELECT count(*) FROM '{path}'")
    assert done.returncode == 1
    assert "rows.avro" in done.stderr


def test_amounts_with_signs_convert_only_when_asked(lake, tmp_path):
    path = tmp_path / "amounts.csv"
    path.write_text('price,share\n"$1,234.50",12.5%\n-$2.00,100%\n')
    assert values(lake.rows(f"FROM '{path}'")) == [["$1,234.50", "12.5%"], ["-$2.00", "100%"]]
    typed = lake.rows(f"FROM read_csv('{path}', types => 'price DECIMAL(8,2), share DECIMAL(4,3)')")
    assert values(typed) == [[Decimal("1234.50"), Decimal("0.125")], [Decimal("-2.00"), Decimal("1.000")]]
    assert "$1,234.50" in lake.run("-c", f"FROM read_csv('{path}', types => 'price INT')").stderr
