"""Which releases of the agent frameworks changed what a small agent sends, and how.

Usage: python benchmarks/releases.py FOLDER [SERIES...]

Each release is installed with its dependencies at the newest versions that it allows, and rendered
as `drift-bot check` renders a head. `recorder.py` then records it again, without drift-bot. Both
results are kept in FOLDER, so a second run only compares. The output is the tables in
docs/releases.md.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import msgspec
from uv import find_uv_bin

from drift_bot.block import worst
from drift_bot.core.config.model import Target
from drift_bot.core.tree import Tree
from drift_bot.measure.difference import between_sides
from drift_bot.render.rendering import Renderings
from drift_bot.render.sampling import sample_fully

RECORDER = Path(__file__).resolve().with_name("recorder.py")
AGENTS = Path(__file__).parent / "agents"
AS_ON_BASE = ("unstable-base", "prefix-broken-base")


@dataclass(frozen=True)
class Series:
    requirement: str
    command: str
    releases: str
    beside: tuple[str, ...] = ()


SERIES = {
    "pydantic-ai-slim": Series(
        "pydantic-ai-slim[anthropic]",
        "python with_pydantic_ai.py",
        "2.69.0 2.71.0 2.74.0 2.75.0 2.77.0 2.78.0 2.79.0 2.80.0 2.81.0 2.82.0",
    ),
    "langchain": Series(
        "langchain",
        "python with_langchain.py",
        "1.5.1 1.5.2 1.5.3 1.6.0 1.7.0 1.7.1",
        beside=("langchain-anthropic",),
    ),
    "langchain-anthropic": Series(
        "langchain-anthropic",
        "python with_langchain.py",
        "1.7.12 1.7.13 1.8.0 1.9.0 1.9.1 1.9.3",
        beside=("langchain",),
    ),
    "openai-agents": Series(
        "openai-agents",
        "python with_openai_agents.py",
        "0.22.3 0.23.1 0.24.0 0.25.0 0.26.0 0.26.2 0.27.0 0.28.0",
    ),
    "openai-agents-0.14": Series(
        "openai-agents",
        "python with_openai_agents.py",
        "0.13.4 0.13.5 0.13.6 0.14.0 0.14.1 0.14.2",
        beside=("openai==2.32.0",),  # they do not start on the newest openai that they allow
    ),
    "strands-agents": Series(
        "strands-agents",
        "python with_strands.py",
        "1.60.0 1.61.0 1.61.1 1.62.0 1.63.0 1.64.0 1.65.0 1.67.0 1.69.0 1.70.0",
    ),
    "google-adk": Series(
        "google-adk",
        "python with_adk.py",
        "2.9.2 2.10.0 2.11.0 2.12.0 2.13.0 2.14.0 2.14.1 2.15.0 2.15.1 2.16.1 2.17.1",
    ),
    "litellm": Series(
        "litellm",
        "python with_litellm.py",
        "1.112.0 1.112.1 1.112.2 1.113.5 1.114.1 1.114.2",
    ),
    "ai": Series(
        "ai",
        "node with_ai_sdk.mjs gateway",
        "7.0.172 7.0.173 7.0.179 7.0.184 7.0.185 7.0.187 7.1.1 7.1.4 7.1.5",
        beside=("@ai-sdk/anthropic", "zod"),
    ),
    "@ai-sdk/anthropic": Series(
        "@ai-sdk/anthropic",
        "node with_ai_sdk.mjs",
        "4.0.102 4.0.103 4.0.104 4.0.105 4.0.107 4.0.112 4.0.113 4.0.115 4.0.119",
        beside=("ai", "zod"),
    ),
}


def install(root: Path, series: Series, release: str) -> Tree:
    """In place, so that whatever has not changed since the last release keeps its bytecode."""
    project, venv = root / "checkout", root / "venv"
    shutil.copytree(AGENTS, project, dirs_exist_ok=True)
    env = {"PATH": f"{venv}/bin:{os.environ['PATH']}", "HOME": str(root), "LANG": "C.UTF-8"}
    if series.command.startswith("node"):
        wanted = [f"{series.requirement}@{release}", *(f"{name}@latest" for name in series.beside)]
        flags = [
            "--prefix=.",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            "--silent",
            "--prefer-offline",
        ]
        subprocess.run(["npm", "install", *flags, *wanted], cwd=project, check=True)
        return Tree(root, project, project, env)
    uv = [find_uv_bin(), "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", "3.11", venv], check=True)
    wanted = [f"{series.requirement}=={release}", *series.beside]
    subprocess.run(
        [*uv, "pip", "install", "--exact", "--upgrade", "--python", venv, *wanted], check=True
    )
    return Tree(root, project, project, env, venv / "bin/python")


def kept(folder: Path, name: str, release: str) -> tuple[Renderings, list[object]]:
    """What drift-bot saw of a release, and what the recorder did."""
    series, stem = SERIES[name], name.replace("/", "-")
    rendered, raw = (folder / f"{stem}-{release}.{kind}.json" for kind in ("rendered", "raw"))
    if not (rendered.exists() and raw.exists()):
        print(f"rendering {name} {release}", file=sys.stderr, flush=True)
        tree = install(folder / stem, series, release)
        if not raw.exists():
            recorder = ["unshare", "--map-root-user", "--net", sys.executable, RECORDER, raw]
            command = [*recorder, *series.command.split()]
            subprocess.run(command, cwd=tree.project, env=tree.env, check=True)
        if not rendered.exists():
            target = Target(capture=series.command, timeout=900)
            rendered.write_bytes(msgspec.json.encode(sample_fully(tree, target, parallel=False)))
    return msgspec.json.decode(rendered.read_bytes(), type=Renderings), json.loads(raw.read_bytes())


def raw_differences(old: object, new: object, at: str = "") -> set[str]:
    """The places at which two JSON values differ in any way, key order included."""
    if json.dumps(old) == json.dumps(new):
        return set()
    found: set[str] = set()
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            found |= raw_differences(old.get(key, "absent"), new.get(key, "absent"), f"{at}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for before, after in zip(old, new, strict=True):
            found |= raw_differences(before, after, f"{at}/*")
    return found or {re.sub(r"^/\*/(body/)?", "", at)}


def main(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    totals, changes = [], []
    for name in names:
        releases, package = SERIES[name].releases.split(), SERIES[name].requirement
        sides = {release: kept(folder, name, release) for release in releases}
        clean = 0
        for old, new in pairwise(releases):
            differences = between_sides(sides[old][0], sides[new][0]).values()
            verdict = worst(difference.verdict for difference in differences)
            found = [each for difference in differences for each in difference.findings]
            messages = dict.fromkeys(each.message for each in found if each.rule not in AS_ON_BASE)
            raw = raw_differences(sides[old][1], sides[new][1])
            clean += verdict == "clean"
            if messages or raw:
                row = package, f"{old} → {new}", f"`{verdict}`", "; ".join(messages)
                changes.append((*row, ", ".join(f"`{place}`" for place in sorted(raw))))
        for release, (side, _) in sides.items():
            for gap in {gap for rendering in side.blocks.values() for gap in rendering.gaps}:
                print(f"{name} {release}: {gap}", file=sys.stderr)
        blocks = [rendering.block for rendering in sides[releases[-1]][0].blocks.values()]
        requests = sum(len(block.requests) for block in blocks)
        span = f"{releases[0]} to {releases[-1]}"
        totals.append((package, span, len(blocks), requests, len(releases) - 1, clean))
    print_table(("Package", "Releases", "Agents", "Requests", "Updates", "`clean`"), totals)
    print_table(
        ("Package", "Update", "Verdict", "drift-bot says", "The recorder differs at"), changes
    )


def print_table(headings: tuple[str, ...], rows: list[tuple[object, ...]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:] or list(SERIES))
