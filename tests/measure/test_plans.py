"""Which projects are unwatched, and how base borrows head's config."""

import pytest

from drift_bot.core.config.model import Target
from drift_bot.core.config.selection import Selection
from drift_bot.measure.plans import Plans, under_heads_config
from drift_bot.measure.runs import lacks_program
from drift_bot.measure.unmeasured import removed_report, unwatched_projects
from drift_bot.measure.workbench import Plan
from tests.support.revisions import revision

CONFIG = '[targets.a]\npath = "server"\nmcp = "node index.js"\n'
SERVER = {"drift-bot.toml": CONFIG, "server/package-lock.json": "1", "server/index.js": ""}


def unwatched(files, lock, head=None, read=()):
    old = SERVER | files | {lock: "kit==1"}
    new = old | {lock: "kit==2"} | (head or {})
    plans = Plans(None, revision(old), revision(new), Selection())
    plans.read_by_commands.update(read)
    return [entry.name for entry in unwatched_projects(plans)]


@pytest.mark.parametrize(
    ("lock", "file", "text", "expected"),
    [
        ("evals/uv.lock", "evals/run.py", "from openai import OpenAI", True),
        ("evals/requirements/prod.txt", "evals/run.py", "\ufeffimport mcp\r\n", True),
        ("requirements.txt", "app/llm.py", "post(url + '/chat/completions')", True),
        ("web/yarn.lock", "web/a.ts", 'import { x } from "@ai-sdk/openai";', True),
        ("web/yarn.lock", "web/a.js", "require('@modelcontextprotocol/sdk/server')", True),
        ("cli/go.sum", "cli/a.go", '\t"example.test/mark3labs/mcp-go/server"', True),
        ("web/yarn.lock", "web/a.ts", 'import x from "airtable"; // not openai', False),
        ("evals/uv.lock", "evals/tests/test_a.py", "import openai", False),
        ("evals/uv.lock", "elsewhere/a.py", "import openai", False),
        ("evals/requirements-dev.txt", "evals/run.py", "import openai", False),
        ("server/package-lock.json", "server/a.js", "require('openai')", False),
        ("package-lock.json", "server/a.js", "require('openai')", False),
    ],
)
def test_an_updated_project_that_talks_to_a_model(lock, file, text, expected):
    assert unwatched({file: text}, lock) == ([lock] if expected else [])


def test_only_base_can_say_that_a_project_is_left_out_on_purpose():
    files, meant = (
        {"evals/a.py": "import openai"},
        {"drift-bot.toml": 'unwatched = ["./evals/"]\n' + CONFIG},
    )
    assert unwatched(files | meant, "evals/uv.lock") == []
    assert unwatched(files, "evals/uv.lock", head=meant) == ["evals/uv.lock"]
    assert unwatched(files, "evals/uv.lock", read=["evals/uv.lock"]) == []


def test_heads_config_brings_its_settings_and_none_of_its_versions():
    own = Target(command="uvx kit==1", python="3.11", env={"KIT_VERSION": "1", "MODE": "a"})
    env = {"KIT_VERSION": "2", "MODE": "b", "TOKEN": "x"}
    head = Target(command="uvx kit==2 --stdio", python="3.13", env=env, partial=True)
    target = under_heads_config(revision({"a": ""}), own, head).target
    assert (target.command, target.python, target.partial) == ("uvx kit==1 --stdio", "3.11", False)
    assert target.env == env | {"KIT_VERSION": "1"}


@pytest.mark.parametrize(
    ("keys", "added", "expected"),
    [
        ({"mcp": "python new.py"}, {"new.py": ""}, True),
        ({"mcp": "python -m app.new"}, {"app/new/__main__.py": ""}, True),
        ({"mcp": "node dist/new.js"}, {"src/new.ts": ""}, True),
        ({"mcp": "npm run serve"}, {"package.json": '{"scripts": {"serve": "node ."}}'}, True),
        ({"import_": "old:NEW"}, {"old.py": "OLD = NEW = []"}, True),
        ({"mcp_config": "servers.json"}, {"servers.json": "{}"}, True),
        ({"import_": "old:OLD"}, {"old.py": "OLD = [1]"}, False),
        ({"mcp": "python old.py --settings new.yaml"}, {"new.yaml": "", "helper.py": ""}, False),
        ({"mcp": "python old.py"}, {"tests/old.py": ""}, False),
        ({"mcp": "python -m app.old"}, {"app/old.py": ""}, True),
        ({"import_": "old:OLD"}, {"notes.py": "from old import OLD"}, False),
        ({"mcp": "python new.py"}, {"new.py": "OLD = []", "old.py": None}, False),
    ],
)
def test_proof_that_base_lacks_the_program(keys, added, expected):
    old = {"old.py": "OLD = []"}
    new = {path: text for path, text in (old | added).items() if text is not None}
    assert lacks_program(revision(old), Plan.of(revision(new), Target(**keys))) == expected


SCRIPT = '# /// script\n# dependencies = ["openai=={}.0.0"]\n# ///\nimport openai\n'


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("bot/requirements.txt", None, "openai==2.0.0"),
        ("bot/run.py", SCRIPT.format(1), SCRIPT.format(2)),
        ("bot/Dockerfile", "RUN pip install openai==1.0.0", "RUN pip install openai==2.0.0"),
    ],
)
def test_an_unwatched_update_outside_an_existing_lock(file, old, new):
    files = SERVER | {"bot/run.py": "import os, openai"} | ({file: old} if old else {})
    plans = Plans(None, revision(files), revision(files | {file: new}), Selection())
    assert [(one.name, one.verdict) for one in unwatched_projects(plans)] == [(file, "error")]


@pytest.mark.parametrize(("version", "cause"), [(1, "source"), (2, "both")])
def test_renaming_a_target_does_not_hide_its_new_version(version, cause):
    config = '[targets.{}]\ncommand = "cat tools.json # server@{}"'.format
    old = revision({"drift-bot.toml": config("old", 1)})
    new = revision({"drift-bot.toml": config("new", version)})
    entry = removed_report("old", Plans(None, old, new, Selection()))
    assert (entry.verdict, entry.cause) == ("interface", cause)


@pytest.mark.parametrize(
    ("file", "text", "is_new"),
    [("main.py", "old", False), ("tools.py", "edited", False), ("main.py", "other", True)],
)
def test_a_program_that_moves_as_its_first_config_arrives_is_not_new(file, text, is_new):
    head = {"drift-bot.toml": '[targets.a]\npath = "api"\ncommand = "run"', f"api/{file}": text}
    plans = Plans(None, revision({"tools.py": "old"}), revision(head), Selection())
    planned = plans.to_observe("a")
    assert (planned.lacks_program, planned.error is None) == (is_new, is_new)
