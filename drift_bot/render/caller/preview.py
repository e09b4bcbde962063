"""`drift-bot-call --preview`: many calls for the price of one import of the project's libraries.

`init` leaves each order in a numbered file. This process imports the libraries, forks to make the
call, and writes how it went. The other side is drift_bot/init/preview.py.
"""

from __future__ import annotations

import ast
import asyncio
import builtins
import contextlib
import importlib
import itertools
import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import loading

_POLL_SECONDS = 0.02
_LINES_OF_INPUT = 4
# Where one call of such a client fails, they all do. So the whole package is stubbed.
_SERVICE_CLIENTS = """sqlalchemy psycopg psycopg2 psycopg_pool asyncpg pymysql pymongo motor redis
supabase pinecone qdrant_client weaviate chromadb pymilvus neo4j elasticsearch firebase_admin mem0
sentence_transformers langfuse""".split()  # noqa: SIM905


def serve(call: Callable[[list[str]], None]) -> None:
    folder = Path(os.environ["DRIFT_BOT_OUT"]).parent
    imported_last_time: list[str] = []
    for number in itertools.count():
        place = folder / f"preview-{number}"
        while not place.with_suffix(".order").exists():
            time.sleep(_POLL_SECONDS)
        order = json.loads(place.with_suffix(".order").read_text())
        for name in (*order["libraries"], *imported_last_time):
            with contextlib.suppress(Exception, SystemExit):  # the call will meet the same error
                importlib.import_module(name)
        if not (child := os.fork()):
            _make_call(call, order, place)
        while not os.waitpid(child, os.WNOHANG)[0]:
            if place.with_suffix(".stop").exists():
                place.with_suffix(".stop").unlink()
                os.kill(child, signal.SIGTERM)
            time.sleep(_POLL_SECONDS)
        with contextlib.suppress(OSError):
            imported_last_time = place.with_suffix(".imported").read_text().split()
        print(f"\n{order['last_line']}", flush=True)


def _make_call(call: Callable[[list[str]], None], order: dict[str, Any], place: Path) -> None:
    """Runs in the fork, and never returns."""
    lines_read: list[str] = []
    known = set(sys.modules)

    def end(error: BaseException | None, *, stopped: bool = False) -> None:
        has_failed = error is not None and getattr(error, "code", 1) not in (0, None)
        # An error that the program caught, or that it left on, says more than its exit code.
        cause = error if has_failed and isinstance(error, Exception) else loading.CAUGHT[0] or error
        if cause:
            traceback.print_exception(type(cause), cause, cause.__traceback__)
        result = {"failed": has_failed and not stopped, "read_input": bool(lines_read)}
        place.with_suffix(".result").write_text(
            json.dumps({**result, "suspects": _suspects(cause)})
        )
        files = {name: getattr(one, "__file__", "") for name, one in list(sys.modules.items())}
        new = [name for name in files if name not in known and "-packages" in str(files[name])]
        place.with_suffix(".imported").write_text("\n".join(new))
        sys.stdout.flush()
        os._exit(0)

    def read_line(prompt: object = "") -> str:
        lines_read.append("hi")
        if len(lines_read) > _LINES_OF_INPUT:
            end(None)
        return "hi"

    builtins.input = read_line
    # Some libraries read standard input by themselves.
    reading, writing = os.pipe()
    os.write(writing, b"hi\n" * _LINES_OF_INPUT)
    os.close(writing)
    os.dup2(reading, 0)
    _shorten_sleeps()
    signal.signal(signal.SIGTERM, lambda *_: end(None, stopped=True))
    os.environ.update(order["env"])
    sys.path[1:1] = [str(Path(one).resolve()) for one in order["path"].split(":") if one]
    try:
        call(order["words"])
    except BaseException as error:
        end(error)
    end(None)


def _shorten_sleeps() -> None:
    """A client waits longer and longer before it gives up on a service."""
    sleep, pause = time.sleep, asyncio.sleep
    vars(time)["sleep"] = lambda delay: sleep(min(delay, loading.LONGEST_SLEEP))
    vars(asyncio)["sleep"] = lambda delay, *result: pause(
        min(delay, loading.LONGEST_SLEEP), *result
    )


def _suspects(error: BaseException | None) -> list[str]:
    """What could be stubbed to get past an error, the innermost first."""
    if error is None:
        return []
    inner = next(iter(getattr(error, "exceptions", ())), error.__cause__ or error.__context__)
    found = _suspects(inner)
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    packages = [one.tb_frame.f_globals.get("__name__", "").partition(".")[0] for one in entries]
    missing = str(error.name) if isinstance(error, ModuleNotFoundError) else ""
    clients = [name for name in packages if name in _SERVICE_CLIENTS]
    imports = map(loading.imported_module, _nodes(ast.Import, ast.ImportFrom))
    imported = {name.partition(".")[0] for name in imports}
    found += [name for name in (missing, *clients) if name in imported]
    for entry in reversed(entries):
        frame = entry.tb_frame
        if frame.f_code.co_filename in loading.TREES:
            module, tree = loading.TREES[frame.f_code.co_filename]
            found += _running_at(module, tree, entry.tb_lineno)
        elif clients or "MCP" in type(frame.f_locals.get("self")).__name__:
            # A framework uses a database that the project gave it, as in `storage=Postgres(url)`.
            kind = type(frame.f_locals.get("self")).__name__
            calls = map(loading.dotted, _nodes(ast.Call))
            found += [name for name in calls if name.partition(".")[0] == kind]
    return [name for name in dict.fromkeys(found) if "drift_bot" not in name]


def _running_at(module: str, tree: ast.Module, line: int) -> Iterator[str]:
    """The import or the calls on a line, without Python's own functions such as `len`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Raise) and node.lineno == line:
            return
        if isinstance(node, (ast.Import, ast.ImportFrom)) and node.lineno == line:
            own = [name.split(".") for name, _ in loading.TREES.values()]
            name = loading.imported_module(node)
            if not any(name.partition(".")[0] in steps for steps in own):
                yield name
        elif isinstance(node, ast.Call) and line in (node.lineno, node.func.end_lineno):
            name = loading.dotted(node)
            # A class is the same everywhere. A function such as `json.loads` may fail only here.
            if name[:1].isupper():
                yield name
            elif name in ("open", "int") or not (hasattr(builtins, name) or name[:1] in "."):
                yield f"{module}:{name}"


def _nodes(*kinds: type) -> Iterator[Any]:
    for _, tree in loading.TREES.values():
        yield from (node for node in ast.walk(tree) if isinstance(node, kinds))
