"""Corners of others' files, in which a value is easily changed."""

import json
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def refusal(lake, sql):
    done = lake.run(input=sql)
    assert done.returncode == 1, done.stdout
    return done.stderr


def test_int96_keeps_its_nanoseconds(lake, tmp_path):
    times = pa.array([1_700_000_000_123_456_789, -1, None], pa.timestamp("ns"))
    pq.write_table(pa.table({"t": times}), tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    lake.rows(f"COPY INTO '{tmp_path}/b.parquet' FROM (SELECT * FROM read_parquet('{tmp_path}/a.parquet'))")
    assert pq.read_table(tmp_path / "b.parquet")["t"].cast(pa.int64()).to_pylist() == times.cast(pa.int64()).to_pylist()


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("values", [["precious"], [["precious"]]])
@pytest.mark.parametrize("use_dictionary", [False, True])
def test_a_page_that_fails_its_checksum_is_not_believed(lake, tmp_path, version, values, use_dictionary):
    path = tmp_path / "a.parquet"
    options = {"compression": "none", "write_statistics": False, "use_dictionary": use_dictionary}
    pq.write_table(pa.table({"v": values}), path, write_page_checksum=True, data_page_version=version, **options)
    assert lake.rows(f"SELECT * FROM read_parquet('{path}')") == [{"v": values[0]}]
    path.write_bytes(path.read_bytes().replace(b"precious", b"previous"))
    said = refusal(lake, f"SELECT * FROM read_parquet('{path}')")
    assert "a.parquet" in said and "checksum" in said


def test_a_column_of_a_type_that_we_lack_fails_only_the_queries_that_read_it(lake, tmp_path):
    pq.write_table(pa.table({"wide": pa.array([1], pa.decimal256(60, 0)), "id": [7]}), tmp_path / "a.parquet")
    source = f"read_parquet('{tmp_path}/a.parquet')"
    assert lake.rows(f"SELECT id FROM {source}") == [{"id": 7}]
    assert "column wide" in refusal(lake, f"SELECT * FROM {source}")
    lake.rows(f"CREATE EXTERNAL TABLE x USING PARQUET LOCATION '{tmp_path}/a.parquet'")
    assert "UNSUPPORTED" in json.dumps(lake.rows("DESC x")[0])


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_duration_is_in_microseconds_whatever_its_unit(lake, tmp_path, unit):
    took = pa.array([timedelta(seconds=3)], pa.duration(unit))
    pq.write_table(pa.table({"took": took, "laps": pa.ListArray.from_arrays([0, 1], took)}), tmp_path / "a.parquet")
    assert lake.rows(f"SELECT * FROM read_parquet('{tmp_path}/a.parquet')") == [{"took": 3e6, "laps": [3e6]}]


def test_a_load_matches_the_fields_of_a_struct_by_name(lake, tmp_path):
    pq.write_table(pa.table({"p": [{"lon": 10, "lat": 59}]}), tmp_path / "a.parquet")
    lake.rows(f"CREATE TABLE t (p STRUCT<lat: INT, lon: INT>); COPY INTO t FROM '{tmp_path}/a.parquet'")
    assert lake.rows("SELECT p.lat, p.lon FROM t") == [{"lat": 59, "lon": 10}]
    pq.write_table(pa.table({"p": [{"east": 10, "north": 59}]}), tmp_path / "b.parquet")
    assert "east" in refusal(lake, f"COPY INTO t FROM '{tmp_path}/b.parquet'")


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Les élèves préfèrent la crème brûlée à Genève"),
        ("cp1252", "£5, £7, £9 and £11"),
        ("cp1254", "İstanbul, Eskişehir, Muğla"),
        ("cp1251", "Доставка заказа в Москву задерживается на неделю"),
        ("cp1250", "Zażółć gęślą jaźń, proszę o szybką dostawę do Łodzi"),
        ("shift_jis", "東京への配送は来週になりますのでご了承ください"),
        ("gbk", "订单已经发货，预计下周送达北京市朝阳区"),
    ],
)
def test_a_legacy_encoding_is_recognized(lake, tmp_path, encoding, text):
    (tmp_path / "a.csv").write_text(f'day,note\n2024-01-02,"{text}"\n', encoding=encoding)
    assert lake.rows(f"SELECT note FROM read_csv('{tmp_path}/a.csv')") == [{"note": text}]
