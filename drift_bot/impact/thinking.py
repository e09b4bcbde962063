"""Models that bind their reasoning to the prefix under which it was written."""

from drift_bot.block.encoding import Json
from drift_bot.block.model import Block
from drift_bot.block.request import value_at
from drift_bot.core.config.cost import Thinking
from drift_bot.impact.model import ThinkingWarning

_EFFECTS: dict[Thinking, str] = {
    "rejected": "Open conversations can fail with HTTP 400, and a plain retry fails again.",
    "rejected-or-dropped": "Open conversations can fail with HTTP 400 or lose their reasoning, "
    "depending on the account.",
    "dropped": "Open conversations can lose their reasoning, with no error.",
    "unknown": "If this one does too, open conversations can fail with HTTP 400 or lose their "
    "reasoning.",
}
_KEEP = "Store the tools and system prompt with each conversation, and keep sending that copy."
_DRAIN = "Let open conversations finish on the old version."
_CLAUDE_REMEDIES = (
    'Set thinking.block_binding.prefix_mismatch_behavior to "drop_block" (beta). Requests then '
    "succeed, without the earlier reasoning.",
    "To add a tool, append a tool_addition block and leave the list alone (beta, direct API only).",
)


def thinking_warning(
    base: Block, head: Block, model: str, binding: Thinking
) -> ThinkingWarning | None:
    changed = _changed(base, head)
    body = head.request.body if head.request else {}
    if binding == "unbound" or not changed or _at(body, "thinking", "type") == "disabled":
        return None
    if binding == "dropped" and head.request and head.dialect == "openai-chat":
        return None  # Chat Completions never sends reasoning back
    if _at(body, "thinking", "block_binding", "prefix_mismatch_behavior") == "drop_block":
        binding = "dropped"
    cause = f"{model} binds"
    if binding == "unknown":
        cause = f"{model} is newer than the bundled rules, and the models before it bind"
    claude_remedies = () if binding == "dropped" else _CLAUDE_REMEDIES
    return ThinkingWarning(
        message=f"{cause} thinking blocks to the {changed}, which changed. {_EFFECTS[binding]}",
        remedies=(_KEEP, _DRAIN, *claude_remedies),
    )


def _changed(base: Block, head: Block) -> str | None:
    if base.content_fingerprint != head.content_fingerprint:
        return "tools"
    if base.request and head.request and _system(base) != _system(head):
        return "system prompt"
    return None


def _system(block: Block) -> list[Json]:
    return [part.content for part in block.prompt if part.in_system]


def _at(body: dict[str, Json], *path: str) -> Json:
    fields = body.get("additionalModelRequestFields", body)  # where Converse keeps them
    return value_at(fields, *path)
