"""Clients that send too much, too slowly or to no purpose, on a port of the test's own."""

import asyncio
import contextlib
import json
import socket
import ssl

import pytest
import uvloop
from fastapi import Response
from kilonova.api import http_connections
from kilonova.api.http_server import open_listener, serve_http
from kilonova.api.identity import login_queue, routes
from kilonova.testing.certificates import make_certificates
from kilonova.testing.waiting import eventually

from tests.support.api import api_of, login_body
from tests.support.clouds import cloud_of

START = b"GET /compute HTTP/1.1\r\nHost: a\r\n"
LOGIN = b"POST /identity/v3/auth/tokens HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"


@pytest.fixture
async def api(tmp_path):
    async with cloud_of(tmp_path, only=[]) as cloud, api_of(cloud) as served:
        yield served


@contextlib.asynccontextmanager
async def clients_of(app, max_connections=100, tls=None):
    """Serve an application, and yield a function that connects to it and sends some bytes."""
    with open_listener("127.0.0.1", 0) as listener:
        address = listener.getsockname()
        async with serve_http(app, listener, max_connections=max_connections, tls=tls):
            with contextlib.ExitStack() as stack:

                async def send(data, **options):
                    reader, writer = await asyncio.open_connection(*address, **options)
                    stack.callback(writer.transport.abort)
                    writer.write(data)
                    return reader, writer

                yield send


async def status_of(connection):
    """Return the reply's status, or None if the server hangs up without one."""
    with contextlib.suppress(ConnectionResetError):
        return int(line.split()[1]) if (line := await connection[0].readline()) else None


def tls_contexts(folder):
    """Return a server's context, and that of a client which trusts it."""
    make_certificates(folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server.pem", folder / "server.key")
    return tls, ssl.create_default_context(cafile=folder / "ca.pem")


def login(name):
    body = json.dumps(login_body(name, "wrong")).encode()
    return LOGIN + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


async def test_headers_and_a_logins_body_are_bounded(api):
    room = http_connections.MAX_HEADER_BYTES - len(START + b"A: \r\n\r\n")
    async with clients_of(api.app) as send:
        for request, status in [
            (START + b"A: " + b"a" * room + b"\r\n\r\n", 200),
            (START + b"A: " + b"a" * (room + 1) + b"\r\n\r\n", 431),
            (START + b"A: a\r\n" * 11_000, 431),
            (b"GET /" + b"a" * 66_000, 431),
            (LOGIN + b"Transfer-Encoding: chunked\r\n\r\n0\r\nA: " + b"a" * 66_000, 431),
            (LOGIN + b"Content-Length: 200000\r\n\r\n" + b" " * 200_000, 413),
        ]:
            assert await status_of(await send(request)) == status, request[:60]


async def test_half_sent_request_is_ended_and_a_finished_one_is_not(api, monkeypatch):
    monkeypatch.setattr(http_connections, "REQUEST_SECONDS", 0.5)
    async with clients_of(api.app) as send:
        reader, writer = finished = await send(START + b"\r\n")
        assert await status_of(finished) == 200
        halves = [await send(data) for data in (b"", START, login("admin")[:-1])]
        assert [await status_of(each) for each in halves] == [408] * 3
        writer.write(START + b"\r\n" + START)
        rest = await reader.read()
        assert b"HTTP/1.1 200" in rest
        assert b"HTTP/1.1 408" in rest


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "tls"])
async def test_half_sent_requests_make_room_for_a_new_client(api, tmp_path, secure):
    tls, trust = tls_contexts(tmp_path) if secure else (None, None)
    async with clients_of(api.app, max_connections=5, tls=tls) as send:
        halves = [await send(b"\x16\x03" if secure else START) for _ in range(20)]
        assert await status_of(await send(START + b"\r\n", ssl=trust)) == 200
        assert [await status_of(each) for each in halves[:16]] == [None] * 16


@pytest.fixture
def checks(monkeypatch):
    """The names whose passwords are checked, in order. Checks wait for ``checks.go``."""

    class Checks(list):
        go = asyncio.Event()

    async def is_password(store, user, password):
        names.append(user.name)
        await names.go.wait()
        return False

    names = Checks()
    monkeypatch.setattr(routes, "is_password", is_password)
    return names


async def test_abandoned_logins_are_not_checked_and_users_take_turns(api, checks):
    async with clients_of(api.app) as send:
        waiting = [await send(login("admin")) for _ in range(10)]
        await eventually(lambda: len(checks) == login_queue.LOGINS_AT_ONCE)
        for reader, writer in [await send(login("bob")) for _ in range(30)]:
            writer.write_eof()
            await reader.read()
        waiting.append(await send(login("alice")))
        await eventually(lambda: "alice" in api.app.state.logins._by_user)
        checks.go.set()
        assert {await status_of(each) for each in waiting} == {401}
    assert "bob" not in checks
    assert checks.index("alice") <= 2 * login_queue.LOGINS_AT_ONCE


async def test_busy_server_refuses_a_login_and_a_connection_with_503(api, checks, monkeypatch):
    monkeypatch.setattr(login_queue, "WAIT_SECONDS", 0.05)
    async with clients_of(api.app, max_connections=2) as send:
        running = [await send(login("admin")) for _ in range(2)]
        await eventually(lambda: len(checks) == 2)
        assert await status_of(await send(b"")) == 503
        late = await api.anonymous.post("/identity/v3/auth/tokens", json=login_body("bob", "x"))
        assert late.status_code == 503
        checks.go.set()
        assert [await status_of(each) for each in running] == [401, 401]


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_tls_client_that_speaks_before_it_is_accepted_is_answered(tmp_path, monkeypatch, run):
    monkeypatch.setattr(http_connections, "REQUEST_SECONDS", 5)
    tls, trust = tls_contexts(tmp_path)

    def finish(client):
        client.settimeout(30)
        client.do_handshake()
        client.sendall(START + b"\r\n")
        return client.recv(12)

    async def ask():
        with open_listener("127.0.0.1", 0) as listener:
            async with serve_http(Response(), listener, max_connections=1, tls=tls):
                # Nothing is awaited here, so the hello is there when the server accepts.
                with trust.wrap_socket(
                    socket.create_connection(listener.getsockname()),
                    server_hostname="127.0.0.1",
                    do_handshake_on_connect=False,
                ) as client:
                    client.setblocking(False)
                    with pytest.raises(ssl.SSLWantReadError):
                        client.do_handshake()
                    return await asyncio.to_thread(finish, client)

    assert run(ask()) == b"HTTP/1.1 200"
