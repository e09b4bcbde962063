"""What a conversation left out of sight, in the sentences that a report shows."""

from collections.abc import Collection, Iterator

from drift_bot.render.rendering import SEVERAL_CALLS, UNKNOWN_CALL, Ending
from drift_bot.render.run import Run
from drift_bot.render.script.calls import FrameworkNotes
from drift_bot.render.script.identity import label_for, without_times_and_ids, words_in
from drift_bot.render.script.plan import Agent, CallOutcome, ScriptPlan

_LISTED_NAMES = 8


def failed_calls(agent: Agent) -> set[str]:
    """Gives what the program did not get past. It is no failure to refuse an unknown tool."""
    names = set()
    for step, outcome in agent.outcomes.items():
        if outcome.is_failure and outcome is not CallOutcome.REFUSED:
            names.add(UNKNOWN_CALL if step.kind == "invalid" else step.tool)
    if agent.fails_on_several and set(agent.outcomes.values()) == {CallOutcome.RETURNED}:
        names.add(SEVERAL_CALLS)
    return names


def of_calls_made(agent: Agent, plan: ScriptPlan) -> Iterator[str]:
    """Names the calls whose results never came, and the handoffs that led nowhere."""
    if agent.ignores_calls:
        yield "The program sends no tool's result back to this agent, so none was compared."
        return
    for outcome in CallOutcome:
        steps = agent.steps_that(outcome) if outcome.is_failure else []
        if names := {step.tool for step in steps if step.kind not in ("invalid", "again")}:
            yield f"No result of {_listed(names)} was compared: the program {outcome.value}."
        if any(step.kind == "invalid" for step in steps):
            yield f"No invalid call was compared: the program {outcome.value}."
    if SEVERAL_CALLS in failed_calls(agent):
        yield "The program fails on several calls at once, so it got fewer at a time."
    reached = {agent.name for agent in plan.agents}
    for step in agent.steps_that(CallOutcome.RETURNED, CallOutcome.LED_ON):
        if step.made_by_framework and step.branch not in reached:
            yield f"`{step.tool}` was called, but no request from `{step.branch}` followed."


def of_calls_not_made(
    agent: Agent, plan: ScriptPlan, run: Run, end: Ending | None
) -> Iterator[str]:
    """Names the tools that were never called, and says why."""
    untried = {step.tool for step in plan.untried(agent) if step.kind != "invalid"}
    if untried and not (end and end.kind == "own-limit"):
        yield f"No call was made to {_listed(untried)}, since the conversation ended first."
    if names := agent.without_arguments:
        yield f"No call was made to {_listed(names)}, since no valid arguments were found."
    if agent.forbidden:
        why = "which `run-tools` does not name."
        if run.target.run_tools is None:
            why = "runs cannot be contained here"
            if run.sandbox.contained:
                why = "the target has a `network`"
            why = f"since {why}. Name in `run-tools` those that are safe to run."
        yield f"No call was made to {_listed(agent.forbidden)}, {why}"
    if agent.has_claude_codes_tools:
        yield "Claude Code's own tools were not called, so none of its sub-agents was reached."
    if agent.unanswerable:
        yield "The agent demands a call that it was not given. Its retries are left out."


def of_run_tools(plan: ScriptPlan, run: Run) -> list[str]:
    """Names the entries of `run-tools` that fit no tool, which are likely to be typos."""
    offered: set[str] = set()
    for agent in plan.agents:
        offered.update(*(identity.tools for identity in agent.identities))
        offered.update(step.tool for step in agent.offered)
    unknown = [name for name in run.target.run_tools or () if name not in offered]
    return [f"`run-tools` names `{name}`, which no agent offered." for name in unknown]


def silent_agents(plan: ScriptPlan, notes: FrameworkNotes) -> tuple[str, ...]:
    """Gives the labels of the agents that the probe saw being made, and that sent nothing."""
    named: set[str | None] = set()
    heard: list[str] = []
    for agent in plan.agents:
        named.update([agent.name], (step.branch for step in agent.offered))
        heard += [" ".join(words_in(identity.prompt)) for identity in agent.identities]
    silent = set()
    for note in notes.of_kind("made"):
        # A framework may fill in a template's fields, so only what comes before them is looked for.
        prompt = without_times_and_ids((note.description or "").partition("{")[0])
        if note.name not in named and not any(" ".join(words_in(prompt)) in text for text in heard):
            silent.add(label_for(note.name, prompt))
    return tuple(sorted(silent))


def _listed(names: Collection[str]) -> str:
    shown = ", ".join(f"`{name}`" for name in sorted(names)[:_LISTED_NAMES])
    more = len(names) - _LISTED_NAMES
    return f"{shown} and {more} more" if more > 0 else shown
