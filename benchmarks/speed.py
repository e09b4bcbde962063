"""`check --no-blame` against a plain script that installs and renders each side once, in turn.

Arguments name cases, in place of the default ones. Run `python -m benchmarks.speed` on an
idle machine.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

from uv import find_uv_bin

from tests.support.optional import need_python

CORPUS = Path(__file__).parents[1] / "tests" / "corpus"
OWN = Path(__file__).parent
CASES = (
    "fastmcp-patch-docstring-args",
    "langchain-patch-description",
    "pydantic-ai-empty-properties",
    "typescript-mcp",
    "mcp-titles-dropped",
    "langchain-grouped-one-culprit",
    "ai-patch-required-and-record",
)
PEER = "mcp-server-diff@3.0.0"
RUNS = 7
DRIFT_BOT = str(Path(sys.executable).with_name("drift-bot"))
# The peak that `wait` reports would be that of the largest child.
REPORTING_MEMORY = """
import atexit, resource, sys
from drift_bot.cli.main import main
unit = 1 if sys.platform == "darwin" else 1024
atexit.register(lambda: print(unit * resource.getrusage(0).ru_maxrss, file=sys.stderr))
main()
"""
os.environ.update(
    npm_config_update_notifier="false", DO_NOT_TRACK="1", FASTMCP_CHECK_FOR_UPDATES="off"
)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed drift-bot has its bytecode


def run(*command, cwd=None, check=True, **env):
    return subprocess.run(
        command, cwd=cwd, env=os.environ | env, check=check, capture_output=True, text=True
    )


class Case:
    """A repository with the project in service/, and a branch for each kind of change."""

    def __init__(self, name, folder):
        self.name, self.folder, self.repository = name, folder, folder / "repository"
        source = OWN / name if (OWN / name).is_dir() else CORPUS / name
        config = (source / "base/drift-bot.toml").read_text()
        [self.target] = tomllib.loads(config)["targets"].values()
        self.is_node = (source / "base/package.json").exists()
        if not self.is_node:
            self.python = need_python((source / "base/.python-version").read_text().strip())

        self.write(source / "base")
        (self.repository / "drift-bot.toml").write_text(f'{config}\npath = "service"\n')
        self.git("init")
        self.commit("base")
        (self.repository / "README.md").write_text("Not an input.\n")
        self.commit("unrelated")
        (self.repository / "service/NOTES.md").write_text("An input.\n")
        self.commit("earlier")
        self.git("checkout", "--detach", "base")
        self.write(source / "head")
        self.commit("head")

    def write(self, side):
        project = self.repository / "service"
        # With the old times kept, git would miss an edit that keeps a file's size.
        shutil.copytree(side, project, dirs_exist_ok=True, copy_function=shutil.copy)
        if self.is_node and not (side / "package-lock.json").exists():
            run("npm", "install", "--package-lock-only", cwd=project)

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

    def server(self, project):
        program, script = self.target["mcp"].split()
        return [program if self.is_node else f"{project}/.venv/bin/python", f"{project}/{script}"]

    def check(self, head, cache, program=(DRIFT_BOT,)):
        arguments = ("--base", "base", "--head", head, "--no-blame", "--format", "json")
        done = run(
            *program, "check", *arguments, cwd=self.repository, check=False, DRIFT_BOT_CACHE=cache
        )
        [target] = json.loads(done.stdout)["targets"]
        assert not target["failures"] and bool(target["packages"]) == (head == "head"), target
        return done


def plain_script(case):
    for side in ("base", "head"):
        project = case.install(side)
        if "mcp" in case.target:
            list_tools(case.server(project), project)
        elif "import" in case.target:
            module, name = case.target["import"].split(":")
            code = f"import json, {module}; print(json.dumps({module}.{name}()))"
            run(project / ".venv/bin/python", "-c", code, cwd=project)
        else:
            run(*case.target["command"].split(), cwd=project)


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


def peer_script(case, program):
    """The peer's command line compares two servers that are already installed."""
    old, new = (" ".join(case.server(case.install(side))) for side in ("base", "head"))
    done = run(program, "--base", old, "--target", new, "--output", "json", "--quiet", check=False)
    [result] = json.loads(done.stdout)["results"]
    assert not result.get("error"), result["error"]


def install_peer(folder):
    done = run("npm", "install", "--ignore-scripts", "--prefix", folder, PEER, check=False)
    if done.returncode:
        print(f"{PEER} is not measured: {done.stderr.splitlines()[0]}")
        return None
    return folder / "node_modules/.bin/mcp-server-diff"


def seconds(action, *arguments):
    os.sync()  # or one method pays for the writes of the one before
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def one_round(case, peer):
    seen = str(case.fresh())
    case.check("earlier", seen)
    return {
        "plain": seconds(plain_script, case),
        "empty": seconds(case.check, "head", str(case.fresh())),
        "seen": seconds(case.check, "head", seen),
        "unchanged": seconds(case.check, "unrelated", seen),
        **({"peer": seconds(peer_script, case, peer)} if peer and "mcp" in case.target else {}),
    }


def ratio(rounds, method):
    """Within each round, since a shared machine's speed changes from minute to minute."""
    paired = [one[method] / one["plain"] for one in rounds if method in one]
    return f"{statistics.median(paired):.2f}" if paired else "-"


def measure(case, peer):
    plain_script(case)  # warms the installer's download cache
    rounds = [one_round(case, peer) for _ in range(RUNS)]
    took = {method: statistics.median(one[method] for one in rounds) for method in rounds[0]}
    ratios = [ratio(rounds, method) for method in ("empty", "seen", "peer")]
    done = case.check("head", str(case.fresh()), (sys.executable, "-c", REPORTING_MEMORY))
    megabytes = int(done.stderr.split()[-1]) / 1e6
    row(case.name, f"{took['plain']:.1f}", *ratios, f"{took['unchanged']:.2f}", f"{megabytes:.0f}")


def row(name, *figures):
    print(f"{name:<32}", *(f"{figure:>12}" for figure in figures), flush=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        peer = install_peer(Path(folder))
        row("case", "plain, s", "empty cache", "base seen", "peer", "unchanged, s", "own MB")
        row("target", "", "0.85", "0.40", "", "0.50", "150")
        for name in sys.argv[1:] or CASES:
            with tempfile.TemporaryDirectory() as scratch:
                measure(Case(name, Path(scratch)), peer)
    took = statistics.median(seconds(run, DRIFT_BOT, "--help") for _ in range(RUNS))
    print(f"--help: {took:.2f} s (target 0.15)")


if __name__ == "__main__":
    main()
