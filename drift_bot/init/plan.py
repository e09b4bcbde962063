"""What `init` would run, worked out from the files alone."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

from drift_bot.core.config.load import merge_keys
from drift_bot.core.config.model import Capability, Config, Target
from drift_bot.core.errors import InputError
from drift_bot.ecosystems.locks import choose, locks_of
from drift_bot.git.revision import Revision
from drift_bot.init import compiled, consumed
from drift_bot.init.candidate import Candidate, Role, Survey
from drift_bot.init.node import survey as node
from drift_bot.init.project import Language, Project, find_projects
from drift_bot.init.python import survey as python
from drift_bot.init.runner import target_of

# For any one server or agent. A project with many of those gets as many guesses as it needs.
MOST_GUESSES = 4

_SURVEYS: dict[Language, Callable[[Project], Survey]] = {
    "python": python.survey,
    "node": node.survey,
    "go": compiled.survey_go,
    "rust": compiled.survey_rust,
    "none": consumed.survey,
}
_MANIFESTS: dict[Language, str] = {"python": "pyproject.toml", "node": "package.json"}
# Such a server may list some tools only to a client that can serve them.
_ASKS_FOR_CAPABILITIES = re.compile(r"(?i)client_?capabilit")
# What a target that someone wrote may be watching, by its source.
_ROLES: dict[str, set[Role]] = {
    "mcp": {"server", "tools"},
    "mcp-config": {"consumed"},
    "capture": {"agent", "tools"},
}


@dataclass(frozen=True)
class ProjectPlan:
    project: Project
    survey: Survey
    """Its candidates hold every key of their targets, but for the config's defaults."""
    defaults: Mapping[str, Any]

    @property
    def targets(self) -> list[Target]:
        return [target_of(candidate.keys, self.defaults) for candidate in self.survey.candidates]

    def launched_by(self, target: Target) -> list[str]:
        """The commands in the file of an `mcp-config` target."""
        key, file = target.source
        return consumed.commands(self.project, file, target.servers) if key == "mcp-config" else []


def survey_of(project: Project) -> Survey:
    found = consumed.with_launch_files(project, _SURVEYS[project.language](project))
    kept: list[Candidate] = []
    asks = any(_ASKS_FOR_CAPABILITIES.search(project.text(file)) for file in project.files)
    for candidate in found.candidates:
        keys = {key: value for key, value in candidate.keys.items() if value}
        if asks and candidate.role == "server":
            keys["capabilities"] = list(get_args(Capability))
        is_new = all(keys != earlier.keys for earlier in kept)
        if is_new and sum(earlier.shows == candidate.shows for earlier in kept) < MOST_GUESSES:
            kept.append(replace(candidate, keys=keys))
    return replace(found, candidates=kept)


def plan_projects(
    revision: Revision, within: str, given: Mapping[str, Any], config: Config
) -> Iterator[ProjectPlan]:
    """`given` are the user's own keys. What `config` watches already is left out."""
    for project in find_projects(revision, within):
        survey = survey_of(project)
        candidates = [
            replace(one, keys=merge_keys(one.keys, {**given, "path": project.folder}))
            for one in survey.candidates
        ]
        plan = ProjectPlan(project, replace(survey, candidates=candidates), config.defaults)
        unwatched = _without_watched(plan, config)
        if unwatched is None:
            continue
        for lock in _lock_choices(unwatched):
            locked = [replace(one, keys=one.keys | lock) for one in unwatched.survey.candidates]
            yield replace(plan, survey=replace(unwatched.survey, candidates=locked))


def _without_watched(plan: ProjectPlan, config: Config) -> ProjectPlan | None:
    """None where the config leaves nothing to try."""
    candidates = plan.survey.candidates
    by_source = {target.source: one for target, one in zip(plan.targets, candidates, strict=True)}
    existing = [one for one in config.targets.values() if one.folder == plan.project.folder]
    for target in existing:
        if same := by_source.get(target.source):
            candidates = [
                one for one in candidates if not one.shows <= same.shows and one.role != "tools"
            ]
        else:
            roles = _ROLES.get(target.source[0], {"server", "agent", "tools"})
            candidates = [one for one in candidates if one.role not in roles]
    if not existing:
        return plan
    if not candidates:
        return None
    # The existing targets are not rendered, so nothing can be said of what they cover.
    shown = {definition for one in candidates for definition in one.shows}
    definitions = [one for one in plan.survey.definitions if one in shown]
    return replace(
        plan, survey=replace(plan.survey, candidates=candidates, definitions=definitions)
    )


def _lock_choices(plan: ProjectPlan) -> list[dict[str, str]]:
    """Where nothing says which lock the deploys use, each gets a target: the wrong one would
    give a false `clean`."""
    project = plan.project
    if not plan.targets or plan.targets[0].lock:
        return [{}]
    try:
        choose(project.revision, plan.targets[0])
    except InputError:
        languages = [project.language] if project.language in _MANIFESTS else list(_MANIFESTS)
        locks = [
            project.relative(lock)
            for language in languages
            for lock in locks_of(language, project.revision.files, project.folder)
        ]
        if project.language not in _MANIFESTS:
            return [{"lock": lock} for lock in locks[:1]] or [{}]
        return [{"lock": lock} for lock in locks or [_MANIFESTS[project.language]]]
    return [{}]
