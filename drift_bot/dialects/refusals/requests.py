"""Why a whole request would be refused, its tools' own schemas aside."""

import re
from collections.abc import Iterator
from itertools import product

from drift_bot.block.finding import display_json
from drift_bot.block.form import Form
from drift_bot.block.model import Block, Dialect, Tool
from drift_bot.block.request import value_at
from drift_bot.block.schema.document import Document
from drift_bot.dialects.refusals import schemas, strict
from drift_bot.dialects.refusals.malformed import malformed
from drift_bot.dialects.refusals.markers import marked_messages, marker_refusals
from drift_bot.dialects.refusals.providers import OWNERS, api_of, is_on_vertex, maker_of
from drift_bot.dialects.refusals.refusal import Refusal
from drift_bot.dialects.refusals.tools import is_strict, root_not_object
from drift_bot.dialects.refusals.turns import unpaired_calls

_OUTPUT = "the output schema"
_GEMINI_SETTINGS = ("generationConfig", "generation_config")
_ONLY_LONG_RETENTION = re.compile(r"\bgpt-(5\.[5-9]|[6-9])\b")


def request_refusals(form: Form, block: Block) -> Iterator[Refusal]:
    """`block` holds the tools of the agent that sent it."""
    api, maker = api_of(form, block.dialect), maker_of(form.model)
    owner = OWNERS.get(api)
    # A server that copies an API for another maker's model need not copy its rules.
    is_a_copy = api != "bedrock" and maker not in (None, owner)
    found = [*unpaired_calls(form, api), *malformed(form, api), *_settings(form)]
    for each in _output_schema(form, api, block):
        where = None if each.pointer is None else f"/output_schema{each.pointer}"
        found.append(each._replace(pointer=where))
    if api == "anthropic":
        found += [*marker_refusals(form), *marked_messages(form)]
    elif api == "bedrock":
        found += marker_refusals(form)
    elif api == "openai-chat" and maker == "Anthropic":  # a gateway may drop or move them
        yield from (each._replace(by=maker, assumed=True) for each in marker_refusals(form))
    for each in found:
        yield each._replace(by=owner, assumed=each.assumed or (is_a_copy and owner is not None))


def _settings(form: Form) -> Iterator[Refusal]:
    retention = form.body.get("prompt_cache_retention")
    if retention in ("in_memory", "in-memory") and _ONLY_LONG_RETENTION.search(form.model or ""):
        problem = 'this model takes only "24h" as prompt_cache_retention'
        yield Refusal("unsupported-setting", problem, value=display_json(retention))


def _output_schema(form: Form, api: Dialect, block: Block) -> Iterator[Refusal]:
    for path in product(_GEMINI_SETTINGS, ("responseSchema", "response_schema")):
        if typed := value_at(form.body, *path):
            yield from schemas.outside_gemini_schema(typed, is_on_vertex(form.request))
    holder = value_at(form.output_schema, "json_schema") or form.output_schema
    if not isinstance(value_at(holder, "schema"), dict):
        return
    as_tool = Tool(_OUTPUT, api, (), holder, holder, ("schema",))
    document = Document(as_tool)
    if api == "anthropic":
        yield from strict.anthropic_strict(document, _OUTPUT)
        tools = [Document(tool) for tool in block.tools if is_strict(tool)]
        if not any(strict.anthropic_totals(tools, "")):  # else the tools' own finding says it
            yield from strict.anthropic_totals([*tools, document], f"strict tools and {_OUTPUT}")
    elif OWNERS.get(api) == "OpenAI" and is_strict(as_tool):
        yield from root_not_object(as_tool, document)
        yield from strict.openai_strict(document, _OUTPUT)
    else:
        return
    yield from schemas.dangling(document)
