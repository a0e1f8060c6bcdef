"""Passwords, tokens, OIDC and TLS, in each protocol."""

import base64
import json
import os
import subprocess
import time
from urllib.parse import parse_qs, urlsplit

import psycopg
import pytest
import requests
import trustme
from adbc_driver_flightsql import dbapi as flight_sql
from oidc_provider_mock import run_server_in_thread
from servers import TOKEN, Server, eventually

import lakebed


def users_found(server, user, password):
    """Whom each protocol takes the client for, or None where it refuses them."""

    def by_flight():
        login = {"username": user, "password": password}
        with flight_sql.connect(server.flight_url, db_kwargs=login) as connection, connection.cursor() as cursor:
            return cursor.execute("SELECT current_user").fetchone()[0]

    def by_postgres():
        with psycopg.connect(server.dsn(), user=user, password=password) as connection:
            return connection.execute("SELECT current_user").fetchone()[0]

    def attempt(log_in):
        try:
            return log_in()
        except (psycopg.OperationalError, flight_sql.Error) as error:
            assert "permission denied" in str(error)
            return None

    answer = server.post("SELECT current_user", (user.encode(), password.encode()))
    assert answer.status_code in (200, 401), answer.text
    return {answer.json()["rows"][0][0] if answer.ok else None, attempt(by_postgres), attempt(by_flight)}


def test_passwords_and_tokens(server):
    server.sql("CREATE USER `zoë` PASSWORD 'pä:ss wörd'; CREATE USER keyless")
    [[token]] = server.sql("CREATE TOKEN laptop FOR USER bob")
    for user, password, found in [
        ("ANN", "secret", "ann"),
        ("zoë", "pä:ss wörd", "zoë"),
        ("token", token, "bob"),
        ("token", TOKEN, "lakebed"),
        ("ann", "Secret", None),
        ("nobody", "secret", None),
        ("keyless", "x", None),
        ("lakebed", TOKEN, None),
        ("token", token[:-1], None),
    ]:
        assert users_found(server, user, password) == {found}, user
    with server.connect("bob") as connection:
        server.sql("ALTER USER bob DISABLE")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            connection.execute("SELECT 1")
    assert users_found(server, "token", token) == {None}


def test_no_client_becomes_another_user_or_reaches_the_servers_files(server, tmp_path):
    (tmp_path / "private.csv").write_text("a\n1\n")
    for statement in [
        "SET SESSION AUTHORIZATION bob",
        "SET ROLE bob",
        "SELECT set_config('session_authorization', 'bob', false)",
    ]:
        with server.connect() as connection:
            with pytest.raises(psycopg.Error):
                connection.execute(statement)
            connection.execute("DISCARD ALL")
            assert connection.execute("SELECT current_user").fetchone() == ("ann",)
    for statement in [
        f"FROM '{tmp_path}/private.csv'",
        f"COPY orders TO '{tmp_path}/out.csv'",
        f"PUT '{tmp_path}/private.csv' TO USER VOLUME",
    ]:
        assert server.post(statement, ("token", TOKEN)).status_code == 403, statement


def test_failed_logins_are_slowed_and_audited(server):
    start = time.monotonic()
    assert users_found(server, "ann", "guess") == {None}
    assert time.monotonic() - start >= 0.25 + 0.5 + 1
    assert users_found(server, "my-password", "ann") == {None}
    query = "SELECT user_name, count(*) FROM system.access.audit WHERE event = 'failed login'"
    query += " AND detail LIKE '%127.0.0.1' GROUP BY 1 ORDER BY 1"
    eventually(lambda: server.sql(query) == [["ann", 3], [None, 3]])


def identity_token(issuer, subject, audience):
    """What the provider gives a person who logs in."""
    client = {"client_id": audience, "redirect_uri": "http://127.0.0.1/back"}
    asked = client | {"response_type": "code", "scope": "openid email"}
    redirect = requests.post(f"{issuer}/oauth2/authorize", params=asked, data={"sub": subject}, allow_redirects=False)
    code = parse_qs(urlsplit(redirect.headers["Location"]).query)["code"][0]
    grant = {"grant_type": "authorization_code", "code": code, "redirect_uri": client["redirect_uri"]}
    return requests.post(f"{issuer}/oauth2/token", data=grant, auth=(audience, "dummy")).json()["id_token"]


def test_oidc(lake):
    def part(claims):
        return base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")

    with run_server_in_thread() as provider, run_server_in_thread() as other:
        issuer, stranger = (f"http://127.0.0.1:{own.server_port}" for own in [provider, other])
        requests.put(f"{issuer}/users/unverified", json={"email": "ann@example.com", "email_verified": False})
        with Server(lake, "--oidc-issuer", issuer, "--oidc-audience", "lake") as server:
            server.sql("CREATE USER `ann@example.com`")
            right = identity_token(issuer, "ann@example.com", "lake")
            assert users_found(server, "token", right) == {"ann@example.com"}
            head, body, signature = right.split(".")
            claims = json.loads(base64.urlsafe_b64decode(body + "=="))
            for wrong in [
                identity_token(issuer, "ann@example.com", "another-app"),
                identity_token(issuer, "nobody@example.com", "lake"),
                identity_token(issuer, "lakebed", "lake"),
                identity_token(issuer, "unverified", "lake"),
                identity_token(stranger, "ann@example.com", "lake"),
                f"{head}.{part(claims | {'email': 'bob'})}.{signature}",
                f"{part({'alg': 'none'})}.{body}.",
            ]:
                assert server.post("SELECT 1", ("token", wrong)).status_code == 401


def test_tls(lake, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(root := tmp_path / "root.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "lake.crt")
    issued.private_key_pem.write_to_path(tmp_path / "lake.key")
    with Server(lake, "--tls-cert", "lake.crt", "--tls-key", "lake.key") as server:
        with server.connect(sslmode="verify-full", sslrootcert=root, channel_binding="require") as connection:
            assert connection.execute("SELECT count(*) FROM orders").fetchone() == (2,)
        assert server.request("POST", "sql", data="SELECT 1", verify=root).json()["rows"] == [[1]]
        login = {
            "username": "ann",
            "password": "secret",
            "adbc.flight.sql.client_option.tls_root_certs": root.read_text(),
        }
        with flight_sql.connect(server.flight_url, db_kwargs=login) as connection, connection.cursor() as cursor:
            assert cursor.execute("SELECT 1").fetchall() == [(1,)]
        with pytest.raises(lakebed.dbapi.OperationalError, match="certificate"):
            lakebed.connect(server.url, token=TOKEN)
        monkeypatch.setenv("SSL_CERT_FILE", str(root))
        with lakebed.connect(server.url, token=TOKEN) as connection:
            assert connection.execute("SELECT 1").fetchall() == [(1,)]


@pytest.mark.parametrize("flag", ["--listen", "--pg-listen", "--flight-listen"])
def test_an_address_beyond_loopback_is_refused_without_tls(lake, flag):
    addresses = {"--listen": "0"} | {flag: "0.0.0.0:0"}
    command = [os.environ["LAKEBED"], "serve", lake, *(f"{name}={address}" for name, address in addresses.items())]
    done = subprocess.run(command, text=True, capture_output=True, timeout=60)
    assert done.returncode == 1 and "--behind-tls-proxy" in done.stderr
