"""What head's host would refuse, or may refuse, and base's did not.

The host decides first, then the API, then the model. Where the host's rules are not known, the
rules of the API's maker can only put a request in doubt.

`request_findings` judges whole requests, and `ToolJudge` their tools. Both collect each side's
`Refusal`s, and hold against head only those that base did not have.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

from drift_bot.block import Block, Finding, Tool, all_rules, pointer
from drift_bot.block.schema.document import Document, reachable
from drift_bot.block.schema.patterns import LOOK_AROUND, advanced_features
from drift_bot.dialects import field_rules, gemini, mcp, schema_rules, turn_rules
from drift_bot.dialects.dialect import Refusal, Refusals
from drift_bot.dialects.hosts import Destination, destination_of
from drift_bot.dialects.read_request import DIALECTS, dialect_at_path

_BY_NAME = {dialect.name: dialect for dialect in DIALECTS}
# The API in which each maker gets a tool that a host hands on.
_HANDED_ON_AS = {"Anthropic": "anthropic", "OpenAI": "openai-responses", "Gemini": "gemini"}


def request_findings(
    base: Sequence[Block], head: Sequence[Block], partners: dict[int, int], model: str | None
) -> Iterator[Finding]:
    """Report what head's requests newly risk, and what they have mended.

    `partners` leads from the index of a request of head's to that of base's.
    """
    before = [_request_refusals(block, model) for block in base]
    after = [_request_refusals(block, model) for block in head]
    # A host that answers base takes whatever base sends, in any of its requests.
    taken = {(refusal.kind, refusal.host) for refusal in chain(*before)}
    new: list[Refusal] = []
    for index, refusals in enumerate(after):
        if index in partners:
            partner = partners[index]
            found = list(_not_in_partner(refusals, before[partner], taken))
            found += _against_partner(base[partner], head[index], model)
        else:
            # Base sent no such request, so any of its requests can excuse a fault.
            found = [refusal for refusal in refusals if (refusal.kind, refusal.host) not in taken]
        # If a request is refused anyway, its possible refusals are mostly the same fault.
        new += [refusal for refusal in found if refusal.is_certain] or _outermost(found)
    yield from _findings(new)
    yield from _mended(list(chain(*before)), list(chain(*after)))


def _request_refusals(block: Block, model: str | None) -> list[Refusal]:
    form = block.form
    assert form
    to = destination_of(form.api, form, model)
    dialect = _BY_NAME[form.api]
    refusals = [*dialect.refusals(block, form, to), *turn_rules.repeated_reasoning(form)]
    if to.is_translated:
        # It drops the fields and settings that the model would refuse, but it cannot mend turns.
        dropped = ("unsupported-setting", "malformed-request")
        refusals = [refusal for refusal in refusals if refusal.rule not in dropped]
    else:
        refusals += field_rules.unsupported_betas(form, to)
        refusals += field_rules.against_definition(dialect, form, to)
    return _at_host(refusals, to)


def _at_host(found: Refusals, to: Destination) -> list[Refusal]:
    """A rule of the API's maker is certain only at a host that is known to enforce it."""
    host = to.host.name
    is_unknown = not to.has_known_rules
    return [each._replace(host=host, uncertain=each.uncertain or is_unknown) for each in found]


def _not_in_partner(head: Refusals, base: Refusals, taken: Container[object]) -> Refusals:
    """Keep the refusals of a request of head's that the same request of base's did not have."""
    unused = Counter((refusal.kind, refusal.is_certain) for refusal in base)
    for refusal in head:
        if refusal.subject and not refusal.is_certain:
            # A field or beta that is in doubt is cleared by any request of base's that has it.
            if (refusal.kind, refusal.host) not in taken:
                yield refusal
        elif not unused[refusal.kind, refusal.is_certain]:
            yield refusal
        elif refusal.instance:
            # One unanswered call on base excuses only one on head.
            unused[refusal.kind, refusal.is_certain] -= 1


def _against_partner(base: Block, head: Block, model: str | None) -> Refusals:
    """Find the refusals that only a request's counterpart on base can show."""
    assert base.form and head.form
    old = destination_of(base.form.api, base.form, model)
    to = destination_of(head.form.api, head.form, model)
    if old.api == to.api:
        lost = turn_rules.lost_reasoning(base.form, head.form)
        yield from _at_host(_BY_NAME[to.api].reasoning_refusals(lost, head.form), to)
    elif not to.has_known_rules and not to.is_translated:
        # A server that copies Chat Completions need not serve Responses, for example.
        yield from _at_host([Refusal("new-form", "a request in another API", to.api)], to)
    if (old.host, old.api, old.model) != (to.host, to.api, to.model):
        # Another host or model gets the tools, so even those that are unchanged are judged again.
        judge = ToolJudge(base, head, model)
        had = {each.kind for each in judge.certain_refusals(base)}
        yield from (each for each in judge.certain_refusals(head) if each.kind not in had)


def _outermost(possible: list[Refusal]) -> list[Refusal]:
    """Drop the refusals of fields that lie inside another refused field."""
    kept: list[Refusal] = []
    parents: tuple[str, ...] = ()
    for refusal in possible:
        # With these dots, "tools" is a parent of "tools[].strict" and not of "tools_mode".
        path = f"{refusal.subject}.".replace("[", ".[")
        if not path.startswith(parents):
            kept.append(refusal)
            if refusal.subject:
                parents += (path,)
    return kept


def _new_and_mended(before: list[Refusal], after: list[Refusal]) -> Iterator[Finding]:
    had = {each.kind for each in before}
    yield from _findings(each for each in after if each.kind not in had)
    yield from _mended(before, after)


def _findings(new: Refusals) -> Iterator[Finding]:
    """Make one finding for each fault, however many hosts would refuse a request for it."""
    by_fault: dict[object, list[Refusal]] = {}
    for each in new:
        by_fault.setdefault((each.rule, each.tool, each.problem, each.pointer), []).append(each)
    for same in by_fault.values():
        # If one host is sure to refuse, those that only may are not worth naming.
        same = [each for each in same if each.is_certain] or same
        fault = same[0]
        hosts = tuple(dict.fromkeys(each.host for each in same if each.host))
        rule, cause, message = fault.rule, None, fault.problem
        if not fault.is_certain:
            *others, last = hosts
            who = last
            if others:
                who = f"{', '.join(others)} and {last}"
            verb = "may" if fault.uncertain else "would"
            message += f", which {who} {verb} refuse"
            rule, cause = "may-be-refused", fault.rule
        if all(each.reported for each in same) and not fault.uncertain:
            message += " (by users' reports)"
        place = {"tool": fault.tool, "pointer": fault.pointer, "subject": fault.subject}
        yield Finding.of(rule, message, new=fault.value, cause=cause, refused_by=hosts, **place)


def _mended(before: list[Refusal], after: list[Refusal]) -> Iterator[Finding]:
    """Make a remark for each certain refusal that is gone, unless its tool is still refused."""
    still_refused = {each.tool for each in after if each.is_certain and not each.disputed}
    remaining = {each.kind for each in after}
    refused = {each.kind: each for each in before if each.is_certain and not each.disputed}
    for kind, each in refused.items():
        is_gone = kind not in remaining and each.tool not in still_refused
        if is_gone and all_rules()[each.rule].mending_passes:
            place = {"tool": each.tool, "pointer": each.pointer}
            yield Finding.of("rule-mended", f"mended: {each.problem}", each.rule, **place)


class ToolJudge:
    """Judges the tools of one comparison. Its pointers start at the tool."""

    def __init__(self, base: Block, head: Block, model: str | None) -> None:
        self._base = base
        self._head = head
        self._model = model

    def list_findings(self) -> Iterator[Finding]:
        """Judge all the tools together, as for their number and repeated names."""
        return _new_and_mended(self._list_refusals(self._base), self._list_refusals(self._head))

    def findings(self, old: Document | None, new: Document) -> list[Finding]:
        """Judge one tool. `old` is None if it was added."""
        before = self._refusals(self._base, old) if old else []
        found = list(_new_and_mended(before, self._refusals(self._head, new)))
        if not old or not any(_look_arounds(old)):
            found += _look_arounds(new)
        return found

    def certain_refusals(self, side: Block) -> Refusals:
        for tool in side.tools:
            found = self._refusals(side, Document(tool))
            yield from (each._replace(tool=tool.name) for each in found if each.is_certain)

    def _refusals(self, side: Block, document: Document) -> list[Refusal]:
        tool = document.tool
        # A provider's own tools follow none of the rules for the user's.
        if tool.builtin or "name" not in tool.declaration:
            return []
        to = self._destination(side, tool)
        refusals = list(schema_rules.unreadable(document))
        if to.api == "mcp":
            refusals += mcp.tool_refusals(document)
        elif not to.is_translated:
            refusals += _BY_NAME[to.api].tool_refusals(document, to)
        refusals = _at_host(refusals, to)
        # Anthropic translates other APIs, but in its own API its rules were just applied.
        if to.api == "bedrock" or (to.host.translates and to.api != "anthropic"):
            refusals += self._makers_refusals(document, to)
        return list(schema_rules.under(pointer(*tool.schema_path or ()), refusals))

    def _destination(self, side: Block, tool: Tool) -> Destination:
        # Several APIs spell a tool alike, so a captured request's path tells more than the tool.
        if side.form and dialect_at_path(side.form.request):
            return destination_of(side.form.api, side.form, self._model)
        return destination_of(tool.dialect, side.form, self._model)

    def _list_refusals(self, side: Block) -> list[Refusal]:
        named = Counter(tool.name for tool in side.tools if "name" in tool.declaration)
        problem = "more than one tool has this name"
        refusals = [Refusal("duplicate-name", problem, tool=n) for n in named if named[n] > 1]
        functions = [tool for tool in side.tools if not tool.builtin]
        if not functions:
            return refusals
        to = self._destination(side, functions[0])
        if to.api != "mcp" and not to.is_translated:
            refusals += _BY_NAME[to.api].list_refusals(functions)
        return _at_host(refusals, to)

    def _makers_refusals(self, document: Document, to: Destination) -> Refusals:
        """MCP clients, gateways and Bedrock hand a tool on to a model, with its maker's rules."""
        if not to.has_known_rules and to.maker != "OpenAI":
            # A gateway passes `strict` on to OpenAI alone.
            declaration = document.tool.declaration | {"strict": False}
            document = Document(replace(document.tool, declaration=declaration))
        for maker, api in _HANDED_ON_AS.items():
            # Where the model is not known, each maker is tried. Of those, Bedrock gets Claude's
            # rules.
            if to.maker not in (None, maker) or (to.api == "bedrock" and maker != "Anthropic"):
                continue
            # A client that hands a tool on drops what only Vertex AI takes.
            onward = destination_of(api, None, "vertex" if maker == "Gemini" else None)
            for refusal in _BY_NAME[api].tool_refusals(document, onward):
                # If clients convert schemas for Gemini, its rules are in doubt even where the model
                # is Gemini, and are left out where the model is not known.
                is_converted = maker == "Gemini" and self._clients_convert
                if is_converted and to.maker is None:
                    break
                yield refusal._replace(
                    host=maker,
                    host_is_guessed=to.maker is None or is_converted,
                    uncertain=not to.has_known_rules,
                    # A client may have repaired the tool, so its calls may have worked.
                    disputed=refusal.disputed or to.api != "bedrock",
                )

    @cached_property
    def _clients_convert(self) -> bool:
        """Gemini would refuse base as it is, so a client that works with it converts schemas."""
        given = (tool.schema for tool in self._base.tools if tool.schema)
        return any(any(gemini.outside_schema_subset(schema)) for schema in given)


def _look_arounds(document: Document) -> Iterator[Finding]:
    """Remark on a pattern that looks around. For Anthropic, that is a refusal instead."""
    tool = document.tool
    if not schema_rules.is_strict(tool) or tool.dialect == "anthropic":
        return
    for schema in reachable([document.root]):
        if LOOK_AROUND in advanced_features(schema.get("pattern", "")):
            message = "a pattern in a strict tool looks around, which may be refused"
            where = f"{pointer(*tool.schema_path or ())}{schema.pointer}/pattern"
            yield Finding.of("strict-look-around", message, new=schema["pattern"], pointer=where)
