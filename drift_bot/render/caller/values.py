"""Made-up values for a function's arguments, from their live types and their names."""

from __future__ import annotations

import ast
import collections.abc
import contextlib
import copy
import dataclasses
import datetime
import enum
import functools
import importlib
import inspect
import json
import logging
import re
import sys
import types
import typing
import uuid
from pathlib import Path
from typing import Any

GIVEN: dict[str, Any] = {}
"""The user's own values, by name. They come before any that we would make up."""

_BY_NAME = json.loads(Path(__file__).with_name("values.json").read_text())
_BY_TYPE: dict[Any, Any] = {
    int: 1,
    float: 1.0,
    bool: False,
    bytes: b"hi",
    uuid.UUID: uuid.UUID(int=1),
    datetime.datetime: datetime.datetime(2000, 1, 1),
    datetime.date: datetime.date(2000, 1, 1),
    logging.Logger: logging.getLogger("app"),
}
_USERS_WORDS = re.compile(
    r"(.*_)?(text|content|prompt|question|query|input|messages?|task|topic)(?<!system_prompt)"
)
_UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))
_LISTS = (list, tuple, set, collections.abc.Sequence, collections.abc.Iterable)
# A model's client must be real, or no request is sent.
_MODEL_CLIENTS = ("openai", "anthropic", "groq")
_MODEL_TYPE = r"LLM|Base(Chat|Language)Model|Chat(?!Mess|Prompt|Request|Completion)[A-Z]\w+"
_MODEL_CLASS = r"llama_index\.llms\.|langchain_(?!core)\w+\.(Azure)?Chat"
_MOST_DEPTH = 5
_PROJECT = Path.cwd()
EMPTY = inspect.Parameter.empty


class Anything(str):
    """Stands for an object that we cannot make, such as a Slack client or a database.

    It is also the text "hi", so that it can be joined, searched and sent as JSON.
    """

    def __new__(cls, *text: object, **attributes: Any) -> Anything:
        made = super().__new__(cls, "hi")
        made.__dict__.update(attributes)
        return made

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = by_name(name, Anything())
        if value == "hi":
            value = Anything()  # a name such as `query` may be a text or a method
        elif isinstance(value, list):
            value = _ListOrMethod(value)
        return self.__dict__.setdefault(name, value)

    def __getitem__(self, key: object) -> Any:
        return by_name(str(key), Anything())

    def __setitem__(self, key: object, value: object) -> None:
        pass

    def __lt__(self, other: object) -> bool:
        return False

    __gt__ = __le__ = __ge__ = __lt__

    def __or__(self, other: object) -> Any:
        return Any  # as in the annotation `Client | None`

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return (Anything,)

    def get(self, key: object = "", *default: object, **options: object) -> Any:
        return self[key]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_decorating = len(args) == 1 and inspect.isfunction(args[0])
        return args[0] if is_decorating else Anything()

    def __await__(self) -> Any:
        return self.__aenter__().__await__()

    def __enter__(self) -> Anything:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    async def __aenter__(self) -> Anything:
        return self

    async def __aexit__(self, *error: object) -> None:
        pass

    def __iter__(self) -> Any:
        return iter(())

    async def __aiter__(self) -> Any:
        for item in self:
            yield item

    def __contains__(self, item: object) -> bool:
        return True  # as in `bot.user in message.mentions`

    def __repr__(self) -> str:
        return "hi"

    # These are methods of a text, and more often fields of an object.
    title = index = count = property(lambda self: Anything())


class _ListOrMethod(list):  # type: ignore[type-arg]
    """A name such as `history` may be either."""

    def __call__(self, *args: Any, **kwargs: Any) -> Anything:
        return Anything()


class Record(dict):  # type: ignore[type-arg]
    """An event or a request's body, which has a value for any key that is asked for."""

    kinds: typing.Mapping[str, Any] = {}
    """The type of each key, where a TypedDict declares it."""

    def __missing__(self, key: str) -> Any:
        if key in self.kinds:
            return value_for(key, self.kinds[key])
        value = by_name(key, "hi")
        return Anything() if value == "hi" else value

    def get(self, key: str, default: Any = None) -> Any:
        if key in self.keys() or (default and key not in GIVEN):
            return super().get(key, default)
        # In Slack's events these are ids. On an object, they are objects.
        return by_name(key, "1" if key in ("channel", "team", "user") else default)

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or is_users_words(str(key))

    def __bool__(self) -> bool:
        return True


def by_name(name: str, otherwise: Any) -> Any:
    if name in GIVEN:
        return GIVEN[name]
    for pattern, value in _BY_NAME:
        if re.fullmatch(pattern, name.lower()):
            return copy.deepcopy(value)
    return otherwise


def is_users_words(name: str) -> bool:
    return name in GIVEN or bool(_USERS_WORDS.fullmatch(name))


def is_projects_own(value: Any) -> bool:
    """Whether a class or a piece of code comes from the project, and not from a package."""
    try:
        return is_own_file(inspect.getfile(value))
    except (TypeError, OSError):
        return False


@functools.cache
def is_own_file(file: str) -> bool:
    return "-packages" not in file and _PROJECT in Path(file).resolve().parents


def _projects_globals() -> dict[str, Any]:
    found: dict[str, Any] = {}
    for module in list(sys.modules.values()):
        if is_own_file(getattr(module, "__dict__", {}).get("__file__") or "/"):
            found.update(vars(module))
    return found


def _projects_model() -> Any:
    """The first model that the project's source makes, with its literal settings."""
    for file in sorted(_PROJECT.rglob("*.py")):
        with contextlib.suppress(Exception):  # the next one may do
            nodes = list(ast.walk(ast.parse(file.read_bytes()))) if is_own_file(str(file)) else []
            modules: dict[str, str] = {}
            for node in nodes:
                if isinstance(node, ast.ImportFrom):
                    modules.update((alias.name, node.module or "") for alias in node.names)
            for call in (node for node in nodes if isinstance(node, ast.Call)):
                name = getattr(call.func, "id", "")
                if re.match(_MODEL_CLASS, f"{modules.get(name)}.{name}"):
                    settings: dict[Any, Any] = {"model": by_name("model", "")}
                    for keyword in call.keywords:
                        if isinstance(keyword.value, ast.Constant):
                            settings[keyword.arg] = keyword.value.value
                    return getattr(importlib.import_module(modules[name]), name)(**settings)
    return None


def _existing(name: str, kind: Any) -> Any:
    """What the application has at hand, such as its settings or its model. EMPTY if nothing."""
    own = _projects_globals()
    is_model = re.fullmatch(_MODEL_TYPE, getattr(kind, "__name__", "")) or name == "llm"
    if is_model and not is_projects_own(kind) and (model := _projects_model()) is not None:
        return own.get(name) or model
    if not inspect.isclass(kind) or kind in (EMPTY, Any, object):
        value = own.get(name, EMPTY)
        return (
            EMPTY if value is None or inspect.isroutine(value) or inspect.ismodule(value) else value
        )
    for value in own.values():
        if kind in type(value).__mro__:
            return value
    for value in own.values():
        if inspect.isfunction(value) and annotations_of(value).get("return") is kind:
            with contextlib.suppress(Exception):  # it may need arguments
                if kind in type(made := value()).__mro__:
                    return made
    return EMPTY


def annotations_of(owner: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner, include_extras=True)
    except Exception:  # a name that is imported only for type checkers
        return dict(getattr(owner, "__annotations__", {}))


def value_for(name: str, kind: Any = EMPTY, depth: int = 0) -> Any:
    if name in GIVEN and not isinstance(GIVEN[name], (dict, list)):
        return GIVEN[name]
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        return "user" if "user" in arguments else arguments[0]
    if "add_messages" in repr(kind):  # LangGraph hands a node its own kind of message
        return [langchain_message()]
    if origin in (typing.Annotated, *_UNIONS) or str(origin).endswith("Required"):
        return value_for(name, str if str in arguments else arguments[0], depth)
    kind = origin or kind
    if kind in _LISTS:
        if not is_users_words(name):
            return []
        return GIVEN.get(name) or [_list_item(arguments[0] if arguments else EMPTY, depth)]
    if kind in (dict, collections.abc.Mapping):
        return Record(GIVEN.get(name, {}))
    if kind is str:
        text = by_name(name, "hi")
        return text if isinstance(text, str) else "hi"
    if kind in _BY_TYPE:
        return _BY_TYPE[kind]
    if not is_users_words(name) and (existing := _existing(name, kind)) is not EMPTY:
        return existing
    if kind in (EMPTY, Any, object) or not inspect.isclass(kind) or depth > _MOST_DEPTH:
        return logging.getLogger("app") if name == "logger" else by_name(name, Anything())
    return _instance(kind, depth + 1)


def langchain_message() -> Any:
    from langchain_core.messages import HumanMessage

    return HumanMessage("hi")


def _list_item(kind: Any, depth: int) -> Any:
    """One message. A framework's own types all take a plain turn, or have one for the user."""
    if "langchain_core" in repr(kind):
        return langchain_message()
    while typing.get_origin(kind) in (typing.Annotated, *_UNIONS):
        choices = typing.get_args(kind)
        kind = next((one for one in choices if "user" in str(one).lower()), choices[0])
    if kind is str or is_projects_own(kind) or hasattr(kind, "model_fields"):
        return value_for("message", kind, depth)
    return {"role": "user", "content": "hi"}


def _instance(kind: Any, depth: int) -> Any:
    if issubclass(kind, enum.Enum):
        return next((one for one in kind if one.value == "user"), next(iter(kind)))
    if hasattr(kind, "__total__"):  # a TypedDict
        record = Record(fields_of(kind, depth))
        record.kinds = annotations_of(kind)
        return record
    if kind.__module__.startswith("langchain_core.messages"):
        return langchain_message()
    if hasattr(kind, "model_construct"):
        fields = fields_of(kind, depth)
        try:
            return kind(**fields)
        except Exception:  # it has a field that only the real thing fits
            return kind.model_construct(**fields)
    is_client = kind.__module__.partition(".")[0] in _MODEL_CLIENTS
    if is_client or is_projects_own(kind):
        with contextlib.suppress(Exception):
            positional, named = arguments_for(kind, depth)
            return kind(*positional, **named)
    return Anything()


def fields_of(kind: Any, depth: int = 0) -> dict[str, Any]:
    """The required fields of a model or a TypedDict, inherited ones too, and the user's words."""
    if dataclasses.is_dataclass(kind):
        positional, named = arguments_for(kind, depth)
        return dict(inspect.signature(kind).bind(*positional, **named).arguments)  # type: ignore[arg-type]
    found = {}
    if not hasattr(kind, "model_fields"):
        for name, annotation in annotations_of(kind).items():
            # Code that can choose a model by itself should.
            is_required = name in getattr(kind, "__required_keys__", ()) and "model" not in name
            if is_required or is_users_words(name):
                found[name] = value_for(name, annotation, depth)
        return found
    for name, field in kind.model_fields.items():
        if field.is_required() or is_users_words(name):
            value = value_for(name, field.annotation, depth)
            for rule in field.metadata:
                if isinstance(value, str):
                    value = value.ljust(getattr(rule, "min_length", None) or 0, ".")
            found[field.alias or name] = value
    return found


def arguments_for(
    function: Any, depth: int = 0, supply: Any = lambda parameter: EMPTY
) -> tuple[list[Any], dict[str, Any]]:
    """`supply` may give a parameter's value, as a web framework would."""
    annotations = annotations_of(function)
    if inspect.isclass(function):
        annotations.update(annotations_of(function.__init__))
    positional, named = [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        kind = annotations.get(name, parameter.annotation)
        value = supply(parameter.replace(annotation=kind))
        if value is EMPTY:
            is_blank = parameter.default is None or repr(parameter.default) in ("''", "<factory>")
            is_wanted = name in GIVEN or (is_blank and is_users_words(name))
            if parameter.default is not EMPTY and not is_wanted:
                continue
            value = value_for(name, kind, depth)
        if parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(value)
        else:
            named[name] = value
    return positional, named
