"""What to do when base does not run and head does.

The change may bring a setting that base needs in order to start, or the program itself. Only a
program that is really new may pass with nothing to compare it with.
"""

import posixpath
import re

from drift_bot.core import shell
from drift_bot.core.errors import InputError, Undetermined
from drift_bot.git.revision import Revision, join
from drift_bot.measure import versions
from drift_bot.measure.change import Change
from drift_bot.measure.observation import Observation, Observer
from drift_bot.measure.plans import Pair, under_heads_config
from drift_bot.measure.workbench import Plan

# After a script's name in pyproject.toml or package.json: `name = "` or `name": "`.
_SCRIPT_DEFINITION = r"[\"']? *[=:] *[\"']"


def try_with_heads_config(
    observer: Observer, pair: Pair, failed: Observation, head: Observation, change: Change
) -> Observation:
    """Run base again with what head's config adds. Gives `failed` if that does not help."""
    try:
        plan = under_heads_config(failed.plan.revision, failed.plan.target, head.plan.target)
    except InputError:
        return failed
    if pair.is_new and change.touches_dependencies:
        # A first config often comes with a small file that starts code which base has already.
        old, new = plan.revision.files, head.plan.revision.files
        read = new.keys() if head.read is None else new.keys() & head.read
        added = read - old.keys() - head.plan.inputs.dependency_files
        if any(map(versions.is_code, read & old.keys())):
            plan = observer.bench.amended(plan, {path: new[path] for path in added})
    if plan.target == failed.plan.target and plan.revision is failed.plan.revision:
        return failed
    again = observer.observe(plan, "base under head's config")
    return again if again.renderings else failed


def is_new_program(base: Observation, head: Observation, change: Change) -> bool:
    """For a target that only head's config has: whether base has nothing to compare."""
    if base.error and (head.error or lacks_program(base.plan.revision, head.plan)):
        return True
    # A package that the config names is part of the program, and base has it in no version.
    return not change.dependency_files and bool(_installed_as_named(base, set()))


def refusal_of_heads_versions(pair: Pair, base: Observation) -> Undetermined | None:
    """Base must not install a version that head's config names. It would then be the update."""
    named_by_base: set[tuple[str, str]] = set()
    if pair.base and not pair.is_new:
        named_by_base = versions.named_in_target(pair.base.target)
    if package := _installed_as_named(base, named_by_base):
        return Undetermined(
            f"only head's config says which {package} to install, so base cannot be run "
            "as it was. Merge the config first, or accept this change."
        )
    return None


def _installed_as_named(base: Observation, ignored: set[tuple[str, str]]) -> str | None:
    """A package of base's whose version the target's own commands chose."""
    if not base.inventory:
        return None
    for name, version in versions.named_in_target(base.plan.target) - ignored:
        for package, installed in base.inventory.packages.items():
            is_named = versions.package_name(name) == versions.package_name(package)
            if is_named or version in installed.versions:
                return package
    return None


def lacks_program(base: Revision, head: Plan) -> bool:
    """Whether the target's commands start something that only head's source has."""
    target, new = head.target, head.revision
    added = new.files.keys() - base.files.keys()
    removed = base.files.keys() - new.files.keys()
    if any(versions.is_code(path) and head.inputs.covers(path) for path in removed):
        return False  # it may only have been renamed
    key, value = target.source
    if key == "mcp-config":
        return join(target.folder, value) in added

    words = shell.mentioned(target.start_commands)
    # A build turns src/server.ts into dist/server.js, and `-m app.server` is app/server.py.
    stems = re.split(r"[/.\n]", "\n".join(words))
    for path in filter(head.inputs.covers, added):
        stem = posixpath.splitext(path)[0].removesuffix("/__main__").removesuffix("/__init__")
        is_program = versions.is_code(path) or path.endswith(".sh") or stem == path
        if is_program and posixpath.basename(stem) in stems:
            return True

    # An attribute, or a script of a manifest's, may be new in a file that base has.
    if key == "import":
        files = list(filter(head.inputs.covers, new.changed_from(base)))
        return _is_new_name(value.rpartition(":")[2], base, new, files)
    manifests = [join(head.recipe.project, name) for name in ("pyproject.toml", "package.json")]
    names = [word for word in words if re.fullmatch(r"\w[\w-]*", word)]
    return any(_is_new_name(name, base, new, manifests, _SCRIPT_DEFINITION) for name in names)


def _is_new_name(name: str, old: Revision, new: Revision, files: list[str], then: str = "") -> bool:
    """Whether the word, followed by the pattern `then`, is in `files` on the new side alone."""
    pattern = re.compile(rf"(?<![\w-]){re.escape(name)}(?![\w-]){then}")
    was_there = any(pattern.search(old.text(file)) for file in files)
    return not was_there and any(pattern.search(new.text(file)) for file in files)
