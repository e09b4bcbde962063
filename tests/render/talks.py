"""Conversations held with the script in this process, with a function in a program's place."""

import json
import time
from types import SimpleNamespace

from drift_bot.block import Request
from drift_bot.render.masking.clock import RenderTime
from drift_bot.render.probe import notes
from drift_bot.render.rendering import Course, Sample
from drift_bot.render.script.plan import ScriptPlan
from drift_bot.render.script.play import Play
from drift_bot.render.script.record import document_of
from tests.render.trees import target


def tool(name, description="Does it.", **schema):
    return {"name": name, "description": description, "input_schema": {"type": "object", **schema}}


def user(text):
    return {"role": "user", "content": text}


class Talk:
    """Unless it is `sealed`, a hand-written loop gets no calls."""

    def __init__(self, *framework_notes, sealed=True, **keys):
        self.started = time.time()
        written = {notes.FRAMEWORK: list(map(json.dumps, framework_notes)), notes.LOADED: []}
        self.plan, self._sent = ScriptPlan(), []
        run = SimpleNamespace(
            target=target("capture", "app", **keys),
            reaches_nothing=sealed,
            notes=written.get,
            stand_in=SimpleNamespace(sent=self._sent),
        )
        self.play = Play(run, self.plan, booleans=True, first_number=1)

    def ask(self, system, tools, turns, client="", **fields):
        listed = [tool(one) if isinstance(one, str) else one for one in tools]
        body = {"model": "claude-x", "system": system, "tools": listed, "messages": [*turns]}
        answer = self.play.answer(Request(body | fields, "/v1/messages"), client)
        self._sent.append(answer.number)
        return answer

    def steps(
        self, system, tools, turns, run=lambda call: "done", sent=lambda call: call.arguments
    ):
        """A tool loop, which pauses after each request. `sent` gives the arguments to send back."""
        turns = [*turns]
        while calls := self.ask(system, tools, turns).calls_by_id:
            made = [
                {"type": "tool_use", "id": id, "name": call.name, "input": sent(call)}
                for id, call in calls
            ]
            results = [
                {"type": "tool_result", "tool_use_id": id, "content": run(call)}
                for id, call in calls
            ]
            turns += [{"role": "assistant", "content": made}, user(results)]
            yield

    def loop(self, *arguments, **keys):
        list(self.steps(*arguments, **keys))
        return self

    @property
    def sizes(self):
        return [len(recording.turns) for recording in self.play.recordings.values()]

    def sample(self, index=0, **course):
        when = RenderTime(self.started - 1, time.time())
        document = document_of([[*self.play.recordings.values()][index]], when)
        times = {"started": when.started, "finished": when.finished}
        return Sample(document=json.dumps(document), course=Course(**course), **times)
