"""Taking out of a conversation's turns what the script put there, and what says nothing of drift.

The form in which a call or a result is sent back stays: its role, fields, order and presence, and
how it is serialised.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from drift_bot.block.encoding import Json, compact, strings
from drift_bot.block.form import PromptPart
from drift_bot.block.request import ScriptedCall, value_at

UNKNOWN_TOOL = "drift_bot_no_such_tool"
"""What the invalid call names, in most frameworks."""
_SCRIPTED = "<scripted>"
_SEARCHED_CHARS = 2000

# Most APIs have no field that says that a tool failed, so its words must tell.
_OPENS_AS_ERROR = (
    r"(?i)\s*(?:[^\w\s{\[]+\s*)?(?:(?:an |mcp |tool |\d+ validation )?errors?\b|exception\b"
    r"|traceback\b|failed\b|unable to|could not|couldn't|[\w.]+(?:error|exception)[:(])"
)
_ERROR_FIELD = (
    r"""["']error["']: ?["'{]|["']status["']: ?["'](?:error|failed)|"is_?[eE]rror": ?true"""
)
# What clients say of a closed port, a name that does not resolve, and the stand-in's 403.
_NO_NETWORK = (
    r"(?i:\[Errno -?\d+\]|\bE(?:CONN[A-Z]+|NOTFOUND|AI_AGAIN|NETUNREACH)\b|getaddrinfo"
    r"|fetch failed|connect(?:ion)? ?(?:error|refused|reset|attempts failed)|max retries exceeded"
    r"|name ?resolution|name or service not known|network is unreachable|ProxyError"
    r"|cannot connect to|could not resolve host|\b403\b|forbidden|does not let a run reach)"
)
_DAY_OR_MONTH = (
    r"\b(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b"
    r"|(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*(?= \d))"
)
_DATE_OR_TIME = (
    r"(?<!\d)(?:\d{4}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{4}|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?)"
    rf"|(?:\b\d\d? )?{_DAY_OR_MONTH}(?: \d+)?"
)


def blanked(turns: Sequence[PromptPart], calls: Sequence[ScriptedCall]) -> Iterator[PromptPart]:
    """`calls` are all that the script had made when the turns were sent."""
    by_id = {call.id: call for call in calls if call.id}
    retold = _retold_errors(turns, calls)
    unanswered: list[ScriptedCall] = []
    for part in turns:
        call = by_id.get(part.call_id or "")
        if part.kind == "call":
            # Gemini's calls have no id, and some frameworks replace ours.
            call = call or _call_like(part, calls)
            if call and part.call_id:
                by_id[part.call_id] = call
            elif call:
                unanswered.append(call)
        elif part.kind == "result" and not call:
            call = next((one for one in unanswered if one.name == part.content.get("name")), None)
            if call:
                unanswered.remove(call)

        if part.kind == "text" and retold:
            yield replace(
                part, content=part.content | {"text": retold.sub(_SCRIPTED, part.content["text"])}
            )
        elif call is None:
            yield part
        elif call.compared != "nothing":
            blank = _blank_call if part.kind == "call" else _blank_result
            if (key := repr(call)) not in part.memo:
                part.memo[key] = replace(part, content=blank(part.content, call))
            yield part.memo[key]


def has_failed(result: dict[str, Json], *, offline: bool) -> bool:
    """Whether the content of a result says that its tool failed."""
    output = result.get("output")
    if result.get("is_error") or result.get("status") == "error" or value_at(output, "error"):
        return True
    if str(value_at(output, "type")).startswith("error"):  # the AI SDK's error-text and error-json
        return True
    for _, text in strings(output):
        if re.match(_OPENS_AS_ERROR, text) or re.search(_ERROR_FIELD, text[:_SEARCHED_CHARS]):
            return True
        if offline and re.search(_NO_NETWORK, text[:_SEARCHED_CHARS]):
            return True
    return False


def _retold_errors(
    turns: Sequence[PromptPart], calls: Sequence[ScriptedCall]
) -> re.Pattern[str] | None:
    """Some frameworks retell calls and their errors in prose. The pattern finds those lines."""
    patterns = set()
    for call in calls:
        if call.name == UNKNOWN_TOOL:
            # No other text has this name, and the error may go on to the end of the paragraph.
            patterns.add(rf"{UNKNOWN_TOOL}.*(?:\n.+)*")
        elif not call.valid and call.id:
            patterns.add(rf"{re.escape(call.id)}\b.*")
    if any(call.offline for call in calls) and not any(part.kind == "result" for part in turns):
        patterns.add(f"{_NO_NETWORK}.*")
    if not patterns:
        return None
    return re.compile(f"^.*(?:{'|'.join(sorted(patterns))})", re.MULTILINE)


def _call_like(part: PromptPart, calls: Sequence[ScriptedCall]) -> ScriptedCall | None:
    named = [call for call in calls if call.name == part.content.get("name")]
    sent = _decoded(part.content.get("arguments"))
    return max(named, key=lambda call: call.arguments == sent, default=None)


def _blank_call(content: dict[str, Json], call: ScriptedCall) -> dict[str, Json]:
    """Our arguments may be written again as equal JSON. If they are lost or altered, that shows."""
    arguments = content.get("arguments")
    if not call.valid:
        content = content | {"name": _SCRIPTED}
    elif call.compared == "all" and call.arguments not in (None, _decoded(arguments)):
        return content | {"arguments": _in_one_spelling(arguments)}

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
    except (ValueError, RecursionError):  # JSON inside a string has passed no limit
        return arguments


def _in_one_spelling(arguments: Json) -> Json:
    decoded = _decoded(arguments)
    if not isinstance(decoded, dict):
        return arguments
    text = compact(decoded, sort_keys=True).decode()
    return text if isinstance(arguments, str) else json.loads(text)


def _blank_result(content: dict[str, Json], call: ScriptedCall) -> dict[str, Json]:
    if not call.valid:
        # The whole of it is a framework's remark on something that no model would send.
        return {"output": _SCRIPTED}
    if call.compared == "form" or has_failed(content, offline=call.offline):
        return content | {"output": _with_leaves(content.get("output"), _form_of)}
    return content | {"output": _with_leaves(content.get("output"), _without_dates)}


def _form_of(leaf: Json) -> str:
    if isinstance(leaf, str) and re.match(r"[{\[\s]+'", leaf):
        return "<Python's repr>"
    if isinstance(leaf, str) and re.match(r'[{\[\s]+"', leaf):
        return "<JSON>"
    return "<text>"


def _without_dates(leaf: Json) -> Json:
    """A result may be reckoned from today, and compared with another day's. The format stays."""
    if not isinstance(leaf, str):
        return leaf
    return re.sub(_DATE_OR_TIME, lambda found: re.sub(r"\w+", "#", found[0]), leaf)


def _with_leaves(value: Json, change: Callable[[Json], Json]) -> Json:
    if isinstance(value, dict):
        changed = {key: _with_leaves(item, change) for key, item in value.items()}
        if "type" in value:  # the kind of a block is part of the form
            changed["type"] = value["type"]
        return changed
    if isinstance(value, list):
        return [_with_leaves(item, change) for item in value]
    return change(value)
