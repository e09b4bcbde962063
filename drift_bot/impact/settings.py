"""A request's settings: all that is not its model, tools, prompt, output schema or markers."""

from collections.abc import Iterator

from drift_bot.block.encoding import Json, camel_case, compact
from drift_bot.block.form import Form
from drift_bot.block.request import SYSTEM_KEYS
from drift_bot.dialects.reading import MODEL_HEADERS, OUTPUT_SCHEMA_PATHS, kept_headers
from drift_bot.impact.rules import Rules

BETAS = "beta features"

_TOOL_FIELDS = ("tools", "toolConfig.tools", "functions")
_COMPARED_ELSEWHERE = (
    *("model", "modelId", "cache_control"),
    *_TOOL_FIELDS,
    *SYSTEM_KEYS,
    *(".".join(path) for path in OUTPUT_SCHEMA_PATHS),
)
# Bedrock and Vertex take in the body what Anthropic takes in a header.
_BETA_FIELDS = ("anthropic_beta", "betas", "additionalModelRequestFields.anthropic_beta")


def settings_of(form: Form, rules: Rules) -> dict[str, Json]:
    """By dotted name, without those that are ignored or that only spell out a default."""
    entries = [entry for entry in rules.settings if entry.turns_key in (None, form.turns_key)]
    ignored = {name for entry in entries for name in entry.ignored}
    ignored.update(_COMPARED_ELSEWHERE, [form.turns_key or ""])
    if form.body.get("tools") and form.body.get("functions"):
        ignored.remove("functions")  # only `tools` is read as the tool list
    defaults = {(name, _text(value)) for entry in entries for name, value in entry.defaults.items()}
    is_gemini = form.turns_key == "contents"
    found = dict(_leaves(form.body, "", ignored, camel=is_gemini))
    for name in (name for entry in entries for name in entry.unordered):
        if isinstance(found.get(name), list):
            found[name] = sorted(found[name], key=_text)
    betas = [found.pop(name) for name in _BETA_FIELDS if name in found]
    for name, value in _headers(form):
        if name.endswith("-beta"):
            betas.append(value)
        elif name not in MODEL_HEADERS:
            found[f"{name} header"] = value
    if features := sorted(set(_beta_features(betas))):
        found[BETAS] = features
    return {
        name: found[name] for name in sorted(found) if (name, _text(found[name])) not in defaults
    }


def is_under(name: str, parent: str) -> bool:
    return name == parent or name.startswith(f"{parent}.")


def _headers(form: Form) -> Iterator[tuple[str, str]]:
    """The Vercel AI Gateway takes more of them in the body."""
    yield from form.request.headers.items()
    if form.turns_key == "prompt" and isinstance(in_body := form.body.get("headers"), dict):
        given = ((name, str(value)) for name, value in in_body.items() if value)
        yield from kept_headers(given).items()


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


def _beta_features(value: Json) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _beta_features(item)
    else:
        yield from filter(None, map(str.strip, str(value).split(",")))


def _text(value: Json) -> bytes:
    return compact(value, sort_keys=True)
