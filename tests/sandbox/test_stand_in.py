"""The stand-in's side of a connection, with clients that do not keep to the rules."""

import gzip
import json
import random
import socket

import pytest

from drift_bot.core import limits
from drift_bot.core.addresses import Address
from drift_bot.dialects import Answer
from drift_bot.render.stand_in import StandIn
from drift_bot.sandbox.sockets import handling
from tests.render.fuzz import mutated

BODY = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "stream": True}


class Recorder(list):
    def answer(self, request, client):
        self.append(request.body)
        return Answer()


@pytest.fixture
def stand_in():
    server = StandIn()
    listener = socket.create_server(("127.0.0.1", 0))
    accept = server.listen_on(listener, lambda _: Address("llm.invalid", 80))

    def exchange(path, body, header=None):
        header = header or f"Content-Length: {len(body)}"
        with socket.create_connection(listener.getsockname(), timeout=60) as client:
            client.sendall(
                f"POST {path} HTTP/1.1\r\nHost: llm.invalid\r\n{header}\r\n\r\n".encode() + body
            )
            client.shutdown(socket.SHUT_WR)
            return int(client.makefile("rb").readline().split()[1])

    server.exchange = exchange
    with handling({listener: accept}):
        yield server
    server.close()


def test_a_chunked_and_compressed_body(stand_in):
    heard = Recorder()
    stand_in.play(heard.answer)
    data = gzip.compress(json.dumps(BODY).encode())
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (data[:9], data[9:], b""))
    header = "Transfer-Encoding: chunked\r\nContent-Encoding: gzip"
    assert stand_in.exchange("/v1/chat/completions", chunks, header) == 200
    assert heard == [BODY]


@pytest.mark.parametrize(
    "header",
    [
        "Content-Length: -1",
        "Content-Length: many",
        "Transfer-Encoding: chunked",
        "Content-Encoding: gzip\r\nContent-Length: 2",
    ],
)
def test_bad_framing_is_refused(stand_in, header):
    assert stand_in.exchange("/v1/messages", b"{}", header) == 400


@pytest.mark.parametrize("compressed", [False, True])
def test_a_body_past_the_limit_is_refused(stand_in, monkeypatch, compressed):
    monkeypatch.setattr(limits, "JSON_FILE_BYTES", 1000)
    data = gzip.compress(b" " * 5000) if compressed else b" " * 5000
    header = f"Content-Length: {len(data)}" + "\r\nContent-Encoding: gzip" * compressed
    assert stand_in.exchange("/v1/messages", data, header) == 413
    assert stand_in.overflowed


def test_every_mangled_request_gets_an_answer(stand_in):
    paths = [
        *("/messages", "/chat/completions", "/responses", "/m:generateContent", "/api/chat"),
        *("/model/m/invoke", "/model/m/converse-stream", "/language-model", "/interactions"),
    ]
    rng = random.Random(0)
    statuses = {stand_in.exchange(rng.choice(paths), mutated(rng, BODY)) for _ in range(200)}
    assert statuses == {200, 403}
