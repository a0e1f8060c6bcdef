"""The clients and tools of PostgreSQL."""

import json
import os
import shutil
import subprocess
import threading
from pathlib import Path

import psycopg
import psycopg2
import pytest
import sqlalchemy as sa
from servers import ENDLESS, eventually
from sqlalchemy import orm

HERE = Path(__file__).parent
HIDDEN = "CREATE SCHEMA vault; CREATE TABLE vault.salaries (wage INT); CREATE TABLE hidden_plans (plot INT)"


def run(*command, **options):
    done = subprocess.run(command, text=True, capture_output=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_psql_describes_just_what_its_user_may_see(server):
    server.sql(f"{HIDDEN}; CREATE VIEW paid AS FROM orders WHERE state = 'paid'; GRANT SELECT ON paid TO USER bob")
    server.sql("GRANT SELECT ON orders TO USER bob")
    commands = r"\d,\d+,\dt+,\dt *.*,\dv,\dm,\di,\dn+,\l,\du,\df,\dx,\dT,\dp,"
    commands += r"\d+ orders,\d paid,\d+ paid,\d orders_pkey,\conninfo"
    arguments = [f"-c{command}" for command in commands.split(",")]
    done = subprocess.run(["psql", "-X", server.dsn("bob"), *arguments], text=True, capture_output=True)
    assert "ERROR" not in done.stderr, done.stderr
    assert "how far it is" in done.stdout and "paid" in done.stdout
    assert not any(word in done.stdout for word in ["vault", "salaries", "hidden_plans"])


@pytest.mark.parametrize("tool", ["metabase", "grafana", "dbeaver"])
def test_the_opening_queries_of_a_tool_list_just_the_permitted_tables(server, tool):
    server.sql(f"{HIDDEN}; GRANT SELECT ON orders TO USER bob")
    with psycopg.connect(server.documented("tools", "text").replace("ann", "bob"), autocommit=True) as connection:
        for statement in (HERE / f"replayed/{tool}.sql").read_text().split(";\n")[:-1]:
            cursor = connection.execute(statement)
            rows = str(cursor.fetchall()) if cursor.description else ""
            assert not any(word in rows for word in ["vault", "salaries", "hidden_plans", "wage", "plot"]), statement
            for line in statement.splitlines():
                assert not line.startswith("-- gives ") or line.removeprefix("-- gives ") in rows, (statement, rows)


def test_a_statement_can_be_cancelled_or_timed_out(server):
    with server.connect() as connection:
        threading.Thread(target=lambda: (eventually(lambda: server.jobs("RUNNING")), connection.cancel_safe())).start()
        with pytest.raises(psycopg.errors.QueryCanceled, match="client"):
            connection.execute(ENDLESS)
        connection.execute("SET statement_timeout = '200ms'")
        with pytest.raises(psycopg.errors.QueryCanceled, match="statement_timeout"):
            connection.execute(ENDLESS)
        connection.execute("RESET statement_timeout")
        assert connection.execute("SELECT 1").fetchone() == (1,)


def test_a_conflict_is_a_serialization_failure(server):
    with server.connect(autocommit=False) as first, server.connect() as second:
        first.execute("UPDATE orders SET amount = amount + 1 WHERE id = 1")
        second.execute("UPDATE orders SET amount = amount + 2 WHERE id = 1")
        with pytest.raises(psycopg.errors.SerializationFailure):
            first.commit()
        assert str(first.execute("SELECT amount FROM orders WHERE id = 1").fetchone()[0]) == "14.50"


def test_a_copy_with_a_bad_row_or_without_its_end_loads_nothing(server):
    with server.connect() as connection:
        bad_row = pytest.raises(psycopg.errors.InvalidTextRepresentation, match="rows 1 to 2: column id.*seven")
        with bad_row, connection.cursor().copy("COPY orders (id) FROM STDIN") as sink:
            sink.write("7\nseven\n")
        stray_return = pytest.raises(psycopg.Error, match="carriage return")
        with stray_return, connection.cursor().copy("COPY orders (id) FROM STDIN") as sink:
            sink.write("7\r8\n9\n")
        with pytest.raises(KeyError), connection.cursor().copy("COPY orders (id) FROM STDIN") as sink:
            sink.write("7\n")
            raise KeyError
        assert connection.execute("SELECT count(*) FROM orders").fetchone() == (2,)


def test_psycopg2_with_its_quoting_and_its_named_cursors(server):
    with psycopg2.connect(server.dsn()) as connection:
        values = ("it's \\ 100%", b"\x00\xff", [1, 2], None, -1.5)
        cursor = connection.cursor()
        cursor.execute("SELECT %s, %s, %s, %s, %s", values)
        assert tuple(bytes(value) if isinstance(value, memoryview) else value for value in cursor.fetchone()) == values
        named = connection.cursor("named")
        named.itersize = 2
        named.execute("SELECT * FROM range(3) ORDER BY 1")
        assert list(named) == [(0,), (1,), (2,)]


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_sqlalchemy_creates_reflects_and_maps_tables(server, driver):
    class Base(orm.DeclarativeBase):
        pass

    class Person(Base):
        __tablename__ = "people"
        id = orm.mapped_column(sa.Integer, primary_key=True)
        name = orm.mapped_column(sa.String(20), nullable=False, comment="in full")
        height = orm.mapped_column(sa.Float)
        born = orm.mapped_column(sa.DateTime(timezone=True))

    engine = sa.create_engine(server.dsn().replace("postgresql", f"postgresql+{driver}"))
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add_all([Person(name="Ann", height=1.1), Person(name="Bob")])
        session.commit()
        session.scalars(sa.select(Person).where(Person.name == "Bob")).one().height = 1.7
        with session.begin_nested() as nested:
            session.add(Person(name="Cy"))
            session.flush()
            nested.rollback()
        session.commit()
        assert session.execute(sa.select(Person.name, Person.height).order_by(Person.id)).all() == [
            ("Ann", 1.1),
            ("Bob", 1.7),
        ]
    inspector = sa.inspect(engine)
    assert sorted(inspector.get_table_names()) == ["orders", "people"]
    columns = [
        (own["name"], str(own["type"]), own["nullable"], own["comment"]) for own in inspector.get_columns("people")
    ]
    assert columns[:3] == [
        ("id", "BIGINT", False, None),
        ("name", "VARCHAR(20)", False, "in full"),
        ("height", "DOUBLE PRECISION", True, None),
    ]
    assert inspector.get_pk_constraint("people")["constrained_columns"] == ["id"]
    assert inspector.get_indexes("people") == inspector.get_foreign_keys("people") == inspector.get_view_names() == []
    Base.metadata.drop_all(engine)
    assert not sa.inspect(engine).has_table("people")


@pytest.mark.parametrize("page", ["jdbc", "flight"])
def test_jdbc(server, page):
    server.sql(HIDDEN)
    opened = "--add-opens=java.base/java.nio=ALL-UNNAMED"
    run(
        "java",
        opened,
        "-ea:Jdbc",
        "-cp",
        f"{os.environ['CLIENT_JARS']}/*",
        HERE / "java/Jdbc.java",
        server.documented(page, "text"),
    )
    assert server.sql("SELECT count(*) FROM measured") == [[12]]


def test_a_dbt_project(server, tmp_path):
    project = shutil.copytree(HERE / "dbt", tmp_path / "project")
    (project / "profiles.yml").write_text(server.documented("dbt", "yaml"))
    run("dbt", "build", cwd=project)
    server.sql("UPDATE orders SET state = 'paid', amount = 5 WHERE id = 2; INSERT INTO orders VALUES (3, 'open', 1)")
    run("dbt", "build", cwd=project)
    assert server.sql("SELECT * FROM analytics.totals ORDER BY 1") == [["Open", 1, "1.00"], ["Paid", 2, "17.50"]]
    for model in ["replaced_orders", "merged_orders"]:
        assert server.sql(f"SELECT id, state FROM analytics.{model} ORDER BY 1") == [
            [1, "paid"],
            [2, "paid"],
            [3, "open"],
        ]
    history = server.sql(
        "SELECT id, state, dbt_valid_to IS NULL FROM analytics.order_history ORDER BY id, dbt_valid_from"
    )
    assert history == [[1, "paid", True], [2, "open", False], [2, "paid", True], [3, "open", True]]
    run("dbt", "build", "--full-refresh", cwd=project)
    run("dbt", "docs", "generate", cwd=project)
    described = json.loads((project / "target/catalog.json").read_text())["nodes"]["model.shop.totals"]["columns"]
    assert described["label"]["comment"] == "The state's name"
    server.sql("INSERT INTO orders VALUES (4, 'lost', 1)")
    failed = subprocess.run(["dbt", "test"], cwd=project, text=True, capture_output=True)
    assert failed.returncode == 1 and "FAIL 1 relationships" in failed.stdout, failed.stdout


@pytest.mark.skipif("SUPERSET" not in os.environ, reason="tests/clients/run --superset installs it")
def test_superset(server, tmp_path):
    server.sql(f"{HIDDEN}; CREATE VIEW paid AS FROM orders WHERE state = 'paid'; GRANT SELECT ON paid TO USER ann")
    (tmp_path / "superset_config.py").write_text("SECRET_KEY = 'dummy' * 9\nWTF_CSRF_ENABLED = False\n")
    environment = os.environ | {
        "SUPERSET_HOME": str(tmp_path),
        "SUPERSET_CONFIG_PATH": str(tmp_path / "superset_config.py"),
    }
    superset, person = f"{os.environ['SUPERSET']}/superset", ["--firstname=a", "--lastname=a", "--email=a@example.com"]
    for command in [
        ["db", "upgrade"],
        ["fab", "create-admin", "--username=admin", "--password=dummy", *person],
        ["init"],
    ]:
        run(superset, *command, env=environment)
    run(
        f"{os.environ['SUPERSET']}/python",
        HERE / "in_superset.py",
        server.documented("superset", "text"),
        env=environment,
    )
