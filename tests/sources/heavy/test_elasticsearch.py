"""Queries over Elasticsearch and OpenSearch."""

import datetime
import json
import os
import shutil
import subprocess
import urllib.request
from decimal import Decimal

import pytest
from harness import SERVER_USER, SOURCES, eventually, free_port, server_folder
from java import serving


def call(url, method="GET", body=None):
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    with urllib.request.urlopen(
        urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
    ) as reply:
        return json.load(reply)


@pytest.fixture(scope="module", params=["elasticsearch", "opensearch"])
def cluster(request):
    with server_folder() as folder:
        port, heap = free_port(), "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1"
        settings = ["discovery.type=single-node", "network.host=127.0.0.1", f"http.port={port}"]
        settings += ["cluster.routing.allocation.disk.threshold_enabled=false"]
        if request.param == "elasticsearch":
            subprocess.run(
                ["unzip", "-q", SOURCES / "elasticsearch-8.19.21.zip"], cwd=folder, user=SERVER_USER, check=True
            )
            [home], settings = folder.glob("elasticsearch-*"), [*settings, "xpack.security.enabled=false"]
            java = os.path.dirname(os.path.dirname(os.path.realpath(shutil.which("java"))))
            environment = {"ES_JAVA_HOME": java, "ES_JAVA_OPTS": heap}
        else:
            home = folder / "opensearch"
            subprocess.run(["cp", "-rL", SOURCES / "opensearch/libexec/opensearch", home], user=SERVER_USER, check=True)
            environment = {"OPENSEARCH_JAVA_HOME": str(SOURCES / "opensearch/lib/jvm"), "OPENSEARCH_JAVA_OPTS": heap}
        command, url = (
            [home / "bin" / request.param, *(f"-E{setting}" for setting in settings)],
            f"http://127.0.0.1:{port}",
        )
        options = {"user": SERVER_USER, "env": os.environ | environment}
        with serving(command, folder, lambda: call(f"{url}/_cluster/health?wait_for_status=yellow"), **options):
            yield url


@pytest.fixture
def index(cluster, lake):
    def create(name, properties, documents, mappings=None, **settings):
        body = {
            "mappings": {"properties": properties} | (mappings or {}),
            "settings": {"number_of_replicas": 0} | settings,
        }
        call(f"{cluster}/{name}", "PUT", body)
        lines = (
            f'{{"index": {{"_id": "{number}"}}}}\n{json.dumps(document)}\n' for number, document in enumerate(documents)
        )
        assert not call(f"{cluster}/{name}/_bulk?refresh=true", "POST", "".join(lines).encode())["errors"]

    lake.sql(
        f"CREATE CATALOG x PROPERTIES (type = 'es', hosts = 'http://127.0.0.1:{free_port()}, {cluster}')",
        "USE x.default_db",
    )
    return create


def test_mappings_become_columns(lake, index):
    kinds = {
        "b": "boolean",
        "f": "float",
        "g": "geo_point",
        "ip": "ip",
        "l": "long",
        "n": "date_nanos",
        "raw": "binary",
    }
    properties = {name: {"type": kind} for name, kind in (kinds | {"s": "text"}).items()}
    properties |= {
        "d": {"type": "date", "format": "dd/MM/yyyy||epoch_second"},
        "o": {"properties": {"a": {"type": "long"}}},
    }
    first = {"b": "true", "d": "29/02/2024", "f": 0.1, "g": "1,2", "ip": "::1", "l": 9007199254740993, "raw": "AP8="}
    first |= {"n": "2024-01-01T01:00:00.000001+01:00", "o": {"a": 9007199254740993}, "s": "é\n"}
    index("typed", properties, [first, {"d": 60, "l": ["5.7"], "o.a": 1, "s": 1.50, "f": []}])
    types = [
        "STRING",
        "BOOLEAN",
        "TIMESTAMPTZ",
        "DOUBLE",
        "UNSUPPORTED",
        "STRING",
        "BIGINT",
        "TIMESTAMPTZ_NS",
        "STRING",
        "BINARY",
        "STRING",
    ]
    assert list(lake.types("typed").values()) == types and "geo_point" in lake.error("FROM typed")

    def utc(*parts):
        return datetime.datetime(*parts, tzinfo=datetime.UTC)

    assert lake.rows("SELECT * EXCLUDE (g) REPLACE (n::TIMESTAMPTZ AS n) FROM typed ORDER BY _id") == [
        (
            "0",
            True,
            utc(2024, 2, 29),
            0.1,
            "::1",
            9007199254740993,
            utc(2024, 1, 1, 0, 0, 0, 1),
            '{"a":9007199254740993}',
            b"\0\xff",
            "é\n",
        ),
        ("1", None, utc(1970, 1, 1, 0, 1), None, None, 5, None, '{"a":1}', None, "1.5"),
    ]


def test_several_values_are_an_error_or_an_array(lake, index):
    index("lists", {"tags": {"type": "keyword"}}, [{"tags": ["a", None, ["b"]]}, {"tags": "c"}])
    assert "array_columns" in lake.error("FROM lists")
    lake.sql("ALTER CATALOG x SET PROPERTIES (array_columns = 'lists.tags')")
    assert lake.column("SELECT tags FROM lists ORDER BY _id") == [["a", None, "b"], ["c"]]
    index("marked", {"n": {"type": "long"}}, [{"n": [1, 2]}], {"_meta": {"doris": {"array_fields": ["n"]}}})
    assert lake.value("SELECT n FROM marked") == [1, 2]


def test_a_filter_gives_what_it_gives_on_a_copy_of_our_own(lake, index):
    properties = {"text": {"type": "text"}, "short": {"type": "keyword", "ignore_above": 3}, "date": {"type": "date"}}
    properties |= {
        "folded": {"type": "keyword", "normalizer": "lowercase"},
        "stored": {"type": "keyword", "index": False},
    }
    properties |= {"n": {"type": "integer"}, "filled": {"type": "integer", "null_value": 1}}
    texts, documents = ["a", "A", "a b", "long one", '"}'], [{"filled": None}]
    for number, text in enumerate(texts):
        documents.append(dict.fromkeys(["text", "short", "folded", "stored"], text))
        documents[-1] |= {"n": number, "filled": number, "date": f"2024-01-01T00:00:00.00{number}Z"}
    index("filtered", properties, documents)
    lake.sql("CREATE TABLE default.default.own AS FROM filtered")
    constants = dict.fromkeys(["text", "short", "folded", "stored", "_id"], [f"'{text}'" for text in [*texts, "1", ""]])
    constants |= dict.fromkeys(["n", "filled"], ["1", "2.5"]) | {
        "date": ["'2024-01-01 00:00:00.001'", "'2024-01-01 00:00:00.0015'"]
    }
    for column, values in constants.items():
        for condition in [
            f"{column} IS NULL",
            *(f"{column} {sign} {value}" for value in values for sign in ["=", "<>", "<", ">="]),
        ]:
            found, expected = (
                lake.column(f"SELECT _id FROM {table} WHERE {condition} ORDER BY 1")
                for table in ["filtered", "default.default.own"]
            )
            assert found == expected, condition
    assert '{"terms":{"short":["a"]}}' in lake.plan("FROM filtered WHERE short = 'a'")
    assert "match_all" in lake.plan("FROM filtered WHERE short = 'long one' AND text = 'a'")


def test_results_of_any_size_are_complete(lake, index, cluster):
    index("many", {"n": {"type": "long"}}, ({"n": n} for n in range(25_000)), number_of_shards=3)
    assert lake.rows("SELECT count(*), count(DISTINCT _id), sum(n) FROM many") == [
        (25_000, 25_000, Decimal(312_487_500))
    ]
    assert (
        len(lake.rows("FROM many LIMIT 10001")) == 10_001 and len(lake.rows("FROM many WHERE n % 2 = 0 LIMIT 3")) == 3
    )
    nodes = f"{cluster}/_nodes/stats/indices/search"
    eventually(
        lambda: all(node["indices"]["search"]["open_contexts"] == 0 for node in call(nodes)["nodes"].values()), 20
    )
    lake.sql(
        "USE default.default",
        "CREATE SYNC s FROM CATALOG x TABLES (many) INTO SCHEMA b MODE = INCREMENTAL (n)",
        "REFRESH SYNC s",
    )
    call(f"{cluster}/many/_doc/7?refresh=true", "PUT", {"n": 30_000})
    assert "2 rows of many copied" in lake.says("REFRESH SYNC s")


def test_an_alias_has_the_columns_of_all_its_indexes_and_needs_all_their_shards(lake, index, cluster):
    index("part-1", {"a": {"type": "long"}, "c": {"type": "long"}}, [{"a": 1}])
    index("part-2", {"b": {"type": "long"}, "c": {"type": "keyword"}}, [{"b": 2}], {"_source": {"excludes": ["b"]}})
    call(f"{cluster}/part-*/_alias/parts", "PUT")
    assert lake.types("parts") == {"_id": "STRING", "a": "BIGINT", "b": "UNSUPPORTED", "c": "UNSUPPORTED"}
    assert lake.column("SELECT a FROM parts ORDER BY a") == [1, None]
    unplaced = {"settings": {"index.routing.allocation.require._name": "no-node"}, "aliases": {"parts": {}}}
    call(f"{cluster}/part-3?wait_for_active_shards=0", "PUT", unplaced)
    assert "shard" in lake.error("SELECT a FROM parts")
    call(f"{cluster}/part-3", "DELETE")
