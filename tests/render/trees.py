"""Trees made by hand, so that rendering is tested apart from installing."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

from drift_bot.core.config.load import convert
from drift_bot.core.config.model import Target
from drift_bot.core.tree import Tree
from drift_bot.render.program import render as render_tree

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
    linked = tuple(link.resolve() for link in root.glob("node_modules") if link.is_symlink())
    return Tree(
        root, checkout, checkout, clean, Path(python), readable=linked, after_run=_keep_bytecode
    )


def _keep_bytecode(written):
    """Tests share their SDKs, and compiling one takes longer than running it."""
    for path, copy in written.items():
        if path.suffix == ".pyc" and "site-packages" in path.parts and path != copy:
            with contextlib.suppress(OSError):
                path.parent.mkdir(exist_ok=True)
                Path(shutil.copy(copy, f"{path}.{os.getpid()}")).replace(path)


def target(source, value, **keys):
    return convert({source: value, **keys}, Target, "test")


def render_all(root, source, value, files=None, *, python=sys.executable, **keys):
    tree = make_tree(root, files, python=python, env=keys.get("env"))
    return render_tree(tree, target(source, value, **keys))


def render(*arguments, **keys):
    """The target's own sample."""
    return render_all(*arguments, **keys).samples[""]


def program(name):
    return {name: (PROGRAMS / name).read_text()}
