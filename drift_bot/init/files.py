"""The text of the files that `init` writes."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from drift_bot.core.config.model import Target

PLACEHOLDER = "OWNER/drift-bot@v1"
WORKFLOWS = {
    "check.yml": ".github/workflows/drift-bot.yml",
    "batch.yml": ".github/workflows/drift-bot-batch.yml",
    "scan.yml": ".github/workflows/drift-bot-scan.yml",
}
ACTION = re.compile(r"[\w.-]+/[\w.-]+@[\w./-]+")

_HEADER = """\
# Name the model to see costs in dollars. A `capture` target takes it from the request.
# model = "anthropic:claude-sonnet-4-6"

"""


def config_text(targets: Mapping[str, Target]) -> str:
    tables = {name: _keys_that_were_set(target) for name, target in targets.items()}
    return _HEADER + tomlkit.dumps({"targets": tables})


def _keys_that_were_set(target: Target) -> dict[str, object]:
    values = msgspec.to_builtins(target)
    keys: dict[str, Any] = {"path": target.path} if target.path != "." else {}
    for field in msgspec.structs.fields(Target):
        if getattr(target, field.name) not in (field.default, {}):
            keys[field.encode_name] = values[field.encode_name]
    if target.env:
        keys["env"] = tomlkit.inline_table()
        keys["env"].update(target.env)
    return keys


def workflow_text(template: Path, *, action: str, branch: str) -> str:
    repository, _, ref = action.partition("@")
    text = template.read_text(encoding="utf-8")
    text = re.sub(r"OWNER/drift-bot(/[\w-]+)?@v1", rf"{repository}\1@{ref}", text)
    listed = branch if branch in ("main", "master") else json.dumps(branch)
    return text.replace("branches: [main]", f"branches: [{listed}]")
