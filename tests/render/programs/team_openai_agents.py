"""A triage agent with a guardrail, a saved session, two branches, and an agent as a tool."""

import asyncio

from agents import (
    Agent,
    GuardrailFunctionOutput,
    ModelSettings,
    Runner,
    SQLiteSession,
    function_tool,
    handoff,
    input_guardrail,
)
from pydantic import BaseModel
from shop import ran


@function_tool
def audit(limit: int = 10) -> dict:
    """Strict mode calls `limit` required, but a call without it would run."""
    return ran("audit")


@function_tool
def refund(order_id: int) -> dict:
    return ran("refund")


@function_tool
def transfer_to_savings() -> dict:
    """Handoff to the savings agent to handle the request."""
    return ran("transfer_to_savings")


class Topic(BaseModel):
    is_off_topic: bool


class Reason(BaseModel):
    reason: str


checker = Agent(name="Topic check", instructions="Judge the topic.", output_type=Topic)


@input_guardrail(run_in_parallel=False)
async def on_topic(context, agent, text):
    topic = (await Runner.run(checker, text)).final_output
    return GuardrailFunctionOutput(topic, tripwire_triggered=topic.is_off_topic)


translator = Agent(name="translator", instructions="Translate.")
billing = Agent(
    name="Billing Agent",
    instructions="Handle refunds.",
    tools=[audit, refund, transfer_to_savings],
    model_settings=ModelSettings(reasoning={"effort": "low", "summary": "auto"}),
)
shipping = Agent(
    name="shipping", instructions="Track parcels.", tools=[translator.as_tool("say", "Translate.")]
)
escalate = handoff(
    shipping, tool_name_override="escalate", input_type=Reason, on_handoff=lambda context, why: None
)
triage = Agent(
    name="triage", instructions="Route.", handoffs=[billing, escalate], input_guardrails=[on_topic]
)


async def main():
    result = Runner.run_streamed(triage, "hi", session=SQLiteSession("one", "memory.db"))
    async for _ in result.stream_events():
        pass


asyncio.run(main())
