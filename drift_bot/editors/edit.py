"""One change of version, and changing a file so that all the rest of it stays as it is."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import yaml
from msgspec import Struct

from drift_bot.core.errors import Undetermined

Others = Literal["stay", "newest", "latest"]
"""What becomes of the packages that no edit names: they move only if they must, or to the newest
that the manifest allows, or to the newest of all."""


class Edit(Struct, frozen=True):
    """A package, and the version that it is to move to."""

    name: str
    version: str | None
    """What is to be installed. None for a package that is no longer wanted."""
    bound: str | None = None
    """Such as "<2.12". The manifest then asks for a range, and only the lock gives `version`."""
    follows: bool = False
    """Another edit brings it along, so a manifest is changed only where it would object."""
    this_python_only: bool = False
    """A lock may give older Pythons an older release, so that this one can be tried."""
    every_copy: bool = False
    """For Node: also move the private copies that other packages have."""
    users: tuple[str, ...] = ()
    """For Node: the packages whose copies move, where others are on another line of releases."""


def edit_file(checkout: Path, name: str, change: Callable[[str], str]) -> None:
    """Change a text file, and keep its encoding and line endings. One that is missing is empty."""
    path = (checkout / name).resolve()
    if not path.is_relative_to(checkout.resolve()):
        raise Undetermined(f"{name} is outside the repository, so it cannot be edited")
    original = path.read_bytes() if path.exists() else b""
    encoding = json.detect_encoding(original)
    text = original.decode(encoding, "surrogateescape")
    # A file that mixes its line endings is edited as it is.
    endings = set(re.findall(r"\r\n|\r|\n", text))
    ending = endings.pop() if len(endings) == 1 else "\n"
    if (edited := change(text.replace(ending, "\n")).replace("\n", ending)) != text:
        path.write_bytes(edited.encode(encoding, "surrogateescape"))


# Setting one string in a JSON or YAML file. JSON is YAML, so PyYAML finds the place in both.

# Bun allows comments in a package.json. YAML knows neither those nor tabs.
_NOT_YAML = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/|\t', re.DOTALL)


class _Loader(yaml.SafeLoader):
    def compose_node(self, parent: Any, index: Any) -> Any:
        """An alias stands for its own text here, so that editing it leaves its anchor alone."""
        if not self.check_event(yaml.AliasEvent):
            return super().compose_node(parent, index)
        alias = self.get_event()  # type: ignore[no-untyped-call]
        return yaml.ScalarNode("alias", alias.anchor, alias.start_mark, alias.end_mark)


def with_value(text: str, keys: Sequence[str], value: str, *, is_json: bool) -> str:
    """Set the string under these keys, and make any tables that are missing on the way."""
    node = yaml.compose(_NOT_YAML.sub(_as_yaml, text) if is_json else text, _Loader)
    if node is None:
        return f"{text.rstrip()}{_block(_nested(keys, value), indent=0)}\n".lstrip("\n")
    for depth, key in enumerate(keys):
        if node.tag == "tag:yaml.org,2002:null":
            return _spliced(text, node, json.dumps(_nested(keys[depth:], value)))
        if not isinstance(node, yaml.MappingNode):
            raise Undetermined(f"cannot set {'.'.join(keys)}: {keys[depth - 1]} is not a table")
        children = {name.value: child for name, child in node.value}
        if key not in children:
            return _with_entry(text, node, _nested(keys[depth:], value))
        node = children[key]
    if getattr(node, "style", None) == "'":
        return _spliced(text, node, f"'{value}'")
    return _spliced(text, node, json.dumps(value))


def _with_entry(text: str, table: yaml.MappingNode, entry: dict[str, Any]) -> str:
    """Add an entry after the table's last, and lay it out like that one."""
    if not table.value:
        return _spliced(text, table, json.dumps(entry))
    last_key, last_value = table.value[-1]
    key_start = last_key.start_mark.index
    column = last_key.start_mark.column
    if not table.flow_style:
        # The end of a block lies past the comments that follow it, so go by its last value.
        while isinstance(last_value, yaml.CollectionNode) and not last_value.flow_style:
            last = last_value.value[-1]
            last_value = last[1] if isinstance(last_value, yaml.MappingNode) else last
        end = f"{text}\n".index("\n", last_value.end_mark.index)
        return text[:end] + _block(entry, column) + text[end:]
    margin = text[key_start - column : key_start]
    end = last_value.end_mark.index
    if margin.strip():  # all on one line
        return f"{text[:end]}, {json.dumps(entry)[1:-1]}{text[end:]}"
    step = min(re.findall(r'\n([ \t]+)"', text), key=len, default="  ")
    inner_lines = json.dumps(entry, indent=step).splitlines()[1:-1]
    added = "".join(f"\n{margin}{line.removeprefix(step)}" for line in inner_lines)
    return f"{text[:end]},{added}{text[end:]}"


def _nested(keys: Sequence[str], value: str) -> dict[str, Any]:
    return {keys[0]: _nested(keys[1:], value) if keys[1:] else value}


def _block(entry: dict[str, Any], indent: int) -> str:
    return "".join(f"\n{' ' * indent}{line}" for line in yaml.safe_dump(entry).splitlines())


def _spliced(text: str, node: yaml.Node, new: str) -> str:
    """Write `new` in the place of a value, and keep any anchor in front of it."""
    start, end = node.start_mark.index, node.end_mark.index
    if start == end:  # a key with nothing after it
        new = f" {new}"
    elif anchor := re.match(r"&\S+\s+", text[start:end]):
        start += anchor.end()
    return text[:start] + new + text[end:]


def _as_yaml(match: re.Match[str]) -> str:
    """Blank out what YAML would refuse of a JSON file, and keep every position as it is."""
    if string := match[1]:
        return re.sub(r"[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]", " ", string)
    return re.sub(r"[^\n]", " ", match[0])
