"""`command`: a program that writes JSON to the file $DRIFT_BOT_OUT, or else to stdout."""

from typing import cast

from drift_bot.core.errors import Broken
from drift_bot.core.process import Finished
from drift_bot.render.run import Result, Run
from drift_bot.render.sources.serve import serving

_ADVICE = ". If it prints anything else, have it write the tools to the file $DRIFT_BOT_OUT"


def read(run: Run) -> Result:
    with serving(run), run.start() as child:
        finished = cast(Finished, child.wait())
        if finished.code:
            raise run.ended(finished, "")
    if run.out_file.is_file():
        return run.read_out_file(finished.output)
    if not finished.stdout.strip():
        raise run.ended(finished, "and wrote nothing to stdout or to the file $DRIFT_BOT_OUT")
    stderr = Finished(0, b"", finished.stderr).output
    try:
        return run.parse(finished.stdout, stderr)
    except Broken as error:
        raise Broken(error.message + _ADVICE, finished.output) from error
