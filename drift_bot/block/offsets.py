"""Where things are in a block's bytes: each tool, and the first difference from another block."""

from collections.abc import Iterator

import msgspec

from drift_bot.block.encoding import Json, children, compact, first, pointer, sha256
from drift_bot.block.model import Block, Span
from drift_bot.block.text import common_prefix_length

_Path = tuple[str | int, ...]
_BYTES_BEFORE = 48
_BYTES_AFTER = 112


class Divergence(msgspec.Struct, frozen=True):
    """The first byte at which two blocks differ. A cache is lost from there on."""

    offset: int
    tool: str | None
    pointer: str
    base_excerpt: str = ""
    head_excerpt: str = ""


def offset_map(block: Block) -> tuple[Span, ...]:
    """Find the bytes of each tool."""
    # Only the items that hold several tools are measured inside.
    groups: set[_Path] = set()
    for tool in block.tools:
        groups.update(tool.path[:length] for length in range(len(tool.path)))
    ranges: dict[_Path, tuple[int, int, str]] = {}

    def measure(node: Json, path: _Path, start: int) -> None:
        for step, _, begin, end in _members(node, start):
            ranges[*path, step] = begin, end, sha256(block.data[begin:end])
            if (*path, step) in groups:
                measure(node[step], (*path, step), begin)

    measure(block.items, (), 0)
    return tuple(Span(tool.name, *ranges[tool.path]) for tool in block.tools)


def divergence(base: Block, head: Block) -> Divergence | None:
    if base.data == head.data:
        return None
    offset = common_prefix_length(base.data, head.data)
    # Where one side has closed a container and the other goes on, the longer path says more.
    found = [(block, _path_at(block.items, offset)) for block in (head, base)]
    block, path = max(found, key=lambda pair: len(pair[1]))
    owners = [tool.name for tool in block.tools if path[: len(tool.path)] == tool.path]
    tool = first(reversed(owners))  # A namespace comes before the tools inside it.
    excerpts = _excerpt(base.data, offset), _excerpt(head.data, offset)
    return Divergence(offset, tool, pointer(*path), *excerpts)


def _members(node: Json, start: int) -> Iterator[tuple[Json, int, int, int]]:
    """Give each member's key or index, and three offsets.

    They are where its comma or key begins, where its value begins, and where its value ends.
    """
    end = start + 1
    for index, (step, value) in enumerate(children(node)):
        lead = end
        begin = end + (index > 0)  # A comma comes before every member but the first.
        if isinstance(node, dict):
            begin += len(compact(step) + b":")
        end = begin + len(compact(value))
        yield step, lead, begin, end


def _path_at(node: Json, offset: int, start: int = 0) -> _Path:
    for step, lead, begin, end in _members(node, start):
        if lead <= offset < end:
            return (step, *_path_at(node[step], offset, begin))
    return ()


def _excerpt(data: bytes, offset: int) -> str:
    start = max(0, offset - _BYTES_BEFORE)
    end = offset + _BYTES_AFTER
    text = data[start:end].decode(errors="ignore")  # The cut may have split a character.
    if start:
        text = f"…{text}"
    return f"{text}…" if end < len(data) else text
