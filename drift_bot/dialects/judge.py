"""What head's host would refuse, or may refuse, and base's did not.

The host decides first, then the API, then the model. Where the host's rules are not known, the
rules of the API's maker can only put a request in doubt.

`request_findings` judges whole requests, and `ToolJudge` their tools. Both collect each side's
`Refusal`s, and hold against head only those that base did not have.
"""

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain

from drift_bot.block import Block, Finding, Tool, all_rules, grouped, pointer
from drift_bot.block.conversations import RecordedRequest, paired, recorded_requests
from drift_bot.block.schema.document import Document, reachable
from drift_bot.block.schema.patterns import LOOK_AROUND, advanced_features
from drift_bot.dialects import field_rules, gemini, mcp, schema_rules, turn_rules
from drift_bot.dialects.dialect import Refusal, Refusals
from drift_bot.dialects.hosts import Destination, destination_of
from drift_bot.dialects.read_request import DIALECTS, dialect_at_path

_BY_NAME = {dialect.name: dialect for dialect in DIALECTS}
# The API in which each maker gets a tool that a host hands on.
_HANDED_ON_AS = {"Anthropic": "anthropic", "OpenAI": "openai-responses", "Gemini": "gemini"}


def request_findings(base: Block, head: Block, model: str | None) -> Iterator[Finding]:
    """Report what head's requests newly risk, and what they have mended."""
    # A saved tool list says nothing of the requests.
    if not base.request or not head.request or base.requests == head.requests:
        return
    before = {old: _request_refusals(old, model) for old in recorded_requests(base)}
    after = {new: _request_refusals(new, model) for new in recorded_requests(head)}
    partners = {new: old for old, new in paired(base, head)}
    all_before = list(chain(*before.values()))
    # A host that answers base takes whatever base sends, in any of its requests.
    taken = {(refusal.kind, refusal.host) for refusal in all_before}
    introduced: list[Refusal] = []
    for request, refusals in after.items():
        if partner := partners.get(request):
            found = list(_not_in_partner(refusals, before[partner], taken))
            found += _against_partner(partner, request, model)
        else:
            # Base sent no such request, so any of its requests can excuse a fault.
            found = [refusal for refusal in refusals if (refusal.kind, refusal.host) not in taken]
        # If a request is refused anyway, its possible refusals are mostly the same fault.
        introduced += _certain(found) or _outermost(found)
    yield from _findings(introduced)
    yield from _mended(all_before, list(chain(*after.values())))


def _request_refusals(request: RecordedRequest, model: str | None) -> list[Refusal]:
    block, form = request.block, request.form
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
    if to.has_known_rules:
        return [each._replace(host=to.host.name) for each in found]
    return [each._replace(host=to.host.name, uncertain=True) for each in found]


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


def _against_partner(base: RecordedRequest, head: RecordedRequest, model: str | None) -> Refusals:
    """Find the refusals that only a request's counterpart on base can show."""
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
        yield from ToolJudge(base.block, head.block, model).refused_at_new_host()


def _certain(refusals: Refusals) -> list[Refusal]:
    return [refusal for refusal in refusals if refusal.is_certain]


def _not_among(refusals: Refusals, others: Refusals) -> list[Refusal]:
    known = {refusal.kind for refusal in others}
    return [refusal for refusal in refusals if refusal.kind not in known]


def _outermost(possible: list[Refusal]) -> list[Refusal]:
    """Drop the refusals of fields that lie inside another refused field."""
    kept: list[Refusal] = []
    parents: tuple[str, ...] = ()
    for refusal in possible:
        # "tools" is a parent of "tools[].strict", and not of "tools_mode".
        if not f"{refusal.subject}.".startswith(parents):
            kept.append(refusal)
            if refusal.subject:
                parents += (f"{refusal.subject}.", f"{refusal.subject}[")
    return kept


def _new_and_mended(before: list[Refusal], after: list[Refusal]) -> list[Finding]:
    return [*_findings(_not_among(after, before)), *_mended(before, after)]


def _findings(new: Refusals) -> Iterator[Finding]:
    """Make one finding for each fault, however many hosts would refuse a request for it."""
    for same in grouped(new, lambda each: (each.rule, each.tool, each.problem, each.pointer)):
        # If one host is sure to refuse, those that only may are not worth naming.
        same = _certain(same) or same
        fault = same[0]
        hosts = tuple(dict.fromkeys(each.host for each in same if each.host))
        rule, cause, message = fault.rule, None, fault.problem
        if not fault.is_certain:
            who = hosts[-1]
            if len(hosts) > 1:
                who = f"{', '.join(hosts[:-1])} and {who}"
            verb = "may" if fault.uncertain else "would"
            message += f", which {who} {verb} refuse"
            rule, cause = "may-be-refused", fault.rule
        if all(each.reported for each in same) and not fault.uncertain:
            message += " (by users' reports)"
        place = {"tool": fault.tool, "pointer": fault.pointer, "subject": fault.subject}
        yield Finding.of(rule, message, new=fault.value, cause=cause, refused_by=hosts, **place)


def _mended(before: list[Refusal], after: list[Refusal]) -> Iterator[Finding]:
    """Make a remark for each certain refusal that is gone, unless its tool is still refused."""
    still_refused = {each.tool for each in _certain(after) if not each.disputed}
    gone = {each.kind: each for each in _not_among(_certain(before), after) if not each.disputed}
    for was in gone.values():
        if was.tool not in still_refused and all_rules()[was.rule].mending_passes:
            message = f"mended: {was.problem}"
            yield Finding.of("rule-mended", message, was.rule, tool=was.tool, pointer=was.pointer)


class ToolJudge:
    """Judges the tools of one comparison. Its pointers start at the tool."""

    def __init__(self, base: Block, head: Block, model: str | None) -> None:
        self._base = base
        self._head = head
        self._model = model

    def list_findings(self) -> list[Finding]:
        """Judge all the tools together, as for their number and repeated names."""
        return _new_and_mended(self._list_refusals(self._base), self._list_refusals(self._head))

    def findings(self, old: Document | None, new: Document) -> list[Finding]:
        """Judge one tool. `old` is None if it was added."""
        before = self._refusals(self._base, old) if old else []
        found = _new_and_mended(before, self._refusals(self._head, new))
        if not old or not any(_look_arounds(old)):
            found += _look_arounds(new)
        return found

    def refused_at_new_host(self) -> list[Refusal]:
        """Judge every tool, changed or not, and give what only head's host is sure to refuse."""
        before, after = self._all_refusals(self._base), self._all_refusals(self._head)
        return _not_among(_certain(after), _certain(before))

    def _all_refusals(self, side: Block) -> Refusals:
        yield from self._list_refusals(side)
        for tool in side.tools:
            for refusal in self._refusals(side, Document(tool)):
                yield refusal._replace(tool=tool.name)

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
        counts = Counter(tool.name for tool in side.tools if "name" in tool.declaration)
        repeated = [name for name, count in counts.items() if count > 1]
        problem = "more than one tool has this name"
        refusals = [Refusal("duplicate-name", problem, tool=name) for name in repeated]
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
            # Where the model is not known, each maker is tried. Bedrock has only Claude of these.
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
