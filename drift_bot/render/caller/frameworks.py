"""How to say "hi" to each framework's agent object."""

from __future__ import annotations

import re
import typing
from collections.abc import Callable, Iterator
from typing import Any

from . import values

GRAPH_CONFIG = {"configurable": {"thread_id": "1", "user_id": "1"}}


def _messages() -> Any:
    return values.by_name("messages", None)


def _openai_agents(agent: Any) -> Any:
    from agents import Runner

    declared = typing.get_args(getattr(agent, "__orig_class__", None))  # as in Agent[Context]
    return Runner.run(agent, "hi", context=values.value_for("context", *declared[:1]))


def _pydantic_ai(agent: Any) -> Any:
    kind = agent._deps_type
    return agent.run("hi", deps=None if kind is type(None) else values.value_for("deps", kind))


def _graph(graph: Any) -> Any:
    """Runs it as LangGraph's own server would: compiled, and with a store."""
    if hasattr(graph, "compile"):
        graph = graph.compile()
    if getattr(graph, "store", False) is None:
        from langgraph.store.memory import InMemoryStore

        graph.store = InMemoryStore()
    builder = getattr(graph, "builder", None)
    schema = getattr(builder, "input_schema", None) or getattr(builder, "input", None)
    state = values.fields_of(schema) if schema else {}
    if any(map(values.is_users_words, state)):
        # The rest starts empty, or the graph may take its work for done.
        for name, value in state.items():
            if isinstance(value, (str, int)) and not values.is_users_words(name):
                state[name] = type(value)()
    state = {name: one for name, one in state.items() if not isinstance(one, values.Anything)}
    state = state or {"messages": _messages()}
    context = getattr(graph, "context_schema", None)
    if context is None:
        return graph.ainvoke(state, GRAPH_CONFIG)
    return graph.ainvoke(state, GRAPH_CONFIG, context=values.fields_of(context))


def _runnable(chain: Any) -> Any:
    names = set(chain.get_input_schema().schema().get("properties", ())) - {"root", "__root__"}
    if type(chain).__name__ == "AgentExecutor":
        names.add("input")
    inputs = {name: values.by_name(name, "hi") for name in sorted(names)}
    return chain.ainvoke(inputs or "hi", {"configurable": {"session_id": "1"}})


async def _adk(root: Any) -> None:
    from google.adk.runners import InMemoryRunner
    from google.genai.types import UserContent

    is_app = hasattr(root, "root_agent") and hasattr(root, "plugins")
    runner = InMemoryRunner(app=root) if is_app else InMemoryRunner(root)
    # An instruction such as "Greet {user:name}" fails unless the session has that value.
    instructions = " ".join(_adk_instructions(runner.agent))
    names = re.findall(r"(?<!\{)\{((?:user:|app:)?[A-Za-z_]\w*)\}", instructions)
    state = {name: values.value_for(name, str) for name in names}
    session = await runner.session_service.create_session(
        app_name=runner.app_name, user_id="1", state=state
    )
    message = UserContent("hi")
    async for _ in runner.run_async(user_id="1", session_id=session.id, new_message=message):
        pass


def _adk_instructions(agent: Any) -> Iterator[str]:
    yield str(getattr(agent, "instruction", ""))
    as_tools = [tool.agent for tool in getattr(agent, "tools", ()) if hasattr(tool, "agent")]
    for other in (*getattr(agent, "sub_agents", ()), *as_tools):
        yield from _adk_instructions(other)


def _crew(crew: Any) -> Any:
    return crew.kickoff(inputs={name: values.value_for(name, str) for name in crew.fetch_inputs()})


async def _awaited_run(agent: Any) -> Any:
    """LlamaIndex starts its work as it is called, so a loop must be running."""
    return await agent.run("hi")


def _claude(options: Any) -> Any:
    from claude_agent_sdk import query

    return query(prompt="hi", options=options)


# By a class's package and name. The first that fits one of an object's classes is used.
_STARTERS: dict[str, Callable[[Any], Any]] = {
    r"agents\..*\.Agent": _openai_agents,
    r"pydantic_ai\..*\.Agent": _pydantic_ai,
    r"langgraph\..*\.(Pregel|StateGraph)": _graph,
    r"langchain\w*\..*\.(Chain|Runnable(Sequence|Binding|WithMessageHistory))": _runnable,
    r"google\.adk\..*\.(BaseAgent|Workflow|App)": _adk,
    r"crewai\..*\.Crew": _crew,
    r"crewai\..*\.Flow": lambda flow: flow.kickoff(),
    r"crewai\..*\.Agent": lambda agent: agent.kickoff("hi"),
    r"claude_agent_sdk\..*\.ClaudeAgentOptions": _claude,
    r"strands\..*\.(Agent|Swarm|Graph)": lambda agent: agent("hi"),
    r"autogen_agentchat\..*\.(BaseChatAgent|BaseGroupChat)": lambda agent: agent.run(task="hi"),
    r"autogen\..*\.ConversableAgent": lambda agent: agent.generate_reply(_messages()),
    r"llama_index\..*\.(AgentRunner|BaseChatEngine)": lambda agent: agent.chat("hi"),
    r"llama_index\..*\.BaseQueryEngine": lambda engine: engine.query("hi"),
    r"(llama_index|agent_framework)\..*Agent(Workflow)?": _awaited_run,
    r"(agno|phi)\..*(Agent|Team)": lambda agent: agent.arun("hi"),
    r"semantic_kernel\..*\.Agent": lambda agent: agent.get_response(messages="hi"),
    r"smolagents\..*Agent": lambda agent: agent.run("hi"),
}


def starter_of(value: object) -> Callable[[Any], Any] | None:
    """The function that starts a conversation with `value`. None if it is no agent."""
    # The project may well have a package of its own that is called `agents`.
    kinds = [kind for kind in type(value).__mro__ if not values.is_projects_own(kind)]
    classes = [f"{kind.__module__}.{kind.__name__}" for kind in kinds]
    for pattern, start in _STARTERS.items():
        if any(re.fullmatch(pattern, name) for name in classes):
            return start
    return None
