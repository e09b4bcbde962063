"""Keeping the programs that `init` tries off the network."""

import json
import os
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from drift_bot.core import process

_HERE = Path(__file__).parent
_DEAD_PROXY = "http://127.0.0.1:9"


@cache
def namespace_prefix() -> tuple[str, ...]:
    """Words that run a command in a network of its own; none where the system has no such thing."""
    prefix = (sys.executable, "-I", "-S", str(_HERE / "namespace.py"))
    tried = process.run([*prefix, "/bin/sh", "-c", ":"], cwd=_HERE, env={}, timeout=60)
    return () if tried.code else prefix


def guarded(env: Mapping[str, str]) -> dict[str, str]:
    """The next best: Python and Node refuse other hosts, and other programs get a dead proxy."""
    proxies = ("http_proxy", "https_proxy", "all_proxy")
    guard = json.dumps(str(_HERE / "guard" / "guard.cjs"), ensure_ascii=False)
    python_path = [str(_HERE / "guard"), env.get("PYTHONPATH")]
    return {
        **env,
        **dict.fromkeys((*proxies, *map(str.upper, proxies)), _DEAD_PROXY),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1,localhost"),
        "NODE_OPTIONS": f"--require {guard} {env.get('NODE_OPTIONS', '')}".strip(),
        "PYTHONPATH": os.pathsep.join(filter(None, python_path)),
    }
