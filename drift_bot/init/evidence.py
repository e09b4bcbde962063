"""Which of a project's servers, agents and tools a trial really showed.

A program that leads to an agent proves nothing: the agent counts only once a request holds text or
a tool that is its own, or once no other agent could have sent that request.
"""

from collections.abc import Collection

from drift_bot.ecosystems.documents import strings
from drift_bot.init.guess import Guess
from drift_bot.init.inventory import Component
from drift_bot.init.trial import Trial


def shown_by(trial: Trial, guess: Guess, definitions: list[Component]) -> set[Component]:
    if not trial.blocks:
        return set()
    tools = _own_names(trial.tool_names, {one.name for one in definitions if one.kind == "tool"})
    shown = {one for one in definitions if one.kind == "tool" and one.name in tools}
    if guess.role == "consumed":
        return {one for one in guess.reaches if one.name in trial.blocks}
    if guess.role == "server":
        servers = [one for one in definitions if one.kind == "server"]
        shown |= {one for one in servers if not _telling_tools(one, servers).isdisjoint(tools)}
        return shown | (guess.reaches if len(guess.reaches) == 1 else set())
    if guess.role == "agent":
        shown |= _agents_shown(trial, guess, [one for one in definitions if one.kind == "agent"])
    return shown


def _own_names(listed: set[str], defined: set[str]) -> set[str]:
    """A server that mounts another, or an agent that uses one, puts a prefix before its tools."""
    renamed = listed - defined
    found = set(listed)
    for name in defined:
        endings = tuple(separator + name for separator in "_./-")
        if any(other.endswith(endings) for other in renamed):
            found.add(name)
    return found


def _essence(component: Component) -> object:
    """Two methods with all their text in common, such as `invoke` and `ainvoke`, are one agent."""
    own_class, is_method, _ = component.name.partition(".")
    if is_method and component.owner and component.phrases:
        return component.file, own_class, component.phrases
    return component


def _others(one: Component, all_: Collection[Component]) -> list[Component]:
    return [other for other in all_ if _essence(other) != _essence(one)]


def _telling_tools(one: Component, all_: Collection[Component]) -> frozenset[str]:
    return one.tools.difference(*(other.tools for other in _others(one, all_)))


def _telling_phrases(one: Component, all_: Collection[Component]) -> list[str]:
    others = "\n".join("\n".join(other.phrases) for other in _others(one, all_))
    return [phrase for phrase in one.phrases if phrase not in others]


def _agents_shown(trial: Trial, guess: Guess, agents: list[Component]) -> set[Component]:
    phrases = {agent: _telling_phrases(agent, agents) for agent in agents}
    tools = {agent: _telling_tools(agent, agents) for agent in agents}

    def sender_of(body: object) -> Component | None:
        """A request has one sender, though it may quote others."""
        texts = [text for _, text in strings(body)]
        sent = " ".join(" ".join(texts).split())
        own_text = {}
        for agent in agents:
            found = [phrase for phrase in phrases[agent] if phrase in sent]
            own_text[agent] = sum(map(len, [*found, *tools[agent].intersection(texts)]))
        likeliest = max(agents, key=own_text.__getitem__, default=None)
        return likeliest if likeliest and own_text[likeliest] else None

    shown: set[Component] = set()
    unexplained = 0
    for label, block in trial.blocks.items():
        senders = set(filter(None, (sender_of(request.body) for request in block.requests)))
        shown |= senders
        unexplained += not senders and label != "embeddings"
    # An agent may call another by a name that we cannot follow. But where only such others seem to
    # have spoken, it is likelier that they share a prompt with the one that we started.
    if shown.isdisjoint(guess.reaches) and not unexplained:
        shown, unexplained = set(), 1
    # The rest are told by elimination, but for those whose own prompt is known and was not sent.
    rest = {one for one in guess.reaches - shown if not (one.is_object and phrases.get(one))}
    if unexplained and len(guess.reaches) == 1:
        shown |= guess.reaches
    elif unexplained >= len(rest):
        shown |= rest
    essences = [_essence(agent) for agent in shown]
    return {agent for agent in agents if _essence(agent) in essences or agent is guess.subject}
