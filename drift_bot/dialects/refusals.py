"""What head's host would refuse, or may refuse, and base's did not.

The host decides first, then the API, then the model. Where the host's rules are not known, the
rules of the API's maker can only put a request in doubt.
"""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

from drift_bot.block.encoding import pointer
from drift_bot.block.finding import Finding, display_json
from drift_bot.block.form import Form
from drift_bot.block.model import Block, Tool
from drift_bot.block.schema.document import Document, reachable
from drift_bot.block.schema.patterns import LOOK_AROUND, advanced_features
from drift_bot.dialects import mcp, schema_rules, turn_rules
from drift_bot.dialects.definition import Use, definition_of, plain_uses
from drift_bot.dialects.dialect import Dialect
from drift_bot.dialects.hosts import Destination, destination_of
from drift_bot.dialects.reading import DIALECTS, betas_of, dialect_at_path
from drift_bot.dialects.refusal import Refusal, refusal_findings, refusal_of

_BY_NAME = {dialect.name: dialect for dialect in DIALECTS}
# The API in which each maker gets a tool that a host hands on.
_HANDED_ON_AS = {"Anthropic": "anthropic", "OpenAI": "openai-responses", "Gemini": "gemini"}
# These paths share a dialect with others, but not the definition of their bodies.
_OTHER_BODIES = r"/(cachedContents|compact|generate|restart|agents/completions)$|\.nova.*/invoke"
_DROPPED_IN_TRANSLATION = ("unsupported-setting", "malformed-request")
_NOT_ON_PLATFORMS = re.compile(r"fast-mode|mcp-client|skills|advisor-tool|prompt-caching-scope")


def request_findings(
    base: Sequence[Block], head: Sequence[Block], partners: dict[int, int], model: str | None
) -> Iterator[Finding]:
    """`partners` leads from the index of a request of head's to that of base's."""
    before = [_request_refusals(block, model) for block in base]
    after = [_request_refusals(block, model) for block in head]
    # A host that answers base takes whatever base sends, in any of its requests.
    taken = {(each.kind, each.by) for each in chain(*before)}
    new: list[Refusal] = []
    for index, refusals in enumerate(after):
        if index in partners:
            partner = partners[index]
            found = list(_not_in_partner(refusals, before[partner], taken))
            found += _between(base[partner], head[index], model)
        else:
            found = [each for each in refusals if (each.kind, each.by) not in taken]
        # If a request is refused anyway, its possible refusals are mostly the same fault.
        new += [each for each in found if each.is_certain] or _outermost(found)
    yield from refusal_findings(list(chain(*before)), list(chain(*after)), new)


def _not_in_partner(
    refusals: list[Refusal], partners: list[Refusal], taken: Container[object]
) -> Iterator[Refusal]:
    """Only the same fault in the same request excuses one, and each call's excuses one call's."""
    unused = Counter((each.kind, each.is_certain) for each in partners)
    for each in refusals:
        if each.subject and not each.is_certain:  # a field, a form or a beta
            if (each.kind, each.by) not in taken:
                yield each
        elif not unused[each.kind, each.is_certain]:
            yield each
        elif each.instance:
            unused[each.kind, each.is_certain] -= 1


def _outermost(possible: list[Refusal]) -> list[Refusal]:
    """A new field is one cause, however many fields are inside it."""
    kept: list[Refusal] = []
    for each in possible:
        path = f"{each.subject}.".replace("[", ".[")
        parents = [f"{one.subject}.".replace("[", ".[") for one in kept if one.subject]
        if not path.startswith(tuple(parents)):
            kept.append(each)
    return kept


def _between(base: Block, head: Block, model: str | None) -> list[Refusal]:
    assert base.form and head.form
    destination = destination_of(head.form.api, head.form, model)
    found: list[Refusal] = []
    if base.form.api == head.form.api:
        found += _BY_NAME[head.form.api].reasoning_refusals(base.form, head.form)
    elif not destination.has_known_rules and not destination.is_translated:
        found.append(refusal_of("new-form", "a request in another API", head.form.api))
    found = _judged(found, destination)
    if destination_of(base.form.api, base.form, model) != destination and base.data == head.data:
        # The same tools have gone to another host or model.
        rules = ToolRules(base, head, model)
        for tool in head.tools:
            document = Document(tool)
            had = {each.kind for each in rules.of_base(tool, document) if each.is_certain}
            moved = [each for each in rules.of_head(tool, document) if each.is_certain]
            found += [each._replace(tool=tool.name) for each in moved if each.kind not in had]
    return found


def _request_refusals(block: Block, model: str | None) -> list[Refusal]:
    form = block.form
    assert form
    destination = destination_of(form.api, form, model)
    dialect = _BY_NAME[form.api]
    found = [*dialect.refusals(block, form, destination), *turn_rules.repeated_reasoning(form)]
    if destination.is_translated:
        # It drops the fields and settings that the model would refuse, but it cannot mend turns.
        found = [each for each in found if each.rule not in _DROPPED_IN_TRANSLATION]
    else:
        found += _beta_refusals(form, destination)
        if not re.search(_OTHER_BODIES, form.request.path or ""):
            found += _definition_refusals(dialect, form, destination)
    return _judged(found, destination)


def _judged(found: Iterable[Refusal], destination: Destination) -> list[Refusal]:
    """A rule of the API's maker is certain only at a host that is known to enforce it."""
    name = destination.host.name
    if destination.has_known_rules:
        return [each._replace(by=name) for each in found]
    return [each._replace(by=name, uncertain=True) for each in found]


def _beta_refusals(form: Form, destination: Destination) -> Iterator[Refusal]:
    if destination.has_known_rules and not destination.host.is_platform:
        return
    lacks_some = destination.host.name in ("Bedrock", "Vertex AI")
    for beta in betas_of(form):
        is_lacking = lacks_some and _NOT_ON_PLATFORMS.match(beta)
        problem = f"the beta {beta}"
        yield refusal_of("unsupported-beta", problem, beta, subject=beta, uncertain=not is_lacking)


def _definition_refusals(
    dialect: Dialect, form: Form, destination: Destination
) -> Iterator[Refusal]:
    hosts_own = destination.host.own_chat if form.api == "openai-chat" else None
    definition = definition_of(hosts_own or form.api)
    if definition is None:
        return
    lacking = definition.lacks.get(destination.host.name, [])
    needing_a_beta = [] if betas_of(form) else definition.lacks.get("no beta", [])
    # Platforms get Claude's features late, and Azure's older paths take what their version had.
    is_versioned = "/deployments/" in (form.request.path or "")
    may_lag = destination.host.is_platform and (destination.api == "anthropic" or is_versioned)
    may_lack_forms = not hosts_own and (may_lag or not destination.has_known_rules)
    plain = plain_uses(form.api, may_lag) if may_lack_forms else set()
    for use in definition.uses(form.request.body):
        is_extra = use.fault == "undefined" or use.value == "null"
        if is_extra and destination.has_known_rules and re.search(dialect.tolerated, use.path):
            continue
        if use.fault:
            yield _fault(use, dialect)
        elif use.field in lacking:
            yield _about(use, "undefined-field", f"the field {use.path}")
        elif use.field in needing_a_beta:
            yield _about(use, "undefined-field", f"the field {use.path} without its beta")
        elif plain and (use.path, use.value) not in plain:
            yield _about(use, "new-form", f"{use.path} as {_with_article(use.value)}")


def _fault(use: Use, dialect: Dialect) -> Refusal:
    value = _with_article(use.value)
    if use.fault == "missing":
        problem = f"the required field {use.path} is missing"
        return _about(use, "malformed-request", problem, certain=True)
    if use.fault == "wrong-type":
        # Hosts take a null in many places where their SDKs would not send one.
        problem = f"{value} as {use.path}"
        return _about(use, "malformed-request", problem, certain=use.value != "null")
    if use.fault == "unknown-value":
        return _about(use, "undefined-field", f"the undefined value {value} for {use.path}")
    # A field may be newer than our tables, but not if an adapter let it through from another API.
    others = (definition_of(api) for api in ("anthropic", "openai-chat", "openai-responses"))
    is_leaked = any(other and other.defines(use.path) for other in others)
    is_certain = is_leaked and dialect.refuses_foreign_fields and use.value != "null"
    return _about(use, "undefined-field", f"the undefined field {use.path}", certain=is_certain)


def _about(use: Use, rule: str, problem: str, *, certain: bool = False) -> Refusal:
    value = f"{use.path}: {use.value}"
    return refusal_of(rule, problem, value, subject=use.path, uncertain=not certain)


def _with_article(kind: str) -> str:
    if kind.startswith('"') or kind == "null":
        return kind
    return "an object" if kind == "object" else f"a {kind}"


class ToolRules:
    """The rules for the tools of one comparison. Their pointers are relative to the tool."""

    def __init__(self, base: Block, head: Block, model: str | None) -> None:
        self._base, self._head, self._model = base, head, model

    def of_base(self, tool: Tool, document: Document) -> list[Refusal]:
        return self._refusals(tool, document, self._destination(self._base, tool))

    def of_head(self, tool: Tool, document: Document) -> list[Refusal]:
        return self._refusals(tool, document, self._destination(self._head, tool))

    def list_findings(self) -> Iterator[Finding]:
        return refusal_findings(self._of_list(self._base), self._of_list(self._head))

    def warnings(self, tool: Tool, document: Document) -> Iterator[Finding]:
        if not schema_rules.is_strict(tool) or tool.dialect == "anthropic":
            return
        for schema in reachable([document.root]):
            if LOOK_AROUND in advanced_features(schema.get("pattern", "")):
                yield Finding(
                    rule="strict-look-around",
                    message="a pattern in a strict tool looks around, which may be refused",
                    pointer=f"{pointer(*tool.schema_path or ())}{schema.pointer}/pattern",
                    new=display_json(schema["pattern"]),
                )

    def _destination(self, block: Block, tool: Tool) -> Destination:
        # Several APIs spell a tool alike, so a captured request's path tells more than the tool.
        form = block.form
        api = form.api if form and dialect_at_path(form.request) else tool.dialect
        return destination_of(api, form, self._model)

    def _of_list(self, block: Block) -> list[Refusal]:
        named = Counter(tool.name for tool in block.tools if "name" in tool.declaration)
        problem = "more than one tool has this name"
        found = [Refusal("duplicate-name", problem, tool=n) for n in named if named[n] > 1]
        functions = [tool for tool in block.tools if not tool.builtin]
        if not functions:
            return found
        destination = self._destination(block, functions[0])
        if destination.api in _BY_NAME and not destination.is_translated:
            found += _BY_NAME[destination.api].list_refusals(functions)
        return _judged(found, destination)

    def _refusals(self, tool: Tool, document: Document, destination: Destination) -> list[Refusal]:
        if tool.builtin or "name" not in tool.declaration:
            return []
        found = list(schema_rules.unreadable(tool, document))
        if destination.api == "mcp":
            found += mcp.tool_refusals(tool, document, destination)
        elif not destination.is_translated:
            found += _BY_NAME[destination.api].tool_refusals(tool, document, destination)
        found = _judged(found, destination)
        if destination.api == "bedrock" or (
            destination.host.translates and destination.api != "anthropic"
        ):
            found += self._of_makers(tool, document, destination)
        return [each.under(pointer(*tool.schema_path or ())) for each in found]

    def _of_makers(
        self, tool: Tool, document: Document, destination: Destination
    ) -> Iterator[Refusal]:
        """MCP clients, gateways and Bedrock hand a tool on to a model, with its maker's rules."""
        makers = ["Anthropic"] if destination.api == "bedrock" else list(_HANDED_ON_AS)
        if not destination.has_known_rules and destination.maker != "OpenAI":
            tool = replace(tool, declaration=tool.declaration | {"strict": False})
        for maker in makers:
            if destination.maker not in (None, maker):
                continue
            # A client that hands a tool on drops what only Vertex AI takes.
            onward = destination_of(
                _HANDED_ON_AS[maker], None, "vertex" if maker == "Gemini" else None
            )
            found = list(_BY_NAME[onward.api].tool_refusals(tool, document, onward))
            is_converted = maker == "Gemini" and bool(found) and self._clients_convert
            if is_converted and destination.maker is None:
                continue
            for each in found:
                yield each._replace(
                    by=maker,
                    assumed=destination.maker is None or is_converted,
                    uncertain=not destination.has_known_rules,
                    # A client may have repaired the tool, so its calls may have worked.
                    disputed=each.disputed or destination.api != "bedrock",
                )

    @cached_property
    def _clients_convert(self) -> bool:
        """Gemini would refuse base as it is, so a client that works with it converts schemas."""
        given = (tool.schema for tool in self._base.tools if tool.schema)
        return any(any(schema_rules.outside_gemini_schema(schema)) for schema in given)
