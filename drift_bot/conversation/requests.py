"""Comparing two blocks whole: their tools, and every part of every request."""

from collections.abc import Iterator

from drift_bot.block import ABSENT, Block, Finding, Form, Request, edits, worst_first
from drift_bot.block.conversations import Pair, comparable_pairs, paired
from drift_bot.block.encoding import compact, differ, distinct, pointer
from drift_bot.conversation.caching import cache_changes
from drift_bot.conversation.tools import Comparison, compare_tools, tool_findings
from drift_bot.conversation.turns import system_changes, turn_changes
from drift_bot.core.config.model import Config
from drift_bot.dialects import read, settings_of, without_usual
from drift_bot.dialects.judge import request_findings
from drift_bot.dialects.read_settings import BETAS
from drift_bot.impact.rules import Rules, choose_model, rules_for

_DEFAULTS = Config()


def compare_blocks(
    base: Block, head: Block, config: Config = _DEFAULTS, model: str | None = None
) -> Comparison:
    """Compare all that two blocks hold.

    `model` is the target's own, which outranks the one that a request names.
    """
    rules = rules_for(choose_model(model, head.form, config.model), config.cache_rules)
    model = model or config.model
    of_tools = compare_tools(base, head, model)
    pairs = comparable_pairs(base, head)
    others = [
        *request_findings(base, head, model),
        *_instruction_changes(base, head),
        *cache_changes(base, head, rules),
        *_history_changes(base, head),
        *_later_tool_changes(pairs, model),
        *_loaded_tool_changes(pairs, model),
    ]
    for old, new in pairs:
        others += system_changes(old, new, rules)
        others += _request_changes(old.form, new.form, rules, is_first=new.number == 1)
    others += turn_changes(pairs, rules)

    # Each request repeats most of the one before it, and so most of its changes.
    findings = list(of_tools.findings)
    seen = {(finding.digest, finding.cause) for finding in findings}
    for finding in others:
        if (finding.digest, finding.cause) not in seen:
            seen.add((finding.digest, finding.cause))
            findings.append(finding)
    return of_tools._replace(findings=worst_first(findings))


def _instruction_changes(base: Block, head: Block) -> Iterator[Finding]:
    old, new = base.instructions, head.instructions
    if old is not None and new is not None and old != new:
        message = "the server's instructions changed"
        yield Finding.of("mcp-instructions", message, old, new, edits=edits(old, new))


def _history_changes(base: Block, head: Block) -> Iterator[Finding]:
    """Compare how many requests there are, and who keeps their history."""
    had, has = len(base.requests), len(head.requests)
    # A saved tool list says nothing of the requests.
    if had and has and had != has:
        more = "more" if has > had else "fewer"
        yield Finding.of("request-count", f"the agent sends {more} requests", had, has)
    for old, new in paired(base, head):
        is_stored = new.form.has_stored_history
        if is_stored != old.form.has_stored_history:
            verb, state = ("now", "stored") if is_stored else ("no longer", "sent")
            message = f"requests {verb} leave their history with the provider"
            yield Finding.of("stored-history", message, new=state)


def _later_tool_changes(pairs: list[Pair], model: str | None) -> Iterator[Finding]:
    # Most requests repeat the tools of the one before, so each pair of lists is compared once.
    for old, new in distinct(pairs, lambda pair: (pair[0].block.data, pair[1].block.data)):
        # The first request's tools are the blocks' own, which have been compared already.
        if old.block.data == new.block.data or old.number == new.number == 1:
            continue
        had = [tool.name for tool in old.block.tools]
        has = [tool.name for tool in new.block.tools]
        if had and has:
            yield from compare_tools(old.block, new.block, model).findings
        else:
            message = f"request {new.number} has tools on one side only"
            yield Finding.of("later-tools", message, had, has)


def _loaded_tool_changes(pairs: list[Pair], model: str | None) -> Iterator[Finding]:
    """A tool that the program's own search finds is in the turns, and in no list of tools."""
    compared: list[object] = []
    for base, head in pairs:
        old, new = base.block.loaded_tools, head.block.loaded_tools
        if old and new and old != new and (old, new) not in compared:
            compared.append((old, new))
            before = Block([tool.value for tool in old], old, form=base.form)
            after = Block([tool.value for tool in new], new, form=head.form)
            yield from tool_findings(before, after, model)


def _request_changes(old: Form, new: Form, rules: Rules, is_first: bool) -> Iterator[Finding]:
    """Compare all of one request but its tools, prompt and markers."""
    # The texts are compared, since a model reads a schema's keys in order.
    schemas = old.output_schema, new.output_schema
    old_text, new_text = (compact(schema).decode() for schema in schemas)
    if old_text != new_text:
        found = edits(old_text, new_text) if all(schemas) else ()
        yield Finding.of("output-schema", "the output schema changed", *schemas, edits=found)
    # A saved body has no headers, and no path, which is where some APIs name the model.
    saved_alike = (old.request.path is None) == (new.request.path is None)
    if old.model != new.model and (saved_alike or (old.model and new.model)):
        noun = "the embeddings model" if new.api == "embeddings" else "the model"
        yield Finding.of("model-changed", f"{noun} changed", old.model, new.model)
    for had, has in ((old.request.host, new.request.host), (old.endpoint, new.endpoint)):
        if had and has and had != has:
            yield Finding.of("endpoint-changed", "requests go to another endpoint", had, has)
    if not saved_alike:
        # Only the bodies are compared, or one side's headers would all look new.
        old, new = read(Request(old.request.body)), read(Request(new.request.body))
    yield from _setting_changes(old, new, rules)
    before = [key for key in old.body if key in new.body]
    after = [key for key in new.body if key in old.body]
    # No model sees this order, so it is one remark, and not one for each request.
    if is_first and before != after:
        message = "the request's top-level keys are in another order"
        yield Finding.of("request-key-order", message, before, after)


def _setting_changes(base: Form, head: Form, rules: Rules) -> Iterator[Finding]:
    old, new = settings_of(base, rules.settings), settings_of(head, rules.settings)
    unusual = without_usual(old, rules.settings) | without_usual(new, rules.settings)
    had, has = set(old.pop(BETAS, [])), set(new.pop(BETAS, []))
    for feature in sorted(has - had):
        yield Finding.of("beta-header", "a beta feature is now asked for", None, feature)
    for feature in sorted(had - has):
        yield Finding.of("beta-header", "a beta feature is no longer asked for", feature, None)
    for name in sorted(old | new):
        if not differ(old.get(name), new.get(name)):
            continue
        rule = "setting-changed"
        if name not in old:
            message = f"{name} is now set"
        elif name not in new:
            message = f"{name} is no longer set"
        else:
            message = f"{name} changed"
        if name not in unusual:
            rule, message = "setting-unseen", f"{message} to its default"
        values = old.get(name, ABSENT), new.get(name, ABSENT)
        yield Finding.of(rule, message, *values, pointer=pointer(*name.split(".")), subject=name)
