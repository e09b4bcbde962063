"""`capture`: the unmodified program, stopped at its first model request that has tools."""

from drift_bot.core.errors import Undetermined
from drift_bot.render.run import Result, Run


def read(run: Run) -> Result:
    stand_in = run.stand_in
    with run.start() as child:
        try:
            finished = child.wait(lambda: stand_in.captured is not None or stand_in.overflowed)
        except Undetermined as error:
            raise Undetermined(f"{error.message} {_nothing_sent(run)}", error.output) from error
        if stand_in.captured:
            return Result(stand_in.captured.body, child.output, stand_in.captured.path)
    if finished is None or stand_in.overflowed:
        raise run.too_large()
    raise run.ended(finished, _nothing_sent(run))


def _nothing_sent(run: Run) -> str:
    others = ", ".join(dict.fromkeys(run.stand_in.others))
    seen = f" (it sent some without, to {others})" if others else ""
    return f"before it sent a model request with tools{seen}"
