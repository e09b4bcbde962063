"""How one request differs from the other side's, apart from its tools, turns and markers."""

from collections.abc import Iterator

from drift_bot.block.conversations import RecordedRequest
from drift_bot.block.edits import TextEdit, edits
from drift_bot.block.encoding import Json, compact, pointer
from drift_bot.block.finding import Finding, display_json
from drift_bot.block.form import Form, PromptPart
from drift_bot.block.request import Request
from drift_bot.conversation.turn_changes import comparable, text_of
from drift_bot.dialects import read
from drift_bot.dialects.settings import BETAS, settings_of, without_usual
from drift_bot.impact.rules import Rules


def request_changes(
    base: RecordedRequest, head: RecordedRequest, rules: Rules
) -> Iterator[Finding]:
    old, new = base.form, head.form
    yield from _system_changes(base, head, rules)
    # A model reads a schema's keys in order.
    had, has = compact(old.output_schema).decode(), compact(new.output_schema).decode()
    if had != has:
        found = edits(had, has) if old.output_schema and new.output_schema else ()
        message = "the output schema changed"
        yield _change("output-schema", message, old.output_schema, new.output_schema, found)
    # A saved body has no path, which is where some APIs name the model, and no headers.
    both_captured = (old.request.path is None) == (new.request.path is None)
    if old.model != new.model and (both_captured or (old.model and new.model)):
        message = "the embeddings model changed" if new.is_embedding else "the model changed"
        yield _change("model-changed", message, old.model, new.model)
    yield from _endpoint_changes(old, new)
    if not both_captured:
        old, new = read(Request(old.request.body)), read(Request(new.request.body))
    yield from _setting_changes(old, new, rules)
    if head.number == 1:
        yield from _key_order(old, new)


def _system_changes(
    base: RecordedRequest, head: RecordedRequest, rules: Rules
) -> Iterator[Finding]:
    old, new = base.system, head.system
    if comparable(old, rules) == comparable(new, rules):
        return
    had, has = _text(old), _text(new)
    message = "the system prompt changed"
    if had == has:
        message = "the system prompt has the same text, split or sent in another way"
    elif head.number > 1:
        message = "the system prompt of a later request changed"
    yield _change("system-prompt", message, base.form.system, head.form.system, edits(had, has))


def _text(parts: list[PromptPart]) -> str:
    return "\n\n".join(map(text_of, parts))


def _endpoint_changes(old: Form, new: Form) -> Iterator[Finding]:
    for had, has in ((old.request.host, new.request.host), (old.endpoint, new.endpoint)):
        if had and has and had != has:
            yield _change("endpoint-changed", "requests go to another endpoint", had, has)


def _setting_changes(base: Form, head: Form, rules: Rules) -> Iterator[Finding]:
    old, new = settings_of(base, rules.settings), settings_of(head, rules.settings)
    unusual = without_usual(old, rules.settings) | without_usual(new, rules.settings)
    had, has = old.pop(BETAS, []), new.pop(BETAS, [])
    for feature in has:
        if feature not in had:
            yield _change("beta-header", "a beta feature is now asked for", None, feature)
    for feature in had:
        if feature not in has:
            yield _change("beta-header", "a beta feature is no longer asked for", feature, None)
    for name in sorted(old | new):
        if compact(old.get(name), sort_keys=True) == compact(new.get(name), sort_keys=True):
            continue
        verb = "changed"
        if name not in old or name not in new:
            verb = "is now set" if name in new else "is no longer set"
        yield Finding(
            rule="setting-changed" if name in unusual else "setting-unseen",
            verdict="interface" if name in unusual else "clean",
            message=f"{name} {verb}" if name in unusual else f"{name} {verb} to its default",
            pointer=pointer(*name.split(".")),
            subject=name,
            old=display_json(old[name]) if name in old else None,
            new=display_json(new[name]) if name in new else None,
        )


def _key_order(old: Form, new: Form) -> Iterator[Finding]:
    before = [key for key in old.body if key in new.body]
    after = [key for key in new.body if key in old.body]
    if before != after:
        yield Finding(
            rule="request-key-order",
            message="the request's top-level keys are in another order",
            old=display_json(before),
            new=display_json(after),
        )


def _change(
    rule: str, message: str, old: Json, new: Json, found: tuple[TextEdit, ...] = ()
) -> Finding:
    return Finding(
        rule=rule,
        verdict="interface",
        message=message,
        old=display_json(old),
        new=display_json(new),
        edits=found,
    )
