"""The steps of action.yml: `prepare` picks the commits, and `run` runs the mode's command.

Each job compiles what it imports, so a step imports only what its mode needs.
"""

import argparse
import contextlib
import os
import shlex
import sys
from pathlib import Path
from typing import NoReturn

from drift_bot.core.errors import DriftBotError, InputError
from drift_bot.core.limits import MEGABYTE
from drift_bot.github import runner

MODES = ("recall", "measure", "publish", "batch", "release")
# All of a repository's Actions caches share 10 GB.
SAVED_CACHE_BYTES = 50 * MEGABYTE


def prepare() -> None:
    """A step of its own: it has the token, to fetch with, and the step that measures has not."""
    from drift_bot.github.model import MergeGroup, Pull
    from drift_bot.github.run import CurrentRun

    _refuse_privileged_event()
    cache = os.environ.get("DRIFT_BOT_CACHE") or f"{os.environ['RUNNER_TEMP']}/drift-bot-cache"
    outputs = {"cache": cache}
    if not any(argument.partition("=")[0] == "--base" for argument in _arguments()):
        run = CurrentRun(os.environ)
        base, head = run.commits_to_compare(Path.cwd())
        outputs |= {"base": base, "head": head}
        # Later runs look the cache up by their base. Nothing ever reads a merge queue's.
        if not isinstance(run.event, MergeGroup):
            outputs["save-as"] = base if isinstance(run.event, Pull) else head
    runner.write_outputs(os.environ, outputs)


def run() -> None:
    mode = _input("mode")
    if mode not in MODES:
        raise InputError(f"The input `mode` must be one of: {', '.join(MODES)}.")
    report = Path(_input("report") or f"{os.environ['RUNNER_TEMP']}/drift-bot/report.json")
    runner.write_outputs(os.environ, {"report": str(report.absolute())})
    if mode == "recall":
        _recall(report)
    elif mode == "publish":
        _drift_bot("publish", str(report), *(["--status"] if _switch("status") else []))
    elif mode == "release":
        dry_run = ["--dry-run"] if _switch("dry-run") else []
        _drift_bot("batch", "--release", str(report), *dry_run)
    elif mode == "batch":
        _measure(report, "batch")
    else:
        _check(report)


def _check(report: Path) -> None:
    from drift_bot.core.cache import Cache, default_folder
    from drift_bot.report.codec import load_report

    cache = Cache(default_folder())
    restored = cache.names()
    commits = [f"--{side}={_input(side)}" for side in ("base", "head") if _input(side)]
    _measure(report, "check", *commits, *([] if _switch("cache") else ["--no-cache"]))
    gained = False
    if _switch("cache"):
        cache.trim(SAVED_CACHE_BYTES)
        gained = bool(cache.names() - restored)
    outputs = {"verdict": load_report(report).verdict, "cache-gained": str(gained).lower()}
    runner.write_outputs(os.environ, outputs)


def _recall(report: Path) -> None:
    """Never fails: with nothing found, the next job measures."""
    from drift_bot.github.recall import recall
    from drift_bot.github.run import CurrentRun
    from drift_bot.report.codec import dump_report

    found = None
    # Running a workflow again is how a person asks for a new measurement.
    if os.environ.get("GITHUB_RUN_ATTEMPT", "1") == "1":
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--config")
        config_file = parser.parse_known_args(_arguments())[0].config
        try:
            found = recall(CurrentRun(os.environ), int(os.environ["GITHUB_RUN_ID"]), config_file)
        except DriftBotError as error:
            problem = f"Cannot reuse an earlier report, so this run measures. {error.message}"
            print(runner.annotation(os.environ, "warning", problem))
    if found:
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_text(dump_report(found), encoding="utf-8")
    runner.write_outputs(os.environ, {"found": str(found is not None).lower()})


def _refuse_privileged_event() -> None:
    if (event := os.environ.get("GITHUB_EVENT_NAME")) in ("pull_request_target", "workflow_run"):
        raise InputError(
            f"Never measure on `{event}`, which holds the repository's secrets even for a fork. "
            "Trigger on `pull_request`."
        )


def _measure(report: Path, *command: str) -> None:
    """Succeeds whenever there is a report: what it says is for the next job to judge."""
    _refuse_privileged_event()
    report.parent.mkdir(parents=True, exist_ok=True)
    try:
        with report.open("w", encoding="utf-8") as file, contextlib.redirect_stdout(file):
            _drift_bot(*command, "--format", "json")
    except SystemExit as ended:
        if ended.code not in (0, 1, 3) or not report.stat().st_size:
            report.unlink()
            sys.exit(ended.code or 3)


def _drift_bot(*command: str) -> NoReturn:
    from drift_bot.cli.main import main

    sys.argv[1:] = [*command, *_arguments()]
    main()


def _arguments() -> list[str]:
    try:
        return shlex.split(_input("args"))
    except ValueError as error:
        raise InputError(f"The input `args` cannot be split into words: {error}.") from error


def _input(name: str) -> str:
    return os.environ.get(f"DRIFT_BOT_INPUT_{name.upper().replace('-', '_')}", "").strip()


def _switch(name: str) -> bool:
    if _input(name).lower() not in ("true", "false", ""):
        raise InputError(f"The input `{name}` must be true or false.")
    return _input(name).lower() == "true"


if __name__ == "__main__":
    try:
        {"prepare": prepare, "run": run}[sys.argv[1]]()
    except DriftBotError as error:
        print(runner.annotation(os.environ, "error", f"{error.message}\n{error.output}".strip()))
        sys.exit(2 if isinstance(error, InputError) else 3)
