"""Reading launchers' command lines, and changing the versions in them."""

import json
import random

import pytest
from msgspec import convert

from drift_bot.core.config.model import Target
from drift_bot.ecosystems.launchers.commands import (
    launches,
    launches_of,
    runs_fetched_program,
    server_files,
)
from drift_bot.editors.relock import with_version
from tests.support.revisions import revision


def found(files=None, **keys):
    return launches_of(revision(files or {}), convert(keys, Target))


def named(files=None, **keys):
    return [(one.name, one.version) for launch in found(files, **keys) for one in launch.packages]


@pytest.mark.parametrize(
    ("command", "packages"),
    [
        ("npx -y @scope/server@1.2.3 . --port=$PORT", [("@scope/server", "1.2.3")]),
        ("npx server@1", [("server", None)]),
        ("npx --registry http://127.0.0.1:1 server@latest", [("server", None)]),
        ("npx -p a@1.0.0 --package=b@2.0.0 run", [("a", "1.0.0"), ("b", "2.0.0")]),
        ("npm exec --yes -- server@1.2.3 --flag", [("server", "1.2.3")]),
        ("pnpm --silent dlx server@1.2.3", [("server", "1.2.3")]),
        ("pnpm --package=server@1.2.3 dlx run", [("server", "1.2.3")]),
        ("yarn dlx -q server@1.2.3", [("server", "1.2.3")]),
        ("bunx --bun server@1.2.3", [("server", "1.2.3")]),
        ("bun x server@1.2.3", [("server", "1.2.3")]),
        ("uvx Server_Time@0.6", [("server-time", "0.6")]),
        ("uvx -p 3.12 --from 'server[cli]==1.0' run", [("server", "1.0")]),
        ("uv tool run --with 'mcp<2' server==1.0", [("server", "1.0"), ("mcp", None)]),
        ("pipx run --spec server==1.0 run", [("server", "1.0")]),
        ("uv run --with 'a[x,y]>=1,<2,b==3' python s.py", [("a", None), ("b", "3")]),
        ("uv --directory app run --frozen --with=a==1 s.py", [("a", "1")]),
        ("uvx --from git+file:///server@v1 run", [(None, None)]),
        ("docker run -i --rm -e KEY -p 80:80 team/server:1.4", [("team/server", "1.4")]),
        ("go run example.test/server@v1.2.3 stdio", [("example.test/server", "v1.2.3")]),
        ("deno run -A npm:server@1.2.3", [("npm:server", "1.2.3")]),
        ("cd app && DEBUG=1 exec env A=b npx server 2>/dev/null", [("server", None)]),
        ("echo start\nuvx server", [("server", None)]),
        ("sh -c 'npx server | cat'", [("server", None)]),
        ("npx -y gate --stdio 'uvx server==1'", [("gate", None), ("server", "1")]),
        ("python agent.py npx -y server", [("server", None)]),
        ("python agent.py 'use npx to start it'", []),
        ("uv run server.py --with salt", []),
        ("npx --no-install server", []),
        ("npm run start", []),
        ("go run ./cmd/server", []),
        ("npx 'unclosed", []),
    ],
)
def test_the_packages_that_a_command_launches(command, packages):
    assert named(mcp=command) == packages
    assert launches(convert({"mcp": command}, Target)) == bool(packages)


@pytest.mark.parametrize(
    "command",
    ["npx --unheard-of value server@1.0.0", "npx ./server", "npx server@$V", "/bin/npx a@1"],
)
def test_what_cannot_be_read_for_certain_is_left_to_the_launcher(command):
    assert [launch.kind for launch in found(mcp=command)] == ["foreign"]


def test_variables_and_options_become_the_installers_settings():
    env = {"V": "1.0", "UV_INDEX": "a", "TOKEN": "not passed on"}
    [launch] = found(mcp="uvx -f wheels server==$V", env=env)
    assert launch.packages[0].version == "1.0"
    assert launch.settings == (("UV_INDEX", "a"), ("UV_FIND_LINKS", "wheels"))


@pytest.mark.parametrize(
    ("command", "fetched"),
    [
        ("npx -y server@1.0.0 .", True),
        ("npx tsx src/server.ts", False),
        ("npx -y tsx@4.0.0 -e 'serve()'", False),
        ("uv run --with mcp server.py", False),
        ("uvx --from . server", False),
    ],
)
def test_whose_program_it_is(command, fetched):
    assert runs_fetched_program(convert({"mcp": command}, Target)) == fetched


SERVERS = {
    "time": {"command": "uvx", "args": ["time"]},
    "files": {"command": "cmd", "args": ["/c", "npx", "-y", "files@1.0.0", "${HOME}"]},
    "run": {"args": ["--from", "run", "run"], "command": "uvx"},
    "off": {"command": "npx", "args": ["off@1.0.0"], "disabled": True},
    "remote": {"url": "http://127.0.0.1:1/mcp"},
}
AGENT = """
server = MCPServerStdio(params={"command": "npx", "args": [
    "-y",  # no questions
    "@scope/files@1.2.3", folder, "other@1"]})
time = StdioServerParameters(command='uvx', env=env, args=['time==0.6'])
own = StdioServerParameters(command="python", args=["server.py"])
built = StdioServerParameters(command="npx", args=["-y", "files@" + version])
"""


def test_the_files_that_a_target_names_are_read():
    files = {".mcp.json": json.dumps({"mcpServers": SERVERS}), "agent.py": AGENT, "a.json": "[1]"}
    listed = [("time", None), ("files", "1.0.0"), ("run", None)]
    assert named(files, **{"mcp-config": ".mcp.json"}) == listed
    assert named(files, **{"mcp-config": ".mcp.json", "servers": ["files"]}) == listed[1:2]
    assert named(files, capture="python agent.py") == []
    keys = {"capture": "python agent.py", "inputs": ["agent.py", ".mcp.json", "a.json"]}
    assert named(files, **keys) == [("@scope/files", "1.2.3"), ("time", "0.6"), *listed]
    # The agent's code stays source, so that an edit to it is not held against the dependencies.
    assert server_files(revision(files), convert(keys, Target)) == [".mcp.json"]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_pin_changes_the_package_and_nothing_else_of_its_name(indent):
    text = json.dumps({"mcpServers": SERVERS}, indent=indent)
    for launch in found({"m.json": text}, **{"mcp-config": "m.json"}):
        [package] = launch.packages
        text = with_version(text, package, "2.0.0")
    assert {name: one.get("args") for name, one in json.loads(text)["mcpServers"].items()} == {
        "time": ["time==2.0.0"],
        "files": ["/c", "npx", "-y", "files@2.0.0", "${HOME}"],
        "run": ["--from", "run==2.0.0", "run"],
        "off": ["off@1.0.0"],
        "remote": None,
    }


def test_no_line_of_words_fails_or_passes_an_option_to_the_installer():
    chance = random.Random(1)
    words = ["npx", "uvx", "uv", "run", "tool", "dlx", "pnpm", "docker", "deno", "--", "-p", "-y"]
    words += ["--with", "--from", "a@1", "a==1", "@", "''", "'", ";", "cd", "/", "..", "A=", "$A"]
    for _ in range(3000):
        for launch in found(mcp=" ".join(chance.choices(words, k=chance.randint(1, 7)))):
            if launch.kind != "foreign":
                assert launch.packages
                assert all(one.word[0] not in "-$" for one in launch.packages)
