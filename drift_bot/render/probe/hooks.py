"""Patching a library as soon as the program has imported it."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from typing import Any


class _PatchOnImport:
    def __init__(self, patches: dict[str, Callable[[Any], None]]) -> None:
        self._patches = patches
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name not in self._patches or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is None or not isinstance(spec.loader, SourceFileLoader):
            return spec
        patch = self._patches[name]

        class Loader(SourceFileLoader):
            def exec_module(self, module: Any) -> None:
                super().exec_module(module)
                # It may be the user's own module of that name, or a release that differs.
                with contextlib.suppress(AttributeError):
                    patch(module)

        spec.loader = Loader(name, spec.loader.path)
        return spec


def after_import(patches: dict[str, Callable[[Any], None]]) -> None:
    """Call each patch with its module, once that has run."""
    sys.meta_path.insert(0, _PatchOnImport(patches))
