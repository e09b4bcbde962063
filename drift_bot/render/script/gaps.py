"""What a conversation left out of sight, in the sentences that a report shows."""

from collections.abc import Collection, Iterator, Sequence

from drift_bot.core.errors import DriftBotError
from drift_bot.render.activity.watch import Stop
from drift_bot.render.rendering import SECOND_RUN, SEVERAL_CALLS, UNKNOWN_CALL, Ending
from drift_bot.render.run import Run
from drift_bot.render.script.calls import Evidence
from drift_bot.render.script.identity import Identity, without_times_and_ids
from drift_bot.render.script.plan import Agent, CallOutcome, ScriptPlan
from drift_bot.render.script.play import DEFAULT_REQUESTS

MOST_RUNS = 40
_QUOTED_CHARS = 200
_LISTED_NAMES = 8
_OR_PARTIAL = "If what came before is all that matters, set `partial = true`."

TOO_MANY_RUNS = Ending(
    "limit",
    f"After {MOST_RUNS} runs of the program, some of its tools had still not been tried.",
    f"Name those that work offline, or lead to an agent, in `run-tools`. {_OR_PARTIAL}",
)
FAILS_ON_RESUMING = "The program failed when it was run again on the files that it had left."
WANTED_MORE_INPUT = "The program asked for more input than it was given."


def ending_of(
    run: Run, heard: int, stop: Stop | None, error: DriftBotError | None, output: str
) -> Ending:
    after = f"After {_requests(heard)}"
    if error:
        cause = error.output.rpartition("\n")[2].strip()[:_QUOTED_CHARS]
        message = f"{after}, {error.message}: {cause}" if cause else f"{after}, {error.message}."
        remedy = 'If it cannot go on with "ok" for an answer, give it what it needs in `answers`.'
        return Ending("crash", message, f"{remedy} {_OR_PARTIAL}", error.output)
    if stop == "limit":
        limit = run.target.requests or DEFAULT_REQUESTS
        message = f"The program was stopped at the limit of {_requests(limit)} (`requests`)."
        if heard > limit:
            message = f"{after}, the program was still repeating itself, and was stopped."
        remedy = "Set `requests` to as many as it sends, or as many as you want compared."
        return Ending("own-limit" if run.target.requests else "limit", message, remedy)
    state = "at work" if stop == "busy" else "asleep"
    message = f"{after}, the program was {state}, and would not end within {run.timeout:g} s."
    remedy = f"Raise `timeout`, or set `requests` to stop it sooner. {_OR_PARTIAL}"
    return Ending("busy" if stop == "busy" else "stuck", message, remedy, output[-2000:])


def failed_calls(agent: Agent, *, fails_on_resuming: bool) -> tuple[str, ...]:
    """What the program did not get past. To give up on an unknown tool, and say so, is fair."""
    names = set()
    for step, outcome in agent.outcomes.items():
        if outcome.is_failure and outcome is not CallOutcome.REFUSED:
            names.add(UNKNOWN_CALL if step.kind == "invalid" else step.tool)
    if agent.fails_on_several and set(agent.outcomes.values()) == {CallOutcome.RETURNED}:
        names.add(SEVERAL_CALLS)
    if fails_on_resuming:
        names.add(SECOND_RUN)
    return tuple(sorted(names))


def of_agent(agent: Agent, plan: ScriptPlan, run: Run, ending: Ending | None) -> Iterator[str]:
    tried = {step: one for step, one in agent.outcomes.items() if step.kind != "again"}
    if agent.ignores_calls:
        yield "The program sends no tool's result back to this agent, so none was compared."
        tried = {}
    for outcome in CallOutcome:
        steps = [step for step in tried if tried[step] is outcome and outcome.is_failure]
        if names := {step.tool for step in steps if step.kind != "invalid"}:
            yield f"No result of {_listed(names)} was compared: the program {outcome.value}."
        if any(step.kind == "invalid" for step in steps):
            yield f"No invalid call was compared: the program {outcome.value}."
    if SEVERAL_CALLS in failed_calls(agent, fails_on_resuming=False):
        yield "The program fails on several calls at once, so it got fewer at a time."

    reached = {one.name for one in plan.agents}
    for step, outcome in tried.items():
        is_lost = step.made_by_framework and step.branch not in reached
        if is_lost and not outcome.is_failure:
            yield f"`{step.tool}` was called, but no request from `{step.branch}` followed."
    yield from _not_called(agent, plan, run, ending)


def _not_called(agent: Agent, plan: ScriptPlan, run: Run, ending: Ending | None) -> Iterator[str]:
    untried = {step.tool for step in plan.untried(agent) if step.kind != "invalid"}
    if untried and not (ending and ending.kind == "own-limit"):
        yield f"No call was made to {_listed(untried)}, since the conversation ended first."
    if agent.without_arguments:
        names = agent.without_arguments
        yield f"No call was made to {_listed(names)}, since no valid arguments were found."
    if agent.forbidden:
        yield f"No call was made to {_listed(agent.forbidden)}, {_why_forbidden(run)}"
    if agent.has_clients_tools:
        yield "Claude Code's own tools were not called, so none of its sub-agents was reached."
    if agent.unanswerable:
        yield "The agent demands a call that it was not given. Its retries are left out."


def _why_forbidden(run: Run) -> str:
    if run.target.run_tools is not None:
        return "which `run-tools` does not name."
    why = "the target has a `network`" if run.contained else "runs cannot be contained here"
    return f"since {why}. Name in `run-tools` those that are safe to run."


def of_program(
    run: Run, plan: ScriptPlan, unreached: Sequence[str], ending: Ending | None
) -> list[str]:
    gaps = [ending.message] if ending else []
    offered: set[str] = set()
    for agent in plan.agents:
        offered.update(*(identity.tools for identity in agent.identities))
        offered.update(step.tool for step in agent.offered)
    for name in run.target.run_tools or ():
        if name not in offered:
            gaps.append(f"`run-tools` names `{name}`, which no agent offered.")
    return gaps + [f"The agent `{label}` sent no request in this target." for label in unreached]


def silent_agents(evidence: Evidence, plan: ScriptPlan) -> tuple[str, ...]:
    """The labels of the agents that the probe saw being made, and that we never heard."""
    named: set[str | None] = set()
    heard: list[str] = []
    for agent in plan.agents:
        named.update([agent.name], (step.branch for step in agent.offered))
        heard += [" ".join(identity.words) for identity in agent.identities]
    silent = set()
    for note in evidence.of_kind("made"):
        # A framework may fill in a template's fields.
        fixed = without_times_and_ids((note.description or "").partition("{")[0])
        made = Identity(fixed, frozenset(), note.name)
        if note.name not in named and not any(" ".join(made.words) in prompt for prompt in heard):
            silent.add(made.label())
    return tuple(sorted(silent))


def _listed(names: Collection[str]) -> str:
    shown = ", ".join(f"`{name}`" for name in sorted(names)[:_LISTED_NAMES])
    more = len(names) - _LISTED_NAMES
    return f"{shown} and {more} more" if more > 0 else shown


def _requests(count: int) -> str:
    return "1 request" if count == 1 else f"{count} requests"
