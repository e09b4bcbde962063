"""What a change means, over everything that two blocks hold."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from drift_bot.block.conversations import (
    RecordedRequest,
    comparable_pairs,
    paired,
    recorded_requests,
)
from drift_bot.block.edits import edits
from drift_bot.block.finding import Finding, display_json, worst_first
from drift_bot.block.model import Block
from drift_bot.conversation.cache_changes import cache_changes
from drift_bot.conversation.request_changes import request_changes
from drift_bot.conversation.tools import Comparison, compare, tool_findings
from drift_bot.conversation.turn_changes import turn_changes
from drift_bot.core.config.model import Config
from drift_bot.dialects.refusals import request_findings
from drift_bot.impact.rules import choose_model, rules_for

_DEFAULTS = Config()


def compare_blocks(
    base: Block, head: Block, config: Config = _DEFAULTS, model: str | None = None
) -> Comparison:
    """`model` is the target's own, which outranks the one that a request names."""
    chosen = choose_model(model, head.form, config.model)
    rules = rules_for(chosen, config.cache_rules)
    name = model or config.model
    of_tools = compare(base, head, name)
    old, new = recorded_requests(base), recorded_requests(head)
    pairs = comparable_pairs(base, head)
    others = [
        *_refusals(old, new, name),
        *_instruction_changes(base, head),
        *cache_changes(base, head, rules),
        *_count_change(old, new),
        *_storage_change(old, new),
        *_later_tool_changes(pairs, name),
        *_loaded_tool_changes(pairs, name),
    ]
    for before, after in pairs:
        others += request_changes(before, after, rules)
    others += turn_changes(pairs, rules)
    findings = worst_first([*of_tools.findings, *_unrepeated(others, of_tools.findings)])
    return replace(of_tools, findings=findings)


def _unrepeated(findings: Iterable[Finding], known: Iterable[Finding]) -> Iterator[Finding]:
    """Each request repeats most of the one before it, and so most of its changes."""
    seen = {(finding.digest, finding.cause) for finding in known}
    for finding in findings:
        if (finding.digest, finding.cause) not in seen:
            seen.add((finding.digest, finding.cause))
            yield finding


def _refusals(
    old: list[RecordedRequest], new: list[RecordedRequest], model: str | None
) -> Iterator[Finding]:
    base, head = [each.block for each in old], [each.block for each in new]
    if base and head and [each.request for each in base] != [each.request for each in head]:
        partners = {after.number - 1: before.number - 1 for before, after in paired(old, new)}
        yield from request_findings(base, head, partners, model)


def _instruction_changes(base: Block, head: Block) -> Iterator[Finding]:
    old, new = base.instructions, head.instructions
    if old is not None and new is not None and old != new:
        yield Finding(
            rule="mcp-instructions",
            verdict="interface",
            message="the server's instructions changed",
            old=display_json(old),
            new=display_json(new),
            edits=edits(old, new),
        )


def _count_change(old: list[RecordedRequest], new: list[RecordedRequest]) -> Iterator[Finding]:
    # A saved tool list says nothing of the requests.
    if old and new and len(old) != len(new):
        more = "more" if len(new) > len(old) else "fewer"
        yield Finding(
            rule="request-count",
            verdict="interface",
            message=f"the agent sends {more} requests",
            old=display_json(len(old)),
            new=display_json(len(new)),
        )


def _storage_change(old: list[RecordedRequest], new: list[RecordedRequest]) -> Iterator[Finding]:
    for before, after in paired(old, new):
        if before.form.has_stored_history != after.form.has_stored_history:
            verb = "now" if after.form.has_stored_history else "no longer"
            yield Finding(
                rule="stored-history",
                verdict="interface",
                message=f"requests {verb} leave their history with the provider",
                new=display_json("stored" if after.form.has_stored_history else "sent"),
            )


def _later_tool_changes(
    pairs: list[tuple[RecordedRequest, RecordedRequest]], model: str | None
) -> Iterator[Finding]:
    by_tools = {(old.block.data, new.block.data): (old, new) for old, new in reversed(pairs)}
    for old, new in reversed(by_tools.values()):
        if old.block.data == new.block.data or old.number == new.number == 1:
            continue
        if old.block.tools and new.block.tools:
            yield from compare(old.block, new.block, model).findings
        else:
            yield Finding(
                rule="later-tools",
                verdict="interface",
                message=f"request {new.number} has tools on one side only",
                old=display_json([tool.name for tool in old.block.tools]),
                new=display_json([tool.name for tool in new.block.tools]),
            )


def _loaded_tool_changes(
    pairs: list[tuple[RecordedRequest, RecordedRequest]], model: str | None
) -> Iterator[Finding]:
    """A tool that the program's own search finds is in the turns, and in no list of tools."""
    compared: list[object] = []
    for base, head in pairs:
        old, new = base.block.loaded_tools, head.block.loaded_tools
        if old and new and old != new and (old, new) not in compared:
            compared.append((old, new))
            before = Block([tool.value for tool in old], old, form=base.form)
            after = Block([tool.value for tool in new], new, form=head.form)
            yield from tool_findings(before, after, model)
