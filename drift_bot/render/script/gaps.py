"""What a conversation left out of sight, in the sentences that a report shows."""

from collections.abc import Collection, Iterator

from drift_bot.core.errors import DriftBotError
from drift_bot.render.script.identity import Identity, without_times_and_ids
from drift_bot.render.script.play import Style
from drift_bot.render.script.progress import Agent, Move, Progress
from drift_bot.render.script.tools import Evidence

_QUOTED_CHARS = 200


def of_agent(agent: Agent, progress: Progress, style: Style) -> Iterator[str]:
    for step in agent.steps.values():
        why = _why(agent, step.key, progress)
        if step.target and step.target not in progress.reached:
            yield f"The handoff to `{step.target}` was not followed: {why}."
        elif not step.target and Move(agent, step.key) not in progress.tried:
            yield f"`{step.tool}` was not run: {why}."
    for name in sorted(agent.lookalikes):
        yield (
            f"`{name}` may lead to another agent, but was not followed, since it may be the "
            "program's own code. If it is safe to run, name it in `run-tools`."
        )
    if agent.unanswerable:
        yield "The agent demands a call or a format that it was not given. Retries are left out."
    elif agent.wants_call and not agent.was_called and (reason := _why_no_call(agent, style)):
        yield (
            f"No tool call was played, since {reason}. "
            "To compare a tool's turn, name a harmless tool in `run-tools`."
        )


def _why_no_call(agent: Agent, style: Style) -> str | None:
    if not style.invalid_calls:
        return "the program fails on an invalid one or acts on it"
    if agent.unseen:
        return f"the program {agent.unseen}, and so could run a tool unseen"
    return "none was sure to leave the tools unrun" if agent.lacks_invalid_call else None


def _why(agent: Agent, key: tuple[str, str | None], progress: Progress) -> str:
    if agent.steps[key].arguments is None:
        return "no valid arguments were found"
    if Move(agent, key) in progress.tried:
        return "no request from that agent came after the call"
    return "the conversation ended first"


def of_run_tools(run_tools: Collection[str], progress: Progress) -> Iterator[str]:
    offered = {step.tool for agent in progress.agents for step in agent.steps.values()}
    for name in run_tools:
        if name not in offered:
            yield f"`run-tools` names `{name}`, which no agent offered."


def of_silent_agents(evidence: Evidence, progress: Progress) -> Iterator[str]:
    named = {step.target for agent in progress.agents for step in agent.steps.values()}
    heard = [" ".join(one.words) for agent in progress.agents for one in agent.identities]
    silent = set()
    for note in evidence.agents_made:
        # A framework may fill in a template's fields.
        fixed = without_times_and_ids((note.description or "").partition("{")[0])
        made = Identity(fixed, frozenset(), note.name)
        if note.name not in named and not any(" ".join(made.words) in prompt for prompt in heard):
            silent.add(made.label())
    for label in sorted(silent):
        yield f"The agent `{label}` sent no request. If a tool calls it, name that in `run-tools`."


def limit_reached(limit: int) -> str:
    return f"The program was stopped at the limit of {_requests(limit)} (`requests`)."


def went_quiet(heard: int) -> str:
    return f"The program fell silent after {_requests(heard)}, and was stopped."


def stopped(action: str, heard: int) -> str:
    return f"After {_requests(heard)}, the program was stopped as it was about to {action}."


def failed(error: DriftBotError, heard: int) -> str:
    cause = error.output.rpartition("\n")[2].strip()[:_QUOTED_CHARS]
    return f"After {_requests(heard)}, {error.message}{f': {cause}' if cause else '.'}"


def _requests(count: int) -> str:
    return "1 request" if count == 1 else f"{count} requests"
