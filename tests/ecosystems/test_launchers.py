"""Launched packages, from a registry on loopback and from local wheels."""

import json
import subprocess

import pytest

from drift_bot import sandbox
from tests.ecosystems.trees import run, script
from tests.support.kit import BREAKING, HARMLESS, KitRepo, publish_kit
from tests.support.npm import npm_registry
from tests.support.optional import need_program
from tests.support.repos import Repo
from tests.support.wheels import wheel

pytestmark = pytest.mark.slow

PRINTS_TOOLS = """
const tool = { name: "t", description: require("words").word, input_schema: { type: "object" } };
console.log(JSON.stringify([{ ...tool, name: tool.name + process.argv.slice(2).join("_") }]));
"""
# An MCP server in a few lines. Its one tool is made by `kit`, or has this release's own WORD.
SERVER = """
import json, sys, kit
def main():
    tool = kit.tool("search", WORD)
    tool["inputSchema"] = tool.pop("input_schema")
    for request in map(json.loads, sys.stdin):
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "tools": [tool]}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
STARTS_SERVER = """
import json, subprocess
answer = subprocess.check_output([SERVER["command"], *SERVER["args"]], input=b'{"id": 1}')
TOOLS = json.loads(answer)["result"]["tools"]
"""


@pytest.fixture(autouse=True)
def own_npm_cache(tmp_path, monkeypatch):
    """It remembers a registry by its address, which other runs have used too."""
    monkeypatch.setenv("npm_config_cache", str(tmp_path / "npm"))


@pytest.fixture(scope="module")
def registry():
    need_program("npm")
    with npm_registry() as registry:
        registry.publish("words", "1.0.0", "exports.word = 'Finds things.'")
        registry.publish("words", "2.0.0", "exports.word = 'Searches.'")
        for version, words in (("1.0.0", "^1"), ("2.0.0", "^2")):
            manifest = {"bin": {"serve": "index.js"}, "dependencies": {"words": words}}
            registry.publish("@scope/server", version, PRINTS_TOOLS, **manifest)
        yield registry


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = publish_kit(tmp_path_factory.mktemp("wheels"))
    for name in ("first", "second"):
        for version, word in (("1", "Old."), ("2", "Old."), ("3", "New.")):
            scripts = f"[console_scripts]\n{name} = {name}:main\n"
            files = {f"{name}-{version}.dist-info/entry_points.txt": scripts}
            wheel(folder, name, version, f"WORD = {word!r}\n{SERVER}", ["kit==1.0"], files)
    return folder


def moves(target):
    return {one["name"]: (one["base"], one["head"]) for one in target["packages"]}


def test_a_version_in_an_npx_command_has_a_culprit_and_a_hold(tmp_path, registry):
    config = '[targets.files]\npath = "app"\ncommand = "npx -y @scope/server@{} a b"\n'.format
    repo = Repo(tmp_path / "repo")
    repo.write({"app/.npmrc": ""})  # it must not hide the root's, which names the registry
    repo.commit({**registry.settings(), "drift-bot.toml": config("1.0.0")})
    repo.commit({"drift-bot.toml": config("2.0.0")})
    ran = repo.check()
    target = ran.target
    assert (ran.code, target["cause"], target["culprits"]) == (1, "dependencies", ["@scope/server"])
    assert (target["findings"][0]["tool"], target["head"]["locked"]) == ("ta_b", True)
    assert moves(target) == dict.fromkeys(
        ["@scope/server", "@scope/server>words"], ("1.0.0", "2.0.0")
    )
    assert target["blame"]["held"] == list(moves(target))
    assert target["blame"]["hold"] == "drift-bot hold @scope/server"


def test_an_unpinned_launch_is_unlocked_and_forecast_from_the_last_commit(tmp_path):
    need_program("npm")
    with npm_registry() as registry:
        for version, date in (("1.0.0", "2020-01-01"), ("1.1.0", "2022-01-01")):
            source = PRINTS_TOOLS.replace('require("words").word', "exports.version")
            registry.publish("server", version, source, date, bin="index.js")
        repo = Repo(tmp_path / "repo")
        config = '[targets.files]\ncommand = "pnpm dlx server@latest"\n'
        repo.commit({**registry.settings(), "drift-bot.toml": config})
        dated = (
            "GIT_COMMITTER_DATE=2021-01-01T00:00:00Z git -c user.name=t -c user.email=t@t.invalid"
        )
        subprocess.run(f"{dated} commit --amend -qm dated", shell=True, cwd=repo.path, check=True)
        target = run(repo, "forecast", "--ref", "HEAD", "--format", "json").target
    assert (moves(target), target["head"]["locked"]) == ({"server": ("1.0.0", "1.1.0")}, False)
    assert target["forecast"]["bisections"][0]["first_drifting"] == "1.1.0"


def consuming(tmp_path, wheels):
    repo = Repo(tmp_path / "repo")
    repo.write({"drift-bot.toml": '[targets.used]\nmcp-config = ".mcp.json"\n'})

    def pin(**versions):
        servers = {
            name: {
                "command": "uvx",
                "args": ["--no-index", "-f", str(wheels), f"{name}=={version}"],
            }
            for name, version in versions.items()
        }
        repo.commit({".mcp.json": json.dumps({"mcpServers": servers}, indent=2)})

    return repo, pin


def by_name(ran):
    return {entry["name"]: entry for entry in ran.json["targets"]}


def test_of_two_consumed_servers_only_the_one_that_drifts_is_held(tmp_path, wheels):
    repo, pin = consuming(tmp_path, wheels)
    pin(first=1, second=1)
    pin(first=2, second=3)
    first, second = repo.check().json["targets"]
    assert (first["verdict"], first["blame"]) == ("clean", None)
    assert (second["culprits"], second["blame"]["innocent"]) == (["second"], 1)


def test_a_server_that_does_not_install_breaks_only_its_own_entry(tmp_path, wheels):
    repo, pin = consuming(tmp_path, wheels)
    pin(first=1, second=1)
    pin(first=1, second=9)
    first, second = repo.check().json["targets"]
    assert (first["verdict"], second["verdict"]) == ("clean", "broken")
    assert second["culprits"] == ["second"]
    assert "second==9" in second["failures"][0]["output"]


def test_forecast_moves_each_pinned_server_and_bounds_each(tmp_path, wheels):
    repo, pin = consuming(tmp_path, wheels)
    pin(first=2, second=2)
    entries = by_name(run(repo, "forecast", "--format", "json"))
    for name in ("first", "second"):
        [culprit] = entries[f"used/{name}"]["blame"]["culprits"]
        assert (culprit["name"], culprit["head"], culprit["bound"]) == (name, "3", "<3")
    assert repo.git("status", "--porcelain") == ""


def test_of_two_packages_in_one_launch_each_is_tried_apart(tmp_path, wheels):
    repo = Repo(tmp_path / "repo")
    for first, other in (("1", "1.0"), ("3", "2.0")):
        command = (
            f"uvx --no-index -f {wheels} --from bystander=={other} --with first=={first} first"
        )
        repo.commit({"drift-bot.toml": f'[targets.used]\nmcp = "{command}"\n'})
    target = repo.check().target
    assert (target["culprits"], target["blame"]["innocent"]) == (["first"], 1)


def test_a_pin_in_an_agents_own_code_is_a_package_too(tmp_path, wheels):
    def agent(version):
        server = f'dict(command="uvx", args=["--no-index", "-f", "{wheels}", "first=={version}"])'
        return {"agent.py": f"SERVER = {server}\n{STARTS_SERVER}"}

    repo = Repo(tmp_path / "repo")
    config = '[targets.agent]\nimport = "agent:TOOLS"\ninputs = ["agent.py"]\n'
    repo.commit({"drift-bot.toml": config, **agent(1)})
    repo.commit(agent(3))
    ran = repo.check()
    assert (ran.code, ran.target["culprits"]) == (1, ["first"])


def test_uv_run_with_adds_to_the_projects_own_packages(tmp_path, wheels):
    source = (
        "import json, bystander, kit\nprint(json.dumps([kit.tool('t', bystander.__version__)]))"
    )

    def files(kit, bystander):
        command = f"uv run --no-index -f {wheels} --with kit=={kit},bystander python tools.py"
        config = f'[targets.agent]\ncommand = "{command}"\n'
        return {"drift-bot.toml": config, "tools.py": source, **repo.pins(bystander=bystander)}

    repo = KitRepo(tmp_path)
    repo.commit(files(HARMLESS, "1.0"))
    repo.commit(files(BREAKING, "1.0"))
    target = repo.check().target
    assert (target["verdict"], target["culprits"]) == ("breaking", ["kit"])
    # The project's own bystander 1.0 satisfies it, so nothing is left to float.
    assert (moves(target), target["head"]["locked"]) == ({"kit": (HARMLESS, BREAKING)}, True)


@pytest.mark.parametrize("contained", [True, False])
def test_a_script_with_a_header_that_the_program_starts_is_fetched(
    tmp_path, wheels, monkeypatch, contained
):
    if not contained:  # the script's path then differs from tree to tree
        monkeypatch.setattr(sandbox, "obstacle", lambda: "this is a test")
    start = 'SERVER = dict(command="uv", args=["run", "-q", __file__.replace("agent", "server")])'
    repo = Repo(tmp_path / "repo")
    for version in (1, 3):
        server = script(wheels, f"first=={version}") + "import first; first.main()"
        repo.commit({"agent.py": f"{start}\n{STARTS_SERVER}", "server.py": server})
    if contained:
        ran = repo.check("--import", "agent:TOOLS")
        assert (ran.code, ran.target["culprits"]) == (1, ["first"]), ran.target["failures"]
    else:
        target = repo.check("--import", "agent:TOOLS", "--no-blame").target
        assert (target["cause"], moves(target)) == ("dependencies", {"first": ("1", "3")})


def test_a_run_cannot_have_us_install_from_outside_the_repository(tmp_path, wheels):
    (private := tmp_path / "private.txt").write_text("s3cr3t words")
    repo = Repo(tmp_path / "repo")
    repo.commit({"go.sh": f"uvx --no-index --with-requirements {private} first"})
    ran = run(repo, "render", "--command", "sh go.sh")
    assert (ran.code != 0, "s3cr3t" in ran.stdout + ran.stderr) == (True, False)
