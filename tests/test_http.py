"""HTTP on the wire: pipelining, cut and odd requests, limits and shutdown."""

import json
import re
import socket

import pytest

from tests.support.processes import Service
from tests.support.site import eventually


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("http")
    with Service(folder, "run", "api", data=folder, slots__feed__policy="deers") as service:
        yield service


def post(path, body, *headers):
    lines = [f"POST {path} HTTP/1.1", f"Content-Length: {len(body)}", *headers, "", body]
    return "\r\n".join(lines).encode()


def asking(user, *headers, slot="quiet"):
    return post("/v1/recommend", json.dumps({"slot": slot, "user": user}), *headers)


def exchange(api, *pieces):
    """All that comes back before the API closes the connection."""
    with socket.create_connection(("127.0.0.1", api.port), timeout=30) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces:
            connection.sendall(piece)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read().decode()


def statuses(answers):
    return [int(status) for status in re.findall(r"HTTP/1.1 (\d+)", answers)]


def test_pipelined_requests_are_answered_in_order_however_they_are_cut(api):
    stream = asking("a", slot="feed") + post("/nowhere", "{}") + asking("b") + b"\0"
    for pieces in [stream], [bytes([byte]) for byte in stream]:
        answers = exchange(api, *pieces)
        assert statuses(answers) == [200, 404, 200, 400]
        assert re.findall(r'"user":"(\w)"', answers) == ["a", "b"]


def test_a_client_that_reads_late_gets_every_answer(api):
    assert statuses(exchange(api, b"GET / HTTP/1.1\r\n\r\n" * 1_000)) == [200] * 1_000


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (asking("a", "Connection: Upgrade", "Upgrade: h2c") + asking("b"), [200, 200]),
        (asking("a", "Connection: close") + asking("b"), [200]),
        (asking("a", "Expect: 100-continue"), [100, 200]),
        (post("/nowhere", "{}", "Expect: 100-continue") + asking("b"), [404]),
        (asking("a")[:-1], []),
        (b"GET /healthz HTTP/1.0\r\n\r\n" * 2, [200]),
        (b"GET http://localhost/healthz?a HTTP/1.1\r\n\r\n", [200]),
        (b"GET / HTTP/1.1\r\nCookie: " + b"a" * 65_536, [431]),
    ],
    ids=["upgrade", "close", "expect", "expect in vain", "cut", "1.0", "whole URL", "long head"],
)
def test_the_corners_of_http(api, sent, expected):
    assert statuses(exchange(api, sent)) == expected


def test_head_gets_the_length_without_the_body(api):
    answer = exchange(api, b"HEAD /healthz HTTP/1.1\r\n\r\n")
    assert answer.endswith(f"content-length: {len(api.http.get('/healthz').content)}\r\n\r\n")


def test_a_chunked_body_is_read_up_to_the_limit(api):
    assert api.http.post("/v1/recommend", content=iter([b'{"user"', b':"u"}'])).status_code == 200
    assert api.http.post("/v1/events", content=iter([b" " * 2**20] * 17)).status_code == 413


def test_a_client_that_closes_after_each_request_hears_why_it_was_refused(api):
    assert statuses(exchange(api, post("/nowhere", " " * 2**23, "Connection: close"))) == [404]


def test_a_request_that_has_begun_is_answered_through_a_shutdown(embedded, tmp_path):
    with Service(tmp_path, "run", "api", **embedded) as api:
        with socket.create_connection(("127.0.0.1", api.port), timeout=30) as connection:
            request = asking("a", "Expect: 100-continue")
            connection.sendall(request[:-1])
            assert statuses(connection.recv(1_000).decode()) == [100]
            api.process.terminate()
            eventually(lambda: api.probe("/healthz") is None)
            connection.sendall(request[-1:])
            answer = connection.makefile("rb").read().decode()
        assert (statuses(answer), "connection: close" in answer) == ([200], True)
        assert api.process.wait(10) == 0


@pytest.mark.parametrize(
    "start",
    [
        b"Content-Length: 99999999\r\n\r\n",
        b"Content-Length: 99999999\r\nConnection: close\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n2000000\r\n" + b" " * (2**24 + 1),
    ],
    ids=["announced", "closing", "chunked"],
)
def test_a_body_past_the_limit_is_refused_before_it_is_all_sent(api, start):
    with socket.create_connection(("127.0.0.1", api.port), timeout=30) as connection:
        connection.sendall(b"POST /v1/events HTTP/1.1\r\n" + start)
        assert connection.recv(1_000).startswith(b"HTTP/1.1 413")
