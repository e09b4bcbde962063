"""Conversations held with the script in this process, with a function in a program's place."""

import json
import time

from drift_bot.block.request import Request
from drift_bot.render.masking.clock import RenderTime
from drift_bot.render.notebook import Notebook
from drift_bot.render.probe import notes
from drift_bot.render.rendering import Renderings, Sample
from drift_bot.render.script.play import Play, Style
from drift_bot.render.script.progress import Progress
from drift_bot.render.script.record import document_of
from drift_bot.render.stability import assess


def tool(name, description="Does it."):
    return {"name": name, "description": description, "input_schema": {"type": "object"}}


def user(text):
    return {"role": "user", "content": text}


class Talk:
    def __init__(self, folder, *framework_notes, style=None):
        self.started = time.time()
        self.notebook = Notebook(folder)
        lines = (f"{json.dumps(note)}\n" for note in framework_notes)
        self.notebook.write(notes.FRAMEWORK, "".join(lines))
        self.play = Play(Progress(), (), style or Style(), self.notebook, limit=24, run_tools=())

    def ask(self, system, tools, turns, client="", **fields):
        listed = [tool(one) if isinstance(one, str) else one for one in tools]
        body = {
            "model": "claude-x",
            "system": system,
            "tools": listed,
            "messages": [*turns],
            **fields,
        }
        return self.play.answer(Request(body, "/v1/messages"), client)

    def steps(self, system, tools, turns, error="unknown tool"):
        """A tool loop, which pauses after each request."""
        turns = [*turns]
        while calls := (answer := self.ask(system, tools, turns)).calls:
            [call] = calls
            made = {"id": answer.call_ids[0], "name": call.name, "input": call.arguments}
            result = {"type": "tool_result", "tool_use_id": answer.call_ids[0], "content": error}
            turns += [
                {"role": "assistant", "content": [{"type": "tool_use", **made}]},
                user([result]),
            ]
            yield

    def loop(self, *arguments, **keys):
        list(self.steps(*arguments, **keys))

    @property
    def sizes(self):
        return [len(agent.requests) for agent in self.play.progress.agents]

    def sample(self, index=0, **fields):
        when = RenderTime(self.started - 1, time.time())
        agent = self.play.progress.agents[index]
        document = document_of(agent.requests, when, ticked=agent.held_until is not None)
        return Sample(
            document=json.dumps(document), started=when.started, finished=when.finished, **fields
        )


def side(samples):
    """From one sample for each label."""
    return Renderings(blocks={label: assess([sample]) for label, sample in samples.items()})
