"""Real PostgreSQL, MySQL and MariaDB servers, which can be killed and started again."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess

import psycopg
import pymysql
from harness import SERVER_USER, SOURCES, eventually, free_port, server_folder, succeeds

USER, PASSWORD = "reader", "dummy p@ss"
NUMBERS = itertools.count()


def make_certificate(folder):
    """A certificate for 127.0.0.1, and the authority that has signed it."""
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    authority = ["-subj", "/CN=authority", "-keyout", "ca.key", "-out", "ca.pem"]
    own = ["-subj", "/CN=server", "-keyout", "server.key", "-out", "server.pem", "-CA", "ca.pem", "-CAkey", "ca.key"]
    own += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    for arguments in (authority, own):
        subprocess.run(request + arguments, cwd=folder, user=SERVER_USER, check=True, capture_output=True)


class Server:
    def __init__(self, folder):
        self.folder, self.port, self.environment = folder, free_port(), dict(os.environ)
        make_certificate(folder)

    def run(self, command, **options):
        settings = {"cwd": self.folder, "user": SERVER_USER, "env": self.environment, "start_new_session": True}
        with open(self.folder / "server.log", "a") as log:
            return subprocess.Popen(command, stdout=log, stderr=log, **settings, **options)

    def start(self):
        self.process = self.run(self.command)

        def is_ready():
            # The processes of a server that was killed may still hold its memory.
            if self.process.poll() is not None:
                self.process = self.run(self.command)
            return succeeds(lambda: self.connect().close())

        eventually(is_ready, 120)

    def kill(self):
        """PostgreSQL's own processes end when they find the first one gone."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    @classmethod
    @contextlib.contextmanager
    def started(cls, *arguments):
        with server_folder() as folder:
            server = cls(folder, *arguments)
            try:
                server.start()
                server.add_user()
                yield server
            finally:
                server.stop()


class Postgres(Server):
    scheme, errors = "postgresql", psycopg.Error

    def __init__(self, folder):
        super().__init__(folder)
        create = ["initdb", "data", "--username=postgres", "--auth=trust", "--no-sync", "--locale=C", "--encoding=UTF8"]
        assert self.run(create).wait() == 0
        rules = f"host all {USER} 127.0.0.1/32 scram-sha-256\nhost all postgres 127.0.0.1/32 trust\n"
        (folder / "data/pg_hba.conf").write_text(rules)
        # These defaults print values in ways that Lakebed must not depend on.
        settings = ["wal_level=logical", "timezone=Asia/Kolkata", "extra_float_digits=0", "bytea_output=escape"]
        settings += ["ssl=on", f"ssl_cert_file={folder}/server.pem", f"ssl_key_file={folder}/server.key"]
        settings += ["max_replication_slots=40", "max_wal_senders=40"]
        self.command = ["postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]
        self.command += [word for setting in settings for word in ("-c", setting)]

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def connect(self, database="postgres"):
        options = "-c timezone=UTC -c extra_float_digits=3"
        return psycopg.connect(
            f"postgresql://postgres@127.0.0.1:{self.port}/{database}", autocommit=True, options=options
        )

    def add_user(self):
        with self.connect() as connection:
            connection.execute(f"CREATE ROLE {USER} LOGIN REPLICATION PASSWORD '{PASSWORD}'")
            connection.execute(f"ALTER ROLE {USER} SET DateStyle = 'German'")

    def new_database(self):
        name = f"d{next(NUMBERS)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name} OWNER {USER}")
        return Database(self, name, "public", f"SET ROLE {USER}")


class Mysql(Server):
    scheme, errors = "mysql", pymysql.Error

    def __init__(self, folder, is_mariadb):
        super().__init__(folder)
        self.is_mariadb, data = is_mariadb, f"--datadir={folder}/data"
        if is_mariadb:
            home = SOURCES / "mariadb/usr"
            self.environment["LD_LIBRARY_PATH"] = ":".join(str(path) for path in (home / "lib").glob("*-linux-gnu"))
            program = [home / "sbin/mariadbd", "--no-defaults", f"--basedir={home}", data, "--innodb-log-file-size=16M"]
            scripts = ["mysql_system_tables.sql", "mysql_performance_tables.sql", "mysql_system_tables_data.sql"]
            script = "CREATE DATABASE mysql; USE mysql; SET @auth_root_socket = NULL;\n".replace("; ", ";\n")
            script += "".join((home / "share/mysql" / name).read_text() for name in scripts)
            (folder / "data").mkdir()
            if SERVER_USER:
                shutil.chown(folder / "data", SERVER_USER)
            create = self.run([*program, "--bootstrap"], stdin=subprocess.PIPE, text=True)
            create.communicate(script)
        else:
            program = [SOURCES / "mysql/bin/mysqld", "--no-defaults", data, "--mysqlx=OFF"]
            create = self.run([*program, "--initialize-insecure"])
            program += [f"--ssl-cert={folder}/server.pem", f"--ssl-key={folder}/server.key"]
        assert create.wait() == 0, (folder / "server.log").read_text()
        self.command = [*program, f"--port={self.port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket"]
        self.command += ["--log-bin=binlog", "--binlog-format=ROW", "--server-id=7", "--default-time-zone=+05:30"]
        self.command += ["--skip-name-resolve"] if is_mariadb else []

    def stop(self):
        self.kill()

    def connect(self, database=None):
        setup = "SET time_zone = '+00:00', sql_mode = ''"
        socket = f"{self.folder}/socket"
        return pymysql.connect(unix_socket=socket, user="root", database=database, autocommit=True, init_command=setup)

    def add_user(self):
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(f"CREATE USER {USER} IDENTIFIED BY '{PASSWORD}'")
            cursor.execute(f"GRANT SELECT, LOCK TABLES, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {USER}")

    def new_database(self):
        name = f"d{next(NUMBERS)}"
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        return Database(self, name, name, "DO 0")


class Database:
    def __init__(self, server, name, schema, greeting):
        self.server, self.name, self.schema, self.greeting = server, name, schema, greeting
        self.is_postgres = isinstance(server, Postgres)
        self.url = f"jdbc:{server.scheme}://127.0.0.1:{server.port}/{name}"

    @contextlib.contextmanager
    def cursor(self):
        with self.server.connect(self.name) as connection, connection.cursor() as cursor:
            cursor.execute(self.greeting)
            yield cursor

    def run(self, *statements):
        """The rows of the last statement."""
        with self.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []

    def catalog(self, name="x", parameters="", more=""):
        login = f"user = '{USER}', password = '{PASSWORD}'"
        return f"CREATE CATALOG {name} PROPERTIES (type = 'jdbc', jdbc_url = '{self.url}{parameters}', {login}{more})"

    def numbers(self, count):
        """A table `s` with the numbers `i` from 1 on."""
        if self.is_postgres:
            return f"generate_series(1, {count}) AS s (i)"
        digits = "(" + " UNION ALL ".join(f"SELECT {digit} AS d" for digit in range(10)) + ")"
        places = range(len(str(count - 1)))
        number = " + ".join(f"p{place}.d * {10**place}" for place in places)
        tables = ", ".join(f"{digits} AS p{place}" for place in places)
        return f"(SELECT * FROM (SELECT 1 + {number} AS i FROM {tables}) AS a WHERE i <= {count}) AS s"
