"""For each framework, the one-line program that makes an agent object send its requests."""

import ast
import re

from drift_bot.init.candidate import PROMPT_FIELD
from drift_bot.init.python import values
from drift_bot.init.python.code import (
    Code,
    Function,
    Module,
    Symbol,
    calls,
    dotted_name,
    keyword,
    last_name,
    literal_text,
    required_arguments,
    walk,
)

# By the package that an `Agent` class comes from.
_AGENT_CALLS = {
    "pydantic_ai": "{agent}.run_sync('hi'{context})",
    "agents": "from agents import Runner; Runner.run_sync({agent}, 'hi'{context})",
    "strands": "{agent}('hi')",
    "smolagents": "{agent}.run('hi')",
    "agno": "{agent}.run('hi')",
}
_OTHER_CALLS = {
    "AgentExecutor": "{agent}.invoke(dict(input='hi'))",
    "bind_tools": "{agent}.invoke('hi')",
}
_ADK_CALL = (
    "from google.adk.runners import InMemoryRunner; "
    "from google.genai.types import UserContent; "
    "runner = InMemoryRunner({agent}); "
    "session = asyncio.run(runner.session_service.create_session("
    "app_name=runner.app_name, user_id='1'{state})); "
    "list(runner.run(user_id='1', session_id=session.id, new_message=UserContent('hi')))"
)
_ANSWER = re.compile(r"a?(invoke|stream|run)|output|final_")
_MOST_FACTORIES = 3
_STATE_PLACEHOLDER = re.compile(r"(?<!\{)\{((?:user:|app:)?[a-z_]\w*)\}")
_GRAPH_MAKERS = re.compile(r"StateGraph|create_((react_|deep_)?agent|supervisor|swarm)")


def framework_of(module: Module, call: ast.Call) -> str | None:
    """The key of the framework whose agent this call builds."""
    steps = dotted_name(call)
    origin = module.imports.get(steps[0], "") if steps else ""
    name = last_name(call)
    if name in _OTHER_CALLS:
        return name
    if origin.startswith(("lang", "deepagents")) and _GRAPH_MAKERS.fullmatch(name):
        return "graph"
    packages = (*_AGENT_CALLS, "google.adk") if name.endswith("Agent") else ()
    return next((package for package in packages if origin.startswith(f"{package}.")), None)


def _framework(code: Code, symbol: Symbol, depth: int = 0) -> str | None:
    """Of the agent that a variable holds, or that a function returns."""
    for value in _possible_values(symbol):
        for call in calls(value):
            if framework := framework_of(symbol.module, call):
                return framework
        maker = code.resolve(symbol.module, value)
        if maker and depth < _MOST_FACTORIES and (framework := _framework(code, maker, depth + 1)):
            return framework
    return None


def _possible_values(symbol: Symbol) -> list[ast.expr]:
    """The names and calls that a variable is given, or that a function returns."""
    if not isinstance(symbol.node, Function):
        return [
            part for _, part in symbol.parts if isinstance(part, ast.expr) and dotted_name(part)
        ]
    nodes = walk(symbol.node)
    returned = [node.value for node in nodes if isinstance(node, ast.Return) and node.value]
    names = {name for value in returned for name in dotted_name(value)[:1]}
    assignments = (node for node in nodes if isinstance(node, ast.Assign))
    returned += [node.value for node in assignments if ast.unparse(node.targets[0]) in names]
    if any(_ANSWER.match(last_name(value)) for value in returned):
        return []  # it runs the agent, and returns the answer
    return list(filter(dotted_name, returned))


def is_graph(code: Code, symbol: Symbol) -> bool:
    return last_name(symbol.node) == "compile" and _framework(code, symbol) == "graph"


def is_adk_root(code: Code, symbol: Symbol) -> bool:
    """ADK's own commands look for this name: https://google.github.io/adk-docs/get-started/"""
    if symbol.name != "root_agent" or not symbol.module.is_importable:
        return False
    return any(module.uses("google.adk") for module in code.loaded_by(symbol.module))


def script_for(code: Code, symbol: Symbol) -> str | None:
    node = symbol.node
    if isinstance(node, Function) and (required_arguments(node) or node.decorator_list):
        return None
    framework = _framework(code, symbol)
    if framework is None:
        return None
    if framework == "graph":
        return graph_script(code, symbol)
    if framework == "google.adk":
        return adk_script(code, symbol)
    imports, context = _context(code, symbol, framework)
    call = (_AGENT_CALLS | _OTHER_CALLS)[framework].format(agent=_value(symbol), context=context)
    return _script(symbol, imports + call)


def _context(code: Code, agent: Symbol, framework: str) -> tuple[str, str]:
    """The import and the argument for the class in `Agent[Context]` or `deps_type=Context`."""
    for call in calls(agent.node):
        named = keyword(call, "deps_type")
        if isinstance(call.func, ast.Subscript):
            named = call.func.slice
        model = named and code.resolve(agent.module, named)
        if model and isinstance(model.node, ast.ClassDef) and model.module.is_importable:
            fields = [f"{name}={value!r}" for name, value in values.fields(code, model).items()]
            argument = "deps" if framework == "pydantic_ai" else "context"
            imports = f"from {model.module.name} import {model.name}; "
            return imports, f", {argument}={model.name}({', '.join(fields)})"
    return "", ""


def adk_script(code: Code, agent: Symbol) -> str:
    """An `App` brings its plug-ins and cache settings. Instructions may name state values."""
    parts = (part for symbol in code.reach(agent) for _, part in symbol.parts)
    texts = (literal_text(node) or "" for part in parts for node in ast.walk(part))
    state = dict.fromkeys(_STATE_PLACEHOLDER.findall(" ".join(texts)), "hi")
    given = f", state={state}" if state else ""
    app = agent.module.symbols.get("app")
    if app and last_name(app.node) == "App" and agent in code.reach(app):
        return _script(app, _ADK_CALL.format(agent="app=app", state=given))
    return _script(agent, _ADK_CALL.format(agent=_value(agent), state=given))


def graph_script(code: Code, graph: Symbol) -> str:
    """A graph is given its input, and its context both in the new way and as `configurable`."""
    state: dict[str, object] = {}
    context: dict[str, object] | None = None
    declared = None
    if builder := _builder(code, graph):
        module, call = builder
        in_order = call.args if last_name(call) == "StateGraph" else []
        schema = keyword(call, "input_schema", "input", "state_schema") or next(
            iter(in_order), None
        )
        if schema and (model := code.resolve(module, schema)):
            state = _first_state(values.fields(code, model))
        declared = keyword(call, "context_schema") or next(iter(in_order[1:]), None)
        if schema := declared or keyword(call, "config_schema"):
            model = code.resolve(module, schema)
            context = values.fields(code, model) if model else {}
    config = {"configurable": {**(context or {}), "thread_id": "1"}}
    arguments = f"{state or {'messages': [values.USER_TURN]}}, {config}"
    if declared:
        arguments += f", context={context}"
    value = _value(graph, config)
    decorators = map(last_name, getattr(graph.node, "decorator_list", ()))
    if kind := next((name for name in decorators if name.endswith("contextmanager")), None):
        # It must stay open, on the one event loop, while the graph runs.
        entered = "run(made.__aenter__())" if kind.startswith("async") else "made.__enter__()"
        return _script(
            graph,
            f"run = asyncio.new_event_loop().run_until_complete; made = {_call(graph, config)}; "
            f"run({entered}.ainvoke({arguments}))",
        )
    if _is_uncompiled(graph):
        value += ".compile()"
    return _script(graph, f"asyncio.run({value}.ainvoke({arguments}))")


def _is_uncompiled(graph: Symbol) -> bool:
    names = {last_name(value) for value in _possible_values(graph)}
    return "compile" not in names and bool(
        names & {"StateGraph", "create_supervisor", "create_swarm"}
    )


def _first_state(state: dict[str, object]) -> dict[str, object]:
    """Beside the user's words it starts empty, or the graph may take its work for done."""
    if not any(map(PROMPT_FIELD.fullmatch, state)):
        return state
    return {
        name: type(value)() if value in ("hi", 1) and not PROMPT_FIELD.fullmatch(name) else value
        for name, value in state.items()
    }


def _builder(code: Code, graph: Symbol) -> tuple[Module, ast.Call] | None:
    for symbol in code.reach(graph):
        for module, part in symbol.parts:
            for call in calls(part):
                if framework_of(module, call) == "graph":
                    return module, call
    return None


def _value(symbol: Symbol, config: object = None) -> str:
    """The expression for a variable, or for what a factory returns."""
    if not isinstance(symbol.node, Function):
        return symbol.name
    call = _call(symbol, config)
    return f"asyncio.run({call})" if isinstance(symbol.node, ast.AsyncFunctionDef) else call


def _call(factory: Symbol, config: object) -> str:
    takes_config = isinstance(factory.node, Function) and required_arguments(factory.node)
    return f"{factory.name}({config if takes_config else ''})"


def _script(symbol: Symbol, statements: str) -> str:
    script = f"from {symbol.module.name} import {symbol.name}; {statements}"
    return f"import asyncio; {script}" if "asyncio." in statements else script
