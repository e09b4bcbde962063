"""Which agent a request is put down to, from the notes that the marks leave."""

import ast
import json

import pytest

from drift_bot.block import Request
from drift_bot.init.evidence import Evidence
from drift_bot.init.marks import marked_sources
from tests.init.test_guesses import plans

SOURCE = """
from agents import Agent
tides = Agent(name="tides"); stars = Agent(name="stars")
def summarise(page): return "é" + wrap(client.responses.create(input=page))
"""
TIDES, STARS, SUMMARISE = range(3)
SHARED = "You are one of several agents here.\n"


def agents_and_marks():
    agents = plans({"a.py": SOURCE})[0].survey.definitions
    return agents, [agent.marks[0] for agent in agents]


def senders(folder, *steps):
    """A step is a note, or the system prompt and the last message of a request."""
    evidence = Evidence(*agents_and_marks())
    for step in steps:
        if isinstance(step, dict):
            with (folder / "marks").open("a") as file:
                file.write(json.dumps(step) + "\n")
        else:
            body = {"system": step[0], "messages": [{"role": "user", "content": step[1]}]}
            evidence.hear(Request(body, "/v1/messages"), folder)
    return {agent.name for agent in evidence.senders()}


def note(event, mark, prompt=""):
    return {"event": event, "mark": mark, "prompt": prompt}


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        pytest.param([note("built", TIDES), ("", "hi")], set(), id="only built"),
        pytest.param(
            [note("speaks", TIDES), note("speaks", STARS), ("", "hi")], {"stars"}, id="one request"
        ),
        pytest.param(
            [note("speaks", TIDES), note("speaks", STARS), ("a", "hi"), ("b", "hi")],
            {"tides", "stars"},
            id="at once",
        ),
        pytest.param(
            [
                note("speaks", TIDES),
                ("a", "hi"),
                note("speaks", SUMMARISE),
                ("a", "call_driftbot1"),
            ],
            {"tides"},
            id="a tool that fails before its request",
        ),
        pytest.param(
            [
                note("speaks", STARS, SHARED + "You know the stars, and how to steer by them."),
                (SHARED, "hi"),
            ],
            set(),
            id="a shared opening",
        ),
        pytest.param(
            [
                note("built", TIDES, "You know the tides of {port}."),
                ("You know the tides of Oslo.", "hi"),
            ],
            {"tides"},
            id="a copy",
        ),
    ],
)
def test_a_request_has_at_most_one_sender(tmp_path, steps, expected):
    assert senders(tmp_path, *steps) == expected


def test_marks_go_around_each_function_and_move_no_line():
    marked = marked_sources(agents_and_marks()[1])["a.py"].decode()
    assert marked.count("\n") == SOURCE.count("\n")
    assert 'stars = drift_bot_mark(Agent, 1, True)(name="stars")' in marked
    assert "wrap(drift_bot_mark(client.responses.create, 2, False)(input=page))" in marked
    ast.parse(marked)
