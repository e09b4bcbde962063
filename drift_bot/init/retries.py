"""Running a guess again with what it turned out to want: another port, or dummy settings."""

from collections.abc import Callable, Mapping
from typing import Any

from drift_bot.init.settings import Settings
from drift_bot.init.trial import Trial
from drift_bot.render.sources.serve import announced_port, fixed_port

Attempt = Callable[[dict[str, Any], Mapping[str, str]], Trial]
"""Renders a target's keys, with these dummy settings."""

_MOST_ROUNDS = 12


def best_trial(
    attempt: Attempt,
    keys: dict[str, Any],
    settings: Settings,
    expected_tools: int,
) -> Trial:
    """The documented settings are tried in turn while it fails, or lists too few tools."""

    def with_what_it_asks_for(trial: Trial) -> Trial:
        for _ in range(_MOST_ROUNDS):
            lacking = _lacking(trial, settings)
            if not lacking:
                break
            trial = attempt(keys, {**trial.dummies, **lacking})
        return trial

    best = with_what_it_asks_for(attempt(keys, {}))
    if moved := _on_announced_port(best, keys):
        keys = moved
        best = with_what_it_asks_for(attempt(keys, best.dummies))
    for dummies in settings.documented:
        # No setting cures a time-out, and each try would take as long.
        may_improve = best.blocks or any(failure.failed.broken for failure in best.failures)
        if not may_improve or len(best.tool_names) >= max(expected_tools, 1):
            break
        trial = with_what_it_asks_for(attempt(keys, dummies))
        if len(trial.tool_names) > len(best.tool_names):
            best = trial
    return best


def _lacking(trial: Trial, settings: Settings) -> dict[str, str]:
    output = "\n".join(one.failed.output for one in trial.failures if one.failed.broken)
    asked = settings.asked_for(output)
    return {name: value for name, value in asked.items() if name not in trial.target.env}


def _on_announced_port(trial: Trial, keys: dict[str, Any]) -> dict[str, Any] | None:
    """The keys for a server that did not listen where we expected, and said where it does."""
    target, failed = trial.target, trial.outcome.failures.get("")
    if not target.serve or "$PORT" in target.serve or not failed or failed.broken:
        return None
    port, expected = announced_port(failed.output), fixed_port(target)
    if port in (None, expected):
        return None
    key, value = target.source
    return {**keys, key: value.replace(f":{expected or '$PORT'}", f":{port}")}
