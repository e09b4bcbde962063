"""Which of a project's servers, agents and tools a trial really showed.

A program that leads to an agent proves nothing: the agent counts only once a request holds text or
a tool that is its own, or once no other agent could have sent that request.
"""

import json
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


def _others(one: Component, all_: Collection[Component]) -> list[Component]:
    """Two methods with all their text in common, such as `invoke` and `ainvoke`, are one agent."""

    def essence(definition: Component) -> object:
        own_class, is_method, _ = definition.name.partition(".")
        if is_method and definition.phrases:
            return definition.file, own_class, definition.phrases
        return definition

    return [other for other in all_ if essence(other) != essence(one)]


def _telling_tools(one: Component, all_: Collection[Component]) -> frozenset[str]:
    return one.tools.difference(*(other.tools for other in _others(one, all_)))


def _telling_phrases(one: Component, all_: Collection[Component]) -> list[str]:
    others = "\n".join("\n".join(other.phrases) for other in _others(one, all_))
    return [phrase for phrase in one.phrases if phrase not in others]


def _agents_shown(trial: Trial, guess: Guess, agents: list[Component]) -> set[Component]:
    telling = {agent: _telling_phrases(agent, agents) for agent in agents}
    shown = {guess.subject} if guess.subject else set()
    unexplained = 0
    for label, rendering in trial.rendered.blocks.items():
        block = rendering.block
        if label == "embeddings":
            continue
        texts = (text for _, text in strings(json.loads(rendering.samples[0].document)))
        sent = " ".join(" ".join(texts).split())
        offered = {tool.name for tool in block.tools}
        senders = [one for one in agents if offered & _telling_tools(one, agents)]
        senders += [one for one in agents if any(map(sent.__contains__, telling[one]))]
        shown.update(senders)
        unexplained += not senders
    # The rest are told by elimination, but for those whose own prompt is known and was not sent.
    rest = {one for one in guess.reaches - shown if not (one.is_object and telling.get(one))}
    if len(guess.reaches) == 1 and unexplained:
        return shown | guess.reaches
    return shown | rest if unexplained >= len(rest) else shown
