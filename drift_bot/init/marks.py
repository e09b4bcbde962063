"""Marking the calls that build an agent or send a request, in `init`'s scratch checkout.

A marked call does what it did before, and also leaves a note. The functions that write the notes
are in render/caller/marks.py and marks.cjs.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from drift_bot.core.tree import Tree
from drift_bot.init.inventory import Mark
from drift_bot.init.source.syntax import Place, SourceFile
from drift_bot.render import caller

_CALLER = Path(caller.__file__).parent
# With the first, the probe loads marks.cjs. Without the second, ts-node would refuse a mark.
NODE_ENVIRONMENT = {"DRIFT_BOT_MARKS": "1", "TS_NODE_TRANSPILE_ONLY": "true"}


def marked_sources(marks: Sequence[Mark]) -> dict[str, bytes]:
    """Each file's new content. A mark's number is its place in `marks`. No line moves."""
    insertions: dict[SourceFile, list[tuple[Place, Place, str]]] = defaultdict(list)
    for number, mark in enumerate(marks):
        start, end = mark.span
        before, after = _wrapping(mark, number)
        # Of two marks that start at one place, the longer must open first.
        insertions[mark.module] += [(start, end, before), (end, end, after)]
    sources = {}
    for module, places in insertions.items():
        lines = module.text.encode().split(b"\n")
        places.sort(key=lambda place: place[1])
        for (row, column), _, text in sorted(places, key=lambda place: place[0], reverse=True):
            lines[row] = lines[row][:column] + text.encode() + lines[row][column:]
        sources[module.file] = b"\n".join(lines)
    return sources


def _wrapping(mark: Mark, number: int) -> tuple[str, str]:
    if mark.module.file.endswith(".py"):
        owner = ", self" if mark.is_in_method else ""
        return "drift_bot_mark(", f", {number}, {mark.builds}{owner})"
    # A line that began with a bracket could continue the one before it. And where marks.cjs is not
    # loaded, as in Next.js's edge runtime, `Object` hands the result on.
    owner = ", this" if mark.is_in_method else ""
    function = f"globalThis.driftBotMark?.({number}, {json.dumps(mark.builds)}{owner}) ?? Object"
    return f"Reflect.apply({function}, null, [", "])"


def write_files(tree: Tree, sources: dict[str, bytes]) -> None:
    for file, content in sources.items():
        (tree.project / file).unlink(missing_ok=True)  # a link may lead out of the checkout
        (tree.project / file).write_bytes(content)


def enable(tree: Tree) -> None:
    """Have each Python process of the tree define `drift_bot_mark`, whatever its environment."""
    line = f"import sys; exec(open({str(_CALLER / 'marks.py')!a}, encoding='utf-8').read(), {{}})\n"
    for folder in tree.python.parent.parent.glob("lib/*/site-packages") if tree.python else ():
        (folder / "drift_bot_marks.pth").write_text(line)
