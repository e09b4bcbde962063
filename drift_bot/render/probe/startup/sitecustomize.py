"""Runs as each Python process of a render starts, then steps aside for the tree's own.

It notes what the program imports, and patches a library once that has loaded. This folder is on
PYTHONPATH, so it holds nothing else. And this file imports only what the interpreter has loaded
already, so that no module of the user's is pre-empted.
"""

import gc
import os
import sys

TYPE_CHECKING = False  # `typing` takes long to import
if TYPE_CHECKING:
    from typing import Any

_STANDARD = getattr(sys, "stdlib_module_names", ())


def _probe(name: str) -> "Any":
    return __import__(f"_drift_bot_probe.{name}", fromlist=[name])


def _patch(name: str, module: "Any") -> None:
    try:  # noqa: SIM105  (`contextlib` is not loaded yet)
        _patches[name](module)
    except AttributeError:
        pass  # it is the user's own module of that name, or a release that differs


class _FirstFinder:
    """Is asked for every module: https://docs.python.org/3/reference/import.html#the-meta-path"""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if path is None and name not in _STANDARD:
            _notes.write(_notes.LOADED, name)
        if name not in _patches:
            return None
        spec: Any = None
        for finder in sys.meta_path:
            if not spec and finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
        # A loader with a path serves this one module, so it is ours to change.
        if spec and hasattr(spec.loader, "path"):

            def exec_module(module: "Any") -> None:
                del spec.loader.exec_module
                spec.loader.exec_module(module)
                _patch(name, module)

            spec.loader.exec_module = exec_module
        return spec


class _LastFinder:
    """Is asked only for the modules that nobody else has found."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> None:
        if name.partition(".")[0] not in _STANDARD:
            _notes.write(_notes.MISSING, name)


if __name__ == "sitecustomize" and "DRIFT_BOT_NOTES" in os.environ:
    # Importing a framework makes many objects and little garbage, so collecting often wastes time.
    gc.set_threshold(50_000)
    _here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != _here]
    # The probe's modules are reachable under this private name alone.
    _package = sys.modules["_drift_bot_probe"] = type(sys)("_drift_bot_probe")
    _package.__path__ = [os.path.dirname(_here)]
    _notes = _probe("notes")
    _patches = dict(_probe("seeds").PATCHES)
    if "DRIFT_BOT_CAPTURE" in os.environ:
        _patches.update(_probe("frameworks").PATCHES)
        # Collecting a framework's objects on the way out takes longer than the conversation.
        __import__("atexit").register(gc.freeze)

    _this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", _this)
        for _name in _patches.keys() & sys.modules.keys():
            _patch(_name, sys.modules[_name])
        sys.meta_path[:] = [_FirstFinder(), *sys.meta_path, _LastFinder()]
