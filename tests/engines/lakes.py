"""A lake, through the command line."""

import csv
import os
import subprocess
from contextlib import contextmanager

# What `Lake.serve` gives the server, unless the lake's environment has a token.
TOKEN = "dummy-token"


class Lake:
    def __init__(self, path, **environment):
        self.path, self.environment = path, environment

    def command(self, verb, *arguments):
        return [os.environ["LAKEBED"], verb, str(self.path), *arguments]

    def start(self, verb, *arguments, **options):
        command, pipe = self.command(verb, *arguments), subprocess.PIPE
        streams = {"stdin": pipe, "stdout": pipe, "stderr": pipe}
        return subprocess.Popen(command, text=True, env=os.environ | self.environment, **streams, **options)

    def finish(self, verb, script=None, *arguments, **options):
        process = self.start(verb, *arguments, **options)
        output, said = process.communicate(script, timeout=600)
        return process.returncode, output, said

    def sql(self, script, **options):
        """The lines of all results, each with its header."""
        status, output, said = self.finish("sql", script, "--format", "csv", **options)
        assert status == 0, said
        return list(csv.reader(output.splitlines(keepends=True)))

    def rows(self, query, **options):
        return [" ".join(row) for row in self.sql(query, **options)[1:]]

    def error(self, script):
        status, _, said = self.finish("sql", script)
        assert status == 1, said
        return said

    def check(self):
        status, _, said = self.finish("check")
        assert status == 0, said

    def export(self, table):
        return self.rows(f"EXPORT TABLE {table} TO ICEBERG")[0]

    @contextmanager
    def serve(self):
        guarded = Lake(self.path, **{"LAKEBED_TOKEN": TOKEN} | self.environment)
        server = guarded.start("serve", "--listen", "127.0.0.1:0")
        try:
            line = server.stderr.readline()
            assert line.startswith("listening on "), line
            yield line.split()[-1]
        finally:
            server.kill()
            server.wait()

    @contextmanager
    def shell(self):
        """A function that runs a statement in one process that stays, and gives its one row or its message."""
        process = self.start("sql", "--format", "csv", "--timing")

        def run(statement):
            process.stdin.write(statement + ";\n")
            process.stdin.flush()
            said = ""
            while (line := process.stderr.readline()) and not line.startswith("time: "):
                said += line
            if not (line and statement.startswith("SELECT")):
                return said.strip()
            process.stdout.readline()
            return process.stdout.readline().strip()

        try:
            yield run
        finally:
            process.kill()
            process.communicate()
