"""Capturing hand-written programs that build on programs/by_hand.py."""

import json

from drift_bot.measure.difference import between_sides
from drift_bot.render.rendering import Renderings
from drift_bot.render.stability import assess
from tests.render.trees import program, render_all

SECOND_AGENT = "loop(system='Write the reply.', tools=['send'])"


def files_of(script):
    return {**program("by_hand.py"), "app.py": f"from by_hand import *\n{script}"}


def converse(root, script, command="python app.py", **keys):
    return render_all(root, "capture", command, files_of(script), **keys).samples


def side(samples):
    """From one sample for each label."""
    return Renderings(blocks={label: assess([sample]) for label, sample in samples.items()})


def changes(base, head):
    """The messages of the findings between two captures."""
    found = between_sides(side(base), side(head)).values()
    return {one.message for each in found for one in each.findings if one.verdict != "clean"}


def replies(samples):
    """Each agent's turns: the tools that were called, with "?" for an invalid call, or "."."""

    def reply(request):
        return "+".join(call.name if call.valid else "?" for call in request.calls) or "."

    return {
        label: " ".join(map(reply, sample.block().requests)) for label, sample in samples.items()
    }


def results(sample):
    """What the tools gave, as the agent's last request has it."""
    last = sample.block().later[-1]
    return [json.dumps(part.content["output"]) for part in last.prompt if part.kind == "result"]


def gaps(samples):
    return [gap for sample in samples.values() for gap in sample.gaps]
