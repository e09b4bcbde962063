"""Hearing of each entry into one of the program's own functions, in any thread."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

_LIBRARY_FOLDERS = ("<frozen", f"{sys.base_prefix}/lib", __file__.rpartition("/")[0])
_MONITORING_ID = 4  # one of the two that Python reserves for no kind of tool


class _Monitor:
    """From Python 3.12, where tracing one thread slows every line of all of them."""

    def __init__(self, on_entry: Callable[[FrameType], None], monitoring: Any) -> None:
        self._on_entry, self._monitoring = on_entry, monitoring
        monitoring.use_tool_id(_MONITORING_ID, "drift-bot")
        monitoring.register_callback(_MONITORING_ID, monitoring.events.PY_START, self._on_start)

    def start(self) -> None:
        self._monitoring.set_events(_MONITORING_ID, self._monitoring.events.PY_START)

    def relax(self) -> None:
        """It stays on, as another thread may need it, and it costs libraries nothing."""

    def cover_new_threads(self, threading: Any) -> None:
        """It covers them already."""

    def _on_start(self, code: CodeType, offset: int) -> object:
        if _is_library(code.co_filename):
            return self._monitoring.DISABLE
        self._on_entry(sys._getframe(1))
        return None


class _Tracer:
    """Before Python 3.12, a thread can be traced only from its start, or by itself."""

    def __init__(self, on_entry: Callable[[FrameType], None]) -> None:
        self._on_entry = on_entry

    def start(self) -> None:
        sys.settrace(self._on_call)

    def relax(self) -> None:
        sys.settrace(None)

    def cover_new_threads(self, threading: Any) -> None:
        threading.settrace(self._on_call)

    def _on_call(self, frame: FrameType, event: str, argument: object) -> None:
        if not _is_library(frame.f_code.co_filename):
            self._on_entry(frame)


def watcher(on_entry: Callable[[FrameType], None]) -> _Monitor | _Tracer:
    monitoring = getattr(sys, "monitoring", None)
    return _Monitor(on_entry, monitoring) if monitoring else _Tracer(on_entry)


@functools.cache
def _is_library(file: str) -> bool:
    return "-packages/" in file or file.startswith(_LIBRARY_FOLDERS)
