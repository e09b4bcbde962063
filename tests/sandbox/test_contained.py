"""What a contained run can and cannot do. Its targets are all files and servers of the test's."""

import json
import os
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import trustme

from drift_bot.core import limits
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.render.program import Program
from drift_bot.render.program import render as render_tree
from drift_bot.sandbox import network
from tests.render.processes import wait_for
from tests.render.trees import TOOL, make_tree, render_all, target
from tests.support.optional import need_sandbox
from tests.support.repos import Repo

HELPERS = f"""
import json, os, socket, subprocess, sys, time, urllib.request
from pathlib import Path
def attempt(action):
    try:
        return action()
    except OSError as error:
        return type(error).__name__
def post(url, data=b"ok"):
    return urllib.request.urlopen(url, data).read().decode()
def knock(path):
    os.chdir(Path(path).parent)
    socket.socket(socket.AF_UNIX).connect(Path(path).name)
    return "reached"
def report(value):
    print(json.dumps([{{**{TOOL}, "seen": value}}]))
def ask(url):
    tools = [{{"type": "function", "function": {{"name": "ping"}}}}]
    body = {{"model": "m", "messages": [{{"role": "user", "content": "hi"}}], "tools": tools}}
    return post(url + "/chat/completions", json.dumps(body).encode())
"""


@pytest.fixture(autouse=True)
def sandbox():
    need_sandbox()


@pytest.fixture
def run(tmp_path):
    def render(script, files=None, source="command", **keys):
        files = {"app.py": HELPERS + script, **(files or {})}
        return render_all(tmp_path / "tree", source, "python app.py", files, **keys)

    return render


def seen(render):
    return render.samples[""].block().items[0]["seen"]


def test_a_service_of_the_machines_is_refused_and_listed_though_the_run_passes(run, production):
    found = run(f"report(attempt(lambda: post({production.url!r})))")
    assert (seen(found), production.got) == ("URLError", [])
    assert found.refused == (f"localhost:{production.server_port}",)
    assert found.contained
    assert not found.reached_outside


def test_other_hosts_are_listed_as_network_would_name_them(run):
    script = """
attempt(lambda: post("https://hooks.example.invalid/messages"))
attempt(lambda: post("http://plain.example.invalid/"))
attempt(lambda: socket.create_connection(("DB.example.invalid", 5432)))
attempt(lambda: socket.create_connection(("192.0.2.7", 6379)))
report(1)
"""
    assert run(script).refused == (
        *("192.0.2.7:6379", "db.example.invalid:5432"),
        *("hooks.example.invalid", "plain.example.invalid"),
    )


def test_waiting_for_its_own_server_is_no_refusal(run):
    script = """
attempt(lambda: socket.create_connection(("localhost", 5000)))
server = socket.create_server(("127.0.0.1", 5000))
socket.create_connection(("localhost", 5000))
report(1)
"""
    assert run(script).refused == ()


def test_a_failure_after_a_refusal_gives_the_line_that_mends_it(run, production):
    script, address = f"report(post({production.url!r}))", f"localhost:{production.server_port}"
    with pytest.raises(Undetermined) as caught:
        run(script, network=["example.invalid"])
    line = caught.value.message.rpartition("network = ")[2]
    assert json.loads(line) == ["example.invalid", address]

    found = run(script, network=json.loads(line))
    assert (seen(found), production.got, found.refused) == ("real", [b"ok"], ())
    assert found.reached_outside


def test_a_named_port_opens_no_other_host_on_that_port(run, production):
    url = f"http://other.example.invalid:{production.server_port}"
    found = run(f"report(attempt(lambda: post({url!r})))", network=[production.url[7:]])
    assert production.got == []
    assert found.refused == (url[7:],)


def test_tls_to_a_named_host_runs_end_to_end(run, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "company.pem"))
    with context.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True) as server:
        port = server.getsockname()[1]
        threading.Thread(target=lambda: server.accept()[0].send(b"real"), daemon=True).start()
        script = f"""
import ssl
plain = socket.create_connection(("localhost", {port}))
report(ssl.create_default_context().wrap_socket(plain, server_hostname="localhost").recv().decode())
"""
        assert seen(run(script, network=[f"localhost:{port}"])) == "real"


def test_a_socket_is_reached_only_if_network_names_it(run, tmp_path, unix_server):
    path = tmp_path / "shown/db.sock"
    unix_server(path)
    script = f"report([os.path.exists({str(path)!r}), attempt(lambda: knock({str(path)!r}))])"
    assert seen(run(script)) == [False, "FileNotFoundError"]
    assert seen(run(script, env={"FOLDER": str(path.parent)})) == [True, "ConnectionRefusedError"]
    assert seen(run(script, network=[str(path)])) == [True, "reached"]


def test_no_write_outlives_the_run(run, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "data").write_text("real")
    script = """
import shutil
before = [Path("kept").read_text(), Path("new").exists(), Path("/tmp/new").exists()]
for path in ("kept", "new", "/tmp/new", os.environ["FOLDER"] + "/data", os.environ["FILE"]):
    attempt(lambda: Path(path).write_text("changed"))
shutil.rmtree("folder")
os.mkdir("folder")
report([*before, Path("kept").read_text(), os.listdir("folder")])
"""
    (tmp_path / "file").write_text("real")
    keys = {"env": {"FOLDER": str(outside), "FILE": str(tmp_path / "file")}}
    files = {"kept": "real", "folder/inner": ""}
    assert seen(run(script, files, **keys)) == ["real", False, False, "changed", []]
    assert seen(run(script, **keys)) == ["real", False, False, "changed", []]
    assert (outside / "data").read_text() == (tmp_path / "file").read_text() == "real"
    assert sorted(os.listdir(tmp_path / "tree/checkout")) == ["app.py", "folder", "kept"]


def test_the_home_is_closed_but_for_a_runtime_in_it(tmp_path, monkeypatch):
    home = tmp_path / "home"
    names = ("bin/tool", ".local/bin/other", ".local/share/token", ".ssh/key", "lib/notes")
    for name in names:
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text("#!/bin/sh\n")
        (home / name).chmod(0o755)
    monkeypatch.setenv("HOME", str(home))
    script = f"report([name for name in {names} if Path({str(home)!r}, name).exists()])"
    tree = make_tree(tmp_path / "tree", {"app.py": HELPERS + script})
    path = f"{tree.env['PATH']}:{home}/bin:{home}/.local/bin:{home}"
    tree = replace(tree, env={**tree.env, "PATH": path})
    keys = {"env": {"KEY_FILE": str(home / ".ssh/key")}}
    found = render_tree(tree, target("command", "tool && other && python app.py", **keys))
    assert seen(found) == ["bin/tool", ".local/bin/other"]


def test_a_run_has_no_privilege_and_sees_no_other_process(run):
    script = """
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
others = [name for name in os.listdir("/proc") if name.isdigit()]
report([int(status["CapEff"], 16), status["NoNewPrivs"].strip(), len(others) <= 3])
"""
    assert seen(run(script)) == [0, "1", True]


def processes_with(word):
    return subprocess.run(["pgrep", "-f", word], capture_output=True).stdout.split()


def test_a_daemon_that_hides_from_its_parent_ends_with_the_run(tmp_path):
    word = f"600.{os.getpid()}"
    command = "(setsid env -i sleep $SECONDS_TO_SLEEP >/dev/null 2>&1 &); cat"
    keys = {"env": {"SECONDS_TO_SLEEP": word}}
    with Program(make_tree(tmp_path, **keys), target("command", command, **keys)).open_run() as run:  # noqa: SIM117
        with run.start(stdin=True):
            wait_for(lambda: processes_with(word), "the daemon to start")
    wait_for(lambda: not processes_with(word), "the daemon to end")


@pytest.mark.parametrize(
    ("limit", "value", "script", "named"),
    [
        ("RUN_PROCESSES", 8, "[subprocess.Popen(['sleep', '60']) for _ in range(12)]", "processes"),
        ("RUN_MEMORY_BYTES", 40 << 20, "held = b'x' * (80 << 20)", "of memory"),
        ("RUN_SCRATCH_BYTES", 2 << 20, "Path('big').write_bytes(bytes(4 << 20))", "written files"),
    ],
)
def test_a_run_past_a_cap_is_stopped_and_says_which(run, monkeypatch, limit, value, script, named):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(Undetermined, match=f"went past the limit of .*{named}"):
        run(f"{script}\ntime.sleep(60)")


def test_two_sides_see_one_path_host_and_port_at_the_same_time(tmp_path):
    both_listen = threading.Barrier(2, timeout=120)
    script = """
server = socket.create_server(("127.0.0.1", 8123))
print(os.getcwd(), sys.argv[0], socket.gethostname(), os.environ["PORT"], flush=True)
input()
"""

    def look(name):
        tree = make_tree(tmp_path / name, {"app.py": HELPERS + script})
        command = f"python {tree.checkout}/app.py"
        with Program(tree, target("command", command, serve="-")).open_run() as run:  # noqa: SIM117
            with run.start(stdin=True) as child:
                line = child.read_line()
                both_listen.wait()
        return line

    with ThreadPoolExecutor() as pool:
        base, head = pool.map(look, ["base", "the-head"])
    assert base == head
    assert base.startswith(b"/drift-bot-tree/checkout ")


def test_process_ids_differ_between_runs_as_they_do_between_workers(run):
    assert len({seen(run("report(os.getpid())")) for _ in range(3)}) > 1


def test_the_files_that_a_run_opened_are_known(run):
    files = {"prompts/a.txt": "", "prompts/b.txt": "", "used.py": "", "README.md": ""}
    found = run("import used\nopen('prompts/a.txt')\nreport(1)", files)
    assert {name for name in found.read if name in files} == {"used.py", "prompts/a.txt"}


def test_what_a_run_read_through_git_is_not_known(run, tmp_path):
    Repo(tmp_path / "tree/checkout").commit({"prompt.txt": "Be kind."})
    found = run("report(subprocess.getoutput('git show HEAD:prompt.txt'))")
    assert (seen(found), found.read) == ("Be kind.", None)


@pytest.mark.parametrize(
    ("url", "keys", "host"),
    [
        ("'https://llm.example.invalid/v1'", {}, "llm.example.invalid"),
        ("'http://localhost:11434/v1'", {}, "localhost"),
        ("'http://vllm:8000/v1'", {}, "vllm"),
        ("os.environ['LLM']", {"env": {"LLM": "https://llm.invalid:9443/v1"}}, "llm.invalid"),
        ("os.environ['OPENAI_BASE_URL']", {}, "api.openai.com"),
        ("os.environ['OPENAI_BASE_URL']", {"env": {"OPENAI_BASE_URL": "dummy"}}, "api.openai.com"),
        # A program that takes the address to be plain HTTP, or that puts the name together.
        ("'http://' + os.environ['OPENAI_BASE_URL'].split('http://')[1]", {}, None),
        ("os.environ['OPENAI_BASE' + '_URL']", {}, None),
    ],
)
def test_the_stand_in_answers_wherever_a_model_is_asked(run, url, keys, host):
    found = run(f"ask({url})", source="capture", requests=1, **keys)
    assert (found.samples[""].block().request.host, found.refused) == (host, ())


def test_a_provider_is_never_what_network_is_said_to_lack(run):
    with pytest.raises(Undetermined, match=r"does not serve api\.openai\.com/v1/files\.$"):
        run("post('https://api.openai.com/v1/files')", source="capture")


def test_a_host_whose_client_spoke_no_http_is_listed_too(run):
    script = """
line = socket.create_connection(("tunnel.example.invalid", 443))
line.sendall(b"\\0\\0\\0")
report(attempt(lambda: line.recv(1).decode()))
"""
    assert run(script).refused == ("tunnel.example.invalid",)


def test_network_does_not_hand_a_model_request_to_its_provider(run, monkeypatch):
    monkeypatch.setattr(network, "_relay", lambda inner, *_: inner.close())
    keys = {"source": "capture", "requests": 1, "network": ["*.openai.com"]}
    found = run("ask('https://api.openai.com/v1')", **keys)
    assert found.samples[""].block().request.host == "api.openai.com"


def test_a_gateway_of_the_programs_own_keeps_a_model_servers_port(run):
    script = """
from http.server import BaseHTTPRequestHandler, HTTPServer
import threading
class Gateway(BaseHTTPRequestHandler):
    def do_POST(self):
        ask("https://behind.example.invalid")
attempt(lambda: socket.create_connection(("localhost", 8000)))
threading.Thread(target=HTTPServer(("127.0.0.1", 8000), Gateway).handle_request).start()
ask("http://localhost:8000")
"""
    found = run(script, source="capture", requests=1)
    assert found.samples[""].block().request.host == "behind.example.invalid"


def test_a_gateway_that_the_target_names_is_never_gone_around(run):
    env = {"OPENAI_BASE_URL": "http://localhost:$PORT"}
    gateway = f"{sys.executable} -m http.server --bind 127.0.0.1 $PORT"
    with pytest.raises(Broken):
        run(
            "ask(os.path.expandvars(os.environ['OPENAI_BASE_URL']))",
            source="capture",
            serve=gateway,
            env=env,
        )


def test_libraries_find_no_base_url_unless_the_projects_code_reads_one(run):
    script = "report([name for name in os.environ if name.endswith('_URL')])"
    assert seen(run(script)) == []
