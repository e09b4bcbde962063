"""Runs as each Python process of a render starts, then steps aside for the tree's own.

It imports only what the interpreter has loaded already, so that no user module is pre-empted.
"""

import os
import sys

_HERE = os.path.dirname(__file__)  # noqa: PTH120


class _ImportLog:
    """Notes top-level imports as they happen, since a render is usually ended by a kill."""

    def __init__(self, file: str) -> None:
        self._file = file

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if path is None and name not in getattr(sys, "stdlib_module_names", ()):
            try:
                with open(self._file, "ab") as log:  # noqa: PTH123
                    log.write(f"{name}\n".encode(errors="replace"))
            except OSError:
                pass


def _start() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    # The probe's modules are reachable under this private name alone.
    package = sys.modules["_drift_bot_probe"] = type(sys)("_drift_bot_probe")
    package.__path__ = [os.path.dirname(_HERE)]  # noqa: PTH120
    if "DRIFT_BOT_CAPTURE" in os.environ:
        __import__("_drift_bot_probe.redirect", fromlist=["install"]).install()
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)
        sys.meta_path.insert(0, _ImportLog(os.environ["DRIFT_BOT_LOADED"]))


if __name__ == "sitecustomize" and "DRIFT_BOT_LOADED" in os.environ:
    _start()
