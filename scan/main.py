"""The steps of scan/action.yml. Each runs those of the named stages that the workflow asked for."""

import os
import shlex
import sys
from pathlib import Path

from drift_bot.block.encoding import compact, sha256
from drift_bot.cli.main import main as drift_bot
from drift_bot.core.errors import InputError
from drift_bot.github import runner

STAGES = ("recall", "plan", "fetch", "measure", "publish")
WORK = Path(os.environ["RUNNER_TEMP"], "drift-bot-scan")
STATE = Path(os.environ["RUNNER_TEMP"], "drift-bot-scan-state")


def asked() -> list[str]:
    stages = os.environ["DRIFT_BOT_INPUT_STAGES"].replace(",", " ").split()
    if not stages or not set(stages) <= set(STAGES):
        raise InputError(f"The input `stages` takes: {', '.join(STAGES)}.")
    if "publish" in stages and {"recall", "measure"}.intersection(stages):
        raise InputError(
            "`publish` can write, so it cannot share a job with `recall` or `measure`."
        )
    return stages


def prepare() -> None:
    asked()
    # An artifact cannot be empty, and the first scan has nothing to recall.
    STATE.mkdir(exist_ok=True)
    (STATE / "README").write_text("What drift-bot's last scan saw.\n")
    workflow = sha256(compact(os.environ.get("GITHUB_WORKFLOW")))[:12]
    runner.write_outputs(os.environ, {"state": str(STATE), "key": f"drift-bot-scan-{workflow}"})


def run(stage: str) -> None:
    arguments = ["scan", f"--stage={stage}", f"--work={WORK}", f"--state={STATE}"]
    if stage in ("fetch", "measure") and (shard := os.environ["DRIFT_BOT_INPUT_SHARD"].strip()):
        arguments.append(f"--shard={shard}")
    if stage == "publish":
        arguments.append(f"--html={WORK / 'report/fleet.html'}")
    try:
        sys.argv[1:] = [*arguments, *shlex.split(os.environ["DRIFT_BOT_INPUT_ARGS"])]
    except ValueError as error:
        raise InputError(f"The input `args` cannot be split into words: {error}.") from error
    try:
        drift_bot()
    except SystemExit as ended:
        # Drift (1) is told in the issue. A failed run as well would send mail every day.
        if ended.code not in (0, 1):
            raise


if __name__ == "__main__":
    try:
        if sys.argv[1] == "prepare":
            prepare()
        for stage in [stage for stage in sys.argv[1:] if stage in asked()]:
            run(stage)
    except InputError as error:
        print(runner.annotation(os.environ, "error", error.message))
        sys.exit(2)
