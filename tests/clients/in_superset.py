"""Uses the database at the given URI through Superset's own API, as its pages do. It runs in Superset's Python."""

import sys

from superset.app import create_app

client = create_app().test_client()
login = {"username": "admin", "password": "dummy", "provider": "db"}
headers = {"Authorization": "Bearer " + client.post("/api/v1/security/login", json=login).json["access_token"]}


def ask(path, body=None):
    answer = client.open(f"/api/v1/{path}", method="GET" if body is None else "POST", json=body, headers=headers)
    assert answer.status_code < 300, (path, answer.text)
    return answer.json


database = {"database_name": "lake", "sqlalchemy_uri": sys.argv[1]}
ask("database/test_connection/", database)
number = ask("database/", database | {"expose_in_sqllab": True})["id"]
assert "default" in ask(f"database/{number}/schemas/")["result"]
tables = {
    table["value"]: table["type"] for table in ask(f"database/{number}/tables/?q=(schema_name:default)")["result"]
}
assert (tables["orders"], tables["paid"]) == ("table", "view"), tables
described = ask(f"database/{number}/table_metadata/?name=orders&schema=default")
assert [column["name"] for column in described["columns"]] == ["id", "state", "amount"], described

query = {"database_id": number, "schema": "default", "sql": "SELECT id, state FROM orders ORDER BY id", "queryLimit": 1}
assert ask("sqllab/execute/", query)["data"] == [{"id": 1, "state": "paid"}]

dataset = ask("dataset/", {"database": number, "schema": "default", "table_name": "orders"})["id"]
chart = {"datasource": {"id": dataset, "type": "table"}, "queries": [{"columns": ["state"], "metrics": ["count"]}]}
rows = ask("chart/data", chart)["result"][0]["data"]
assert sorted((row["state"], row["count"]) for row in rows) == [("open", 1), ("paid", 1)], rows
