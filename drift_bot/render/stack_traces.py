"""Reading the errors and stack traces in what a Python or Node program has printed."""

import re
from collections import Counter

_ERROR = r"(?m)^[ |]*([\w.]*(?:Error|Exception)\b.*)"
# What Node, pydantic, `json` and Python's exception groups print after the error itself.
_TRAILER = r"Node\.js v[\d.]+|\s+(at|For further information) .*|when serializing .*|}|[\s+-]+"
# A frame in the program's own code, from Python and from Node. Each has a group for its function.
_OWN_FRAME = (
    r'File "(?![^"]*(?:-packages|/lib/python))[^"<]*", line \d+(?:, in (\w+))?'
    r"|(?m:^ +at (?!.*(?:node:|node_modules))(?:(?:async )?(?:\w+\.)?(\w+) \()?.*:\d+:\d+)"
)
# Stacks that have skipped none of the program's work. From Python, they are those of a finaliser,
# an exit handler and logging's `stack_info`. From Node, they are those of `console.trace` and of a
# warning, unless it tells of an error, as after `main().catch(console.trace)`.
_HARMLESS_STACK = (
    r"(?m)^(Exception ignored (?!in thread).*\nTraceback.*|Stack \(most recent call last\):)"
    r"(\n  File .*|\n    .*)+"
    r"|^(?!.*(Error|Exception|Rejection))(Trace(:.*)?|\(node:\d+\) .*Warning: .*)(\n +at .*)+"
)


def last_error(output: str) -> str:
    """Gives the end of the output, from the last error that it names. With none, it gives all."""
    starts = [found.start() for found in re.finditer(_ERROR, output)]
    return output[max(starts, default=0) :]


def ending_in_its_cause(output: str) -> str:
    """Repeats the error at the end, if other lines bury it. Reports quote the last line."""
    errors = re.findall(_ERROR, output)
    if errors and re.fullmatch(_TRAILER, output.rpartition("\n")[2]):
        return f"{output}\n{errors[-1]}"
    return output


def own_frames(output: str) -> Counter[str]:
    """Counts the frames in the program's own code, in the stacks that may show a failure."""
    output = re.sub(_HARMLESS_STACK, "", output)
    return Counter(frame[0] for frame in re.finditer(_OWN_FRAME, output))


def own_functions(output: str) -> set[str]:
    """Gives the names of the program's own functions that any stack passes through."""
    return {in_python or in_node for in_python, in_node in re.findall(_OWN_FRAME, output)}
