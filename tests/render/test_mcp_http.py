import runpy
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from drift_bot import sandbox
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.render import serve
from drift_bot.render.sources import mcp
from tests.render.test_mcp import needs_linux
from tests.render.trees import PROGRAMS, program, render, target

SERVE = "python -S http_server.py $PORT"
SECRET = "s3cr3t/t0ken"
HEADERS = {"Authorization": "Bearer $SHOP_TOKEN"}


@pytest.fixture
def remote(monkeypatch):
    """A server that drift-bot did not start."""
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    with runpy.run_path(PROGRAMS / "http_server.py")["make_server"](0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.url = f"http://127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


def names(sample):
    return [tool.name for tool in sample.block().tools]


def served(root, url="http://127.0.0.1:$PORT/json", command=SERVE, **keys):
    return render(root, "mcp", url, program("http_server.py"), serve=command, **keys)


def free_port():
    return serve.port_for(target("mcp", "http://127.0.0.1:$PORT", serve="-"), contained=False)


@pytest.mark.parametrize("path", ["/json", "/events", "/stateless", "/slash"])
def test_every_page_and_the_instructions_are_read(tmp_path, remote, path):
    sample = render(tmp_path, "mcp", remote.url + path)
    assert (names(sample), sample.block().instructions) == (["a", "b"], "You are anonymous.")
    assert sample.remote == remote.url + path
    assert remote.ended.wait(120) if path == "/events" else not remote.ended.is_set()


def test_a_tool_that_is_announced_on_the_sessions_stream(tmp_path, remote, monkeypatch):
    monkeypatch.setattr(mcp, "_QUIET_SECONDS", 0)
    assert names(render(tmp_path, "mcp", f"{remote.url}/late")) == ["a", "b", "late"]


def test_a_header_is_sent_and_its_value_is_never_kept(tmp_path, remote):
    sample = render(tmp_path, "mcp", f"{remote.url}/json", headers=HEADERS)
    assert remote.tokens == {f"Bearer {SECRET}"}
    assert sample.block().instructions == "You are $SHOP_TOKEN."
    assert "t0ken" not in repr(sample)
    written_out = {"Authorization": f"Bearer {SECRET}"}
    assert "t0ken" not in repr(render(tmp_path, "mcp", f"{remote.url}/json", headers=written_out))


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("/401", "HTTP 401. Check the target's headers"),
        ("/405", "older HTTP.SSE transport"),
        ("/503", "HTTP 503"),
        ("/away", "It has moved to http://localhost"),
        ("/page", "text/html that holds no reply"),
    ],
)
def test_trouble_with_a_remote_server_is_no_fault_of_the_tree(tmp_path, remote, path, message):
    with pytest.raises(Undetermined, match=message) as caught:
        render(tmp_path, "mcp", remote.url + path, headers=HEADERS)
    assert "t0ken" not in caught.value.message + caught.value.output


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("SHOP_TOKEN", "", r"needs \$SHOP_TOKEN, which is not set"),
        ("SHOP_TOKEN", "t0ken\nX-Other: 1", "holds a character that HTTP forbids"),
        ("GITHUB_TOKEN", "t0ken-of-the-job", "never sent anywhere"),
    ],
)
def test_a_variable_that_cannot_be_sent(tmp_path, remote, monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(Undetermined, match=message) as caught:
        render(tmp_path, "mcp", f"{remote.url}/json", headers={"Authorization": f"${{{name}}}"})
    assert not remote.tokens
    assert "t0ken" not in caught.value.message


def test_a_server_of_the_tree_gets_only_the_targets_own_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    sample = served(tmp_path, headers=HEADERS, env={"SHOP_TOKEN": "dummy"})
    assert (sample.block().instructions, sample.remote) == ("You are dummy.", None)
    with pytest.raises(Undetermined, match="not in the target's env"):
        served(tmp_path, headers=HEADERS)


@pytest.fixture
def uncontained(monkeypatch):
    monkeypatch.setattr(sandbox, "obstacle", lambda: "this is a test")


@pytest.mark.parametrize("contained", [True, False])
def test_each_side_gets_its_own_server_on_a_fixed_port(tmp_path, request, contained):
    if not contained:
        request.getfixturevalue("uncontained")
    port = free_port()

    def first_tool(side):
        url, command = f"http://127.0.0.1:{port}/json", f"python http_server.py {port}"
        return names(served(tmp_path / side, url, command, env={"FIRST": side}))[0]

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(first_tool, "xyz")) == ["x", "y", "z"]


def test_a_server_that_was_there_before_does_not_answer_for_the_tree(tmp_path, remote, uncontained):
    with pytest.raises(Undetermined, match="is in use before"):
        served(tmp_path, f"{remote.url}/json", headers=HEADERS, env={"SHOP_TOKEN": "dummy"})
    assert not remote.tokens


def test_the_server_is_stopped_afterwards(tmp_path, uncontained):
    port = free_port()
    served(tmp_path, env={"PORT": str(port)})
    assert serve._is_free(port)
    with socket.socket(type=socket.SOCK_DGRAM) as lock:
        lock.bind(("127.0.0.1", port))


def test_a_server_that_fails_is_broken_with_what_it_said(tmp_path):
    with pytest.raises(Broken, match="code 3 before it listened") as caught:
        served(tmp_path, command="echo no database; exit 3")
    assert caught.value.output == "no database"
    with pytest.raises(Broken, match=r"HTTP 500\. refused") as caught:
        served(tmp_path, "http://127.0.0.1:$PORT/500")
    assert "Listening on" in caught.value.output


def test_a_client_that_fails_does_not_hide_what_the_server_said(tmp_path):
    with pytest.raises(Broken) as caught:
        render(tmp_path, "command", "echo 500 >&2; exit 22", program("http_server.py"), serve=SERVE)
    assert caught.value.output.startswith("500\nListening on")


def test_a_server_that_the_system_kills_is_not_broken(tmp_path):
    client, command = "kill -9 $(cat pid); exit 52", f"echo $$ > pid; exec {SERVE}"
    with pytest.raises(Undetermined, match="was killed"):
        render(tmp_path, "command", client, program("http_server.py"), serve=command)


@needs_linux
def test_a_server_that_is_still_working_is_neither_asked_nor_given_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr(serve, "_OTHER_PORT_SECONDS", 0.1)
    source = """
import os, socket, time
def work():
    end = time.process_time() + 0.15
    while time.process_time() < end:
        pass
print("Redis is running on port 6379", flush=True)
work()
port = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
work()
with open("tools.json", "w") as file:
    file.write('[{"name": "a", "input_schema": {}}]')
input()
"""
    found = render(tmp_path, "command", "cat tools.json", {"s.py": source}, serve="python s.py")
    assert names(found) == ["a"]


def test_a_server_that_ignores_the_port_is_told_so(tmp_path, monkeypatch):
    monkeypatch.setattr(serve, "_OTHER_PORT_SECONDS", 0)
    port = free_port()
    with pytest.raises(Undetermined, match=rf"listens on port {port}, and not on \$PORT"):
        served(tmp_path, command=f"python http_server.py {port}")


@pytest.mark.parametrize(
    ("client", "command", "env", "port"),
    [
        ("curl localhost:8000/chat", "uvicorn a:app", {}, 8000),
        ("python client.py", "uvicorn a:app --port=8001", {}, 8001),
        ("python client.py", "gunicorn -b 0.0.0.0:8002 a:app", {}, 8002),
        ("curl localhost:$PORT", "node a.js", {"PORT": "8003"}, 8003),
        ("curl localhost:${PORT}", "node a.js --db localhost:5432", {}, None),
        ("python client.py", "node a.js", {}, None),
    ],
)
def test_which_port_is_fixed(client, command, env, port):
    assert serve.fixed_port(target("capture", client, serve=command, env=env)) == port
