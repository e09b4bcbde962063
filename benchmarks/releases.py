"""Which releases of the agent frameworks changed what a small agent sends, and how.

Usage: python benchmarks/releases.py FOLDER [SERIES...]

Each release is installed and rendered as `drift-bot check` does it, with its dependencies at the
newest versions that it allows. The raw requests are kept in FOLDER, so a second run only compares.
The output is the table in docs/releases.md.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import msgspec

from drift_bot.block.verdict import worst
from drift_bot.core.config.selection import Selection
from drift_bot.core.progress import Progress
from drift_bot.measure.difference import between_sides
from drift_bot.measure.plans import config_at, plan_all
from drift_bot.measure.side import Measurer
from drift_bot.measure.workbench import workbench
from drift_bot.render.rendering import Renderings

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


class Kept(msgspec.Struct):
    renderings: Renderings
    packages: dict[str, str]


def write_project(folder: Path, series: Series, release: str) -> None:
    shutil.copytree(AGENTS, folder, dirs_exist_ok=True)
    config = f'[targets.agent]\ncapture = "{series.command}"\ntimeout = 900\n'
    (folder / "drift-bot.toml").write_text(config)
    if series.command.startswith("node"):
        versions = {series.requirement: release} | dict.fromkeys(series.beside, "latest")
        (folder / "package.json").write_text(json.dumps({"dependencies": versions}))
    else:
        lines = [f"{series.requirement}=={release}", *series.beside]
        (folder / "requirements.txt").write_text("\n".join(lines))
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--message", release]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)


def render(series: Series, release: str) -> Kept:
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), series, release)
        with workbench(Path(folder), cache=True) as bench:
            [plan] = plan_all(*config_at(bench.repository, "HEAD", Selection())).values()
            found = Measurer(bench, Progress(), "agent").measure_side(plan, release)
    if found.error:
        sys.exit(f"{series.requirement} {release}: {found.error.message}\n{found.error.output}")
    assert found.renderings and found.inventory
    packages = {name: package.label for name, package in found.inventory.packages.items()}
    return Kept(found.renderings, packages)


def kept(folder: Path, name: str, release: str) -> Kept:
    path = folder / f"{name.replace('/', '-')}-{release}.json"
    if not path.exists():
        print(f"rendering {name} {release}", file=sys.stderr)
        path.write_bytes(msgspec.json.encode(render(SERIES[name], release)))
    return msgspec.json.decode(path.read_bytes(), type=Kept)


def main(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    totals, changes = [], []
    for name in names:
        releases = SERIES[name].releases.split()
        package = SERIES[name].requirement
        sides = {release: kept(folder, name, release).renderings for release in releases}
        clean = 0
        for old, new in pairwise(releases):
            differences = between_sides(sides[old], sides[new]).values()
            verdict = worst(difference.verdict for difference in differences)
            found = [each for difference in differences for each in difference.findings]
            messages = dict.fromkeys(each.message for each in found if each.rule not in AS_ON_BASE)
            clean += verdict == "clean"
            if messages:
                what = "; ".join(messages)
                changes.append(f"| {package} | {old} → {new} | `{verdict}` | {what} |")
        blocks = [rendering.block for rendering in sides[releases[-1]].blocks.values()]
        requests = sum(len(block.requests) for block in blocks)
        cells = (
            package,
            f"{releases[0]} to {releases[-1]}",
            len(blocks),
            requests,
            len(releases) - 1,
        )
        totals.append(f"| {' | '.join(map(str, cells))} | {clean} |")
    print("| Package | Releases | Agents | Requests | Updates | `clean` |")
    print("|---|---|--:|--:|--:|--:|", *totals, sep="\n")
    print(
        "\n| Package | Update | Verdict | What changed |", "|---|---|---|---|", *changes, sep="\n"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(SERIES))
