"""Mistral's Conversations API. Its chat endpoint is a copy of OpenAI's."""

from drift_bot.block import Form, JsonObject, as_object, objects, without
from drift_bot.dialects.dialect import Answer, Dialect, Reply
from drift_bot.dialects.openai_chat import USAGE

_ENTRY_TYPES = {"function.call": "function_call", "function.result": "function_result"}


def _respell(body: JsonObject) -> JsonObject:
    """Rewrite it as a request of OpenAI's Responses API, which it is closest to."""
    turns = body.get("inputs")
    if isinstance(turns, list):
        turns = [without(entry, "object", "created_at", "completed_at") for entry in objects(turns)]
        for turn in turns:
            turn["type"] = _ENTRY_TYPES.get(str(turn.get("type")), turn.get("type"))
    settings = as_object(body.get("completion_args"))
    return without(body, "inputs", "completion_args") | settings | {"input": turns}


def _reply(form: Form, answer: Answer) -> Reply:
    outputs: list[JsonObject] = []
    if answer.text and not answer.calls:
        said = {"role": "assistant", "content": answer.text}
        outputs.append({"type": "message.output", "id": answer.id("msg"), **said})
    for call_id, call in answer.calls_by_id:
        made = {"tool_call_id": call_id, "name": call.name, "arguments": call.arguments_text}
        outputs.append({"type": "function.call", "id": call_id.replace("call", "fc", 1), **made})
    conversation = {"conversation_id": answer.id("conv")}
    if form.body.get("stream") is not True:
        whole = {"object": "conversation.response", "outputs": outputs, "usage": USAGE}
        return Reply.json(conversation | whole)
    events: list[JsonObject] = [{"type": "conversation.response.started", **conversation}]
    for index, entry in enumerate(outputs):
        events.append(entry | {"type": f"{entry['type']}.delta", "output_index": index})
    done = {"type": "conversation.response.done", "usage": USAGE}
    return Reply.server_sent([*events, done], named_by="type")


CONVERSATIONS = Dialect(
    name="mistral-conversations",
    paths=r"/v1/conversations(/[^/]+(/restart)?)?$",
    needs=("inputs",),
    recognises=lambda body: "inputs" in body and ("model" in body or "agent_id" in body),
    respell=_respell,
    reply=_reply,
)
