"""Trees made by hand, so that rendering is tested apart from installing."""

import os
import sys
from pathlib import Path

from drift_bot.core.config.load import convert
from drift_bot.core.config.model import Target
from drift_bot.core.tree import Tree
from drift_bot.render import sample

PROGRAMS = Path(__file__).parent / "programs"
TOOL = {"name": "ping", "description": "Says pong.", "input_schema": {"type": "object"}}


def make_tree(root, files=None, *, python=sys.executable, env=None):
    checkout = root / "checkout"
    checkout.mkdir(parents=True, exist_ok=True)
    for name, text in (files or {}).items():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_text(text)
    path = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
    clean = {"PATH": path, "HOME": str(root), "TZ": "UTC", "LANG": "C.UTF-8", **(env or {})}
    return Tree(root, checkout, checkout, clean, Path(python))


def target(source, value, **keys):
    return convert({source: value, **keys}, Target, "test")


def render_all(root, source, value, files=None, *, python=sys.executable, **keys):
    tree = make_tree(root, files, python=python, env=keys.get("env"))
    return sample.render(tree, target(source, value, **keys))


def render(*arguments, **keys):
    """The target's own sample."""
    return render_all(*arguments, **keys).samples[""]


def program(name):
    return {name: (PROGRAMS / name).read_text()}
