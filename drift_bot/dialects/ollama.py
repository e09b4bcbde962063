"""Ollama's native API: https://github.com/ollama/ollama/blob/main/docs/api.md"""

from drift_bot.block import Form, JsonObject
from drift_bot.dialects.dialect import Answer, Dialect, Reply


def _respell(body: JsonObject) -> JsonObject:
    """Its `prompt` and `format` get the names that Chat Completions has for them."""
    body = dict(body)
    if "prompt" in body:
        body["messages"] = [{"role": "user", "content": body.pop("prompt")}]
    if schema := body.pop("format", None):
        body["response_format"] = {"type": "json_object"}
        if isinstance(schema, dict):
            body["response_format"] = {"type": "json_schema", "schema": schema}
    return body


def _reply(form: Form, answer: Answer) -> Reply:
    said: JsonObject = {}
    if answer.reasons(form.model, form.body.get("think")):
        said["thinking"] = answer.thought
    if form.path.endswith("/generate"):
        said["response"] = answer.text
        ending: JsonObject = {"response": ""}
    else:
        for call_id, call in answer.calls_by_id:
            function = {"name": call.name, "arguments": call.arguments}
            said.setdefault("tool_calls", []).append({"id": call_id, "function": function})
        said = {"message": {"role": "assistant", "content": answer.text, **said}}
        ending = {"message": {"role": "assistant", "content": ""}}
    start = {"model": form.model, "created_at": "2026-01-01T00:00:00Z", "done": False}
    done = start | {"done": True, "done_reason": "stop", "prompt_eval_count": 1, "eval_count": 1}
    if form.body.get("stream") is False:  # This API streams unless it is told not to.
        return Reply.json(done | said)
    return Reply.json_lines([start | said, done | ending])


CHAT = Dialect(
    name="ollama",
    paths=r"/api/(chat|generate)$",
    needs=("model",),
    recognises=lambda body: "model" in body and not body.keys().isdisjoint(("options", "think")),
    respell=_respell,
    reply=_reply,
    tolerated="",  # Go's decoder skips what it does not know.
)
