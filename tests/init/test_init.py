import json
import subprocess
import tomllib

import pytest
import yaml

from drift_bot.git.revision import Revision, TreeEntry
from drift_bot.init.projects import find_candidates, find_projects
from tests.support.optional import need_program
from tests.support.repos import Repo

WORKFLOW = ".github/workflows/drift-bot.yml"
PLAIN = {
    "requirements.txt": "",
    "tools.py": "TOOLS = [{'name': 'a', 'input_schema': {'type': 'object'}}]",
}
SERVER = "from mcp.server.fastmcp import FastMCP\nmcp = FastMCP('x')\n"
MAIN = "\nif __name__ == '__main__':\n    "
NODE_SERVER = """
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
"""


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my répo")


def init(repo, *arguments):
    ran = repo.run("init", *arguments)
    assert ran.code == 0, ran.stderr
    return ran.stdout, tomllib.loads((repo.path / "drift-bot.toml").read_text())["targets"]


def assert_check_measures(repo, said, edit):
    """With no hand edit, `check` renders the block that `init` printed."""
    repo.commit()
    repo.commit(edit)
    target = repo.check("--no-blame").target
    assert (target["verdict"], target["skipped"]) == ("clean", False), target["failures"]
    assert target["head"]["fingerprint"] in said


@pytest.mark.registry
def test_a_python_mcp_server_whose_entry_point_registers_the_tools(repo):
    pyproject = """
[project]
name = "shop"
version = "1"
dependencies = ["mcp==1.10.1", "pydantic==2.11.7"]
scripts = { shop-mcp = "shop.main:main" }
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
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
    assert targets == {"tools": {"mcp": "shop-mcp"}}
    assert "2 tools" in said
    assert_check_measures(repo, said, {"pyproject.toml": pyproject.replace("2.11.7", "2.11.9")})


@pytest.mark.registry
def test_a_langchain_agent_with_no_entry_point(repo):
    pins = "langchain==1.7.1\nlangchain-openai==1.8.11\n"
    agent = '''
from langchain.agents import create_agent

def weather(city: str) -> str:
    """Look out of the window."""

agent = create_agent("openai:gpt-x", tools=[weather])
'''
    repo.commit({"requirements.txt": pins, "agent.py": agent})
    said, targets = init(repo)
    assert "from agent import agent" in targets["tools"]["capture"]
    assert_check_measures(repo, said, {"requirements.txt": pins + "six==1.16.0\n"})


@pytest.mark.registry
def test_a_typescript_server_in_a_workspace(repo):
    def package(folder, **fields):
        options = {"outDir": "./dist", "rootDir": "./src", "module": "nodenext", "noCheck": True}
        manifest = {"name": folder, "version": "1.0.0", "type": "module", **fields}
        return {
            f"packages/{folder}/package.json": json.dumps(
                {**manifest, "scripts": {"build": "tsc"}}
            ),
            f"packages/{folder}/tsconfig.json": json.dumps({"compilerOptions": options}),
        }

    server = """
import { name } from "words";
const server: McpServer = new McpServer({ name, version: "1" });
server.tool(name, "Says hello.", async () => ({ content: [] }));
await server.connect(new StdioServerTransport());
"""
    root = {"workspaces": ["packages/*"], "devDependencies": {"typescript": "5.9.3"}}
    repo.write(
        {
            "package.json": json.dumps(root),
            **package("words", main="dist/index.js"),
            **package("server", dependencies={"@modelcontextprotocol/sdk": "1.32.3", "words": "*"}),
            "packages/words/src/index.ts": "export const name: string = 'hello';",
            "packages/server/src/index.ts": NODE_SERVER + server,
        }
    )
    lock = ["install", "--package-lock-only", "--no-audit", "--prefer-offline"]
    subprocess.run([need_program("npm"), *lock], cwd=repo.path, check=True)
    repo.commit()
    said, targets = init(repo)
    build = "(cd ../words && npm run build) && npm run build"
    assert targets == {
        "server": {"path": "packages/server", "mcp": "node dist/index.js", "build": build}
    }
    assert_check_measures(repo, said, {"packages/server/README.md": "Hello."})


def test_the_workflows(repo):
    repo.git("checkout", "-q", "-b", "trunk")
    repo.commit(PLAIN)
    said, _ = init(repo, "--scan", "--action", "acme/bot@abc123")
    texts = {path.name: path.read_text() for path in repo.path.glob(".github/workflows/*")}
    assert texts.keys() == {"drift-bot.yml", "drift-bot-batch.yml", "drift-bot-scan.yml"}
    assert yaml.safe_load(texts["drift-bot.yml"])[True]["push"]["branches"] == ["trunk"]
    assert "--max-wait-days 7" in texts["drift-bot-batch.yml"]
    assert all("uses: acme/bot" in text and "OWNER" not in text for text in texts.values())
    assert "placeholder" not in said


def test_nothing_is_overwritten_without_force(repo):
    repo.commit({**PLAIN, WORKFLOW: "mine"})
    said, _ = init(repo)
    assert f"Kept {WORKFLOW}" in said
    assert "OWNER/drift-bot@v1, which is a placeholder" in said
    repo.write({"drift-bot.toml": "# mine"})
    again = repo.run("init")
    assert (again.code, "--force" in again.stderr) == (2, True)
    assert "Wrote .github/workflows/drift-bot-scan.yml" in repo.run("init", "--scan").stdout
    assert [(repo.path / name).read_text() for name in (WORKFLOW, "drift-bot.toml")] == [
        "mine",
        "# mine",
    ]
    assert init(repo, "--force")[1] == {"tools": {"import": "tools:TOOLS"}}
    assert "jobs:" in (repo.path / WORKFLOW).read_text()


def test_a_config_in_pyproject_counts_as_existing(repo):
    repo.commit({**PLAIN, "pyproject.toml": "[tool.drift-bot]\n"})
    assert "Kept pyproject.toml" in repo.run("init").stdout
    assert not (repo.path / "drift-bot.toml").exists()


def test_a_source_given_as_flags(repo):
    repo.commit({"api/t.json": '[{"name": "a", "input_schema": {}}]'})
    flags = ["--command", 'cat "$FILE"', "--path", "api", "--env", "FILE=t.json", "--target", "x"]
    assert init(repo, *flags)[1] == {
        "x": {"path": "api", "command": 'cat "$FILE"', "env": {"FILE": "t.json"}}
    }


def test_a_monorepo_with_two_locks_in_one_project_and_a_project_that_fails(repo):
    pylock = 'lock-version = "1.0"\ncreated-by = "test"\npackages = []\n'
    files = {f"{folder}/{name}": text for folder in "abc" for name, text in PLAIN.items()}
    repo.commit({**files, "b/pylock.toml": pylock, "c/tools.py": "TOOLS = [1 / 0]"})
    said, targets = init(repo)
    assert {name: target.get("lock") for name, target in targets.items()} == {
        "a": None,
        "b-pylock": "pylock.toml",
        "b-requirements": "requirements.txt",
    }
    assert "Each lock file has a target" in said
    assert "import `tools:TOOLS` in c: exited with code 1" in said


def test_when_nothing_renders_it_says_what_it_tried_and_what_to_write(repo):
    repo.commit({**PLAIN, "tools.py": "TOOLS = open('tools.yaml')"})
    ran = repo.run("init")
    assert ran.code == 2
    for part in ("It looks", "import `tools:TOOLS`", "FileNotFoundError", "[targets.tools]"):
        assert part in ran.stderr
    assert repo.git("status", "--porcelain") == ""


def test_settings_that_a_program_asks_for_get_dummy_values(repo):
    tools = """
import os, sys
import helper
os.environ["REGION"]
os.getenv("JIRA_URL") or sys.exit("Set JIRA_URL and JIRA_API_TOKEN first")
os.getenv("DB_PORT") or sys.exit("1 validation error for Settings\\ndb_port\\n  Field required")
"""
    files = {"bot/helper.py": "", "bot/tools.py": tools + PLAIN["tools.py"]}
    repo.commit({"requirements.txt": "", **files})
    said, targets = init(repo, "--env", "JIRA_API_TOKEN=mine")
    assert targets["tools"]["env"] == {
        "PYTHONPATH": "bot",
        "JIRA_API_TOKEN": "mine",
        "REGION": "dummy",
        "JIRA_URL": "http://127.0.0.1:9",
        "DB_PORT": "9",
    }
    assert "It needs REGION, JIRA_URL, DB_PORT to start" in said
    assert_check_measures(repo, said, {"requirements.txt": "# edited"})


@pytest.mark.parametrize("flags", [[], ["--import", "tools:TOOLS"]])
def test_a_credential_that_an_installer_echoes_is_hidden(repo, flags):
    repo.commit(PLAIN)
    install = ["--install", 'echo "refused $INDEX_TOKEN"; exit 1']
    ran = repo.run("init", *install, *flags, env={"INDEX_TOKEN": "s3cr3t-value"})
    assert "refused ***" in ran.stderr


@pytest.mark.parametrize("flags", [["--action", "acme\n"], ["--config", "x"], ["--path", "../x"]])
def test_bad_flags(repo, flags):
    repo.commit(PLAIN)
    assert repo.run("init", *flags).code == 2
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"server.py": SERVER + MAIN + "mcp.run()"}, ["python server.py", "server:mcp"]),
        ({"server.py": SERVER + MAIN + "mcp.run(transport='sse')"}, ["server:mcp"]),
        (
            {
                "s.py": SERVER
                + MAIN
                + "parser.add_argument('--transport', choices=['sse', 'stdio'])"
            },
            ["python s.py --transport stdio", "s:mcp"],
        ),
        (
            {"src/p/__main__.py": "", "src/p/a.py": "import fastmcp\ndef make(): return FastMCP()"},
            ["python -m p", "p.a:make"],
        ),
        (
            {"main.py": MAIN + "print('Hello')", "a.py": SERVER + MAIN + "mcp.run()"},
            ["python a.py", "a:mcp"],
        ),
        ({"srv/core.py": SERVER, "srv/run.py": "from core import mcp"}, ["run:mcp", "core:mcp"]),
        (
            {"a.py": "from strands import Agent\nasync def make(): return Agent(tools=[])"},
            ["python -c \"import asyncio; from a import make; asyncio.run(make())('hi')\""],
        ),
        (
            {"a.mjs": "import {} from 'ai'; ({ tools, prompt: process.argv[2] })"},
            ["node a.mjs hi"],
        ),
        ({"my server.py": SERVER + "def f[T = int]("}, []),
        ({"tests/server.py": SERVER, "examples/a/server.py": SERVER}, []),
        (
            {"chat.py": "import anthropic\nwhile True: c.create(tools=[], messages=input())"},
            ["yes hi | head -n 3 | python chat.py"],
        ),
        (
            {"a.py": "from pydantic_ai import Agent\nbot = Agent(tools=[])"},
            ["python -c \"from a import bot; bot.run_sync('hi')\""],
        ),
        (
            {"a.py": "import openai\ndef get_tools(): return []\nX_TOOLS = []"},
            ["a:get_tools", "a:X_TOOLS"],
        ),
        ({"package.json": '{"bin": {"x": "./cli.js"}}', "cli.js": NODE_SERVER}, ["node cli.js"]),
        ({"package.json": '{"devDependencies": {"tsx": "4"}}', "a.ts": NODE_SERVER}, ["tsx a.ts"]),
        ({"package.json": "{", "a.mjs": "import {} from 'ai'; ({ tools })"}, ["node a.mjs"]),
        ({"t.mjs": "console.log(JSON.stringify([{ input_schema }]))"}, ["node t.mjs"]),
    ],
)
def test_guesses(files, expected):
    entries = {name: TreeEntry("100644", name) for name in files}
    revision = Revision("0", entries, lambda name: files[name].encode())
    projects = find_projects(revision)
    assert [one.value for project in projects for one in find_candidates(project)] == expected
