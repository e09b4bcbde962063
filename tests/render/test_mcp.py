import io
import json
import random
import sys

import pytest

from drift_bot.block import BlockError
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.process import Finished
from drift_bot.dialects import parse_block
from drift_bot.render import idle
from drift_bot.render.program import Program
from drift_bot.render.sources import mcp
from tests.render.fuzz import mutated
from tests.render.trees import make_tree, program, render, target

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows what threads do")


def sample(root, mode):
    return render(
        root, "mcp", f"python -S scripted_server.py {mode}", program("scripted_server.py")
    )


def names(root, mode):
    found = sample(root, mode)
    block = found.block()
    assert not found.gaps
    assert block.dialect == "mcp"
    return "".join(tool.name for tool in block.tools)


@pytest.mark.parametrize("mode", ["plain", "noisy", "stateless", "old", "asks", "once"])
def test_every_page_is_read(tmp_path, mode):
    assert names(tmp_path, mode) == "abc"


@needs_linux
@pytest.mark.parametrize("mode", ["sleeps", "asks-late"])
def test_a_tool_that_is_announced_later_is_waited_for_and_no_longer(tmp_path, monkeypatch, mode):
    monkeypatch.setattr(mcp, "_QUIET_SECONDS", 3600)
    assert names(tmp_path, mode) == "abcd"


@needs_linux
def test_time_in_which_a_server_works_does_not_use_up_the_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(mcp, "_QUIET_SECONDS", 0.1)
    assert names(tmp_path, "works") == "abcd"


@needs_linux
@pytest.mark.parametrize("mode", ["never-rests", "restless"])
def test_a_list_that_may_not_be_final_says_so(tmp_path, monkeypatch, mode):
    monkeypatch.setattr(idle, "_MOST_CPU_SECONDS", 0.05)
    monkeypatch.setattr(mcp, "_MOST_SECONDS_OF_CHANGES", 0)
    assert "did not come to rest" in sample(tmp_path, mode).gaps[0]


def test_a_time_out_during_the_wait_is_no_final_list(tmp_path, monkeypatch):
    def time_out(*_):
        raise Undetermined("timed out")

    monkeypatch.setattr(idle.IdleTimer, "is_over", time_out)
    with pytest.raises(Undetermined):
        sample(tmp_path, "idle")


def test_a_server_that_declares_no_changes_is_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.delattr(mcp, "IdleTimer")
    assert names(tmp_path, "plain") == "abc"


def test_only_the_targets_capabilities_are_declared(tmp_path):
    def instructions(**keys):
        command, files = "python scripted_server.py plain", program("scripted_server.py")
        return render(tmp_path, "mcp", command, files, **keys).block().instructions

    assert instructions() == ""
    assert instructions(capabilities=["roots", "elicitation"]) == "roots elicitation"


def test_an_empty_cursor_is_followed_only_if_it_leads_somewhere(tmp_path):
    assert names(tmp_path, "empty-cursor-ends") == "a"
    assert names(tmp_path, "empty-cursor-continues") == "ab"


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        ("refuses", "answered initialize with the error .* and server/discover with"),
        ("loops", "in a loop"),
        ("second-page-fails", "answered tools/list with the error .*-32603"),
        ("no-tools", "lists no tools"),
        ("no-array", 'no "tools" array'),
        ("cut-short", "not one line of JSON"),
    ],
)
def test_a_faulty_server_is_broken(tmp_path, mode, message):
    with pytest.raises(Broken, match=message):
        names(tmp_path, mode)


def test_endless_pages_stop_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(mcp, "MAX_TOOLS", 50)
    with pytest.raises(Undetermined, match="limit of 50"):
        names(tmp_path, "endless")


def test_a_server_that_never_answers_is_undetermined(tmp_path):
    with pytest.raises(Undetermined, match=r"timed out .* no answer to initialize"):
        render(tmp_path, "mcp", "cat > /dev/null", timeout=0.15)


def test_what_a_dying_server_printed_is_kept(tmp_path):
    with pytest.raises(Broken, match="code 1 before it answered initialize") as caught:
        render(tmp_path, "mcp", "echo Set JIRA_URL first; exit 1")
    assert caught.value.output == "Set JIRA_URL first"


class Replay:
    """In the place of a server's process."""

    output = ""

    def __init__(self, lines):
        self._lines = io.BytesIO(b"\n".join(lines))

    def send(self, data):
        pass

    def read_line(self, until):
        return self._lines.readline() or None

    def wait(self):
        return Finished(0, b"", b"")


def test_mangled_replies_give_tools_or_a_named_failure(tmp_path):
    tool = {"name": "a", "description": "é", "inputSchema": {"type": "object"}}
    results = [{}, {"tools": [tool], "nextCursor": "2"}, {"tools": [tool]}]
    replies = [{"jsonrpc": "2.0", "id": 70_001 + n, "result": r} for n, r in enumerate(results)]
    replies.insert(1, {"jsonrpc": "2.0", "id": 1, "method": "ping"})
    rng, outcomes = random.Random(0), set()
    with Program(make_tree(tmp_path), target("mcp", "server")).open_run() as run:
        for _ in range(300):
            lines = [json.dumps(reply).encode() for reply in replies]
            victim = rng.randrange(len(lines))
            lines[victim] = mutated(rng, replies[victim])
            try:
                parse_block(mcp.read_stdio(run, Replay(lines)).document)
                outcomes.add("tools")
            except (BlockError, Broken, Undetermined) as error:
                outcomes.add(type(error))
    assert outcomes == {"tools", BlockError, Broken, Undetermined}
