"""Installing and relocking a repository's working tree, with no render."""

import contextlib
import os
import subprocess
from pathlib import Path

from uv import find_uv_bin

from drift_bot.core.config.model import Target
from drift_bot.editors.relock import relocked
from drift_bot.measure.install import install
from drift_bot.measure.workbench import Plan, workbench
from tests.support.repos import run_here

UV = find_uv_bin()
# For whatever a test takes from a real index, so that no later release can change the result.
AS_RELEASED = {"UV_EXCLUDE_NEWER": "2026-12-25T00:00:00Z"}


def plan_of(bench, **keys):
    revision = bench.repository.revision(bench.repository.working_tree())
    return Plan.of(revision, Target(**{"command": "run", **keys}))


@contextlib.contextmanager
def installed(repo, **keys):
    with workbench(repo.path, cache=False) as bench:
        yield install(bench, plan_of(bench, **keys))


def inventory(repo, **keys):
    with installed(repo, **keys) as tree:
        tree.build()
        return tree.inventory()


def relock(repo, edits=(), others="stay", **keys):
    """Make these edits in the working tree, and give the text of each file that they changed."""
    with workbench(repo.path, cache=False) as bench:
        plan = plan_of(bench, **keys)
        edited = relocked(bench, plan, edits, others).revision
        changed = edited.changed_from(plan.revision)
        repo.write({name: edited.read(name) for name in changed})
        return [edited.text(name) for name in changed]


def versions(found):
    """Those in an inventory, but for Python's own."""
    return {name: found.label(name) for name in found.packages if name != "python"}


def run(repo, *arguments, env=None):
    return run_here(*arguments, cwd=repo.path, env=env)


def shell(repo, command, **env):
    """Run a command at the repository's root, as someone who has uv would."""
    path = f"{Path(UV).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, **env}
    subprocess.run(command, shell=True, cwd=repo.path, env=env, check=True)


def project(name, *dependencies, more=""):
    head = f'[project]\nname = "{name}"\nversion = "1"\nrequires-python = ">=3.11"\n'
    listed = ", ".join(f'"{one}"' for one in dependencies)
    return f"{head}dependencies = [{listed}]\n{more}"


def uv_offline(wheels):
    return f'[tool.uv]\nno-index = true\nfind-links = ["{wheels}"]\n'


def script(wheels, *dependencies):
    settings = "".join(f"# {line}\n" for line in uv_offline(wheels).splitlines())
    return f"# /// script\n# dependencies = {list(dependencies)}\n{settings}# ///\n"
