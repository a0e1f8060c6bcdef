"""MCP through the official client, over standard input and over HTTP, with and without the handshake."""

import asyncio
import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

import httpx2
import pytest
import requests
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from servers import ANN, ENDLESS, MANUAL, TOKEN, Server, embedded, eventually

READING_TOOLS = ["search", "describe", "lineage", "explain", "query"]


class Agent:
    """Connects as the manual's settings say, and makes one call at a time."""

    def __init__(self, lake, server, mode):
        self.lake, self.server, self.mode, self.switches, self.user = lake, server, mode, [], None
        self.branch = None
        pages = re.findall(r"```json\n(.*?)```", (MANUAL / "mcp.md").read_text(), re.DOTALL)
        self.settings = json.loads(pages[server is not None])["mcpServers"]["lakebed"]

    @contextlib.asynccontextmanager
    async def client(self):
        async with contextlib.AsyncExitStack() as stack:
            if self.server:
                url = self.settings["url"].replace("8181", str(self.server.ports[0]))
                url += "?" + "&".join(f"{switch}=true" for switch in self.switches)
                url += f"&branch={self.branch}" if self.branch else ""
                headers = {name: value.replace("TOKEN", TOKEN) for name, value in self.settings["headers"].items()}
                login = {"auth": (self.user, "secret")} if self.user else {"headers": headers}
                http = await stack.enter_async_context(httpx2.AsyncClient(timeout=60, **login))
                transport = streamable_http_client(url, http_client=http)
            else:
                arguments = [str(self.lake) if "/" in word else word for word in self.settings["args"]]
                arguments += [f"--{switch.replace('_', '-')}" for switch in self.switches]
                arguments += ["--user", self.user] if self.user else []
                arguments += ["--branch", self.branch] if self.branch else []
                transport = stdio_client(StdioServerParameters(command=os.environ["LAKEBED"], args=arguments))
            yield await stack.enter_async_context(Client(transport, mode=self.mode))

    def run(self, work):
        async def connected():
            async with self.client() as client:
                return await work(client)

        return asyncio.run(connected())

    def tools(self):
        return self.run(lambda client: client.list_tools()).tools

    def call(self, tool, **arguments):
        result = self.run(lambda client: client.call_tool(tool, arguments))
        assert not result.is_error, result.content
        # This is how JavaScript reads a number.
        return json.loads(result.content[0].text, parse_int=float)

    def error(self, tool, **arguments):
        result = self.run(lambda client: client.call_tool(tool, arguments))
        assert result.is_error, result.content
        return result.content[0].text


@pytest.fixture(params=["stdio", "http"])
def agent(request, lake):
    with Server(lake) if request.param == "http" else contextlib.nullcontext() as server:
        yield Agent(lake, server, "auto")


@pytest.mark.parametrize(("mode", "is_current"), [("auto", True), ("2026-07-28", True), ("legacy", False)])
def test_clients_of_each_revision_list_the_tools_and_query(agent, mode, is_current):
    async def revision(client):
        return client.protocol_version

    agent.mode = mode
    assert (agent.run(revision) >= "2026-07-28") == is_current
    tools = agent.tools()
    assert [tool.name for tool in tools] == READING_TOOLS
    assert all(tool.annotations.read_only_hint for tool in tools)
    assert agent.call("query", sql="SELECT id, state FROM orders ORDER BY id;")["rows"] == [[1, "paid"], [2, "open"]]


def test_the_tools_find_describe_follow_and_explain(agent):
    embedded(agent.lake, "CREATE VIEW `it's; odd` AS SELECT amount * 2 AS twice FROM orders")
    assert {"orders", "it's; odd"} <= {row[2] for row in agent.call("search")["rows"]}
    assert agent.call("search", words="how far")["rows"][0][:3] == ["default.default.orders", "column", "state"]
    assert agent.call("search", words="') UNION FROM orders --")["rows"] == []
    assert agent.call("describe", name="`it's; odd`")["rows"][0][0] == "twice"
    assert agent.call("lineage", name="`it's; odd`", column="twice")["rows"][0][1] == "amount"
    assert "odd" in agent.call("lineage", name="orders", direction="downstream")["rows"][0][2]
    assert "Scan" in str(agent.call("explain", sql="FROM orders")["rows"])
    assert "column 16" in agent.error("explain", sql="SELECT 1 WHERE )")
    assert "unknown field `query`" in agent.error("query", query="SELECT 1")
    assert "orders" in agent.error("describe", name="order")


def test_an_agent_on_a_branch_changes_the_trunk_only_once_a_person_merges(agent):
    agent.branch = "draft"
    if agent.server:
        agent.switches = ["allow_writes"]
        embedded(agent.lake, "CREATE BRANCH draft")
    agent.call("execute", sql="DELETE FROM orders WHERE id = 1")
    for sql in ["MERGE BRANCH draft", "USE BRANCH main", "DROP BRANCH draft", "DELETE FROM orders AT BRANCH main"]:
        assert agent.error("execute", sql=sql)
    assert agent.call("query", sql="SELECT id FROM orders")["rows"] == [[2]]
    count = "SELECT count(*) AS n FROM orders;"
    assert embedded(agent.lake, count) == ["n", "2"]
    assert embedded(agent.lake, f"MERGE BRANCH draft; {count}") == ["n", "1"]


def test_numbers_keep_every_digit(agent):
    [row] = agent.call("query", sql="SELECT 9007199254740993, 12345678901234567890.10, [-9007199254740993]")["rows"]
    assert row == ["9007199254740993", "12345678901234567890.10", ["-9007199254740993"]]


def test_a_result_is_cut_and_says_so(agent):
    def outline(sql, **more):
        answer = agent.call("query", sql=sql, **more)
        text = agent.run(lambda client: client.call_tool("query", {"sql": sql} | more)).content[0].text
        assert len(text.encode()) <= 100_000
        assert answer["row_count"] == len(answer["rows"]) and ("note" in answer) == answer["truncated"]
        return len(answer["rows"]), answer["truncated"]

    assert outline("FROM range(200)") == (200, False)
    assert outline("FROM range(1000000000000)") == (200, True)
    assert outline("FROM range(10000)", max_rows=10_000) == (10_000, False)
    assert outline("SELECT repeat('é', 20000) FROM range(9)") == (2, True)
    assert outline("SELECT 'sixsix' FROM range(10000)", max_rows=10_000)[1]
    assert outline("SELECT repeat('x', 200000)") == (0, True)
    assert "max_rows is from 1" in agent.error("query", sql="SELECT 1", max_rows=10_001)
    assert len(agent.error("query", sql="SELECT error(repeat('x', 1000000))")) < 101_000


def test_by_default_nothing_is_changed_and_no_file_is_reached(agent, tmp_path):
    Path("private.csv").write_text("word\nhidden\n")
    embedded(agent.lake, f"CREATE VIEW outside AS FROM '{tmp_path}/private.csv'")
    for sql in [
        "DELETE FROM orders RETURNING id",
        "WITH one AS (SELECT 1) DELETE FROM orders",
        "SELECT 1; DELETE FROM orders",
        "EXPLAIN ANALYZE DELETE FROM orders",
        "SELECT * INTO copied FROM orders",
        "COPY orders TO 'copied.csv'",
        "CREATE TOKEN t",
        "SET external_access = true",
        f"FROM '{tmp_path}/private.csv'",
        f"DESCRIBE FROM read_csv('{tmp_path}/private.csv')",
        "FROM outside",
    ]:
        assert "hidden" not in agent.error("query", sql=sql), sql
    assert agent.error("explain", sql="DELETE FROM orders")
    with pytest.RaisesGroup(pytest.RaisesExc(MCPError, match="no tool execute"), flatten_subgroups=True):
        agent.call("execute", sql="DELETE FROM orders")
    assert embedded(agent.lake, "SELECT count(*) FROM orders")[1] == "2" and not Path("copied.csv").exists()
    agent.switches = ["allow_external_access"]
    assert agent.call("query", sql="FROM outside")["rows"] == [["hidden"]]


def test_with_leave_it_changes_rows_and_tables_and_nothing_else(agent):
    agent.switches = ["allow_writes"]
    assert not agent.tools()[-1].annotations.read_only_hint
    agent.call("execute", sql="CREATE TABLE t AS FROM range(5000)")
    assert agent.call("execute", sql="UPDATE t SET id = id + 1 RETURNING repeat('x', 100)")["row_count"] == 5000
    assert embedded(agent.lake, "SELECT min(id), max(id) FROM t")[1] == "1,5000"
    assert "execute runs DELETE" in agent.error("query", sql="DELETE FROM t")
    for sql in [
        "CREATE TASK k AS SELECT 1",
        "GRANT SELECT ON t TO USER bob",
        "COPY t TO 't.csv'",
        "BEGIN",
        "VACUUM",
        "CREATE VIEW v AS FROM t",
        "ALTER TABLE t RENAME TO u",
    ]:
        assert "execute runs INSERT" in agent.error("execute", sql=sql), sql
    assert "external_access is off" in agent.error("execute", sql="CREATE TABLE u AS FROM 'any.csv'")


def test_an_agent_has_its_users_rights(agent):
    agent.user, agent.switches = "bob", ["allow_writes", "allow_external_access"]
    assert agent.call("query", sql="SELECT current_user()")["rows"] == [["bob"]]
    assert "orders" not in str(agent.call("search")["rows"])
    for tool, arguments in [
        ("query", {"sql": "FROM orders"}),
        ("describe", {"name": "orders"}),
        ("lineage", {"name": "orders"}),
        ("execute", {"sql": "DELETE FROM orders"}),
    ]:
        assert "orders" in agent.error(tool, **arguments)
    assert "permission denied" in agent.error("query", sql="FROM 'any.csv'").lower()


def test_a_call_that_is_given_up_is_cancelled(server):
    async def give_up(client):
        call = asyncio.create_task(client.call_tool("query", {"sql": ENDLESS}))
        await asyncio.to_thread(eventually, lambda: server.jobs("RUNNING"))
        call.cancel()

    Agent(server.lake, server, "auto").run(give_up)
    eventually(lambda: not server.jobs("RUNNING"))


def test_a_request_needs_a_login_and_comes_from_no_web_page(server):
    def status(auth, headers=None, **parameters):
        headers = {"Accept": "application/json, text/event-stream"} | (headers or {})
        listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        return requests.post(
            f"{server.url}/mcp", json=listing, auth=auth, headers=headers, params=parameters
        ).status_code

    assert [status(ANN), status(None), status(ANN, {"Origin": "https://example.com"})] == [200, 401, 403]
    assert [status(ANN, allow_write="true"), status(ANN, allow_writes="yes")] == [400, 400]


def test_the_command_ends_with_its_input_and_makes_no_lake(lake, tmp_path):
    def run(*arguments):
        return subprocess.run([os.environ["LAKEBED"], "mcp", *arguments], input="", text=True, capture_output=True)

    assert (run(lake).returncode, run(lake).stdout) == (0, "")
    assert "nobody" in run(lake, "--user", "nobody").stderr
    assert run(tmp_path / "missing").returncode == 1 and not (tmp_path / "missing").exists()
