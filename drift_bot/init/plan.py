"""What `init` would run, worked out from the files alone."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from drift_bot.core.config.load import convert, merge_keys
from drift_bot.core.config.model import Capability, Config, Target
from drift_bot.core.errors import InputError
from drift_bot.core.sdks import MCP_SDK, MODEL_SDK
from drift_bot.ecosystems.documents import strings, table
from drift_bot.ecosystems.locks import choose, locks_of
from drift_bot.git.revision import Revision
from drift_bot.init import compiled, consumed, inventory
from drift_bot.init.agent_guesses import AgentGuesses
from drift_bot.init.guess import Candidates, Guess
from drift_bot.init.node_build import build_command
from drift_bot.init.programs import dependencies, package_manager
from drift_bot.init.project import SourceProject, find_projects
from drift_bot.init.server_guesses import server_guesses, tool_list_guesses
from drift_bot.init.source.code import Codebase

_MANIFESTS = {"python": "pyproject.toml", "node": "package.json"}
_OTHER_SURVEYS = {"go": compiled.survey_go, "rust": compiled.survey_rust, "none": consumed.survey}
# Such a server may list some tools only to a client that can serve them.
_ASKS_FOR_CAPABILITIES = re.compile(r"(?i)client_?capabilit")


@dataclass(frozen=True)
class ProjectPlan:
    project: SourceProject
    survey: Candidates
    given: Mapping[str, Any]
    """The keys that each of its targets gets: its folder, its lock, and the user's flags."""
    defaults: Mapping[str, Any]
    existing: Mapping[str, Target] = field(default_factory=dict)
    """The targets that the config has for it already."""

    def keys_of(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        return merge_keys({key: value for key, value in keys.items() if value}, self.given)

    def target_of(self, keys: Mapping[str, Any]) -> Target:
        return convert(merge_keys(self.defaults, self.keys_of(keys)), Target, "the command line")

    @property
    def targets(self) -> list[Target]:
        return [self.target_of(guess.keys) for guess in self.survey.guesses]

    def launched_by(self, target: Target) -> list[str]:
        """The commands in the file of an `mcp-config` target."""
        key, file = target.source
        return consumed.commands(self.project, file, target.servers) if key == "mcp-config" else []


def plan_projects(
    revision: Revision, within: str, given: Mapping[str, Any], config: Config
) -> Iterator[ProjectPlan]:
    """`given` are the user's own keys."""
    for project in find_projects(revision, within):
        if project.language in _MANIFESTS:
            survey = _survey_of(Codebase(project))
        else:
            survey = _OTHER_SURVEYS[project.language](project)
        existing = {
            name: target
            for name, target in config.targets.items()
            if target.folder == project.folder
            and (target.source[0] == "mcp-config") == (project.language == "none")
        }
        if existing and all(guess.role in ("tools", "consumed") for guess in survey.guesses):
            continue
        keys = {**given, "path": project.folder}
        plan = ProjectPlan(project, survey, keys, config.defaults, existing)
        for lock in _lock_choices(plan):
            yield replace(plan, given=keys | lock)


def _survey_of(code: Codebase) -> Candidates:
    agents = AgentGuesses(code, inventory.find_agents(code))
    servers = inventory.find_servers(code)
    guesses = [*server_guesses(code, servers), *agents.guesses()]
    if not servers:
        guesses += tool_list_guesses(code)
    survey = Candidates([], [*servers, *agents.agents, *inventory.find_tools(code)])
    asks = any(_ASKS_FOR_CAPABILITIES.search(module.text) for module in code.modules.values())
    launch_files = consumed.launch_files(code.project) if agents.agents else []
    for guess in guesses:
        keys = {**guess.keys, **_install_keys(code, guess, survey.skipped_steps)}
        if guess.role == "server" and asks:
            keys["capabilities"] = list(get_args(Capability))
        if guess.role == "agent":
            keys["inputs"] = launch_files
        if all(keys != earlier.keys for earlier in survey.guesses):
            survey.guesses.append(replace(guess, keys=keys))
    return survey


def _install_keys(code: Codebase, guess: Guess, skipped_steps: list[str]) -> dict[str, Any]:
    """What must be installed or built for a guess. Adds to `skipped_steps`."""
    if code.is_python:
        return {"extras": _extra_with_sdk(table(code.manifest, "project"))}
    # We call the source itself, and Next.js compiles a route when it is asked for.
    runs_source = guess.role == "agent" or "next" in dependencies(code.manifest)
    build, skipped = build_command(code.project, package_manager(code), own=not runs_source)
    skipped_steps += [step for step in skipped if step not in skipped_steps]
    return {"build": build}


def _extra_with_sdk(project: dict[str, Any]) -> list[str]:
    """The smallest extra that brings the SDK, where the project itself does not."""

    def has_sdk(requirements: object) -> bool:
        names = [re.split(r"[^\w-]", line.lower())[0] for _, line in strings(requirements)]
        modules = [name.replace("-", "_").replace("google_", "google.") for name in names]
        return any(MODEL_SDK.fullmatch(one) or MCP_SDK.fullmatch(one) for one in modules)

    optional = table(project, "optional-dependencies")
    extras = [name for name in optional if has_sdk(optional[name]) and name not in ("dev", "test")]
    if has_sdk(project.get("dependencies")) or not extras:
        return []
    return [min(extras, key=lambda name: len(optional[name]))]


def _lock_choices(plan: ProjectPlan) -> list[dict[str, str]]:
    """Where nothing says which lock the deploys use, each gets a target: the wrong one would
    give a false `clean`."""
    project = plan.project
    if chosen := [target.lock for target in plan.existing.values() if target.lock]:
        return [{"lock": chosen[0]}]
    if not plan.targets or plan.targets[0].lock:
        return [{}]
    try:
        choose(project.revision, plan.targets[0])
    except InputError:
        is_own = project.language in _MANIFESTS
        locks: list[str] = []
        for language in [project.language] if is_own else _MANIFESTS:
            found = locks_of(language, project.revision.files, project.folder)
            locks += map(project.relative, found)
        if is_own:
            return [{"lock": lock} for lock in locks or [_MANIFESTS[project.language]]]
        return [{"lock": locks[0]} if locks else {}]
    return [{}]
