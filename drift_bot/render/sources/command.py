"""`command`: a program that writes JSON to the file $DRIFT_BOT_OUT, or else to stdout."""

from drift_bot.core.errors import Broken
from drift_bot.core.process import Finished
from drift_bot.render.program import Program
from drift_bot.render.run import Results
from drift_bot.render.serve import serving

_ADVICE = "If it prints anything else, have it write the tools to the file $DRIFT_BOT_OUT"


def read(program: Program) -> Results:
    with program.open_run() as run:
        with serving(run), run.start() as child:
            finished = child.wait()
            assert finished
            if finished.code:
                raise run.ended(finished)
        if run.out_file.is_file():
            return {"": run.read_out_file(finished.output)}
    if not finished.stdout.strip():
        raise run.ended(finished, "and wrote nothing to stdout or to the file $DRIFT_BOT_OUT")
    try:
        return {"": run.parse(finished.stdout, Finished(0, b"", finished.stderr).output)}
    except Broken as error:
        raise Broken(f"{error.message}. {_ADVICE}", finished.output) from error
