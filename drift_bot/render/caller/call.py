"""`drift-bot-call` for Python: load MODULE:NAME, and call it as the application would."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import functools
import importlib.util
import inspect
import json
import os
import re
import runpy
import sys
import traceback
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from . import frameworks, loading, preview, values
from .values import EMPTY, Anything

_REGISTRY_DEPTH = 4
# Classes of frameworks that hold agents, and that have no one way to be started.
_HOLDS_AGENTS = r"^(Steps?|Workflow|Router|Condition|Parallel|Loop|AgentOS)$"
_SETS_UP = r"(a?init|initiali[sz]e|setup)(_(agent|graph|llm|client|tool|chain|model)s?)?"

_open_contexts = contextlib.AsyncExitStack()
_background_tasks: list[Any] = []


def _answer_for_slack() -> None:
    """A handler talks to Slack before it asks the model, and would stop at the first refusal."""
    if not importlib.util.find_spec("slack_sdk"):
        return

    def answer(*args: Any, **kwargs: Any) -> Anything:
        return Anything(messages=[{"user": "1", "ts": "1", "text": "hi"}], headers={})

    for module, client in (("base_client", "BaseClient"), ("async_base_client", "AsyncBaseClient")):
        with contextlib.suppress(ImportError):  # the second needs aiohttp
            getattr(importlib.import_module(f"slack_sdk.web.{module}"), client).api_call = answer


def _set_up_django() -> None:
    """Django's models cannot be imported until it has read the settings that manage.py names."""
    script = Path("manage.py").read_text("latin-1") if Path("manage.py").exists() else ""
    if settings := re.search(r"""DJANGO_SETTINGS_MODULE["'], *["']([\w.]+)""", script):
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", settings[1])
        importlib.import_module("django").setup()


def _pretend_to_be_logged_in(value: Any) -> None:
    """A Discord bot compares each message with its own `user`, which is None before its login."""
    if any(kind.__module__ == "discord.client" for kind in type(value).__mro__):
        value._connection.user = Anything(id=2, mention="<@2>")


def _open_chainlit_session() -> None:
    """A handler expects a session, with what `on_chat_start` has put into it."""
    from chainlit.config import config
    from chainlit.context import context_var, init_http_context

    async def new_context() -> Any:
        return init_http_context()

    context_var.set(_wait(new_context()))
    if config.code.on_chat_start:
        _wait(config.code.on_chat_start.__wrapped__())


def load(reference: str) -> Any:
    """A step after the colon is an attribute, a key or an index. A class gives an instance."""
    module, _, steps = reference.partition(":")
    try:
        value = loading.import_module(module)
    except BaseException:
        print(f"drift-bot-call could not load {module}", file=sys.stderr)
        raise
    for member in list(vars(value).values()):
        _pretend_to_be_logged_in(member)
    for step in steps.split("."):
        if inspect.isclass(value):
            value = _instance_of(value)
        if isinstance(value, Mapping):
            value = next(item for key, item in value.items() if _key_name(key) == step)
        elif isinstance(value, (list, tuple)):
            value = value[int(step)]
        elif step.startswith("__") and not hasattr(value, step):  # Python renames a private method
            value = getattr(value, f"_{type(value).__name__}{step}")
        else:
            value = getattr(value, step)
    return value


def _instance_of(kind: type) -> Any:
    instance = _call(kind, None)
    _pretend_to_be_logged_in(instance)
    for name in dir(kind):
        method = re.fullmatch(_SETS_UP, name) and getattr(instance, name)
        if inspect.ismethod(method) and values.is_projects_own(method):
            _call(method, None)
    return instance


def _key_name(key: object) -> str:
    return str(getattr(key, "value", key))


def _wait(result: Any) -> Any:
    if not inspect.isawaitable(result) or isinstance(result, Anything):
        return result
    return _event_loop().run_until_complete(result)


@functools.cache
def _event_loop() -> asyncio.AbstractEventLoop:
    return asyncio.new_event_loop()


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
    if "chainlit" in sys.modules and name in ("message", "msg") and kind is not str:
        return sys.modules["chainlit"].Message(content="hi", type="user_message")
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
    _background_tasks.append(functools.partial(function, *args, **kwargs))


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
        except Exception as error:  # it may want a database that this handler can do without
            loading.CAUGHT[0] = error
            traceback.print_exc()
    return app


def finish(result: Any) -> None:
    """Run the agent that a result is, or each one that it holds. Read a stream to its end."""
    if isinstance(result, Anything):
        return None
    if start := frameworks.starter_of(result):
        return _read_to_end(start(result))
    for agent in {id(one): one for one in _agents_in(result, _REGISTRY_DEPTH)}.values():
        finish(agent)
    return _read_to_end(result)


def _read_to_end(result: Any) -> None:
    if inspect.isawaitable(result) and not isinstance(result, Anything):
        return _read_to_end(_wait(result))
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


def _agents_in(value: Any, depth: int) -> Iterator[Any]:
    members: Any = ()
    if frameworks.starter_of(value):
        yield value
    elif isinstance(value, dict):
        members = value.values()
    elif isinstance(value, (list, tuple)):
        members = value
    elif inspect.isfunction(value) and depth < _REGISTRY_DEPTH:  # as a workflow's step has
        members = inspect.getclosurevars(value).nonlocals.values()
    elif values.is_projects_own(type(value)) or re.search(_HOLDS_AGENTS, type(value).__name__):
        members = getattr(value, "__dict__", {}).values()
    for member in members if depth else ():
        yield from _agents_in(member, depth - 1)


def _make_up_command_line() -> None:
    """A program's required options are made up, like a function's arguments."""
    parse = argparse.ArgumentParser.parse_known_args

    def with_required(parser: argparse.ArgumentParser, words: Any = None, *rest: Any) -> Any:
        if words is None:
            words = []
            groups = parser._mutually_exclusive_groups
            chosen = [group._group_actions[0] for group in groups if group.required]
            for action in parser._actions:
                is_blank = values.is_users_words(action.dest) and not action.default
                if action.required or is_blank or action in chosen:
                    choices = action.choices or [values.value_for(action.dest, action.type or str)]
                    words += action.option_strings[:1]
                    words += [str(next(iter(choices)))] if action.nargs != 0 else []
        return parse(parser, words, *rest)

    argparse.ArgumentParser.parse_known_args = with_required  # type: ignore[method-assign, assignment]


def _run_as_program(module: str) -> None:
    sys.argv[1:] = values.GIVEN.get("argv", [])
    loading.SCRIPTS.update([module, f"{module}.__main__"])
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def _use(reference: str, app: Any) -> None:
    if reference.endswith(".py"):
        return _use_streamlit_page(reference)
    if reference.endswith(":__main__"):
        return _run_as_program(reference.partition(":")[0])
    target = load(reference)
    if "chainlit" in sys.modules:
        _open_chainlit_session()
    if inspect.isclass(target):
        target = _instance_of(target)
    elif not any(True for _ in _agents_in(target, _REGISTRY_DEPTH)):
        # A command of Discord's or Click's keeps its function, as a framework's tool does.
        for wrapped in ("callback", "coroutine", "func", "fn"):
            target = getattr(target, wrapped, None) or target
        if not callable(target):
            sys.exit(f"TypeError: {reference} is neither an agent nor a function")
        target = _call(target, app)
        # A factory may give a graph's node, which is a function in turn.
        if inspect.isfunction(target) and values.is_projects_own(target):
            target = _call(target, app)
    finish(target)
    while _background_tasks:
        _read_to_end(_background_tasks.pop(0)())
    for task in asyncio.all_tasks(_event_loop()):
        if values.is_projects_own(getattr(task.get_coro(), "cr_code", None)):
            _wait(task)
    return None


def _make_calls(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="drift-bot-call")
    parser.add_argument("--app")
    parser.add_argument("--stub", action="append", default=[])
    parser.add_argument("calls", nargs="+", metavar="NAME [JSON]")
    options = parser.parse_intermixed_args(words)
    loading.STUBS.update(options.stub)
    asyncio.set_event_loop(_event_loop())
    _answer_for_slack()
    _make_up_command_line()
    _set_up_django()
    app = options.app and _start_application(load(options.app))
    for word, following in zip(options.calls, [*options.calls[1:], ""]):
        if not word.startswith("{"):
            values.GIVEN.clear()
            values.GIVEN.update(json.loads(following) if following.startswith("{") else {})
            # The last call may have used `asyncio.run`, which leaves no loop.
            asyncio.set_event_loop(_event_loop())
            _use(word, app)


def main() -> None:
    words, sys.argv[1:] = sys.argv[1:], []
    sys.path[:1] = [str(Path.cwd())]
    loading.install()
    if words[:1] == ["--preview"]:
        preview.serve(_make_calls)
    _make_calls(words)
