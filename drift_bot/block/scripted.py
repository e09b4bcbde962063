"""Blanking what drift-bot's own script put into a conversation, since that is never drift.

The form in which the program sends a call or a result back still counts: its role, its fields,
their order, and how it is serialised.
"""

import json
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from drift_bot.block import Json, JsonObject, PromptPart, ScriptedCall, compact, first, read_table
from drift_bot.block.encoding import map_leaves, strings, value_at

UNKNOWN_TOOL = "drift_bot_no_such_tool"
"""What the invalid call names, in most frameworks."""
_SCRIPTED = "<scripted>"
_SEARCHED_CHARS = 2000


def blanked(turns: Sequence[PromptPart], calls: Sequence[ScriptedCall]) -> Iterator[PromptPart]:
    """Give the turns without the script's own words.

    `calls` are all that the script had made when the turns were sent.
    """
    retold = _retold_errors(turns, calls)
    for part, call in _with_their_calls(turns, calls):
        if part.kind == "text" and retold:
            text = re.sub(retold, _SCRIPTED, part.content["text"])
            yield replace(part, content=part.content | {"text": text})
        elif call is None:
            yield part
        elif call.compared != "nothing":
            # Every later request repeats this part, so the work is done once.
            if (key := repr(call)) not in part.memo:
                blank = _blank_call if part.kind == "call" else _blank_result
                part.memo[key] = replace(part, content=blank(part.content, call))
            yield part.memo[key]


def _with_their_calls(
    turns: Sequence[PromptPart], calls: Sequence[ScriptedCall]
) -> Iterator[tuple[PromptPart, ScriptedCall | None]]:
    """Give each part with the scripted call that it repeats or answers, if there is one."""
    by_id = {call.id: call for call in calls if call.id}
    unanswered: list[ScriptedCall] = []
    for part in turns:
        call = by_id.get(part.call_id or "")
        name = part.content.get("name")
        if not call and part.kind == "call":
            # Gemini's calls have no id, and some frameworks replace ours.
            sent = _decoded(part.content.get("arguments"))
            named = [one for one in calls if one.name == name]
            call = max(named, key=lambda one: one.arguments == sent, default=None)
            if call and part.call_id:
                by_id[part.call_id] = call
            elif call:
                unanswered.append(call)
        elif not call and part.kind == "result":
            call = first(one for one in unanswered if one.name == name)
            if call:
                unanswered.remove(call)
        yield part, call


def has_failed(result: JsonObject, *, offline: bool) -> bool:
    """Say whether the content of a result tells that its tool failed."""
    output = result.get("output")
    if result.get("is_error") or result.get("status") == "error" or value_at(output, "error"):
        return True
    if str(value_at(output, "type")).startswith("error"):  # As the AI SDK's error-text is.
        return True
    # The words may come after a symbol, such as an emoji, but not after the start of JSON.
    opening = rf"(?i)\s*(?:[^\w\s{{\[]+\s*)?(?:{_pattern('openings')})"
    for _, text in strings(output):
        if re.match(opening, text) or re.search(_pattern("fields"), text[:_SEARCHED_CHARS]):
            return True
        if offline and re.search(_pattern("no_network"), text[:_SEARCHED_CHARS], re.I):
            return True
    return False


def _pattern(name: str) -> str:
    """Join one of the lists in tool_results.toml into a pattern that matches any of its entries."""
    return "|".join(read_table("block/tool_results.toml")[name])


def _retold_errors(turns: Sequence[PromptPart], calls: Sequence[ScriptedCall]) -> str | None:
    """Some frameworks retell calls and their errors in prose. The pattern finds those lines."""
    patterns = set()
    for call in calls:
        if call.name == UNKNOWN_TOOL:
            # No other text has this name, and the error may go on to the end of the paragraph.
            patterns.add(rf"{UNKNOWN_TOOL}.*(?:\n.+)*")
        elif not call.valid and call.id:
            patterns.add(rf"{re.escape(call.id)}\b.*")
    if any(call.offline for call in calls) and not any(part.kind == "result" for part in turns):
        patterns.add(f"(?i:{_pattern('no_network')}).*")
    if patterns:
        return f"(?m)^.*(?:{'|'.join(sorted(patterns))})"
    return None


def _blank_call(content: JsonObject, call: ScriptedCall) -> JsonObject:
    """Our arguments may be written again as equal JSON. If they are lost or altered, that shows."""
    arguments = content.get("arguments")
    decoded = _decoded(arguments)
    if not call.valid:
        content = content | {"name": _SCRIPTED}
    elif call.compared == "all" and call.arguments not in (None, decoded):
        if isinstance(decoded, dict):
            text = compact(decoded, sort_keys=True).decode()
            arguments = text if isinstance(arguments, str) else json.loads(text)
        return content | {"arguments": arguments}

    # These words are in the digests that pin files store, so they must not change.
    if arguments is None:
        form = "<missing>"
    elif not isinstance(arguments, str):
        form = "<scripted object>"
    elif arguments.startswith('"'):
        form = "<scripted text, encoded twice>"
    else:
        form = "<scripted text>"
    return content | {"arguments": form}


def _decoded(arguments: Json) -> Json:
    try:
        return json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):  # JSON inside a string has passed no nesting limit.
        return arguments


def _blank_result(content: JsonObject, call: ScriptedCall) -> JsonObject:
    if not call.valid:
        # The whole of it is a framework's remark on something that no model would send.
        return {"output": _SCRIPTED}
    if call.compared == "form" or has_failed(content, offline=call.offline):
        return content | {"output": map_leaves(content.get("output"), _form_of)}
    return content | {"output": map_leaves(content.get("output"), _without_dates)}


def _form_of(leaf: Json, key: str) -> Json:
    """Keep only how a text was serialised, since its words may differ from run to run."""
    if key == "type":  # The kind of a block is part of the form.
        return leaf
    if re.match(r"[{\[\s]+'", str(leaf)):
        return "<Python's repr>"
    return "<JSON>" if re.match(r'[{\[\s]+"', str(leaf)) else "<text>"


def _without_dates(leaf: Json, key: str) -> Json:
    """A result may be reckoned from today, and compared with another day's. The format stays."""
    if key == "type" or not isinstance(leaf, str):
        return leaf
    return re.sub(_pattern("dates"), lambda found: re.sub(r"\w+", "#", found[0]), leaf)
