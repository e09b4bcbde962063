"""Ollama's native API: https://github.com/ollama/ollama/blob/main/docs/api.md"""

from drift_bot.block.form import Form
from drift_bot.dialects import wire
from drift_bot.dialects.dialect import Answer, Body, Dialect, Headers, Reply

# Paths such as /api/tags are common, so only on this machine, a container or Ollama's own host.
_ITS_HOSTS = r"^([\w-]*|127\.0\.0\.1|host\.docker\.internal|[^/]*ollama[^/]*)"


def _respell(body: Body) -> Body:
    body = dict(body)
    if "prompt" in body:
        body["messages"] = [{"role": "user", "content": body.pop("prompt")}]
    if schema := body.pop("format", None):
        body["response_format"] = {"type": "json_object"}
        if isinstance(schema, dict):
            body["response_format"] = {"type": "json_schema", "schema": schema}
    return body


def _reply(form: Form, answer: Answer, headers: Headers) -> Reply:
    said: Body = {}
    think = form.body.get("think")
    if answer.reasons(form.model, None if think is None else bool(think)):
        said["thinking"] = answer.thought
    if (form.request.path or "").endswith("/generate"):
        said["response"] = answer.text
        ending: Body = {"response": ""}
    else:
        if answer.calls:
            said["tool_calls"] = [
                {"id": call_id, "function": {"name": call.name, "arguments": call.arguments}}
                for call_id, call in answer.calls_by_id
            ]
        said = {"message": {"role": "assistant", "content": answer.text, **said}}
        ending = {"message": {"role": "assistant", "content": ""}}
    start = {"model": form.model, "created_at": "2026-01-01T00:00:00Z", "done": False}
    done = start | {"done": True, "done_reason": "stop", "prompt_eval_count": 1, "eval_count": 1}
    if form.body.get("stream") is False:  # this API streams unless it is told not to
        return wire.plain(done | said)
    return wire.json_lines([start | said, done | ending])


CHAT = Dialect(
    name="ollama",
    paths=r"/api/(chat|generate)$",
    needs=("model",),
    recognises=lambda body: "model" in body and not body.keys().isdisjoint(("options", "think")),
    respell=_respell,
    reply=_reply,
    tolerated="",  # Go's decoder skips what it does not know
    side_calls={
        rf"{_ITS_HOSTS}/api/(tags|ps)$": {"models": []},
        rf"{_ITS_HOSTS}/api/version$": {"version": "1.0.0"},
        rf"{_ITS_HOSTS}/api/pull$": {"status": "success"},
        rf"{_ITS_HOSTS}/api/show$": {
            "template": "{{ .Tools }}",
            "model_info": {"general.architecture": "llama", "llama.context_length": 131072},
            "capabilities": ["completion", "tools"],
        },
    },
)
