"""Watching imports: what is asked for, what is not found, and patching a library once it loads."""

from __future__ import annotations

import sys

from . import notes

TYPE_CHECKING = False  # `typing` takes long to import
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_STANDARD = getattr(sys, "stdlib_module_names", ())


class _FirstFinder:
    def __init__(self, patches: dict[str, Callable[[Any], None]]) -> None:
        self._patches = patches

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if path is None and name not in _STANDARD:
            notes.write(notes.LOADED, name)
        if name not in self._patches:
            return None
        others = [one for one in sys.meta_path if one is not self and hasattr(one, "find_spec")]
        spec = next(filter(None, (one.find_spec(name, path, target) for one in others)), None)
        # A loader with a path serves this one module, so it is ours to change.
        if spec and hasattr(spec.loader, "path"):
            execute = spec.loader.exec_module  # type: ignore[union-attr]

            def exec_module(module: Any) -> None:
                del spec.loader.exec_module  # type: ignore[union-attr]
                execute(module)
                _apply(self._patches[name], module)

            spec.loader.exec_module = exec_module  # type: ignore[union-attr, method-assign]
        return spec


class _LastFinder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name.partition(".")[0] not in _STANDARD:
            notes.write(notes.MISSING, name)


def _apply(patch: Callable[[Any], None], module: Any) -> None:
    try:  # noqa: SIM105  (`contextlib` is not loaded yet)
        patch(module)
    except AttributeError:
        pass  # it is the user's own module of that name, or a release that differs


def install(patches: dict[str, Callable[[Any], None]]) -> None:
    """Each patch is called with its module, once that has run."""
    for name in patches.keys() & sys.modules.keys():
        _apply(patches[name], sys.modules[name])
    sys.meta_path.insert(0, _FirstFinder(patches))
    sys.meta_path.append(_LastFinder())
