"""Runs as each Python process of a render starts, then steps aside for the tree's own.

It imports only what the interpreter has loaded already, so that no user module is pre-empted.
"""

import os
import sys

_HERE = os.path.dirname(__file__)  # noqa: PTH120


def _probe(name: str):  # type: ignore[no-untyped-def]
    return __import__(f"_drift_bot_probe.{name}", fromlist=[name])


def _start() -> None:
    patches = dict(_probe("seeds").PATCHES)
    if "DRIFT_BOT_CAPTURE" in os.environ:
        patches.update(_probe("frameworks").PATCHES)
        # Collecting a framework's objects on the way out takes longer than the conversation.
        __import__("atexit").register(__import__("gc").freeze)
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)
        _probe("hooks").install(patches)


if __name__ == "sitecustomize" and "DRIFT_BOT_NOTES" in os.environ:
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    # The probe's modules are reachable under this private name alone.
    _package = sys.modules["_drift_bot_probe"] = type(sys)("_drift_bot_probe")
    _package.__path__ = [os.path.dirname(_HERE)]  # noqa: PTH120
    _start()
