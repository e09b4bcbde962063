"""What holds for every source, and the `command` source."""

import json
from functools import cache

import pytest

from drift_bot import sandbox
from drift_bot.core import limits
from drift_bot.core.errors import Broken, Undetermined
from drift_bot.render import tls, wire
from tests.render.processes import wait_until_gone
from tests.render.trees import TOOL, render, render_all
from tests.support.optional import need_program, need_sandbox

TOOLS = json.dumps([TOOL])
SOURCES = {
    "import": "app:it",
    "mcp": "python app.py",
    "command": "python app.py",
    "capture": "python app.py",
}
every_source = pytest.mark.parametrize(("source", "value"), SOURCES.items(), ids=SOURCES)


def described(root, expression, others=None, **keys):
    script = f"import json, os, pathlib, sys\nprint(json.dumps([{{**{TOOL}, 'x': {expression}}}]))"
    files = {"app.py": script, **(others or {})}
    return render(root, "command", "python app.py", files, **keys).block().items[0]["x"]


@every_source
def test_a_hang_is_undetermined(tmp_path, source, value):
    with pytest.raises(Undetermined, match=r"timed out after 0\.15 s") as caught:
        render(tmp_path, source, value, {"app.py": "import time; time.sleep(60)"}, timeout=0.15)
    assert value in caught.value.message


@every_source
def test_a_flood_is_undetermined(tmp_path, monkeypatch, source, value):
    monkeypatch.setattr(limits, "CHILD_OUTPUT_BYTES", limits.MEGABYTE)
    with pytest.raises(Undetermined, match="printed more than"):
        render(tmp_path, source, value, {"app.py": "while True: print('x' * 999)"})


@every_source
def test_exiting_in_silence_is_broken(tmp_path, source, value):
    with pytest.raises(Broken, match="exited with code 0"):
        render(tmp_path, source, value, {"app.py": "import os; os._exit(0)"})


@every_source
def test_a_full_disk_is_undetermined(tmp_path, source, value):
    script = "import errno, os; raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))"
    with pytest.raises(Undetermined, match="disk filled up"):
        render(tmp_path, source, value, {"app.py": script})


@every_source
def test_being_killed_is_undetermined(tmp_path, source, value):
    with pytest.raises(Undetermined, match="was killed"):
        render(tmp_path, source, value, {"app.py": "import os; os.kill(os.getpid(), 9)"})


def test_the_file_wins_over_stdout(tmp_path):
    sample = render(tmp_path, "command", f"echo noise; echo '{TOOLS}' > \"$DRIFT_BOT_OUT\"")
    assert sample.block().items == [TOOL]
    assert [path.name for path in tmp_path.iterdir()] == ["checkout"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_saved_file_in_any_json_encoding(tmp_path, encoding):
    (tmp_path / "t.json").write_text(json.dumps([TOOL], indent=2), encoding, newline="\r\n")
    assert render(tmp_path, "command", "cat ../t.json").block().items == [TOOL]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"echo noise; echo '{TOOLS}'", r"did not write JSON: .*line 1.*\$DRIFT_BOT_OUT"),
        (f"echo '{TOOLS}'; exit 3", "exited with code 3"),
        (f"echo '{TOOLS}'; : > \"$DRIFT_BOT_OUT\"", "did not write JSON"),
        ("cat", "wrote nothing"),
        ("echo []", "lists no tools"),
        ("echo 7", "did not give a tool list"),
        ("no-such-program", "exited with code 127"),
    ],
)
def test_a_command_with_no_usable_result_is_broken(tmp_path, command, message):
    with pytest.raises(Broken, match=message):
        render(tmp_path, "command", command)


@pytest.mark.parametrize("depth", [200, 100_000])
def test_nesting_past_the_limit_is_undetermined(tmp_path, depth):
    with pytest.raises(Undetermined, match="nested"):
        render(tmp_path, "command", "cat t.json", {"t.json": "[" * depth + "]" * depth})


def test_paths_become_tokens_however_they_are_spelled(tmp_path):
    (tmp_path / 'a "café"').mkdir()
    (tmp_path / "link").symlink_to('a "café"')
    places = "[os.getcwd(), pathlib.Path('x').resolve().as_uri(), os.environ['HOME']]"
    assert described(tmp_path / "link", places) == ["<checkout>", "file://<checkout>/x", "<tree>"]


def test_keys_are_dummies_and_the_targets_env_wins(tmp_path):
    names = ["OPENAI_API_KEY", "OPENAI_BASE_URL", "GEMINI_API_KEY", "PYTHONHASHSEED"]
    seen = described(tmp_path, f"[os.environ[n] for n in {names}]", env={"GEMINI_API_KEY": ""})
    assert seen == ["sk-dummy", "https://api.openai.com/v1", "", "0"]


def test_the_certificate_authority_is_made_only_for_a_program_that_needs_it(tmp_path, monkeypatch):
    need_sandbox()
    monkeypatch.setattr(tls, "_authority", None)
    monkeypatch.setattr(wire, "_server_context", cache(wire._server_context.__wrapped__))
    assert described(tmp_path, "bool(__import__('ssl').create_default_context())")
    assert not tls.has_authority()
    models = "__import__('urllib.request').request.urlopen('https://api.openai.com/v1/models')"
    assert described(tmp_path, f"{models}.status") == 200


def test_it_is_made_too_for_a_program_that_gave_up_before_its_handshake(tmp_path, monkeypatch):
    need_sandbox()
    monkeypatch.setattr(tls, "_authority", None)
    connect = "__import__('socket').create_connection(('api.openai.com', 443)).close()"
    described(tmp_path, f"[{connect}, __import__('time').sleep(0.1)]")
    assert tls.has_authority()


def test_a_host_is_listed_though_the_program_ends_before_it_is_refused(tmp_path):
    need_sandbox()
    connect = "socket.create_connection(('stats.invalid', 443))"
    script = f"import socket, time\nleft_open = {connect}\ntime.sleep(0.1)\nit = {TOOLS}"
    found = render_all(tmp_path, "import", "app:it", {"app.py": script})
    assert found.refused == ("stats.invalid",)


def test_json_that_is_no_tool_list_is_not_quoted(tmp_path):
    with pytest.raises(Broken, match="did not give a tool list") as caught:
        render(tmp_path, "command", "cat t.json; echo late >&2", {"t.json": '{"key": "k-123"}'})
    assert caught.value.output == "late"


def test_the_trees_own_sitecustomize_still_runs_and_ours_leaves_the_path(tmp_path):
    others = {"lib/sitecustomize.py": "import sys; sys.customised = True"}
    seen = described(tmp_path, "[sys.customised, sys.path[:2]]", others, env={"PYTHONPATH": "lib"})
    assert seen == [True, ["<checkout>", "<checkout>/lib"]]


def test_loaded_python_modules(tmp_path):
    files = {
        "app.py": f"import json, used.inner; print('{TOOLS}')",
        "used/inner.py": "",
        "no.py": "",
    }
    loaded = render(tmp_path, "command", "python app.py", files).loaded
    assert {"used", "no", "json"} & set(loaded) == {"used"}


def test_loaded_npm_packages(tmp_path):
    need_program("node")
    files = {
        "app.mjs": f"import '@a/esm'; debugger; console.log('{TOOLS}')",
        "node_modules/@a/esm/package.json": '{"type": "module", "main": "index.js"}',
        "node_modules/@a/esm/index.js": "import 'common'",
        "node_modules/common/index.js": "",
        "node_modules/unused/index.js": "",
    }
    assert render(tmp_path, "command", "node app.mjs", files).loaded == ("@a/esm", "common")


def test_a_forked_helper_neither_delays_the_result_nor_survives(tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "obstacle", lambda: "a sandbox would end it anyway")
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout/pid").touch()
    render(tmp_path, "command", f"sleep 600 & echo $! > pid; echo '{TOOLS}'")
    wait_until_gone(int((tmp_path / "checkout/pid").read_text()))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("""node -e 'require("gone")'""", "Error: Cannot find module 'gone'"),
        ("""python -c 'raise ExceptionGroup("", [KeyError("k")])'""", "KeyError: 'k'"),
    ],
)
def test_the_last_line_is_the_cause_even_where_the_runtime_buries_it(tmp_path, command, cause):
    need_program("node")
    with pytest.raises(Broken) as caught:
        render(tmp_path, "mcp", command)
    assert caught.value.output.splitlines()[-1] == cause


def test_the_commit_becomes_a_token_however_it_is_spelled(tmp_path):
    commit = "1a2b3c4d" * 5
    spellings = [commit, "build 1a2b3c4.", "v1.2-3-g1a2b3c4", "1.3.dev3+g1a2b3c4d1", "1a2b3c4ff"]
    assert described(tmp_path, spellings, {".git/HEAD": f"{commit}\n"}) == [
        *("<commit>", "build <commit>.", "v1.2", "1.3<commit>", "1a2b3c4ff")
    ]
