"""Applies refused_settings.toml: the settings that a model refuses, alone or together."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import resources
from itertools import chain

import msgspec

from drift_bot.block.encoding import Json, camel_case, compact
from drift_bot.block.form import Form
from drift_bot.block.model import Block
from drift_bot.block.request import value_at
from drift_bot.dialects.dialect import REASONS_UNASKED
from drift_bot.dialects.refusal import Refusal, refusal_of

_WRAPPERS = ("inferenceConfig", "generationConfig", "additionalModelRequestFields")


class RefusedSetting(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    problem: str
    source: str
    models: str = ""
    when: dict[str, str] = {}
    above: dict[str, int] = {}
    rule: str = "unsupported-setting"
    uncertain: bool = False


@cache
def _entries() -> dict[str, list[RefusedSetting]]:
    data = resources.files("drift_bot.dialects").joinpath("refused_settings.toml").read_bytes()
    return msgspec.toml.decode(data, type=dict[str, list[RefusedSetting]])


def refused_settings(block: Block, form: Form, model: str, *groups: str) -> Iterator[Refusal]:
    settings = flat_settings(form) | _summary(block, form, model)
    for entry in chain.from_iterable(_entries()[group] for group in groups):
        values = {name: settings.get(camel_case(name)) for name in entry.when | entry.above}
        matches = all(re.fullmatch(pattern, _text(values[n])) for n, pattern in entry.when.items())
        exceeds = all(_is_above(values[name], limit) for name, limit in entry.above.items())
        if matches and exceeds and re.search(entry.models, model):
            name = next(iter(values))
            yield refusal_of(
                entry.rule, entry.problem, values[name], subject=name, uncertain=entry.uncertain
            )


def flat_settings(form: Form) -> dict[str, Json]:
    """By camel-case name, two levels deep, wherever the API keeps them."""
    top = {camel_case(key): value for key, value in form.body.items() if key != form.turns_key}
    for wrapper in _WRAPPERS:
        if isinstance(inner := top.pop(wrapper, None), dict):
            top |= {camel_case(key): value for key, value in inner.items()}
    flat = dict(top)
    for name, table in top.items():
        if isinstance(table, dict):
            flat |= {f"{name}.{camel_case(key)}": value for key, value in table.items()}
    return flat


def _summary(block: Block, form: Form, model: str) -> dict[str, Json]:
    last = form.parts[-1] if form.parts else None
    effort = form.body.get("reasoning_effort") or value_at(form.body, "reasoning", "effort")
    if not effort and REASONS_UNASKED.search(model):
        effort = "medium"
    return {
        "hasTools": any(not tool.builtin for tool in block.tools),
        "hasBuiltinTools": any(tool.builtin for tool in block.tools),
        "hasCalls": any(part.kind == "call" for part in form.parts),
        "hasMarkers": bool(block.breakpoints) or any(part.marker for part in form.parts),
        "saysJson": form.wants_json and any(b"json" in part.data.lower() for part in form.parts),
        "choice": form.tool_choice,
        "wantsJson": form.wants_json,
        "firstRole": value_at(form.turns[0], "role") if form.turns else None,
        "lastRole": last and last.role,
        "lastKind": last and last.kind,
        "effort": effort,
    }


def _text(value: Json) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return compact(value).decode().removesuffix(".0")


def _is_above(value: Json, limit: int) -> bool:
    return isinstance(value, int) and value > limit
