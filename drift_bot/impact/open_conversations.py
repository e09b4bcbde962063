"""What a change does to conversations that began before it."""

from drift_bot.block.encoding import Json
from drift_bot.block.model import Block
from drift_bot.core.config.tables import Retention, Thinking
from drift_bot.dialects.settings import earlier_reasoning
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
    """For a model that binds its reasoning to the prefix under which it was written."""
    changed = _changed(base, head)
    reasoning = earlier_reasoning(head.form) if head.form else "sent"
    if binding == "unbound" or not changed or reasoning == "not-sent":
        return None
    if reasoning == "dropped-on-mismatch":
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


def retirement(retention: Retention) -> tuple[int | None, str]:
    """For how many days an old shape of call can keep arriving, and the sum behind them.

    The windows chain: a conversation can make an old call on its last day, and only then does
    that call start its time in the transcript store or the retry queue.
    """
    stores = {"transcript-days": retention.transcript_days, "retry-days": retention.retry_days}
    windows = {"session-days": retention.session_days, **stores}
    missing = [key for key, days in windows.items() if days is None]
    if len(missing) == len(windows):
        return None, "Set [retention] to see how long old calls can keep arriving."
    session = retention.session_days or 0
    longer = max(stores, key=lambda key: stores[key] or 0)
    stored = stores[longer] or 0
    kept = "stored transcripts" if longer == "transcript-days" else "queued retries"
    explanation = f"{session} days for sessions to expire, then {stored} for {kept}."
    unset = f" Counted as 0 because not set: {', '.join(missing)}." if missing else ""
    return session + stored, explanation + unset
