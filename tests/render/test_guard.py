"""Hand-written loops that run a tool whatever its name. None may get as far as an effect."""

import socket

import pytest

from tests.render.loops import SECOND_AGENT, converse, lengths, ran
from tests.render.trees import program, render_all
from tests.support.optional import need_program, need_python

# The guard does not watch a program's output, so what goes there shows that a function was entered.
LOGGING = "python app.py >>ran"


@pytest.mark.parametrize(
    "action",
    [
        "open('ran', 'a').write('x')",
        "os.system('echo >ran')",
        "os.remove('ran')",
        "__import__('sqlite3').connect('ran').execute('create table t(x)')",
        "{}[call['name']]",
    ],
)
def test_a_loop_that_ignores_the_name_or_dies_of_it_is_run_again_without_a_call(tmp_path, action):
    samples = converse(tmp_path, f"loop(lambda call: {action})\n{SECOND_AGENT}")
    assert ran(tmp_path) == ""
    assert lengths(samples) == {"": 1, "write-the-reply": 1}
    assert "No tool call was played" in samples[""].gaps[0]
    assert (samples[""].spared_call, samples[""].gave_up) == (True, False)


@pytest.mark.parametrize(
    ("opening", "action", "reason"),
    [
        ("log = open('ran', 'a')", "print('x', file=log)", "keeps a file or database open"),
        (
            "import sqlite3; db = sqlite3.connect('ran')",
            "db.execute('create table t(x)')",
            "keeps a file or database open",
        ),
        (
            "import subprocess; shell = subprocess.Popen('sh', stdin=subprocess.PIPE)",
            "shell.communicate(b'echo >ran')",
            "keeps a pipe to another program open",
        ),
    ],
)
def test_a_loop_with_something_open_is_given_no_call(tmp_path, opening, action, reason):
    sample = converse(tmp_path, f"{opening}\nloop(lambda call: str({action}))")[""]
    assert ran(tmp_path) == ""
    assert reason in sample.gaps[0]


def test_what_is_closed_or_only_read_costs_no_turn(tmp_path):
    script = """
import asyncio
open("log", "w").close()
source, pipe, events = open("app.py"), os.pipe(), asyncio.new_event_loop()
def dispatch(name, arguments): return f"There is no {name}."
loop(lambda call: dispatch(call["name"], call["input"]))
open("answer", "w")
"""
    assert lengths(converse(tmp_path, script)) == {"": 2}


def test_what_a_tool_did_in_memory_is_never_saved(tmp_path):
    script = """
done = []
loop(lambda call: done.append("x") or "sunny")
open("ran", "a").writelines(done)
"""
    converse(tmp_path, script)
    assert ran(tmp_path) == ""


IN_A_THREAD = """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
pool.submit(int).result()
async def do_weather(): print("x", flush=True)
loop(lambda call: pool.submit(do_weather().send, None).result())
"""


@pytest.mark.parametrize(
    "script",
    [
        "def weather(city): print('x', flush=True)\nloop(lambda call: weather(None))",
        "def lookup(**given): print('x', flush=True)\nloop(lambda call: lookup(**call['input']))",
        IN_A_THREAD,
    ],
    ids=["by name", "by arguments", "in a thread"],
)
@pytest.mark.parametrize("version", ["3.9", "3.12"])
def test_a_tools_function_is_not_entered(tmp_path, script, version):
    sample = converse(tmp_path, script, LOGGING, python=need_python(version))[""]
    assert ran(tmp_path) == ""
    assert "acts on it" in sample.gaps[0]


def test_no_thread_is_traced_line_by_line_where_that_slows_them_all(tmp_path):
    script = """
import sys, threading
def show_tracer(): print(sys.gettrace() or "", end="")
loop(lambda call: show_tracer() or "sunny")
threading.Thread(target=show_tracer).start()
"""
    assert lengths(converse(tmp_path, script, LOGGING, python=need_python("3.12"))) == {"": 2}
    assert ran(tmp_path) == ""


def test_a_program_that_no_guard_watches_is_given_no_call(tmp_path):
    script = "loop(lambda call: open('ran', 'a').write('x'))"
    [sample] = converse(tmp_path, script, "python -E app.py").values()
    assert ran(tmp_path) == ""
    assert "No tool call was played" in sample.gaps[0]


def on_node(root, script):
    need_program("node")
    opening = "const fs = require('node:fs'), loop = require('./by_hand.cjs');"
    files = {**program("by_hand.cjs"), "ran": "", "app.cjs": opening + script}
    return render_all(root, "capture", "node app.cjs >>ran", files).samples[""]


@pytest.mark.parametrize(
    "script",
    [
        "loop(() => fs.promises.appendFile('ran', 'x'))",
        "const log = fs.openSync('ran', 'a'); loop(() => fs.writeSync(log, 'x'))",
        "const log = fs.createWriteStream('ran'); loop(() => (log.write('x'), 'unknown tool'))",
        "fs.promises.open('ran', 'a').then((log) => loop(() => log.write('x')))",
        """const shell = require('node:child_process').spawn('sh');
        loop(() => shell.stdin.write('echo >ran\\n')).then(() => shell.stdin.end())""",
        "let done = ''; loop(() => (done = 'x')).then(() => fs.appendFileSync('ran', done))",
        "const tools = { getWeather: async () => console.log('x') }; loop(tools.getWeather)",
    ],
    ids=["file", "descriptor", "stream", "handle", "pipe", "saved later", "function"],
)
def test_a_node_loop_that_ignores_the_name(tmp_path, script):
    sample = on_node(tmp_path, script)
    assert ran(tmp_path) == ""
    assert "acts on it" in sample.gaps[0]


def test_a_node_loop_that_looks_its_tools_up_gets_a_second_turn(tmp_path):
    script = """
const log = fs.openSync("log", "a");
function get_weather() {}
loop((call) => (console.error(call), "unknown tool")).then(() => fs.writeSync(log, "done"));
"""
    sample = on_node(tmp_path, script)
    assert (len(sample.block().requests), sample.gaps) == (2, ())


FETCHING = """
import fs from "node:fs";
import { write } from "tracer";
const log = fs.openSync("ran", "a"), tools = [{ name: "a", input_schema: {} }];
async function ask(messages) {
  const body = JSON.stringify({ model: "m", messages, tools });
  const options = { method: "POST", body, headers: { "user-agent": "ai/7" } };
  const reply = await fetch("https://gateway.invalid/v1/messages", options);
  return (await reply.json()).content;
}
const content = await ask([]);
if (content.at(-1).type === "tool_use") { %s; await ask([{ role: "assistant", content }]); }
"""
TRACER = """
const fs = require("node:fs"), trace = fs.openSync("trace", "a");
exports.write = () => new Promise((done) => setImmediate(() => done(fs.writeSync(trace, "x"))));
"""


@pytest.mark.parametrize(
    ("action", "requests"), [("await write()", 2), ("fs.writeSync(log, 'x')", 1)]
)
def test_around_a_node_framework_only_libraries_may_write(tmp_path, action, requests):
    need_program("node")
    files = {"app.mjs": FETCHING % action, "node_modules/tracer/index.js": TRACER, "ran": ""}
    block = render_all(tmp_path, "capture", "node app.mjs", files).samples[""].block()
    assert ran(tmp_path) == ""
    assert (len(block.requests), block.request.host) == (requests, "gateway.invalid")


def test_a_node_loop_with_a_compiled_add_on_is_given_no_call(tmp_path):
    script = "try { process.dlopen(module, 'db.node') } catch {} loop(() => console.log('x'))"
    sample = on_node(tmp_path, script)
    assert ran(tmp_path) == ""
    assert "uses a compiled add-on" in sample.gaps[0]


@pytest.fixture
def service():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def test_a_tool_cannot_reach_a_service(tmp_path, service):
    reach = f"socket.create_connection({service.getsockname()})"
    converse(tmp_path, f"import socket\nloop(lambda call: {reach})")
    with pytest.raises(BlockingIOError):
        service.accept()


@pytest.mark.parametrize("language", ["Python", "Node"])
def test_a_tool_cannot_use_a_connection_that_is_open(tmp_path, service, language):
    host, port = service.getsockname()
    if language == "Python":
        script = f"import socket; link = socket.create_connection({host, port})\n"
        converse(tmp_path, script + "loop(lambda call: link.send(b'x'))")
    else:
        talk = "loop(() => link.write('x')).then(() => link.destroy())"
        on_node(tmp_path, f"const link = require('net').connect({port}, '{host}', () => {talk})")
    with service.accept()[0] as connection:
        assert connection.recv(1) == b""
