"""Which sleeping programs can wake by themselves."""

import os
import socket
import sys

import pytest

from drift_bot.core.process import Child
from drift_bot.render.idle import IdleTimer, threads_of
from tests.support.optional import need_program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows what threads do")

A_DAY = 86_400
EVENT_LOOP = "import select, socket; pair = socket.socketpair(); loop = select.epoll()"


def stays_asleep(folder, *command, seconds=3600):
    """The command prints a line just before it goes to sleep."""
    with Child(command, cwd=folder, env=os.environ, timeout=120, stdin=True) as child:
        assert child.read_line(), child.output
        while True:
            child.wait(until=IdleTimer(0.02, child).is_over)
            threads = threads_of(child.pids())
            found = stay_asleep(threads, seconds, socket.socket)
            if threads == threads_of(child.pids()) and not any(one.is_busy for one in threads):
                return found


@pytest.mark.parametrize(
    ("setup", "wait", "expected"),
    [
        ("pass", "input()", True),
        (EVENT_LOOP, "loop.poll()", True),
        (EVENT_LOOP, f"loop.poll({A_DAY})", True),
        (EVENT_LOOP, "loop.poll(600)", False),
        ("import threading", "threading.Event().wait()", True),
        ("import threading", "threading.Event().wait(600)", False),
        ("import threading; threading.Timer(600, print).start()", "input()", False),
        ("import signal; signal.signal(signal.SIGALRM, print)", "input()", False),
        ("import subprocess as s; child = s.Popen(['sleep', '600'], env={})", "input()", False),
        ("import socket; port = socket.create_server(('127.0.0.1', 0))", "input()", False),
        ("import socket; db = socket.socket(socket.AF_UNIX); db.connect('db')", "input()", False),
        ("import os; os.mkfifo('queue'); os.open('queue', os.O_RDWR)", "input()", False),
    ],
)
def test_a_python_program(tmp_path, monkeypatch, setup, wait, expected):
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    with socket.create_server("db", family=socket.AF_UNIX):
        source = f"{setup}; print(flush=True); {wait}"
        assert stays_asleep(tmp_path, sys.executable, "-S", "-c", source) == expected


@pytest.mark.parametrize(
    ("timer", "expected"), [("", True), ("setTimeout(Date, 6e5).unref()", False)]
)
def test_a_node_program(tmp_path, timer, expected):
    source = f"process.stdin.resume(); console.log(); {timer}"
    # V8 otherwise sets a timer of its own, for a few seconds after the start.
    node = need_program("node"), "--no-memory-reducer"
    assert stays_asleep(tmp_path, *node, "-e", source) == expected


def test_no_threads_prove_nothing():
    assert not stay_asleep([], 1, socket.socket)
