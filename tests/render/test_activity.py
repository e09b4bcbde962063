"""Which sleeping programs can wake by themselves."""

import os
import socket
import sys

import pytest

from drift_bot.core.process import Child
from drift_bot.render.idle import IdleTimer
from tests.support.optional import need_program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows what threads do")

A_DAY = 86_400
EVENT_LOOP = "import select, socket; pair = socket.socketpair(); loop = select.epoll()"


def stays_asleep(folder, *command):
    """Whether an hour's wait for it ends at once. It prints a line just before it goes to sleep."""
    with Child(command, cwd=folder, env=os.environ, timeout=120, stdin=True) as child:
        assert child.read_line(), child.output
        hour, looks = IdleTimer(3600, child), []

        def has_been_seen_asleep():
            earlier = hour.threads
            if hour.is_over():
                return True
            if hour.threads is not earlier:
                looks.append(hour.threads)
            return len(looks) > 2 and looks[-1] == looks[-2] == looks[-3] and hour.idle_seconds

        child.wait(until=has_been_seen_asleep)
        return hour.is_over()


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


def test_with_no_program_to_look_at_the_time_must_pass():
    hour = IdleTimer(3600, None)
    assert not any(hour.is_over() for _ in range(100))
