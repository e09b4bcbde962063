"""`command`: a program that writes JSON to the file $DRIFT_BOT_OUT, or else to stdout."""

from drift_bot.core.process import Finished
from drift_bot.render.program import Program
from drift_bot.render.run import Results
from drift_bot.render.serve import serving


def read(program: Program) -> Results:
    with program.open_run() as run:
        with serving(run), run.start() as child:
            finished = child.wait()
            assert finished
            if finished.code:
                raise run.ended(finished)
        if not (finished.stdout.strip() or run.out_file.is_file()):
            raise run.ended(finished, "and wrote nothing to stdout or to the file $DRIFT_BOT_OUT")
        result = run.written_json(finished.output, finished.stdout)
        # If it is no tool list, the JSON is not quoted, since it may hold credentials.
        return {"": result._replace(output=Finished(0, b"", finished.stderr).output)}
