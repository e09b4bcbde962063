"""How long an old shape of call can keep arriving."""

from drift_bot.core.config.cost import Retention


def retirement(retention: Retention) -> tuple[int | None, str]:
    """The days, and the sum behind them.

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
