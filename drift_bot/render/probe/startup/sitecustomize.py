"""Runs as each Python process of a render starts, then steps aside for the tree's own.

It imports only what the interpreter has loaded already, so that no user module is pre-empted.
"""

import os
import sys

_HERE = os.path.dirname(__file__)  # noqa: PTH120


class _ImportLog:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if path is None and name not in getattr(sys, "stdlib_module_names", ()):
            _notes.write(_notes.LOADED, name)


def _probe(name: str):  # type: ignore[no-untyped-def]
    return __import__(f"_drift_bot_probe.{name}", fromlist=["install"])


def _start() -> None:
    if "DRIFT_BOT_CAPTURE" in os.environ:
        _probe("capture").install()
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)
        sys.meta_path.insert(0, _ImportLog())


if __name__ == "sitecustomize" and "DRIFT_BOT_NOTES" in os.environ:
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    # The probe's modules are reachable under this private name alone.
    _package = sys.modules["_drift_bot_probe"] = type(sys)("_drift_bot_probe")
    _package.__path__ = [os.path.dirname(_HERE)]  # noqa: PTH120
    _notes = _probe("notes")
    _start()
