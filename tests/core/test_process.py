import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from drift_bot.core import limits
from drift_bot.core.errors import Undetermined
from drift_bot.core.process import Child, run
from tests.render.processes import wait_for, wait_until_gone

ENV = {"PATH": os.environ["PATH"]}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


def sh(folder, command, timeout=60):
    return run(command, cwd=folder, env=ENV, timeout=timeout)


def pid_in(path):
    wait_for(lambda: path.exists() and path.read_text().endswith("\n"), path.name)
    return int(path.read_text())


def test_code_and_output(tmp_path):
    finished = sh(tmp_path, "echo out; echo err >&2; exit 4")
    assert (finished.code, finished.text, finished.output) == (4, "out", "out\nerr")


def test_input_is_empty_and_the_environment_is_only_what_was_given(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "x")
    assert sh(tmp_path, 'cat; echo "[$SECRET]"').text == "[]"


def test_arguments_are_not_read_by_a_shell(tmp_path):
    assert sh(tmp_path, ["echo", "$PATH; x"]).text == "$PATH; x"


@pytest.mark.parametrize("command", [["no-such-program"], "echo \0"])
def test_what_cannot_start_is_undetermined(tmp_path, command):
    with pytest.raises(Undetermined, match="cannot start"):
        sh(tmp_path, command)


@pytest.mark.parametrize("pipes", ["", "exec >&- 2>&-;"], ids=["open", "closed"])
def test_a_time_out_ends_a_child_that_ignores_signals(tmp_path, pipes):
    with pytest.raises(Undetermined, match="timed out after 1 s") as caught:
        sh(tmp_path, f"trap '' TERM INT; echo $$ > pid; echo last words; {pipes} sleep 600", 1)
    assert caught.value.output == "last words"
    wait_until_gone(pid_in(tmp_path / "pid"))


@pytest.mark.parametrize("command", ["yes", "yes >&2"])
def test_a_flood_is_cut_off(tmp_path, command):
    with pytest.raises(Undetermined, match="printed more than the limit of 64 MB"):
        sh(tmp_path, command)


def test_large_output_arrives_whole_and_is_quoted_by_its_end(tmp_path):
    finished = sh(tmp_path, "seq 500000; seq 500000 >&2")
    assert finished.stdout.split() == [b"%d" % number for number in range(1, 500_001)]
    assert finished.output.endswith("499999\n500000")
    assert len(finished.output) <= limits.QUOTED_OUTPUT_CHARS + 2


@pytest.mark.parametrize(
    "helper",
    [
        "sh -c 'echo $$ > pid; exec sleep 600'",
        pytest.param("setsid sh -c 'echo $$ > pid; exec sleep 600'", marks=linux_only),
        pytest.param("setsid sh -c 'echo $$ > pid; exec yes >&2'", marks=linux_only),
    ],
    ids=["forked", "daemon", "chatty-daemon"],
)
def test_a_helper_that_holds_the_pipes_neither_delays_nor_survives(tmp_path, helper):
    finished = sh(tmp_path, f"{helper} & until [ -s pid ]; do :; done; echo done")
    assert (finished.code, finished.text) == (0, "done")
    wait_until_gone(pid_in(tmp_path / "pid"))


def test_ending_one_child_leaves_the_others(tmp_path):
    def echo(number):
        return sh(tmp_path, f"sleep 0.{number % 3}; echo {number}").text

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(echo, range(24))) == [str(number) for number in range(24)]


def test_a_conversation(tmp_path):
    with Child("head -n 1; printf end", cwd=tmp_path, env=ENV, timeout=60, stdin=True) as child:
        child.send(b"x" * 300_000 + b"\n")
        lines = [child.read_line() for _ in range(3)]
    assert lines == [b"x" * 300_000 + b"\n", b"end", None]


def test_a_child_that_does_not_read_cannot_block_us(tmp_path):
    with Child("sleep 600", cwd=tmp_path, env=ENV, timeout=0.3, stdin=True) as child:
        child.send(b"x" * 1_000_000)
        with pytest.raises(Undetermined, match="timed out"):
            child.read_line()


@linux_only
def test_a_server_in_its_own_session_with_a_bare_environment_is_ended(tmp_path):
    command = "env -i setsid sh -c 'echo $$ > pid; exec sleep 600' & sleep 600"
    with Child(command, cwd=tmp_path, env=ENV, timeout=60):
        pid = pid_in(tmp_path / "pid")
    wait_until_gone(pid)


RUNNER = """
import os, pathlib, signal, sys
from concurrent.futures import ThreadPoolExecutor
from drift_bot.core import process
signal.signal(signal.SIGINT, lambda *_: (process.interrupt(), sys.exit(130)))
with ThreadPoolExecutor() as pool:
    pool.submit(process.run, sys.argv[1], cwd=pathlib.Path(), env=os.environ, timeout=600).result()
"""


@linux_only
@pytest.mark.parametrize(("ending", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_nothing_outlives_a_run_that_is_stopped(tmp_path, ending, code):
    command = "setsid sh -c 'echo $$ > daemon; exec sleep 600' & echo $$ > child; exec sleep 600"
    with subprocess.Popen([sys.executable, "-c", RUNNER, command], cwd=tmp_path) as runner:
        pids = [pid_in(tmp_path / name) for name in ("child", "daemon")]
        runner.send_signal(ending)
        assert runner.wait(30) == code
    for pid in pids:
        wait_until_gone(pid)


@linux_only
def test_ending_a_run_inside_a_run_ends_the_inner_ones_daemons(tmp_path):
    daemon = "(setsid sh -c 'echo $$ > pid; exec sleep 600' &); sleep 600"
    with Child([sys.executable, "-c", RUNNER, daemon], cwd=tmp_path, env=os.environ, timeout=60):
        pid = pid_in(tmp_path / "pid")
    wait_until_gone(pid)
