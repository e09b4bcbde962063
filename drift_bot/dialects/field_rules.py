"""The rules about a body's fields, which two kinds of table state.

refused_settings.toml lists the settings that a model refuses. definitions/ has each API's own
definition, which `scripts/api-definitions` derives from its maker's SDK.

A definition gives the fields of each type, starting from `Request`. A required field's name ends
in "!". Each field has a list of choices, and a choice is one of:

    "string", "number", "boolean", "null", "object", "any"    a value of that kind
    "=text"                                                    that very text
    "Name"                                                     an object of that type
    [choices]                                                  a list of those

Its `lacks` names the fields, as "Type.field", that some hosts do not take.
"""

import json
import marshal
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from drift_bot.block import Block, Form, Json, JsonObject, camel_case, compact, value_at
from drift_bot.block.encoding import as_object, camel_keys, first, read_table, without
from drift_bot.dialects.dialect import Dialect, Refusal, Refusals
from drift_bot.dialects.hosts import MODELS, Destination
from drift_bot.dialects.read_settings import betas_of

_FOLDER = Path(__file__).parent
# The fields that tell which of several types an object is meant as.
_TAGS = ("role", "type")
_KINDS = {str: "string", bool: "boolean", dict: "object", list: "list", type(None): "null"}


class RefusedSetting(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of refused_settings.toml, which explains the keys."""

    problem: str
    source: str
    models: str = ""
    when: dict[str, str] = {}
    above: dict[str, int] = {}
    rule: str = "unsupported-setting"
    uncertain: bool = False


def refused_settings(block: Block, form: Form, model: str, group: str) -> Refusals:
    """Apply one group of entries, such as "claude"."""
    last = first(reversed(form.parts))
    effort = form.body.get("reasoning_effort") or value_at(form.body, "reasoning", "effort")
    if not effort and re.search(MODELS["reasons_unasked"], model):
        effort = "medium"
    # An entry may also ask about the request as a whole. The head of the file lists these names.
    settings: JsonObject = flat_settings(form) | {
        "hasTools": any(not tool.builtin for tool in block.tools),
        "hasBuiltinTools": any(tool.builtin for tool in block.tools),
        "hasCalls": any(part.kind == "call" for part in form.parts),
        "hasMarkers": bool(block.breakpoints) or any(part.marker for part in form.parts),
        "saysJson": form.wants_json and any(b"json" in part.data.lower() for part in form.parts),
        "choice": form.tool_choice,
        "wantsJson": form.wants_json,
        "firstRole": value_at(first(form.turns), "role"),
        "lastRole": last and last.role,
        "lastKind": last and last.kind,
        "effort": effort,
    }
    groups = read_table("dialects/refused_settings.toml", dict[str, list[RefusedSetting]])
    for entry in groups[group]:
        if re.search(entry.models, model) and _applies(entry, settings):
            # The first setting that an entry names is the one that the finding shows.
            name = first(entry.when | entry.above)
            value = settings.get(camel_case(name))
            yield Refusal(entry.rule, entry.problem, value, subject=name, uncertain=entry.uncertain)


def _applies(entry: RefusedSetting, settings: JsonObject) -> bool:
    for name, limit in entry.above.items():
        value = settings.get(camel_case(name))
        if not isinstance(value, int) or value <= limit:
            return False
    for name, pattern in entry.when.items():
        value = settings.get(camel_case(name))
        if not isinstance(value, str | None):
            # A temperature of 1.0 must match the same pattern as one of 1.
            value = compact(value).decode().removesuffix(".0")
        if not re.fullmatch(pattern, value or ""):
            return False
    return True


def flat_settings(form: Form) -> JsonObject:
    """Give the settings by dotted camel-case name, two levels deep, wherever the API has them."""
    flat: JsonObject = camel_keys(without(form.body, form.turns_key or ""))
    for wrapper in ("inferenceConfig", "generationConfig", "additionalModelRequestFields"):
        flat |= camel_keys(as_object(flat.pop(wrapper, None)))
    for name, table in list(flat.items()):
        flat |= {f"{name}.{camel_case(key)}": value for key, value in as_object(table).items()}
    return flat


def unsupported_betas(form: Form, to: Destination) -> Refusals:
    """A maker's own host takes all of its betas. Any other host may lack one."""
    if to.has_known_rules and not to.host.is_platform:
        return
    for beta in betas_of(form):
        refusal = Refusal("unsupported-beta", f"the beta {beta}", beta, subject=beta)
        yield refusal._replace(uncertain=not beta.startswith(to.host.refused_betas))


class Use(NamedTuple):
    """One thing that a body uses, and how that stands with the API's definition."""

    path: str
    """Such as "messages[system].content". A member of a list is named by its role or type."""
    value: str
    """Its kind, such as "list". For a text that must be one of a few, that text in quotes."""
    fault: Literal["undefined", "missing", "wrong-type", "unknown-value"] | None = None
    field: str | None = None
    """As "Type.field"."""


class ApiDefinition:
    """One file of definitions/, or an empty definition for an API that has none."""

    def __init__(self, api: str) -> None:
        file = _FOLDER / "definitions" / f"{api}.json"
        document: Json = {"lacks": {}, "types": {}}
        if file.exists():
            document = json.loads(file.read_bytes())
        self.lacks: dict[str, list[str]] = document["lacks"]
        self._types: dict[str, JsonObject] = {}
        self._required: dict[str, list[str]] = {}
        for name, fields in document["types"].items():
            self._types[name] = {key.rstrip("!"): choices for key, choices in fields.items()}
            self._required[name] = [key[:-1] for key in fields if key.endswith("!")]
        # Gemini reads a body as protobuf does: a name may be in snake case, and an enum a number.
        self._is_protobuf = api == "gemini"
        self._of_member = lru_cache(maxsize=4096)(self._of_list_member)

    def defines(self, setting: str) -> bool:
        return setting in self._types["Request"]

    def uses(self, body: JsonObject) -> list[Use]:
        """List what a body uses, in its own order and without repeats."""
        if not self._types:
            return []
        return list(dict.fromkeys(self._of_object(body, "Request", "")))

    def _of_object(self, value: JsonObject, name: str, prefix: str) -> Iterator[Use]:
        fields = self._types[name]
        if self._is_protobuf:
            value = camel_keys(value)
        for key in self._required[name]:
            if key not in value:
                yield Use(prefix + key, "nothing", "missing")
        for key, member in value.items():
            if key in fields:
                yield from self._of_value(member, fields[key], prefix + key, f"{name}.{key}")
            else:
                yield Use(prefix + key, _KINDS.get(type(member), "number"), "undefined")

    def _of_value(self, value: Json, choices: Json, path: str, field: str) -> Iterator[Use]:
        kind = _KINDS.get(type(value), "number")
        use = Use(path, kind, None, field)
        lists = [choice for choice in choices if isinstance(choice, list)]
        names = [choice for choice in choices if isinstance(choice, str)]
        # A name that is no kind of value, and no "=text", is that of a type of object.
        records = [name for name in names if name in self._types]
        if self._is_protobuf and "string" in names and not path.endswith(".text"):
            names.append("number")  # The definition does not tell an enum from another string.
        if kind == "list" and lists:
            yield use
            for member in value:
                # Each request repeats the turns before it. `marshal` is the quickest key for one.
                yield from self._of_member(marshal.dumps((member, list(chain(*lists))), 2), path)
        elif kind in names or "any" in names:
            yield use
        elif kind == "object" and records:
            yield use
            yield from self._of_best_fit(value, records, path)
        elif kind == "string" and any(name.startswith("=") for name in names):
            is_known = f"={value}" in names
            yield Use(path, f'"{value[:60]}"', None if is_known else "unknown-value", field)
        else:
            yield use._replace(fault="wrong-type")

    def _of_list_member(self, key: bytes, path: str) -> list[Use]:
        member, choices = marshal.loads(key)
        tag = first(member[tag] for tag in _TAGS if isinstance(value_at(member, tag), str)) or ""
        uses = self._of_value(member, choices, f"{path}[{tag[:60]}]", "")
        return list(dict.fromkeys(uses))

    def _of_best_fit(self, value: JsonObject, records: list[str], path: str) -> list[Use]:
        """Read an object as the one of its possible types that it breaks least."""
        for tag in _TAGS:
            tagged = [name for name in records if tag in self._types[name]]
            if tagged and isinstance(value.get(tag), str):
                records = [name for name in tagged if self._takes(name, tag, value[tag])]
            if not records:
                return [Use(f"{path}.{tag}", f'"{value[tag][:60]}"', "unknown-value")]
        readings = [list(self._of_object(value, name, f"{path}.")) for name in records]
        return min(readings, key=_count_faults)

    def _takes(self, name: str, field: str, text: str) -> bool:
        choices = self._types[name][field]
        return f"={text}" in choices or "string" in choices


def _count_faults(uses: list[Use]) -> tuple[int, int]:
    faults = [use.fault for use in uses if use.fault]
    return len(faults), faults.count("missing") + faults.count("wrong-type")


definition_of = cache(ApiDefinition)


@cache
def _plain_uses(api: str, on_platform: bool) -> set[tuple[str, str]]:
    """Give each path and value that every copy of an API takes. Some APIs have no copies."""
    plain = json.loads((_FOLDER / "plain_requests.json").read_bytes())
    bodies = plain.get(api, [])
    if on_platform:  # It runs the maker's own models, so it takes more than a stranger's copy does.
        bodies += plain.get(f"{api} on a platform", [])
    uses = chain(*map(definition_of(api).uses, bodies))
    return {(use.path, use.value) for use in uses}


def against_definition(dialect: Dialect, form: Form, to: Destination) -> Refusals:
    # These paths share a dialect with others, but their bodies differ from its definition.
    other_bodies = ("/cachedContents", "/compact", "/generate", "/restart", "/agents/completions")
    if form.path.endswith(other_bodies) or re.search(r"\.nova.*/invoke", form.path):
        return
    # Mistral's and Groq's SDKs define their own copies of Chat Completions.
    hosts_own = to.host.own_chat if form.api == "openai-chat" else None
    definition = definition_of(hosts_own or form.api)
    needing_a_beta = [] if betas_of(form) else definition.lacks.get("no beta", [])
    # Platforms get Claude's features late, and Azure's older paths take what their version had.
    may_lag = to.host.is_platform and (to.api == "anthropic" or "/deployments/" in form.path)
    # A host that may lag, or that only copies the API, is trusted with no more than the plainest
    # requests use. Anything else is in doubt there, though the definition allows it.
    may_lack_forms = not hosts_own and (may_lag or not to.has_known_rules)
    plain = _plain_uses(form.api, may_lag) if may_lack_forms else set()
    for use in definition.uses(form.request.body):
        is_extra = use.fault == "undefined" or use.value == "null"
        if is_extra and to.has_known_rules and re.search(dialect.tolerated, use.path):
            continue
        if use.fault:
            yield _fault(use, dialect)
        elif use.field in definition.lacks.get(to.host.name, []):
            yield _about(use, "undefined-field", f"the field {use.path}")
        elif use.field in needing_a_beta:
            yield _about(use, "undefined-field", f"the field {use.path} without its beta")
        elif plain and (use.path, use.value) not in plain:
            yield _about(use, "new-form", f"{use.path} as {_with_article(use.value)}")


def _fault(use: Use, dialect: Dialect) -> Refusal:
    path = use.path
    value = _with_article(use.value)
    # Hosts take a null in many places where their SDKs would not send one.
    is_set = use.value != "null"
    if use.fault == "missing":
        return _about(use, "malformed-request", f"the required field {path} is missing", True)
    if use.fault == "wrong-type":
        return _about(use, "malformed-request", f"{value} as {path}", is_certain=is_set)
    if use.fault == "unknown-value":
        return _about(use, "undefined-field", f"the undefined value {value} for {path}")
    # A field may be newer than our tables, but not if an adapter let it through from another API.
    others = map(definition_of, ("anthropic", "openai-chat", "openai-responses"))
    is_foreign = dialect.refuses_foreign_fields and any(other.defines(path) for other in others)
    return _about(use, "undefined-field", f"the undefined field {path}", is_foreign and is_set)


def _about(use: Use, rule: str, problem: str, is_certain: bool = False) -> Refusal:
    value = f"{use.path}: {use.value}"
    return Refusal(rule, problem, value, subject=use.path, uncertain=not is_certain)


def _with_article(kind: str) -> str:
    if kind.startswith('"') or kind == "null":
        return kind
    return "an object" if kind == "object" else f"a {kind}"
