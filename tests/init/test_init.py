import json
import select
import signal
import socket
import subprocess
import threading
import tomllib
from itertools import takewhile

import pytest
import yaml

from drift_bot import sandbox
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import DriftBotError, InputError
from drift_bot.core.progress import Progress
from drift_bot.init.run import InitOptions, initialise
from drift_bot.init.workflows import WorkflowChoices
from drift_bot.render import serve
from tests.render.trees import program, target
from tests.support.cli import COMMAND
from tests.support.optional import need_program
from tests.support.repos import Repo

WORKFLOW = ".github/workflows/drift-bot.yml"
PLAIN = {
    "requirements.txt": "",
    "tools.py": "TOOLS = [{'name': 'a', 'input_schema': {'type': 'object'}}]",
}
SERVER = "from mcp.server.fastmcp import FastMCP\nmcp = FastMCP('x')\n"
LENIENT = ["broken", "breaking", "unstable", "interface"]
PYTHON_SDK = """
annotated-types==0.8.0 anyio==4.16.0 attrs==26.1.0 certifi==2026.10.19.post1 click==8.5.1
h11==0.16.0 httpcore==1.0.9 httpx==0.29.0 httpx-sse==0.4.3 idna==3.22 jsonschema==4.26.0
jsonschema-specifications==2025.9.1 mcp==1.10.1 pydantic==2.12.5 pydantic-core==2.41.5
pydantic-settings==2.16.4 python-dotenv==1.2.4 python-multipart==0.0.37 referencing==0.37.0
rpds-py==2026.9.1 sse-starlette==4.0.1 starlette==1.11.2 typing-extensions==4.16.0
typing-inspection==0.4.5 uvicorn==0.58.0
"""
NODE_SDK = {"@modelcontextprotocol/server": "2.6.0", "@opentelemetry/api": "1.9.0", "zod": "4.6.7"}


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my répo")


def init(repo, *, start=".", workflows=None, force=False, network=False, **keys):
    selection = Selection(keys={key.rstrip("_"): value for key, value in keys.items()})
    options = InitOptions(selection, workflows or WorkflowChoices(), force=force, network=network)
    return initialise(repo.path / start, options, Progress()), targets_of(repo)


def targets_of(repo):
    """Without the Python, which is this machine's."""
    path = repo.path / "drift-bot.toml"
    targets = tomllib.loads(path.read_text()).get("targets", {}) if path.exists() else {}
    return {
        name: {key: value for key, value in keys.items() if key != "python"}
        for name, keys in targets.items()
    }


def in_folders(folders, files=PLAIN):
    return {f"{folder}/{name}": text for folder in folders for name, text in files.items()}


def assert_check_measures(repo, said, edit):
    """With no hand edit, `check` renders the block that `init` printed."""
    repo.commit()
    repo.commit(edit)
    result = repo.check("--no-blame").target
    assert (result["verdict"], result["skipped"]) == ("clean", False), result["failures"]
    assert result["head"]["fingerprint"] in said


@pytest.mark.registry
def test_a_python_mcp_server_whose_entry_point_registers_the_tools(repo):
    pyproject = f"""
[project]
name = "shop"
version = "1"
description = "A shop."
requires-python = "<3.15"
dependencies = {PYTHON_SDK.split()}
scripts.shop-mcp = "shop.main:main"
[build-system]
requires = ["flit-core==3.12.0"]
build-backend = "flit_core.buildapi"
"""
    repo.commit(
        {
            "pyproject.toml": pyproject,
            "src/shop/__init__.py": "",
            "src/shop/app.py": SERVER + "@mcp.tool()\ndef first(): ...",
            "src/shop/main.py": "from .app import mcp\n@mcp.tool()\ndef b(): ...\nmain = mcp.run",
        }
    )
    said, targets = init(repo)
    assert targets == {"tools": {"mcp": "shop-mcp", "fail-on": LENIENT}}
    assert not (repo.path / ".github/workflows/drift-bot-batch.yml").exists()
    assert "2 tools" in said


@pytest.mark.registry
def test_a_typescript_server_in_a_workspace(repo):
    def package(folder, build, **fields):
        options = {"outDir": "./dist", "rootDir": "./src", "module": "nodenext", "noCheck": True}
        options |= {"lib": ["es5"], "noResolve": True}  # these only save time
        manifest = {"name": folder, "version": "1.0.0", "type": "module", **fields}
        return {
            f"packages/{folder}/package.json": json.dumps(
                {**manifest, "scripts": {"build": build}}
            ),
            f"packages/{folder}/tsconfig.json": json.dumps({"compilerOptions": options}),
        }

    server = """
import { McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { name } from "words";
const server: McpServer = new McpServer({ name, version: "1" });
server.registerTool(name, {}, async () => ({ content: [] }));
await server.connect(new StdioServerTransport());
"""
    root = {"workspaces": ["packages/*"], "devDependencies": {"typescript": "5.9.3"}}
    repo.write(
        {
            "package.json": json.dumps(root),
            **package("words", "cp -r src dist", main="dist/index.js"),
            **package("server", "tsc", dependencies={**NODE_SDK, "words": "*"}),
            "packages/words/src/index.js": "export const name = 'hello';",
            "packages/server/src/index.ts": server,
        }
    )
    lock = ["install", "--package-lock-only", "--no-audit", "--prefer-offline"]
    subprocess.run([need_program("npm"), *lock], cwd=repo.path, check=True)
    repo.commit()
    said, targets = init(repo)
    build = "(cd ../words && npm run build) && npm run build"
    assert targets == {
        "server": {
            "path": "packages/server",
            "mcp": "node dist/index.js",
            "build": build,
            "fail-on": LENIENT,
        }
    }
    job = yaml.safe_load((repo.path / WORKFLOW).read_text())["jobs"]["drift-bot"]
    assert job["with"]["node-version"].isdecimal()
    assert "1 tool" in said


def test_a_rust_server_in_a_workspace(repo, monkeypatch):
    """The SDK is a crate of the workspace, with the real one's name."""
    monkeypatch.setenv("CARGO_NET_OFFLINE", "true")
    crate = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\n'
    sdk = r"""
pub fn stdio() {
    for line in std::io::stdin().lines() {
        if let Some((_, id)) = line.unwrap().split_once(r#""id":"#) {
            let result = r#"{"tools": [{"name": "a", "inputSchema": {}}]}"#;
            println!(r#"{{"id": {}, "result": {result}}}"#, id.split(',').next().unwrap());
        }
    }
}
"""
    repo.write(
        {
            "Cargo.toml": '[workspace]\nmembers = ["rmcp", "shop"]\nresolver = "2"\n',
            "rmcp/Cargo.toml": crate.format("rmcp"),
            "rmcp/src/lib.rs": sdk,
            "shop/Cargo.toml": crate.format("shop") + 'rmcp.path = "../rmcp"\n',
            "shop/src/main.rs": 'fn main() { std::env::var("REGION").unwrap(); rmcp::stdio() }',
        }
    )
    subprocess.run([need_program("cargo"), "generate-lockfile"], cwd=repo.path, check=True)
    repo.commit()
    said, targets = init(repo)
    assert targets["shop"] == {
        "path": "shop",
        "build": "cargo build --target-dir target --bin shop",
        "mcp": "target/debug/shop",
        "env": {"REGION": "dummy"},
        "fail-on": LENIENT,
    }
    assert_check_measures(repo, said, {"rmcp/src/lib.rs": sdk + "// edited"})


def test_the_workflows(repo):
    repo.git("checkout", "-q", "-b", "trunk")
    tools = "console.log(JSON.stringify([{ name: 'a', input_schema: {} }]))"
    major = subprocess.check_output([need_program("node"), "-p", "parseInt(process.versions.node)"])
    repo.commit({"t.mjs": tools, ".nvmrc": major})
    said, _ = init(repo, workflows=WorkflowChoices("acme/bot@abc123", scan=True, full=True))
    texts = {path.name: path.read_text() for path in repo.path.glob(".github/workflows/*")}
    assert texts.keys() == {"drift-bot.yml", "drift-bot-batch.yml", "drift-bot-scan.yml"}
    assert yaml.safe_load(texts["drift-bot.yml"])[True]["push"]["branches"] == ["trunk"]
    assert "--max-wait-days 7" in texts["drift-bot-batch.yml"]
    for text in texts.values():
        assert "uses: acme/bot" in text
        assert "OWNER" not in text
        steps = [step for job in yaml.safe_load(text)["jobs"].values() for step in job["steps"]]
        [node] = [step for step in steps if "setup-node" in step.get("uses", "")]
        assert node["with"]["node-version"] == str(int(major))
    assert "placeholder" not in said
    assert "make `drift-bot` a required check" in said


def test_nothing_is_overwritten_without_force(repo):
    repo.commit({**PLAIN, WORKFLOW: "mine"})
    said, _ = init(repo)
    assert f"Kept {WORKFLOW}" in said
    assert "OWNER/drift-bot@v1, which is a placeholder" in said
    config = (repo.path / "drift-bot.toml").read_text()
    assert tomllib.loads(config)["targets"]["tools"]["python"].startswith("3.")
    with pytest.raises(InputError, match="--force"):
        init(repo)
    said, _ = init(repo, workflows=WorkflowChoices(scan=True))
    assert "Wrote .github/workflows/drift-bot-scan.yml" in said
    assert (repo.path / WORKFLOW).read_text() == "mine"
    assert (repo.path / "drift-bot.toml").read_text() == config
    repo.write({"drift-bot.toml": "not even TOML"})
    said, targets = init(repo, force=True, workflows=WorkflowChoices("acme/bot@v1"))
    assert targets == {"tools": {"import": "tools:TOOLS"}}
    job = yaml.safe_load((repo.path / WORKFLOW).read_text())["jobs"]["drift-bot"]
    assert (job["uses"], "with" in job) == ("acme/bot/.github/workflows/reusable.yml@v1", False)
    assert "make `drift-bot / gate` a required check" in said


@pytest.mark.parametrize("table", ["", "tool.drift-bot."])
def test_it_starts_from_the_working_folder_and_adds_to_the_config(repo, table):
    name = "pyproject.toml" if table else "drift-bot.toml"
    mine = (
        f'[{table}targets.b]  # mine\r\npath = "a"\r\ncommand = "cat t.json"\r\n\r\n'
        f'[{table}defaults]\r\nenv = {{ X = "1" }}\r\n'
    )
    needs_default = "import os; os.environ['X']\n" + PLAIN["tools.py"]
    repo.commit({**in_folders("abc"), "b/tools.py": needs_default, "b/docs/x.md": "", name: mine})
    said, _ = init(repo, start="b/docs")
    text = (repo.path / name).read_bytes().decode()
    assert f"Added to {name}" in said
    assert set(mine.splitlines(keepends=True)) <= set(text.splitlines(keepends=True))
    targets = Selection().resolve({name: text.encode()}.get).targets
    assert {name: one.folder for name, one in targets.items()} == {"b": "a", "b-2": "b"}
    assert text.count("env") == 1
    assert (repo.path / "drift-bot.toml").exists() != bool(table)


def test_a_source_given_as_flags(repo):
    repo.commit({"api/t.json": '[{"name": "a", "input_schema": {}}]'})
    command = """cat "$FILE" # it's 'so'"""
    flags = ["--command", command, "--path", "api", "--env", "FILE=t.json", "--target", "x"]
    assert repo.run("init", *flags).code == 0
    assert targets_of(repo) == {"x": {"path": "api", "command": command, "env": {"FILE": "t.json"}}}
    with pytest.raises(InputError, match="already has the target x"):
        init(repo, command=command, path="api")


def test_a_source_that_cannot_be_used_is_bad_usage(repo):
    repo.commit({**PLAIN, "tools.py": "TOOLS = object()"})
    with pytest.raises(InputError, match="Use capture"):
        init(repo, import_="tools:TOOLS", network=False)


def test_a_server_that_listens_elsewhere_is_followed_there(repo, monkeypatch):
    monkeypatch.setattr(serve, "_OTHER_PORT_SECONDS", 0)
    port = serve.port_for(target("mcp", "http://127.0.0.1:$PORT", serve="-"), contained=False)
    repo.commit({"requirements.txt": "", **program("http_server.py")})
    _, targets = init(
        repo, mcp="http://127.0.0.1:$PORT/json", serve=f"python http_server.py {port}"
    )
    assert targets["tools"]["mcp"] == f"http://127.0.0.1:{port}/json"


def test_a_dry_run_lists_the_commands_and_runs_none(repo):
    ran_file = repo.path / "ran"
    servers = {"mcpServers": {"a": {"command": "touch", "args": [str(ran_file)]}}}
    tools = f"open({str(ran_file)!r}, 'w')\n" + PLAIN["tools.py"]
    repo.commit({**PLAIN, "tools.py": tools, ".mcp.json": json.dumps(servers)})
    ran = repo.run("init", "--dry-run")
    assert (ran.code, repo.git("status", "--porcelain")) == (0, "")
    assert "tools:TOOLS" in ran.stdout
    assert f"touch '{ran_file}'" in ran.stdout


def test_a_monorepo_with_two_locks_in_one_project_and_a_project_that_fails(repo):
    pylock = 'lock-version = "1.0"\ncreated-by = "test"\npackages = []\n'
    repo.commit({**in_folders("abc"), "b/pylock.toml": pylock, "c/tools.py": "TOOLS = [1 / 0]"})
    said, targets = init(repo)
    assert {name: keys.get("lock") for name, keys in targets.items()} == {
        "a": None,
        "b-pylock": "pylock.toml",
        "b-requirements": "requirements.txt",
    }
    # A default would overrule the .python-version of a project that a later run adds.
    config = tomllib.loads((repo.path / "drift-bot.toml").read_text())
    assert "defaults" not in config
    assert all("python" in keys for keys in config["targets"].values())
    assert "Each lock file has a target" in said
    assert "import `tools:TOOLS` in c: it exited with code 1" in said


@pytest.mark.slow
def test_what_was_found_is_kept_when_it_is_interrupted(repo):
    repo.commit({**in_folders("ab"), "b/tools.py": "import time; time.sleep(600); TOOLS = []"})
    with subprocess.Popen(
        [*COMMAND, "init"], cwd=repo.path, stderr=subprocess.PIPE, text=True
    ) as process:
        said = "".join(takewhile(lambda line: "Done with 1 of 2" not in line, process.stderr))
        process.send_signal(signal.SIGINT)
        assert "Run init again to go on" in process.stderr.read()
    assert (process.returncode, list(targets_of(repo))) == (130, ["a"])
    assert said.index("tools:TOOLS") < said.index("Installing")
    repo.write({**in_folders("b"), "a/tools.py": "TOOLS = exit('tried again')"})
    said, targets = init(repo)
    assert (list(targets), "tried again" in said) == (["a", "b"], False)


def test_when_nothing_is_found_it_says_what_to_write(repo):
    repo.commit({"requirements.txt": "", "a.py": ""})
    with pytest.raises(InputError, match=r"(?s)It looks under.*\[targets\.tools\]"):
        init(repo)
    assert repo.git("status", "--porcelain") == ""


def test_a_guess_that_fails_is_left_as_a_draft(repo):
    tools = """
import atexit, sys
atexit.register(print, "DeprecationWarning: a stray warning", file=sys.stderr)
TOOLS = []
error = KeyError("model\\x1b\\n[targets.injected]")
error.add_note("During a task")
raise error
"""
    repo.commit({**PLAIN, "tools.py": tools})
    for _ in range(2):
        with pytest.raises(InputError, match=r"Draft: import `tools:TOOLS`.*KeyError: 'model"):
            init(repo)
    text = (repo.path / "drift-bot.toml").read_text()
    assert tomllib.loads(text) == {}
    assert text.count('# import = "tools:TOOLS"') == 1
    assert "KeyError: 'model" in text
    assert "# Next: " in text
    assert repo.git("status", "--porcelain") == "?? drift-bot.toml"
    repo.write(PLAIN)
    assert init(repo)[1] == {"tools": {"import": "tools:TOOLS"}}
    assert (repo.path / "drift-bot.toml").read_text().startswith(text)


def test_an_edit_to_the_config_during_the_search_is_kept(repo):
    class Editing(Progress):
        def note(self, message):
            with (repo.path / "drift-bot.toml").open("a") as file:
                file.write("# mine\n")

    repo.commit({**PLAIN, "drift-bot.toml": "\ufeffblame-seconds = 5\n"})
    initialise(repo.path, InitOptions(Selection(), WorkflowChoices()), Editing())
    text = (repo.path / "drift-bot.toml").read_text()
    assert text.startswith("\ufeffblame-seconds = 5\n# mine\n")
    assert 'import = "tools:TOOLS"' in text


def test_a_python_that_cannot_be_had_gives_way_to_one_that_the_project_allows(repo, monkeypatch):
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    repo.commit({**PLAIN, "Dockerfile": "FROM python:3.99-slim"})
    said, _ = init(repo)
    assert "Python 3.99, which Dockerfile names, could not be had here" in said
    assert_check_measures(repo, said, {"requirements.txt": "# edited"})


def test_a_failed_build_is_explained_by_the_compiler_and_not_by_npm(repo):
    repo.commit({**PLAIN, "log": "a.ts(1,1): error TS2304: No such name.\nnpm error code 2"})
    with pytest.raises(InputError, match=r": a\.ts\(1,1\): error TS2304: No such name\.\n"):
        init(repo, build="cat log; exit 2")


def test_settings_that_a_program_asks_for_get_dummy_values(repo):
    tools = """
import os, sys
import helper
open("shop.toml")
os.environ["REGION"]
os.getenv("STAGE") or sys.exit("STAGE is missing, and so is ELSE")
os.getenv("JIRA_URL") or sys.exit("Set JIRA_URL and JIRA_API_TOKEN first")
os.getenv("DB_PORT") or sys.exit("1 validation error for Settings\\ndb_port\\n  Field required")
"""
    files = {
        "shop.example.toml": "",
        "bot/helper.py": "",
        "bot/tools.py": tools + PLAIN["tools.py"],
    }
    repo.commit({"requirements.txt": "", **files})
    said, targets = init(repo, env={"JIRA_API_TOKEN": "mine"})
    assert targets["tools"]["env"] == {
        "PYTHONPATH": "bot",
        "JIRA_API_TOKEN": "mine",
        "REGION": "dummy",
        "STAGE": "dummy",
        "JIRA_URL": "http://127.0.0.1:9",
        "DB_PORT": "9",
    }
    assert targets["tools"]["build"] == "cp shop.example.toml shop.toml"
    assert "dummy values for REGION, STAGE, JIRA_URL, DB_PORT" in said
    assert_check_measures(repo, said, {"requirements.txt": "# edited"})


@pytest.mark.registry
def test_a_server_whose_settings_decide_its_tools_and_what_is_left_unwatched(repo):
    server = """
import os
@mcp.tool()
def about(): ...
if os.getenv("WIKI_SITE"):
    @mcp.tool()
    def search(): ...
if os.getenv("UNDOCUMENTED"):
    @mcp.tool()
    def wipe(): ...
if __name__ == "__main__":
    mcp.settings.port = int(os.environ["PORT"])
    mcp.run("streamable-http")
"""
    files = {"server.py": SERVER + server, ".env.example": "WIKI_SITE=https://wiki.invalid"}
    repo.commit({"requirements.txt": "\n".join(PYTHON_SDK.split()), **files})
    said, targets = init(repo)
    assert targets["tools"] == {
        "serve": "python server.py",
        "mcp": "http://127.0.0.1:$PORT/mcp",
        "env": {"WIKI_SITE": "https://127.0.0.1:9"},
        "fail-on": LENIENT,
    }
    assert "not watched\n  tool wipe (server.py)" in said


def test_a_server_or_a_tool_that_was_not_seen_is_not_called_watched(repo):
    server = """
import json, sys
try:
    from mcp.server.fastmcp import FastMCP
except ImportError:
    from unittest.mock import MagicMock as FastMCP
web = FastMCP(name="web")
wiki = FastMCP(name="wiki")
@web.tool()
def web_search(): ...
@wiki.tool()
def search(): ...
if __name__ == "__main__":
    print(web, wiki, file=sys.stderr)
    for request in map(json.loads, sys.stdin):
        result = {"tools": [{"name": "web_search", "inputSchema": {}}]}
        print(json.dumps({"id": request.get("id"), "result": result}), flush=True)
"""
    repo.commit({"requirements.txt": "", "my-server.py": server})
    said, _ = init(repo)
    assert "Seen: 1 of 2 servers, 1 of 2 tools." in said
    assert "server wiki (my-server.py:8)" in said
    assert "tool search (my-server.py)" in said


def test_only_the_consumed_servers_that_start_are_watched(repo):
    servers = {
        "files": {"command": "python", "args": ["scripted_server.py", "plain"]},
        "dies": {"command": "false"},
        "remote": {"url": "https://a.invalid/mcp"},
    }
    files = {".mcp.json": json.dumps({"mcpServers": servers}), **program("scripted_server.py")}
    repo.commit({"requirements.txt": "", **files})
    said, targets = init(repo)
    assert targets == {"consumed": {"mcp-config": ".mcp.json", "servers": ["files"]}}
    assert "consumed/files: 3 tools" in said
    assert "server dies (.mcp.json): " in said
    assert "server remote (.mcp.json): a remote server or a container is not tried" in said


def test_a_service_on_this_machine_is_reached_only_with_the_network_flag(repo):
    if obstacle := sandbox.obstacle():
        pytest.skip(obstacle)
    with socket.create_server(("127.0.0.1", 0)) as database:
        connect = f"import socket; socket.create_connection({database.getsockname()}).recv(1)\n"
        address = f"localhost:{database.getsockname()[1]}"
        repo.commit({**PLAIN, "tools.py": connect + PLAIN["tools.py"]})
        with pytest.raises(DriftBotError, match=f'network = ."{address}"., or pass --network'):
            init(repo)
        assert select.select([database], [], [], 0)[0] == []
        answering = threading.Thread(target=lambda: database.accept()[0].close(), daemon=True)
        answering.start()
        assert init(repo, network=True)[1]["tools"]["network"] == [address]


@pytest.mark.parametrize("keys", [{}, {"import_": "tools:TOOLS"}])
def test_a_credential_that_an_installer_echoes_is_hidden(repo, keys, monkeypatch):
    repo.commit(PLAIN)
    monkeypatch.setenv("UV_INDEX_MINE_PASSWORD", "s3cr3t-value")
    with pytest.raises(DriftBotError) as caught:
        init(repo, install='echo "refused $UV_INDEX_MINE_PASSWORD"; exit 1', **keys)
    assert "refused ***" in caught.value.message + caught.value.output


@pytest.mark.parametrize("flags", [["--action", "acme\n"], ["--config", "x"], ["--path", "../x"]])
def test_bad_flags(repo, flags):
    repo.commit(PLAIN)
    assert repo.run("init", *flags).code == 2
    assert repo.git("status", "--porcelain") == ""
