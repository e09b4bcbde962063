"""The manual's commands run, its examples load, and its links lead somewhere."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import msgspec
import pytest
from markdown_it import MarkdownIt

from drift_bot.cli.main import cli
from drift_bot.core.config.load import find_config
from drift_bot.core.config.model import Config, Target
from tests.scan import routes  # noqa: F401  (registers them)
from tests.support.cli import ROOT, drift_bot
from tests.support.github import hub  # noqa: F401
from tests.support.repos import Repo
from tests.support.wheels import offline, wheel

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WALKTHROUGH = ROOT / "docs/walkthrough.md"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page):
    return MarkdownIt("gfm-like", {"linkify": False}).parse(page.read_text())


def blocks(page, *languages):
    code = (token for token in tokens(page) if token.type in ("fence", "code_block"))
    return [token.content for token in code if token.info in languages]


def commands(page):
    lines = "".join(blocks(page, "sh", "console", "")).splitlines()
    found = (re.fullmatch(r"(?:\$ )?(?:GITHUB_TOKEN=\.\.\. )?(drift-bot .*)", x) for x in lines)
    return [match[1] for match in found if match]


def anchors(page):
    parsed = tokens(page)
    titles = (parsed[i + 1].content for i, t in enumerate(parsed) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    return [link for child in inline if (link := child.attrGet("href") or child.attrGet("src"))]


@each_page
def test_links_and_config_examples(page):
    for link in links(page):
        if not link.startswith("https://"):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link
    for example in blocks(page, "toml"):
        if "repositories" not in tomllib.loads(example):  # a scan's own config
            assert find_config({"drift-bot.toml": example.encode()}.get)


def test_the_readme_lists_every_page_and_shows_the_tested_workflow():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links(PAGES[0]))
    assert blocks(PAGES[0], "yaml") == [(ROOT / "templates/workflows/check-short.yml").read_text()]


def test_every_config_key_and_command_is_listed():
    keys = [f.encode_name for table in (Config, Target) for f in msgspec.structs.fields(table)]
    manual = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in [*keys, *cli.list_commands(None)] if f"`{name}`" not in manual] == []


def tools(**properties):
    return [{"name": "search", "input_schema": {"type": "object", "properties": properties}}]


@pytest.fixture
def reader(tmp_path, hub):  # noqa: F811
    """A repository, and an environment, with everything that the manual's commands name."""
    for version in ("2.11.0", "2.12.0"):
        wheel(tmp_path / "wheels", "pydantic", version)
    call = {"type": "tool_use", "id": "toolu_1", "name": "search", "input": {"days_back": 3}}
    files = {
        "drift-bot.toml": '[targets.support]\nimport = "tools:TOOLS"\n',
        "requirements.txt": offline(tmp_path / "wheels") + "pydantic==2.12.0\n",
        "tools.py": f"TOOLS = {tools()!r}\n",
        "app/__init__.py": "",
        "old.json": json.dumps(tools(days_back={"type": "integer"})),
        "new.json": json.dumps(tools()),
        "logs/monday.jsonl": json.dumps({"role": "assistant", "content": [call]}),
        "repositories.txt": "acme/support\n",
    }
    hub.add_repository("acme/support", files, topics=["agent"])
    for name in ("support", "billing", "search.git"):
        (repo := Repo(tmp_path / name)).commit(files)
    support = Repo(tmp_path / "support")
    for package in ("pydantic", "mcp"):
        support.git("switch", "-qc", f"update/{package}")
        support.commit({f"{package}.md": "Updated."})
        support.git("switch", "-q", "main")
    env = {
        **hub.env(),
        "GITHUB_REPOSITORY": "acme/support",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{repo.path.parent.as_uri()}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://git.example.com/",
        "GIT_ALLOW_PROTOCOL": "file:http",
    }
    return tmp_path / "support", env


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if commands(page) and page != WALKTHROUGH],
    ids=lambda page: page.name,
)
def test_commands(page, reader):
    folder, env = reader
    if any(command.startswith("drift-bot init") for command in commands(page)):
        Repo(folder).commit({"drift-bot.toml": None})
    if any(command.startswith("drift-bot hold") for command in commands(page)):
        repo, updated = Repo(folder), (folder / "requirements.txt").read_text()
        repo.commit({"requirements.txt": updated.replace("2.12.0", "2.11.0")})
        repo.git("switch", "-qc", "bump")
        repo.commit({"requirements.txt": updated})
    for command in commands(page):
        call, _, output = command.partition(" > ")
        arguments = []
        for word in shlex.split(call, comments=True)[1:]:
            arguments += sorted(folder.glob(word)) if "*" in word else [word]
        done = drift_bot(*arguments, cwd=folder, env=env)
        assert done.code == 0, f"{command}\n{done.stdout}{done.stderr}"
        if output:
            (folder / output).write_text(done.stdout)


def matches(shown, printed):
    """Whether output is as a page shows it, where `…` stands for anything."""
    pattern = ".*".join(re.escape(part.strip()) for part in shown.split("…"))
    return re.fullmatch(pattern, printed.strip(), re.DOTALL)


@pytest.mark.registry
def test_the_walkthrough_prints_what_it_shows(tmp_path):
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(WALKTHROUGH, "console")), re.M)
    script = "".join(f"{command}\necho '<done>'\n" for command, _ in steps)
    names = {f"GIT_{who}_NAME": "reader" for who in ("AUTHOR", "COMMITTER")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {
        **os.environ,
        **names,
        "EMAIL": "a@example.invalid",
        "PATH": path,
        "TMPDIR": str(tmp_path),
    }
    done = subprocess.run(["sh", "-c", script], cwd=ROOT, env=env, capture_output=True, text=True)
    for (command, shown), printed in zip(steps, done.stdout.split("<done>")[:-1], strict=True):
        assert matches(shown, printed), f"{command}\n{printed}\n{done.stderr}"


def test_the_readme_shows_what_the_demo_prints():
    [shown] = blocks(PAGES[0], "text")
    assert matches(shown, (ROOT / "tests/snapshots/expected/demo.txt").read_text())
