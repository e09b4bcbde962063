"""A request's settings: all that is not its model, tools, prompt, output schema or markers."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any, Literal

import msgspec

from drift_bot.block.encoding import Json, camel_case, compact
from drift_bot.block.form import Form
from drift_bot.block.request import SYSTEM_KEYS, value_at
from drift_bot.dialects import reading

BETAS = "beta features"

_COMPARED_ELSEWHERE = (
    *("model", "modelId", "cache_control", "tools", "toolConfig.tools", "functions"),
    *SYSTEM_KEYS,
    *(".".join(path) for path in (*reading.OUTPUT_SCHEMA_PATHS, *reading.BETA_PATHS)),
)


class SettingsEntry(msgspec.Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """What a provider documents about some settings. settings.toml explains the keys."""

    match: str
    source: str
    checked: datetime.date
    turns_key: str | None = None
    ignored: tuple[str, ...] = ()
    unordered: tuple[str, ...] = ()
    defaults: dict[str, Any] = {}
    usual: dict[str, Any] = {}
    invalidates: dict[Literal["start", "system", "turns"], tuple[str, ...]] = {}
    joins_turns: bool = False


SettingsEntries = tuple[SettingsEntry, ...]


@dataclass(frozen=True)
class CacheRequest:
    """What a request asks of the cache, beside the markers on its parts."""

    marker: Json = None
    """The provider puts this one on the request's last block."""
    only_marked: bool = False
    is_off: bool = False
    options: Json = None
    """Like a marker, it may state a lifetime."""
    retention: str | None = None


@cache
def entries_for(model: str) -> SettingsEntries:
    """`model` is "provider:name" or a bare name, in lower case."""
    data = resources.files("drift_bot.dialects").joinpath("settings.toml").read_bytes()
    entries = msgspec.toml.decode(data, type=dict[str, SettingsEntries])["settings"]
    return tuple(entry for entry in entries if re.search(entry.match, model))


def settings_of(form: Form, entries: SettingsEntries) -> dict[str, Json]:
    """By dotted name, without those that are ignored or that only spell out the API's default."""
    ignored = {*_COMPARED_ELSEWHERE, form.turns_key or ""}
    unordered: list[str] = []
    defaults: set[tuple[str, bytes]] = set()
    for entry in entries:
        if entry.turns_key in (None, form.turns_key):
            ignored.update(entry.ignored)
            unordered += entry.unordered
            defaults.update((name, _text(value)) for name, value in entry.defaults.items())
    if form.body.get("tools") and form.body.get("functions"):
        ignored.remove("functions")  # only `tools` is read as the tool list

    found = dict(_leaves(form.body, "", ignored, camel=form.api == "gemini"))
    for name in unordered:
        if isinstance(found.get(name), list):
            found[name] = sorted(found[name], key=_text)
    for name, value in reading.headers_of(form).items():
        if not name.endswith("-beta") and name not in reading.MODEL_HEADERS:
            found[f"{name} header"] = value
    if betas := reading.betas_of(form):
        found[BETAS] = betas
    return {
        name: found[name] for name in sorted(found) if (name, _text(found[name])) not in defaults
    }


def without_usual(settings: dict[str, Json], entries: SettingsEntries) -> dict[str, Json]:
    """Those that make the model behave otherwise than it would."""
    usual: list[tuple[str, Json]] = []
    for entry in entries:
        usual += entry.usual.items()
    return {name: value for name, value in settings.items() if (name, value) not in usual}


def cache_request(form: Form) -> CacheRequest:
    body = form.body
    marker = body.get("cache_control")
    marker = marker or value_at(body, "providerOptions", "anthropic", "cacheControl")
    if value_at(body, "providerOptions", "gateway", "caching") == "auto":
        marker = {"type": "ephemeral"}
    retention = body.get("prompt_cache_retention")
    return CacheRequest(
        marker=marker,
        only_marked=value_at(body, "prompt_cache_options", "mode") == "explicit",
        is_off=str(value_at(body, "cache_control", "mode")).upper() == "OFF",
        options=body.get("prompt_cache_options"),
        retention=retention if isinstance(retention, str) else None,
    )


def earlier_reasoning(form: Form) -> Literal["sent", "not-sent", "dropped-on-mismatch"]:
    """What a request does about the reasoning of the turns before it."""
    fields = form.body.get("additionalModelRequestFields", form.body)  # where Converse keeps them
    is_openais_chat = form.api == "openai-chat" and "claude" not in (form.model or "")
    if is_openais_chat or value_at(fields, "thinking", "type") == "disabled":
        return "not-sent"
    on_mismatch = value_at(fields, "thinking", "block_binding", "prefix_mismatch_behavior")
    return "dropped-on-mismatch" if on_mismatch == "drop_block" else "sent"


def _leaves(
    table: dict[str, Json], parent: str, ignored: set[str], *, camel: bool
) -> Iterator[tuple[str, Json]]:
    for key, value in table.items():
        name = parent + (camel_case(key) if camel else key)
        if value is None or name in ignored or parent + key in ignored:
            continue
        # An empty table can be a switch, as `web_search_options` is.
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{name}.", ignored, camel=camel)
        elif isinstance(value, list):
            yield name, [_without_ignored(item, name, ignored) for item in value]
        elif isinstance(value, float) and value.is_integer():
            yield name, int(value)
        else:
            yield name, value


def _without_ignored(item: Json, name: str, ignored: set[str]) -> Json:
    if not isinstance(item, dict):
        return item
    return {key: value for key, value in item.items() if f"{name}.{key}" not in ignored}


def _text(value: Json) -> bytes:
    return compact(value, sort_keys=True)
