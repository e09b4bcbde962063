# /// script
# dependencies = [
#   "langchain", "langchain-anthropic", "langchain-google-genai", "langchain-openai", "langfuse",
#   "langgraph-checkpoint-sqlite", "openai-agents[encrypt]",
#   "openinference-instrumentation-openai",
#   "opentelemetry-instrumentation-openai-v2", "opentelemetry-util-genai<1", "pydantic-ai-slim",
# ]
# ///
"""Has the real libraries write the logs in ../data. Usage: uv run write_logs.py ../data [NAME...]

For logs/langgraph-0.2.sqlite, run it with "langgraph<0.2.20", "langgraph-checkpoint-sqlite<1.0.2",
"langgraph-checkpoint==1.0.9", "langchain-openai<0.2" and "httpx<0.28" as its dependencies.
"""

import datetime
import json
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import provider

URL = provider.start()
os.environ |= {
    "ANTHROPIC_API_KEY": "dummy",
    "ANTHROPIC_BASE_URL": URL,
    "GOOGLE_API_KEY": "dummy",
    "OPENAI_API_KEY": "dummy",
    "OPENAI_BASE_URL": URL,
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_ENDPOINT": URL,
    "LANGSMITH_TRACING": "false",
    "OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental",
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "span_only",
}
SYSTEM = "Answer with search_logs(query)."


def search_logs(query: str, days_back: int | None = None, since: str | None = None) -> str:
    """Search the logs."""
    return "3 lines"


def questions():
    for conversation, asked in provider.CONVERSATIONS.items():
        for question in asked:
            yield conversation, question


def write_lines(path, records):
    path.write_text("".join(json.dumps(record, default=str) + "\n" for record in records))


def run_langchain(model, checkpointer=None, callbacks=()):
    """Each conversation's last messages."""
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    saver = checkpointer or InMemorySaver()
    agent = create_agent(model, [search_logs], system_prompt=SYSTEM, checkpointer=saver)
    messages = {}
    for conversation, question in questions():
        config = {"configurable": {"thread_id": conversation}, "callbacks": list(callbacks)}
        config["metadata"] = {"langfuse_session_id": conversation}
        messages[conversation] = agent.invoke({"messages": [question]}, config)["messages"]
    return messages


def claude():
    from langchain_anthropic import ChatAnthropic

    return ChatAnthropic(model="claude-sonnet-4-6", streaming=True)


def gemini():
    from langchain_google_genai import ChatGoogleGenerativeAI

    return ChatGoogleGenerativeAI(model="gemini-2.5-flash", base_url=URL)


def write_langchain(path, model, dump):
    now = datetime.datetime.now(datetime.UTC)
    rows = run_langchain(model).items()
    write_lines(
        path, ({"thread_id": id_, "updated_at": now, "messages": dump(all_)} for id_, all_ in rows)
    )


def langchain_anthropic(path):
    from langchain_core.messages import messages_to_dict

    write_langchain(path, claude(), messages_to_dict)


def langchain_gemini(path):
    from langchain_core.load import dumpd

    write_langchain(path, gemini(), dumpd)


def langgraph(path):
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string(str(path)) as saver:
        run_langchain(claude(), saver)
    compact(path)


def write_graph(path, build):
    from langgraph.checkpoint.sqlite import SqliteSaver

    with closing(sqlite3.connect(path, check_same_thread=False)) as database:
        graph = build(SqliteSaver(database))
        for conversation, question in questions():
            config = {"configurable": {"thread_id": conversation}}
            graph.invoke({"messages": [("user", question)]}, config)
    compact(path)


def langgraph_subgraph(path):
    """The calls are made in a sub-graph, and never reach the outer state."""
    from langchain.agents import create_agent
    from langgraph.graph import MessagesState, StateGraph

    inner = create_agent(claude(), [search_logs])

    def delegate(state):
        return {"messages": inner.invoke({"messages": state["messages"][-1:]})["messages"][-1:]}

    graph = StateGraph(MessagesState).add_node(delegate).set_entry_point("delegate")
    write_graph(path, graph.compile)


def old_langgraph(path):
    from langchain_openai import ChatOpenAI
    from langgraph.prebuilt import create_react_agent

    model = ChatOpenAI(model="gpt", base_url=URL)
    write_graph(path, lambda saver: create_react_agent(model, [search_logs], checkpointer=saver))


def openai_agents(path, wrap=lambda session: session):
    from agents import Agent, Runner, SQLiteSession, function_tool

    agent = Agent("Logs", instructions=SYSTEM, tools=[function_tool(search_logs)])
    for conversation, question in questions():
        with closing(SQLiteSession(conversation, path)) as session:
            Runner.run_sync(agent, question, session=wrap(session))
    compact(path)


def encrypted_session(path):
    from agents.extensions.memory import EncryptedSession

    openai_agents(path, lambda session: EncryptedSession(session.session_id, session, "dummy"))


def prefixed_toolset(path):
    from pydantic_ai import Agent
    from pydantic_ai.toolsets import FunctionToolset

    agent = Agent("openai-chat:gpt", toolsets=[FunctionToolset([search_logs]).prefixed("ops")])
    with patch.object(provider, "NAME", "ops_search_logs"):
        runs = [agent.run_sync(question).all_messages_json() for _, question in questions()]
    write_lines(path, map(json.loads, runs))


def streamed_chunks(path):
    from langchain.agents import create_agent
    from langchain_core.load import dumpd

    agent = create_agent(claude(), [search_logs])
    streams = (agent.stream({"messages": [q]}, stream_mode="messages") for _, q in questions())
    write_lines(path, ([dumpd(chunk) for chunk, _ in stream] for stream in streams))


def compact(path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript("PRAGMA journal_mode = DELETE; VACUUM")


def langsmith(path):
    """The runs that its tracer builds, one a line, as `Client.list_runs` gives them back."""
    from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
    from langsmith.schemas import Run

    def flattened(run):
        fields = run.model_dump(exclude={"child_runs", "serialized"})
        fields["run_type"] = run.run_type.replace("chat_model", "llm")  # as LangChainTracer has it
        fields["extra"].pop("runtime", None)
        fields["session_id"] = "00000000-0000-0000-0000-000000000001"  # the project's id
        yield Run(**fields).model_dump(mode="json", exclude_none=True)
        for child in run.child_runs:
            yield from flattened(child)

    collector = RunCollectorCallbackHandler(
        _schema_format="original+chat"
    )  # as LangChainTracer has
    run_langchain(gemini(), callbacks=[collector])
    write_lines(path, (each for run in collector.traced_runs for each in flattened(run)))


def tracing():
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    tracers, exporter = TracerProvider(), InMemorySpanExporter()
    tracers.add_span_processor(SimpleSpanProcessor(exporter))
    return tracers, exporter


def langfuse(path):
    """Its server cannot run here, so the SDK's spans fill the SDK's type for an exported row."""
    from langfuse import Langfuse
    from langfuse.api import ObservationV2
    from langfuse.langchain import CallbackHandler
    from opentelemetry.sdk.trace import TracerProvider

    exporter = tracing()[1]
    keys = {"public_key": "dummy", "secret_key": "dummy", "base_url": URL}
    client = Langfuse(**keys, tracer_provider=TracerProvider(), span_exporter=exporter)
    run_langchain(claude(), callbacks=[CallbackHandler()])
    client.flush()

    def row(span):
        said = {
            key.removeprefix("langfuse.observation."): value
            for key, value in span.attributes.items()
        }
        observation = ObservationV2(
            id=f"{span.context.span_id:x}",
            trace_id=f"{span.context.trace_id:x}",
            project_id="project",
            type=said["type"].upper(),
            name=span.name,
            start_time=datetime.datetime.fromtimestamp(span.start_time / 1e9, datetime.UTC),
            session_id=said.get("session.id"),
            input=said.get("input"),
            output=said.get("output"),
            usage_details=json.loads(said.get("usage_details", "{}")),
        )
        return json.loads(observation.json())

    path.write_text(json.dumps({"data": [row(span) for span in exporter.get_finished_spans()]}))


def run_openai(in_conversation):
    from openai import OpenAI

    client, histories = OpenAI(), {}
    tools = [{"type": "function", "function": {"name": provider.NAME, "parameters": {}}}]
    for conversation, question in questions():
        turns = histories.setdefault(conversation, [{"role": "system", "content": SYSTEM}])
        turns.append({"role": "user", "content": question})
        with in_conversation(conversation):
            while turns[-1]["role"] != "assistant":
                reply = client.chat.completions.create(model="gpt", messages=turns, tools=tools)
                turns.append(reply.choices[0].message.model_dump(exclude_none=True))
                for call in turns[-1].get("tool_calls", ()):
                    turns.append({"role": "tool", "tool_call_id": call["id"], "content": "3 lines"})


def opentelemetry_otlp(path):
    """As a collector's file exporter writes them. Only the outer span names the conversation."""
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

    tracers, exporter = tracing()
    OpenAIInstrumentor().instrument(tracer_provider=tracers)
    start = tracers.get_tracer("app").start_as_current_span
    run_openai(lambda id_: start("turn", attributes={"gen_ai.conversation.id": id_}))
    OpenAIInstrumentor().uninstrument()
    write_lines(path, (MessageToDict(encode_spans([s])) for s in exporter.get_finished_spans()))


def without_content(path):
    capture = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "no_content"}
    with patch.dict(os.environ, capture):
        opentelemetry_otlp(path)


def opentelemetry_console(path):
    """With a span for each run of a tool, and one for the agent that sums the others' usage."""
    from pydantic_ai import Agent
    from pydantic_ai.models.instrumented import InstrumentationSettings

    tracers, exporter = tracing()
    Agent.instrument_all(InstrumentationSettings(tracer_provider=tracers))
    agent, histories = Agent("openai-chat:gpt", instructions=SYSTEM, tools=[search_logs]), {}
    for conversation, question in questions():
        earlier = histories.get(conversation)
        result = agent.run_sync(question, message_history=earlier, conversation_id=conversation)
        histories[conversation] = result.all_messages()
    path.write_text("".join(span.to_json() + "\n" for span in exporter.get_finished_spans()))


def openinference(path):
    from openinference.instrumentation import using_session
    from openinference.instrumentation.openai import OpenAIInstrumentor

    tracers, exporter = tracing()
    OpenAIInstrumentor().instrument(tracer_provider=tracers)
    run_openai(using_session)
    OpenAIInstrumentor().uninstrument()
    write_lines(path, (json.loads(span.to_json()) for span in exporter.get_finished_spans()))


WRITERS = {
    "logs/langchain-anthropic.jsonl": langchain_anthropic,
    "logs/langchain-gemini.jsonl": langchain_gemini,
    "logs/langgraph.sqlite": langgraph,
    "logs/openai-agents.sqlite": openai_agents,
    "logs/langsmith.jsonl": langsmith,
    "logs/langfuse.json": langfuse,
    "logs/opentelemetry-otlp.jsonl": opentelemetry_otlp,
    "logs/opentelemetry-console.json": opentelemetry_console,
    "logs/openinference.jsonl": openinference,
    "logs/langgraph-subgraph.sqlite": langgraph_subgraph,
    "obscure/encrypted-session.sqlite": encrypted_session,
    "obscure/prefixed-toolset.jsonl": prefixed_toolset,
    "obscure/streamed-chunks.jsonl": streamed_chunks,
    "obscure/without-content.jsonl": without_content,
}
ON_REQUEST = {"logs/langgraph-0.2.sqlite": old_langgraph}

if __name__ == "__main__":
    for name in sys.argv[2:] or WRITERS:
        destination = Path(sys.argv[1], name)
        destination.unlink(missing_ok=True)
        (WRITERS | ON_REQUEST)[name](destination)
