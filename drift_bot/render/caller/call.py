"""`drift-bot-call` for Python: load MODULE:NAME, and call it as the application would."""

from __future__ import annotations

import argparse
import ast
import asyncio
import contextlib
import importlib.util
import inspect
import json
import os
import re
import sys
import traceback
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from . import frameworks, values
from .values import EMPTY, Anything

_STARTS_THE_PROGRAM = re.compile(r"main|input|(run|start)(_\w+)?|launch|serve\w*|\w*polling")
_REGISTRY_DEPTH = 3

_loop = asyncio.new_event_loop()
_open_contexts = contextlib.AsyncExitStack()


def load_module(name: str) -> Any:
    """Import a module, without the statements that would start the whole program."""
    spec = importlib.util.find_spec(name)
    if name in sys.modules or not (spec and spec.origin and spec.origin.endswith(".py")):
        return importlib.import_module(name)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    flags = 0
    try:
        for statement in ast.parse(Path(spec.origin).read_bytes(), spec.origin).body:
            if not _starts_the_program(statement):
                alone = ast.Module([statement], [])
                code = compile(alone, spec.origin, "exec", flags, dont_inherit=True)
                flags |= code.co_flags & annotations.compiler_flag
                exec(code, vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    package, _, last = name.rpartition(".")
    if package:
        vars(sys.modules[package]).setdefault(last, module)
    _pretend_to_be_logged_in(module)
    return module


def _starts_the_program(statement: ast.stmt) -> bool:
    if not isinstance(statement, (ast.Expr, ast.While, ast.Try)):
        return False
    for node in ast.walk(statement):
        if isinstance(node, ast.Call):
            name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
            if _STARTS_THE_PROGRAM.fullmatch(name):
                return True
    return False


def _answer_for_slack() -> None:
    """A handler talks to Slack before it asks the model, and would stop at the first refusal."""
    if not importlib.util.find_spec("slack_sdk"):
        return

    def answer(*args: Any, **kwargs: Any) -> Anything:
        return Anything(messages=[{"user": "1", "ts": "1", "text": "hi"}], headers={})

    for module, client in (("base_client", "BaseClient"), ("async_base_client", "AsyncBaseClient")):
        with contextlib.suppress(ImportError):  # the second needs aiohttp
            getattr(importlib.import_module(f"slack_sdk.web.{module}"), client).api_call = answer


def _pretend_to_be_logged_in(module: Any) -> None:
    """A Discord bot compares each message with its own `user`, which is None before its login."""
    for value in vars(module).values():
        if any(kind.__module__ == "discord.client" for kind in type(value).__mro__):
            value._connection.user = Anything(id=2, mention="<@2>")


def load(reference: str) -> Any:
    """A step after the colon is an attribute, a key or an index. A class gives an instance."""
    module, _, steps = reference.partition(":")
    try:
        value = load_module(module)
    except BaseException:
        print(f"drift-bot-call could not load {module}", file=sys.stderr)
        raise
    for step in steps.split("."):
        if inspect.isclass(value):
            value = _call(value, None)
        if isinstance(value, Mapping):
            value = next(item for key, item in value.items() if _key_name(key) == step)
        elif isinstance(value, (list, tuple)):
            value = value[int(step)]
        else:
            value = getattr(value, step)
    return value


def _key_name(key: object) -> str:
    return str(getattr(key, "value", key))


def _wait(result: Any) -> Any:
    return _loop.run_until_complete(result) if inspect.isawaitable(result) else result


def _call(function: Any, app: Any) -> Any:
    def supply(parameter: inspect.Parameter) -> Any:
        # A chat platform's message is an object, where most other functions take its text.
        is_message = parameter.annotation is EMPTY and parameter.name in ("message", "msg")
        names = getattr(getattr(function, "__code__", None), "co_names", ())
        if is_message and {"author", "channel", "chat"}.intersection(names):
            return Anything()
        return _supplied_by_framework(parameter, app)

    positional, named = values.arguments_for(function, supply=supply)
    return _wait(function(*positional, **named))


def _supplied_by_framework(parameter: inspect.Parameter, app: Any) -> Any:
    """What FastAPI or LangGraph would pass. EMPTY for an ordinary parameter."""
    name, kind, default = parameter.name, parameter.annotation, parameter.default
    for marker in (default, *typing.get_args(kind)):
        if getattr(marker, "dependency", None):
            try:
                return _dependency(marker.dependency, app)
            except Exception:  # most often a login, for which a made-up user will do
                return values.value_for(name, kind)
    if hasattr(default, "is_required"):  # Query(...), Header(...) and the like
        return values.value_for(name, kind) if default.is_required() else default.default
    if getattr(kind, "__module__", "") == "starlette.requests":
        body = values.Record(values.GIVEN)
        return Anything(app=app or Anything(), json=lambda: asyncio.sleep(0, body))
    if getattr(kind, "__name__", "") == "BackgroundTasks":
        return Anything(add_task=_run_soon)
    if name == "state" and kind is EMPTY and "langgraph" in sys.modules:
        return values.Record(messages=[values.langchain_message()])
    if "RunnableConfig" in str(kind) or (name == "config" and kind is default is EMPTY):
        return frameworks.GRAPH_CONFIG
    return EMPTY


def _dependency(provider: Any, app: Any) -> Any:
    value = _call(provider, app)
    if inspect.isgenerator(value) or inspect.isasyncgen(value):
        _open_contexts.callback(id, value)  # once collected, it would close what it yielded
        return next(value) if inspect.isgenerator(value) else _wait(value.__anext__())
    return value


def _run_soon(function: Any, *args: Any, **kwargs: Any) -> None:
    _later.append(lambda: function(*args, **kwargs))


_later: list[Any] = []


def _start_application(app: Any) -> Any:
    """Do what a web server does before a handler runs."""
    if inspect.isfunction(app):
        app = _call(app, None)
    if hasattr(app, "test_request_context"):
        context = app.test_request_context(method="POST", json={})
        context.request.get_json = lambda *args, **kwargs: values.Record(values.GIVEN)
        context.push()
    elif hasattr(app, "router"):
        try:
            _wait(_open_contexts.enter_async_context(app.router.lifespan_context(app)))
        except Exception:  # it may want a database that this handler can do without
            traceback.print_exc()
    return app


def finish(result: Any) -> None:
    """Follow a result to its end: run an agent, await a promise, read a stream."""
    if start := frameworks.starter_of(result):
        return finish(start(result))
    if inspect.isawaitable(result) and not isinstance(result, Anything):
        return finish(_wait(result))
    if isinstance(result, contextlib._AsyncGeneratorContextManager):
        return finish(_open_contexts.enter_async_context(result))
    if isinstance(result, contextlib._GeneratorContextManager):
        return finish(_open_contexts.enter_context(result))
    stream = getattr(result, "body_iterator", result)
    if hasattr(stream, "stream_events") and callable(stream.stream_events):
        stream = stream.stream_events()
    if hasattr(stream, "__aiter__"):
        _wait(_read(stream))
    elif isinstance(stream, Iterator):
        list(stream)
    elif hasattr(result, "iter_encoded"):
        list(result.iter_encoded())
    status = getattr(result, "status_code", None)
    if isinstance(status, int) and status >= 400:
        sys.exit(f"HTTPError: status {status} {getattr(result, 'body', '')!r}")
    return None


async def _read(stream: Any) -> None:
    async for _ in stream:
        pass


def _use_streamlit_page(file: str) -> None:
    """Fill in each field, and press each button: https://docs.streamlit.io/develop/api-reference/app-testing"""
    from streamlit.testing.v1 import AppTest

    sys.path.insert(0, str(Path(file).parent.resolve()))
    page = AppTest.from_file(str(Path(file).resolve()), default_timeout=3600)
    for module in Path(file).parent.rglob("*.py"):
        for name in re.findall(r"""secrets(?:\[|\.get\()["'](\w+)""", module.read_text("latin-1")):
            page.secrets[name] = os.environ.get(name, "dummy")
    page.run()
    for _ in range(2):  # the first round may only unlock the page, with a key
        for field in (*page.text_input, *page.text_area):
            field.set_value(values.GIVEN.get(field.label, field.value or "hi"))
        page.run()
    if page.chat_input:
        page.chat_input[0].set_value("hi").run()
    else:
        for label in [button.label for button in page.main.button or page.button]:
            for button in page.button:
                if button.label == label and not button.disabled:
                    button.click().run()
                    break
    for error in page.error:
        print(f"Error: {error.value}", file=sys.stderr)
    for crash in page.exception:
        sys.exit(f"Error: {crash.message}")


def _agents_in(value: Any, reference: str, depth: int) -> Iterator[tuple[str, Any]]:
    members: Any = ()
    if frameworks.starter_of(value):
        yield reference, value
    elif isinstance(value, dict):
        members = value.items()
    elif isinstance(value, (list, tuple)):
        members = enumerate(value)
    elif values.is_projects_own(type(value)):
        members = getattr(value, "__dict__", {}).items()
    for key, member in members if depth else ():
        if re.fullmatch(r"[\w -]+", _key_name(key)):
            yield from _agents_in(member, f"{reference}.{_key_name(key)}", depth - 1)


def _list_agents(references: list[str]) -> None:
    """One line of JSON for each agent that these variables hold. `identity` tells one object."""
    for reference in references:
        try:
            found = list(_agents_in(load(reference), reference, _REGISTRY_DEPTH))
        except (Exception, SystemExit):
            traceback.print_exc()
            continue
        print(json.dumps({"loaded": reference}), flush=True)
        for place, agent in found:
            prompts = list(frameworks.prompts_of(agent))
            line = {"reference": place, "identity": id(agent), "prompts": prompts}
            print(json.dumps(line), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="drift-bot-call")
    parser.add_argument("--list", nargs="+")
    parser.add_argument("--app")
    parser.add_argument("reference", nargs="?", default="")
    parser.add_argument("values", nargs="?", type=json.loads, default={})
    options = parser.parse_args()
    del sys.argv[1:]
    sys.path[:1] = [str(Path.cwd())]
    asyncio.set_event_loop(_loop)
    values.GIVEN.update(options.values)
    _answer_for_slack()
    if options.list:
        return _list_agents(options.list)
    if options.reference.endswith(".py"):
        return _use_streamlit_page(options.reference)
    app = options.app and _start_application(load(options.app))
    target = load(options.reference)
    if not frameworks.starter_of(target):
        # A command of Discord's or Click's keeps its function, as a framework's tool does.
        for wrapped in ("callback", "coroutine", "func", "fn"):
            target = getattr(target, wrapped, None) or target
        if not callable(target):
            sys.exit(f"TypeError: {options.reference} is neither an agent nor a function")
        target = _call(target, app)
    finish(target)
    for task in _later:
        finish(task())
    for task in asyncio.all_tasks(_loop):
        if values.is_projects_own(getattr(task.get_coro(), "cr_code", None)):
            _wait(task)
    return None
