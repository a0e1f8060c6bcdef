"""Lakebed, DuckDB and PostgreSQL, which answer statements. A change is rolled back once its table is read."""

import contextlib
import os
import socket
import subprocess
import tempfile
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import psycopg
from tables import COLUMNS, LAYOUTS, definition

import lakebed


def plain(value):
    """A value in a form that does not depend on the type in which an engine gives it."""
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return f"{round(float(value), 6) + 0.0}"
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC).isoformat()
    return repr(value)


class Engine:
    def answer(self, sql, target):
        """The rows of a query, or of the target after a change, or else the error."""
        try:
            if target is None:
                rows = self.run(sql)
            else:
                self.run("BEGIN")
                try:
                    self.run(sql)
                    rows = self.run(f"SELECT * FROM {target}")
                finally:
                    self.run("ROLLBACK")
        except self.errors as error:
            return error
        return Counter(tuple(map(plain, row)) for row in rows)

    def load(self, zone, inserts):
        self.run(f"SET timezone = '{zone}'")
        for table in COLUMNS:
            self.run(f"DROP TABLE IF EXISTS {table}")
            self.run(definition(table) + self.layouts.get(table, ""))
        for insert in inserts:
            self.run(insert)


class Lakebed(Engine):
    errors = lakebed.Error
    layouts = LAYOUTS

    def load(self, zone, inserts):
        self.folder = tempfile.TemporaryDirectory()
        self.lake = lakebed.open(self.folder.name)
        for setting in ["threads = 2", "result_cache = false", "auto_compaction = false"]:
            self.run(f"SET {setting}")
        super().load(zone, inserts)
        self.run("OPTIMIZE a")

    def run(self, sql):
        table = self.lake.sql(sql).to_arrow()
        return zip(*(column.to_pylist() for column in table.columns), strict=True)

    def answer_without(self, rules, sql, target):
        self.run(f"SET disabled_optimizer_rules = '{rules}'")
        if target is None:
            return self.answer(sql, None)
        with contextlib.suppress(InterruptedError), self.lake.transaction():
            answer = self.answer(sql, None)
            if isinstance(answer, Counter):
                answer = self.answer(f"SELECT * FROM {target}", None)
            raise InterruptedError
        return answer


class DuckDB(Engine):
    errors = duckdb.Error
    layouts = {}

    def load(self, zone, inserts):
        self.zone, self.inserts = zone, inserts
        settings = {"threads": 1, "autoinstall_known_extensions": False, "default_null_order": "postgres"}
        self.connection = duckdb.connect(config=settings)
        super().load(zone, inserts)

    def run(self, sql):
        return self.connection.execute(sql).fetchall()

    def answer(self, sql, target):
        answer = super().answer(sql, target)
        if isinstance(answer, duckdb.InternalException | duckdb.FatalException):
            self.load(self.zone, self.inserts)
        return answer


class PostgreSQL(Engine):
    errors = psycopg.Error
    layouts = {}

    def __init__(self, connection):
        self.connection = connection

    def run(self, sql):
        cursor = self.connection.execute(sql.encode())
        return cursor.fetchall() if cursor.description else []


@contextlib.contextmanager
def postgresql():
    """A new server on loopback. It refuses to run as root."""
    user = "nobody" if os.geteuid() == 0 else None
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)

        def run(*command):
            subprocess.run(
                [*command, "-D", f"{folder}/data"], user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL
            )

        run(
            "initdb",
            "--username=tests",
            "--auth=trust",
            "--encoding=UTF8",
            "--locale-provider=builtin",
            "--builtin-locale=C.UTF-8",
            "--no-sync",
        )
        run("pg_ctl", "start", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c jit=off")
        try:
            with psycopg.connect(
                host="127.0.0.1", port=port, user="tests", dbname="postgres", autocommit=True
            ) as connection:
                yield PostgreSQL(connection)
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
