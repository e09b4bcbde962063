"""Mistral's Conversations API. Its chat endpoint is a copy of OpenAI's."""

from drift_bot.block.form import Form
from drift_bot.dialects import wire
from drift_bot.dialects.dialect import Answer, Body, Dialect, Headers, Reply
from drift_bot.dialects.parts import objects, without

_USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
_ENTRY_TYPES = {"function.call": "function_call", "function.result": "function_result"}


def _respell(body: Body) -> Body:
    turns = body.get("inputs")
    if isinstance(turns, list):
        turns = [without(entry, "object", "created_at", "completed_at") for entry in objects(turns)]
        for turn in turns:
            turn["type"] = _ENTRY_TYPES.get(str(turn.get("type")), turn.get("type"))
    settings = next(iter(objects([body.get("completion_args")])), {})
    return without(body, "inputs", "completion_args") | settings | {"input": turns}


def _reply(form: Form, answer: Answer, headers: Headers) -> Reply:
    outputs: list[Body] = []
    if answer.text and not answer.calls:
        said = {"role": "assistant", "content": answer.text}
        outputs.append({"type": "message.output", "id": answer.id("msg"), **said})
    for call_id, call in answer.calls_by_id:
        made = {"tool_call_id": call_id, "name": call.name, "arguments": call.arguments_text}
        outputs.append({"type": "function.call", "id": call_id.replace("call", "fc", 1), **made})
    conversation = {"conversation_id": answer.id("conv")}
    if form.body.get("stream") is not True:
        whole = {"object": "conversation.response", "outputs": outputs, "usage": _USAGE}
        return wire.plain(conversation | whole)
    events: list[Body] = [{"type": "conversation.response.started", **conversation}]
    for index, entry in enumerate(outputs):
        events.append(entry | {"type": f"{entry['type']}.delta", "output_index": index})
    done = {"type": "conversation.response.done", "usage": _USAGE}
    return wire.server_sent([*events, done], named_by="type")


CONVERSATIONS = Dialect(
    name="mistral-conversations",
    paths=r"/v1/conversations(/[^/]+(/restart)?)?$",
    needs=("inputs",),
    recognises=lambda body: "inputs" in body and ("model" in body or "agent_id" in body),
    respell=_respell,
    reply=_reply,
    side_calls={
        r"^api\.mistral\.ai/v1/agents$": {
            **dict.fromkeys(("created_at", "updated_at"), "2026-01-01T00:00:00Z"),
            "id": "ag_1",
            "name": "agent",
            "model": "model",
            "version": 0,
            "versions": [0],
            "deployment_chat": False,
            "source": "api",
        }
    },
)
