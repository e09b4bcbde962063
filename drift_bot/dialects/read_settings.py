"""A request's settings: all that is not its model, tools, prompt, output schema or markers."""

import datetime
import re
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from drift_bot.block import SYSTEM_KEYS, Form, Json, JsonObject, camel_case, compact, value_at
from drift_bot.block.encoding import as_list, as_object, camel_value_at, plain_number, read_table

BETAS = "beta features"
"""The name of the setting that lists them, wherever the request asks for them."""
MODEL_HEADERS = ("ai-language-model-id", "ai-model-id")
_FIELDS: dict[str, list[str]] = read_table("dialects/fields.toml")
_NOT_SETTINGS = ("model", "modelId", "cache_control", "tools", "toolConfig.tools", *SYSTEM_KEYS)
# This is an allow-list, so that no credential is ever stored.
_KEPT_HEADER = (
    rf"[a-z-]+-beta|{'|'.join(MODEL_HEADERS)}|x-vertex-ai-llm-[a-z-]*request-type"
    r"|x-amzn-bedrock-(guardrail[a-z]*|performanceconfig-latency|service-tier)"
)


def values_of(body: Json, name: str, *, any_case: bool = False) -> list[Json]:
    """Give the values that are set at the paths which fields.toml lists under `name`."""
    look_up = camel_value_at if any_case else value_at
    values = [look_up(body, *path.split(".")) for path in _FIELDS[name]]
    return [value for value in values if value is not None]


class SettingsEntry(msgspec.Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """What a provider documents about some settings. settings.toml explains the keys."""

    match: str
    source: str
    checked: datetime.date
    turns_key: str | None = None
    ignored: tuple[str, ...] = ()
    unordered: tuple[str, ...] = ()
    defaults: JsonObject = {}
    usual: JsonObject = {}
    invalidates: dict[Literal["start", "system", "turns"], tuple[str, ...]] = {}
    joins_turns: bool = False


SettingsEntries = tuple[SettingsEntry, ...]


def entries_for(model: str) -> SettingsEntries:
    """Pick the entries for a model, given in lower case as "provider:name" or a bare name."""
    entries = read_table("dialects/settings.toml", dict[str, SettingsEntries])["settings"]
    return tuple(entry for entry in entries if re.search(entry.match, model))


def settings_of(form: Form, entries: SettingsEntries) -> JsonObject:
    """Give a request's settings by dotted name, without ignored ones or the API's defaults."""
    ignored = {*_NOT_SETTINGS, *_FIELDS["output_schema"], *_FIELDS["betas"], form.turns_key or ""}
    if not (form.body.get("tools") and form.body.get("functions")):
        ignored.add("functions")  # It is the tool list, unless there is a `tools` too.
    unordered: list[str] = []
    defaults: set[tuple[str, bytes]] = set()
    for entry in entries:
        if entry.turns_key in (None, form.turns_key):
            ignored.update(entry.ignored)
            unordered += entry.unordered
            defaults.update((name, _text(value)) for name, value in entry.defaults.items())

    found = dict(_leaves(form.body, "", ignored, camel=form.api == "gemini"))
    for name in unordered:
        if isinstance(found.get(name), list):
            found[name] = sorted(found[name], key=_text)
    for name, value in _headers(form).items():
        if not name.endswith("-beta") and name not in MODEL_HEADERS:
            found[f"{name} header"] = value
    if betas := betas_of(form):
        found[BETAS] = betas
    return {key: found[key] for key in sorted(found) if (key, _text(found[key])) not in defaults}


def _leaves(table: JsonObject, parent: str, ignored: set[str], camel: bool) -> Iterator[Json]:
    """Give each dotted name with its value."""
    for key, value in table.items():
        name = parent + (camel_case(key) if camel else key)
        if value is None or name in ignored or parent + key in ignored:
            continue
        # An empty table is a value, since it can be a switch, as `web_search_options` is.
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{name}.", ignored, camel)
        elif isinstance(value, list):
            yield name, [_without_ignored(item, name, ignored) for item in value]
        else:
            yield name, plain_number(value)


def _without_ignored(item: Json, name: str, ignored: set[str]) -> Json:
    if not isinstance(item, dict):
        return item
    return {key: value for key, value in item.items() if f"{name}.{key}" not in ignored}


def _text(value: Json) -> bytes:
    return compact(value, sort_keys=True)


def without_usual(settings: JsonObject, entries: SettingsEntries) -> JsonObject:
    """Drop the settings that only spell out the model's own default."""
    usual: list[tuple[str, Json]] = []
    for entry in entries:
        usual += entry.usual.items()
    return {name: value for name, value in settings.items() if (name, value) not in usual}


def kept_headers(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Keep the headers that can change what a model does, by their lower-case names."""
    kept: dict[str, list[str]] = {}
    for name, value in headers:
        if re.fullmatch(_KEPT_HEADER, name.lower()):
            kept.setdefault(name.lower(), []).append(value)
    return {name: ",".join(kept[name]) for name in sorted(kept)}


def _headers(form: Form) -> dict[str, str]:
    headers = list(form.request.headers.items())
    if form.api == "ai-gateway":  # It takes more of them in the body.
        in_body = as_object(form.body.get("headers"))
        headers += [(name, str(value)) for name, value in in_body.items() if value]
    return kept_headers(headers)


def betas_of(form: Form) -> list[str]:
    """List the beta features that a request asks for, in its headers or its body."""
    given = [value for name, value in _headers(form).items() if name.endswith("-beta")]
    for value in filter(None, values_of(form.body, "betas")):
        given += as_list(value)
    betas = {beta.strip() for beta in ",".join(map(str, given)).split(",")}
    return sorted(betas - {""})


class CacheRequest:
    """What a request asks of the cache, beside the markers on its parts."""

    def __init__(self, form: Form) -> None:
        own = form.body.get("cache_control")
        # The provider puts this marker on the request's last block.
        self.marker = own or value_at(form.body, "providerOptions", "anthropic", "cacheControl")
        if value_at(form.body, "providerOptions", "gateway", "caching") == "auto":
            self.marker = {"type": "ephemeral"}
        self.is_off = str(value_at(own, "mode")).upper() == "OFF"
        # Like a marker, OpenAI's options may state a lifetime.
        self.options = form.body.get("prompt_cache_options")
        self.only_marked = value_at(self.options, "mode") == "explicit"
        retention = form.body.get("prompt_cache_retention")
        self.retention = retention if isinstance(retention, str) else None


def earlier_reasoning(form: Form) -> Literal["sent", "not-sent", "dropped-on-mismatch"]:
    """Say what a request does about the reasoning of the turns before it."""
    # Bedrock's Converse keeps a model's own fields apart.
    thinking = value_at(form.body.get("additionalModelRequestFields", form.body), "thinking")
    is_openais_chat = form.api == "openai-chat" and "claude" not in (form.model or "")
    if is_openais_chat or value_at(thinking, "type") == "disabled":
        return "not-sent"
    on_mismatch = value_at(thinking, "block_binding", "prefix_mismatch_behavior")
    return "dropped-on-mismatch" if on_mismatch == "drop_block" else "sent"
