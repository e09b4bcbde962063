"""The files that a lock was made from, and the others that have a say in its versions."""

from packaging.requirements import Requirement

from drift_bot.core.config.model import Target
from drift_bot.ecosystems.documents import array
from drift_bot.ecosystems.protocol import Recipe
from drift_bot.ecosystems.python import compile_command, manifest, sections
from drift_bot.ecosystems.python.compile_command import CompileCommand
from drift_bot.ecosystems.python.requirements_file import parse, read_all
from drift_bot.git.revision import Revision, join


def command_of(revision: Revision, recipe: Recipe) -> CompileCommand:
    """Empty for a lock that is no list of pins."""
    lock = manifest.requirements_file(recipe) or manifest.pylock_file(recipe)
    return compile_command.read(revision, lock) if lock else CompileCommand()


def manifest_in(recipe: Recipe, folder: str) -> str:
    return join(folder, "Pipfile" if manifest.uses_pipfile(recipe) else "pyproject.toml")


def sources(revision: Revision, recipe: Recipe) -> list[str]:
    """The files that the installer itself is asked about, to tell whether the lock is stale."""
    if script := manifest.script_file(recipe):
        return [script]
    command = command_of(revision, recipe)
    limits = [file for _, file in command.limits]
    files = read_all(revision, command.lists + limits, recipe.root).texts
    if command.lists:
        return files
    folders = (recipe.project, recipe.root, *manifest.members(revision, recipe.root))
    return files + [manifest_in(recipe, folder) for folder in folders]


def further_sources(revision: Revision, recipe: Recipe) -> list[str]:
    """The project's other manifests, and whatever a list that is included was compiled from."""
    own = sources(revision, recipe)
    found = []
    if not manifest.script_file(recipe):
        found += [join(recipe.project, name) for name in manifest.FILES if name != "setup.py"]
    if lock := manifest.requirements_file(recipe):
        lists = read_all(revision, [lock], recipe.root).texts + own
        for file in lists:  # it grows as we go
            inputs = compile_command.read(revision, file).inputs
            new = [one for one in read_all(revision, inputs, recipe.root).texts if one not in lists]
            lists += new
            found += new
    return [file for file in dict.fromkeys(found) if file in revision.files and file not in own]


def all_sources(revision: Revision, recipe: Recipe) -> list[str]:
    return sources(revision, recipe) + further_sources(revision, recipe)


def selection(revision: Revision, recipe: Recipe, target: Target) -> list[str]:
    """The extras and groups that the target asks for, or that its lock was compiled with."""
    command = command_of(revision, recipe)
    names = [*target.extras, *target.groups, *command.values("--extra"), *command.values("--group")]
    if "--all-extras" in command.options:
        for file in ("pyproject.toml", "setup.cfg"):
            declared = sections.declared_in(revision, join(recipe.project, file))
            names += [one.section.name for one in declared if one.section.kind == "extra"]
    return list(dict.fromkeys(names))


def direct_requirements(revision: Revision, recipe: Recipe, target: Target) -> list[Requirement]:
    """Those that the target installs. Poetry's own table gives names only."""
    if lists := command_of(revision, recipe).lists:
        return read_all(revision, lists, recipe.root).requirements
    if script := manifest.script_table(revision, recipe):
        return [found for line in array(script, "dependencies") if (found := parse(str(line)))]
    file, names = manifest_in(recipe, recipe.project), selection(revision, recipe, target)
    return [one.requirement for one in sections.selected(revision, file, names)]
