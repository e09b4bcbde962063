"""`check --no-blame` against a plain script that installs and renders each side once, in turn.

Run `python -m benchmarks.speed` on an idle machine. Every figure is the median of ratios taken
within a round, since a shared machine's speed changes from minute to minute.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from functools import partial
from pathlib import Path

from uv import find_uv_bin

from tests.support.optional import need_python

CORPUS = Path(__file__).parents[1] / "tests" / "corpus"
OWN = Path(__file__).parent
STACKS = {
    "langchain": CORPUS / "langchain-patch-description",
    "pydantic-ai": CORPUS / "pydantic-ai-empty-properties",
    "fastmcp": CORPUS / "fastmcp-patch-docstring-args",
    "ai-sdk": CORPUS / "ai-patch-required-and-record",
    "typescript-mcp": OWN / "typescript-mcp",
}
DEFAULT_PARTS = ("langchain", "pydantic-ai", "fastmcp", "ai-sdk", "three-targets", "conversation")
DRIFT_BOT = str(Path(sys.executable).with_name("drift-bot"))
AGENT = """from pydantic_ai import Agent
from tools import TOOLS

Agent("openai:gpt-4o", tools=TOOLS, instructions="Help with orders.").run_sync("Hello")
"""
os.environ.update(
    npm_config_update_notifier="false", DO_NOT_TRACK="1", FASTMCP_CHECK_FOR_UPDATES="off"
)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed drift-bot has its bytecode


def run(*command, cwd=None, check=True, **env):
    return subprocess.run(
        command, cwd=cwd, env=os.environ | env, check=check, capture_output=True, text=True
    )


class Stack:
    """A repository with the project in service/, and a branch for each kind of change."""

    def __init__(self, source, folder, agent=AGENT):
        self.folder, self.repository = folder, folder / "repository"
        self.project = self.repository / "service"
        config = (source / "base/drift-bot.toml").read_text()
        [self.target] = tomllib.loads(config)["targets"].values()
        self.is_node = (source / "base/package.json").exists()
        if not self.is_node:
            self.python = need_python((source / "base/.python-version").read_text().strip())

        self.write(source / "base")
        (self.repository / "drift-bot.toml").write_text(f'{config}\npath = "service"\n')
        self.git("init")
        self.commit("earlier")
        (self.project / "agent.py").write_text(agent)
        self.commit("base")
        for branch, side in (("clean", "base"), ("drifting", "head")):
            self.git("checkout", "--detach", "base")
            self.write(source / side, bumped=branch == "clean")
            self.commit(branch)
        self.git("checkout", "--detach", "base")
        (self.repository / "README.md").write_text("Not an input.\n")
        self.commit("unrelated")

    def write(self, side, *, bumped=False):
        """The clean update moves one small package, which has no say in any tool."""
        # With the old times kept, git would miss an edit that keeps a file's size.
        shutil.copytree(side, self.project, dirs_exist_ok=True, copy_function=shutil.copy)
        if self.is_node:
            version = "2.1.3" if bumped else "2.1.2"
            run("npm", "install", "--package-lock-only", "-E", f"ms@{version}", cwd=self.project)
        else:
            pins, version = self.project / "requirements.txt", "3.11" if bumped else "3.10"
            pins.write_text(re.sub(r"(?m)^idna==.*", f"idna=={version}", pins.read_text()))

    def git(self, *arguments):
        identity = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid")
        run("git", *identity, "-c", "commit.gpgSign=false", *arguments, cwd=self.repository)

    def commit(self, branch):
        self.git("add", "--all")
        self.git("commit", "--message", branch)
        self.git("branch", branch)

    def fresh(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def install(self, side):
        checkout = self.fresh()
        self.git("worktree", "add", "--detach", checkout, side)
        project = checkout / "service"
        if self.is_node:
            options = ("--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund")
            run("npm", "ci", *options, cwd=project)
            if "build" in self.target:
                run(*self.target["build"].split(), cwd=project)
        else:
            run(find_uv_bin(), "venv", "--no-project", "--python", self.python, cwd=project)
            install = ("pip", "install", "--python", ".venv", "-r", "requirements.txt")
            run(find_uv_bin(), *install, cwd=project)
        return project

    def plain_script(self, head):
        for side in ("base", head):
            project = self.install(side)
            python = project / ".venv/bin/python"
            if "mcp" in self.target:
                program, script = self.target["mcp"].split()
                list_tools([program if self.is_node else python, script], project)
            elif "import" in self.target:
                module, name = self.target["import"].split(":")
                code = f"import json, {module}; print(json.dumps({module}.{name}()))"
                run(python, "-c", code, cwd=project)
            else:
                run(*self.target["command"].split(), cwd=project)

    def check(self, head, *flags, base="base", cache=None):
        arguments = ("--base", base, "--head", head, "--no-blame", "--format", "json", *flags)
        folder = str(cache or self.fresh())
        done = run(
            DRIFT_BOT, "check", *arguments, cwd=self.repository, check=False, DRIFT_BOT_CACHE=folder
        )
        assert done.stdout, done.stderr
        for entry in json.loads(done.stdout)["targets"]:
            assert not entry["failures"], entry["failures"]
            assert (entry["verdict"] != "clean") == (head == "drifting"), entry["verdict"]

    def config(self, **targets):
        """The flags for other targets than the project's own."""
        path = self.fresh() / "config.toml"
        with path.open("w") as file:
            for name, keys in targets.items():
                print(f'[targets.{name}]\npath = "service"', file=file)
                print(*(f"{key} = {json.dumps(keys[key])}" for key in keys), sep="\n", file=file)
        return "--config", str(path)


def list_tools(command, project):
    client = {"name": "benchmark", "version": "1"}
    hello = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": client}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=project, text=True, **pipes) as server:
        for message in (
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/list"},
        ):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            if "id" in message:
                assert "result" in json.loads(server.stdout.readline())
        server.kill()


def timed(action):
    os.sync()  # or one method pays for the writes of the one before
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def compare(name, methods, options):
    """`methods` gives the actions of a round. The rest are set against the first."""
    rounds = [
        {method: timed(action) for method, action in methods().items()}
        for _ in range(options.rounds)
    ]
    first, *others = rounds[0]
    figures = [f"{first} {statistics.median(one[first] for one in rounds):.1f} s"]
    for method in others:
        figures.append(
            f"{method} {statistics.median(one[method] / one[first] for one in rounds):.2f}"
        )
    print(f"{name:<26}", *(f"{figure:<24}" for figure in figures), flush=True)


def updates(name, stack, options):
    stack.plain_script("drifting")  # warms the installer's download cache
    stack.install("clean")
    known = stack.fresh()
    stack.check("base", base="earlier", cache=known)  # as the run on a push does
    after_update = stack.fresh()
    stack.check("clean", cache=after_update)  # it runs base only once

    def methods(head):
        cache = shutil.copytree(known, stack.fresh() / "cache")
        filled = shutil.copytree(after_update, stack.fresh() / "cache")
        return {
            "plain script": partial(stack.plain_script, head),
            "empty cache": partial(stack.check, head),
            "base known": partial(stack.check, head, cache=cache),
            "after a clean update": partial(stack.check, head, cache=filled),
        }

    for head in ("clean", "drifting"):
        compare(f"{name}, {head}", partial(methods, head), options)
    if "build" not in stack.target:
        compare(f"{name}, no input", lambda: {"check": partial(stack.check, "unrelated")}, options)


def between_configs(name, stack, configs, options):
    stack.install("base")
    stack.install("clean")
    methods = {method: partial(stack.check, "clean", *flags) for method, flags in configs.items()}
    compare(name, lambda: methods, options)


def three_targets(folder, options):
    stack = Stack(STACKS["pydantic-ai"], folder)
    configs = {
        "one target": stack.config(a=stack.target),
        "three": stack.config(**dict.fromkeys("abc", stack.target)),
    }
    between_configs("three targets, one lock", stack, configs, options)


def conversation(folder, options):
    stack, agent = Stack(STACKS["pydantic-ai"], folder), {"capture": "python agent.py"}
    configs = {
        "requests = 1": stack.config(a=agent | {"requests": 1}),
        "conversation": stack.config(a=agent),
    }
    between_configs("one agent", stack, configs, options)


def main():
    others = {"three-targets": three_targets, "conversation": conversation}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join([*STACKS, *others])}")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.parts) - {*STACKS, *others}:
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for name in options.parts or DEFAULT_PARTS:
        with tempfile.TemporaryDirectory() as folder:
            if name in others:
                others[name](Path(folder), options)
            else:
                updates(name, Stack(STACKS[name], Path(folder)), options)


if __name__ == "__main__":
    main()
