"""What the APIs demand of the turns: that calls have results, and that reasoning comes back."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, takewhile

from drift_bot.block import Form, Json, PromptPart, children, objects, value_at
from drift_bot.dialects.dialect import ID_PATTERN, Refusal, Refusals

_Parts = list[PromptPart]
_SIGNATURES = ("signature", "thoughtSignature", "thought_signature", "encrypted_content", "data")


def unpaired_calls(form: Form, *, results_first: bool = True, by_id: bool = True) -> Refusals:
    """Pair calls and results, where a result is due in the next turn, perhaps at its start."""
    if form.has_stored_history:
        return
    turns = [list(group) for _, group in groupby(form.parts, key=lambda part: part.role)]
    # The last turn is never `before`, since no result is due until something follows it.
    for before, turn in zip([[], *turns], turns, strict=False):
        in_time = list(takewhile(_is_result, turn)) if results_first else turn
        yield from _unpaired(before, turn, in_time, by_id)


def unanswered_calls(form: Form) -> Refusals:
    """Pair calls and results, where a result may come anywhere later. No maker documents it."""
    has_references = any(part.content.get("type") == "item_reference" for part in form.parts)
    if not form.has_stored_history and not has_references:  # Otherwise some turns are not here.
        yield from by_reports(_unpaired(form.parts, form.parts, form.parts, by_id=True))


def by_reports(refusals: Refusals) -> Refusals:
    """Mark a rule that one maker documents, and that only users' reports tell of for this one."""
    return [refusal._replace(reported=True) for refusal in refusals]


def _unpaired(before: _Parts, after: _Parts, in_time: _Parts, by_id: bool) -> Refusals:
    """Refuse the calls in `before` and the results in `after` that have no partner.

    `in_time` is as much of `after` as stands where the API wants results.
    """
    # A call to a free-text tool of Chat Completions has the type "custom".
    calls = [part for part in before if part.kind == "call" or part.content.get("type") == "custom"]
    for part in _left_over(list(filter(_is_result, after)), calls, by_id):
        yield about_call(part, "result-without-call", "a tool result without its call")
    for part in _left_over(calls, list(filter(_is_result, in_time)), by_id):
        yield about_call(part, "call-without-result", "a tool call not followed by its result")


def _left_over(parts: _Parts, partners: _Parts, by_id: bool) -> Iterator[PromptPart]:
    """Find the parts that have no partner with their id or, failing that, their tool's name."""

    def key(part: PromptPart) -> str:
        call_id = part.content.get("id", part.call_id)
        if by_id and call_id is not None:
            return str(call_id)
        return str(part.content.get("name"))

    unused = Counter(map(key, partners))
    for part in parts:
        unused[key(part)] -= 1
        if unused[key(part)] < 0:
            yield part


def _is_result(part: PromptPart) -> bool:
    return part.kind == "result"


def about_call(part: PromptPart, rule: str, problem: str) -> Refusal:
    """Make a refusal that the same fault in another tool's call cannot excuse."""
    return Refusal(rule, problem, part.place, instance=str(part.content.get("name")))


def illegal_call_ids(form: Form, pattern: str) -> Refusals:
    """Ids are never compared, so a client that starts to mangle them would otherwise pass."""
    ids = [part.call_id for part in form.parts if part.kind == "call" and part.call_id is not None]
    if not all(re.fullmatch(pattern, call_id) for call_id in ids):
        problem = f"a call's id that does not match {pattern}"
        yield Refusal("malformed-request", problem, pattern, reported=True)
    if len(ids) > len(set(ids)):
        yield Refusal("malformed-request", "two calls with one id", "id", uncertain=True)


def empty_texts(form: Form, *, blank: bool = False) -> Refusals:
    """Refuse empty texts, and with `blank` those that are all white space.

    This reads the body, since the parts leave empty texts out.
    """
    blocks = objects(form.body.get("system"))
    for turn in form.turns:
        content = value_at(turn, "content")
        blocks += objects(content)
        # Only a last turn of the model's, which it is to continue, may be empty.
        is_prefill = turn is form.turns[-1] and value_at(turn, "role") == "assistant"
        if content in ("", []) and not is_prefill:
            yield Refusal("malformed-request", "a turn with no content", content, reported=True)
    for block in blocks:
        text = block.get("text")
        is_empty = text == "" or (blank and isinstance(text, str) and text.isspace())
        if is_empty and "cache_control" not in block:  # A marker on it has a rule of its own.
            yield Refusal("malformed-request", "an empty text block", text, reported=True)


def current_replies(form: Form) -> list[_Parts]:
    """List the model's replies since the user last spoke. Hosts check only their reasoning."""
    replies: list[_Parts] = []
    for role, group in groupby(form.parts, key=lambda part: part.role):
        parts = list(group)
        if role == "assistant":
            replies.append(parts)
        elif role == "user":
            # A text beside a result, in one turn, is not the user speaking again.
            with_results = {part.place for part in parts if _is_result(part)}
            if any(part.place not in with_results for part in parts):
                replies = []
    return replies


def repeated_reasoning(form: Form) -> Refusals:
    """Find reasoning that a client has sent back twice, as when it joins a stream badly."""
    for reply in current_replies(form):
        for part in reply:
            signatures = [signature for signature, _ in _signed_in(part.content)]
            if len(signatures) > len(set(signatures)):
                problem = "the same signed reasoning twice"
                yield Refusal("reasoning-repeated", problem, part.place, uncertain=True)
        blocks = [part.content for part in reply if part.kind == "reasoning"]
        if any(block in blocks[:index] for index, block in enumerate(blocks)):
            problem = "the same reasoning twice"
            yield Refusal("reasoning-repeated", problem, reply[0].place, uncertain=True)


def lost_reasoning(base: Form, head: Form) -> Refusals:
    """Find reasoning that head has lost or altered, which only base's request can show."""
    # The replies are matched from the end, since one side may have trimmed its history.
    old_replies, new_replies = current_replies(base), current_replies(head)
    for old, new in zip(reversed(old_replies), reversed(new_replies), strict=False):
        old_kinds, new_kinds = {part.kind for part in old}, {part.kind for part in new}
        if "call" not in new_kinds:
            continue
        had = list(_signed_in([part.content for part in old]))
        has = list(_signed_in([part.content for part in new]))
        if not has and (had or "reasoning" in old_kinds - new_kinds):
            problem = "a call without the reasoning that came with it"
            yield Refusal("reasoning-missing", problem, new[0].place, uncertain=True)
        for (old_signature, old_text), (new_signature, new_text) in zip(had, has, strict=False):
            # Two real runs differ in both. The stand-in's own signature differs in neither.
            is_same_thought = (old_text and old_text == new_text) or "<id>" in old_signature
            is_rewritten = old_signature == new_signature and old_text and old_text != new_text
            if is_rewritten or (is_same_thought and old_signature != new_signature):
                problem = "signed reasoning that is not as the model sent it"
                yield Refusal("reasoning-altered", problem, new[0].place, uncertain=True)


def _signed_in(value: Json) -> Iterator[tuple[str, str]]:
    """Give each signature with the text that it signs, without our ids, which differ by side."""
    if value_at(value, "inlineData") is not None:
        return  # An image has `data` too.
    for key, member in children(value):
        if key in _SIGNATURES and isinstance(member, str) and member:
            text = str(value.get("thinking") or value.get("text") or "")
            yield re.sub(ID_PATTERN, "<id>", member), re.sub(ID_PATTERN, "<id>", text)
        # A call's arguments are the user's data, whatever their keys are called.
        elif key != "arguments":
            yield from _signed_in(member)
