import gzip
import json
import random
import socket
import threading

import pytest

from drift_bot.core import limits
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.render.run import Run
from drift_bot.render.stand_in import StandIn
from tests.render.fuzz import mutated
from tests.render.trees import TOOL, render

REQUEST = {"system": "Be kind.", "tools": [TOOL], "model": "m"}
POST = """
import http.client, json, os
def post(path, body, **options):
    client = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
    client.request("POST", path, json.dumps(body) if isinstance(body, dict) else body, **options)
    return client.getresponse().read()
"""


def capture(root, script, **keys):
    keys.setdefault("requests", 1)
    return render(root, "capture", "python app.py", {"app.py": POST + script}, **keys)


def test_with_a_limit_of_one_the_first_request_with_tools_is_kept_and_never_answered(tmp_path):
    script = f"""
post("/v1/messages", {{"model": "router", "tools": []}})
post("/v1/messages/count_tokens", {REQUEST | {"model": "counted"}})
post("/v1/messages?beta=true", {REQUEST})
open("acted", "w")
"""
    request = capture(tmp_path, script).block().request
    assert (request.path, list(request.body.items())) == ("/v1/messages", list(REQUEST.items()))
    assert not (tmp_path / "checkout/acted").exists()


def test_a_chunked_and_compressed_body(tmp_path):
    data = gzip.compress(json.dumps(REQUEST).encode())
    script = (
        f"post('/messages', iter({[data[:9], data[9:]]}), headers={{'Content-Encoding': 'gzip'}})"
    )
    assert capture(tmp_path, script).block().request.body == REQUEST


def test_the_targets_own_base_url_loses_to_the_stand_in(tmp_path):
    script = f"assert os.environ['ANTHROPIC_API_KEY'] == 'mine'\npost('/messages', {REQUEST})"
    env = {"ANTHROPIC_BASE_URL": "not a URL", "ANTHROPIC_API_KEY": "mine"}
    assert capture(tmp_path, script, env=env).block().tools


def test_a_program_that_sends_no_tools_is_broken(tmp_path):
    with pytest.raises(Broken, match=r"code 0 before .* with tools .* without, to /v1/messages"):
        capture(tmp_path, "post('/v1/messages', {'model': 'm'})")


def test_a_program_that_waits_for_ever_is_undetermined(tmp_path):
    with pytest.raises(Undetermined, match=r"timed out .* before it sent a model request"):
        render(tmp_path, "capture", "sleep 60", timeout=0.3)


@pytest.mark.parametrize(
    "arguments",
    ["b' ' * 5000", f"{gzip.compress(b' ' * 5000)}, headers={{'Content-Encoding': 'gzip'}}"],
    ids=["plain", "inflated"],
)
def test_a_request_past_the_limit_is_undetermined(tmp_path, monkeypatch, arguments):
    monkeypatch.setattr(limits, "JSON_FILE_BYTES", 1000)
    with pytest.raises(Undetermined, match="more than the limit"):
        capture(tmp_path, f"post('/messages', {arguments})")


def exchange(stand_in, data):
    with socket.create_connection(stand_in.server_address, timeout=20) as client:
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        return client.makefile("rb").read()


def http(path, body, header=None):
    header = header or f"Content-Length: {len(body)}"
    return f"POST {path} HTTP/1.1\r\n{header}\r\n\r\n".encode() + body


@pytest.mark.parametrize(
    "header",
    [
        "Content-Length: -1",
        "Content-Length: many",
        "Transfer-Encoding: chunked",
        "Content-Encoding: gzip\r\nContent-Length: 2",
    ],
)
def test_bad_framing_is_refused(header):
    with StandIn() as stand_in:
        assert exchange(stand_in, http("/messages", b"{}", header)).startswith(b"HTTP/1.1 400")


def test_every_mangled_request_gets_an_answer():
    paths = [
        "/messages",
        "/chat/completions",
        "/responses",
        "/m:generateContent",
        "/model/m/invoke",
        "/model/m/converse-stream",
        "/language-model",
        "/interactions",
    ]
    rng = random.Random(0)
    with StandIn() as stand_in:
        for _ in range(200):
            request = http(
                rng.choice(paths), mutated(rng, {"model": "m", "messages": [], "stream": True})
            )
            assert exchange(stand_in, request).startswith((b"HTTP/1.1 200", b"HTTP/1.1 404"))


def test_mangled_tools_give_a_block_or_a_named_failure(tmp_path, monkeypatch):
    """The request comes from a thread, since a process for each would take too long."""
    rng, outcomes, start = random.Random(1), set(), Run.start
    turns = [{"role": "system", "content": [{"text": "x"}]}]
    request = {**REQUEST, "messages": turns, "toolConfig": {"tools": [{"toolSpec": TOOL}]}}

    def post_and_start(run):
        data = http("/messages", mutated(rng, request))
        poster = threading.Thread(target=exchange, args=(run.stand_in, data))
        poster.start()
        while poster.is_alive() and not run.stand_in.responder.is_full:
            poster.join(0.001)
        return start(run)

    monkeypatch.setattr(Run, "start", post_and_start)
    for _ in range(60):
        try:
            block = render(tmp_path, "capture", "true").block()
            outcomes.add(bool(block.tools) and isinstance(block.form.system, list))
        except Broken:
            outcomes.add(Broken)
    assert outcomes == {True, Broken}
