"""The text of the files that `init` writes."""

import json
import re
from collections.abc import Mapping
from typing import Any

import tomlkit

from drift_bot.core.config.keys import SETTINGS, SOURCES
from drift_bot.report.templating import TEMPLATES

PLACEHOLDER = "OWNER/drift-bot@v1"
ACTION = re.compile(r"[\w.-]+/[\w.-]+@[\w./-]+")
CHECK_WORKFLOW = ".github/workflows/drift-bot.yml"
BATCH_WORKFLOW = ".github/workflows/drift-bot-batch.yml"
SCAN_WORKFLOW = ".github/workflows/drift-bot-scan.yml"

_HEADER = """\
# Name the model to see costs in dollars. A `capture` target takes it from the request.
# model = "anthropic:claude-sonnet-4-6"

"""
# In the order in which things happen.
_KEY_ORDER = ["path", "python", "lock", "extras", "build", "serve", *SOURCES, *SETTINGS]
_NODE_LINE = r"(?m)^( *)# (?=.*(setup-node|node-version))"


def new_config(targets: Mapping[str, Mapping[str, Any]]) -> str:
    """Nothing goes to [defaults], where it would overrule a project that is added later."""
    document = {"targets": {name: _table(keys) for name, keys in targets.items()}}
    return _HEADER + tomlkit.dumps(document)


def extended_config(
    text: str, targets: Mapping[str, Mapping[str, Any]], *, is_pyproject: bool
) -> str:
    """`text` as it is, with its comments and layout, and then the new targets."""
    document = tomlkit.parse(text)
    config: Any = document["tool"]["drift-bot"] if is_pyproject else document
    if "targets" not in config:
        config["targets"] = tomlkit.table(is_super_table=True)
    for name, keys in targets.items():
        config["targets"][name] = _table(keys)
    added = tomlkit.dumps(document)
    return re.sub(r"\r?\n", "\r\n", added) if "\r\n" in text else added


def _table(keys: Mapping[str, Any]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key in sorted(keys, key=_KEY_ORDER.index):
        value = keys[key]
        if not value or (key, value) == ("path", "."):
            continue
        if isinstance(value, dict):
            table[key] = tomlkit.inline_table()
            table[key].update(value)
        elif isinstance(value, str) and '"' in value and value.isprintable():
            table[key] = _without_escapes(value)
        else:
            table[key] = value
    return table


def _without_escapes(command: str) -> object:
    if "'''" in command:
        return command
    return tomlkit.string(command, literal=True, multiline="'" in command)


def workflow_text(template: str, *, action: str, branch: str, node: str | None) -> str:
    """A template holds its Node set-up as commented lines."""
    repository, _, ref = action.partition("@")
    text = (TEMPLATES / "workflows" / template).read_text(encoding="utf-8")
    text = re.sub(r"OWNER/drift-bot((?:/[\w.-]+)*)@v1", rf"{repository}\1@{ref}", text)
    if node:
        text = re.sub(_NODE_LINE, r"\1", text)
        text = text.replace('node-version: "22"', f"node-version: {_yaml_string(node)}")
    else:
        text = re.sub(rf"{_NODE_LINE}.*\n", "", text)
    listed = branch if branch in ("main", "master") else _yaml_string(branch)
    return text.replace("branches: [main]", f"branches: [{listed}]")


def _yaml_string(text: str) -> str:
    return json.dumps(text.replace("${{", ""))  # GitHub would evaluate that, even in quotes
