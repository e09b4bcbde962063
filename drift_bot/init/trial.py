"""Trying one guess in a project that is installed once, with the settings that it asks for."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from drift_bot.block.model import Block
from drift_bot.core.config.keys import INSTALL_FIELDS
from drift_bot.core.config.load import merge_keys
from drift_bot.core.config.model import Target
from drift_bot.core.errors import Broken, DriftBotError, Undetermined
from drift_bot.core.progress import Progress
from drift_bot.core.secrets import redact
from drift_bot.core.tree import Tree
from drift_bot.ecosystems.python import interpreter
from drift_bot.ecosystems.python.venv import Venv
from drift_bot.ecosystems.registry import ECOSYSTEMS
from drift_bot.ecosystems.runtimes import DeclaredRuntime
from drift_bot.init.plan import ProjectPlan
from drift_bot.init.settings import settings_of
from drift_bot.measure.install import Installed, install
from drift_bot.measure.workbench import Plan, Workbench
from drift_bot.render.program import Program
from drift_bot.render.rendering import Ending, RenderError, Renderings
from drift_bot.render.sampling import sample_once
from drift_bot.render.script.watch import GUESS
from drift_bot.render.serve import announced_port, fixed_port
from drift_bot.report.phrases import clipped

# An exception's own line. Notes, stack frames and a server's farewell may all follow it.
_ERROR_LINE = re.compile(r"(?m)^[ |]*([\w.]*(?:Error|Exception|Exit)\b(?: \[\w+\])?:.*)")
# What tsc, Go, Rust and their programs say. The first such line is the cause of the others.
_COMPILER_LINE = re.compile(
    r"(?m)^(?:.*\berror(?: TS\d+|\[\w+\])|error|panic|\S+\.go:\d+:\d+):.*"
    r"|^thread .* panicked .*\n.*"
)
_HTTP_STATUS = re.compile(r"curl: \(22\).*")
# Pydantic names the field on the lines after its error.
_INVALID_FIELD = re.compile(r"validation errors? for .*\n(.+)\n +([^[\n]+)")
_NOISE = re.compile(r"(?i)warn|deprecat|^\s*$|^\s+at |^Node\.js v|^npm (error|notice)")
_LONGEST_CAUSE = 300
_LONGEST_COMMAND = 100
_MOST_RETRIES = 12


@dataclass(frozen=True)
class Trial:
    keys: dict[str, Any]
    """What the config must say."""
    target: Target
    """`keys`, over the config's defaults."""
    rendered: Renderings = field(default_factory=lambda: Renderings(blocks={}))
    error: DriftBotError | None = None
    dummies: Mapping[str, str] = field(default_factory=dict)
    """The part of `env` that we made up."""
    was_installed: bool = True

    @property
    def blocks(self) -> dict[str, Block]:
        return {label: rendering.block for label, rendering in self.rendered.blocks.items()}

    @property
    def tool_names(self) -> set[str]:
        """With those that appear only in a later request, as after a tool search."""
        names: set[str] = set()
        for block in self.blocks.values():
            for request in (block, *block.later):
                names.update(tool.name for tool in (*request.tools, *request.loaded_tools))
        return names

    @property
    def gaps(self) -> list[str]:
        """Without those on silent agents and on an early end, of which `init` tells by itself."""
        gaps: list[str] = []
        for rendering in self.rendered.blocks.values():
            gaps += [redact(gap) for gap in rendering.gaps if "sent no request" not in gap]
        ending = self.early_ending.message.rstrip(".") if self.early_ending else None
        return [gap for gap in dict.fromkeys(gaps) if not (ending and gap.startswith(ending))]

    @property
    def early_ending(self) -> Ending | None:
        """What would make a check of this target an error, unless it is `partial`."""
        ending = self.rendered.ending
        return ending if ending and ending.kind != "own-limit" else None

    @property
    def has_crashed(self) -> bool:
        """After a refusal a crash is not laid at the project's door, but it is still a crash."""
        is_own_fault = isinstance(self.error, Broken) or bool(self.rendered.failures)
        return is_own_fault or bool(self.error and _ERROR_LINE.search(self.output))

    @property
    def failed_to_load(self) -> str:
        """The module that `drift-bot-call` could not even import."""
        return "".join(re.findall(r"drift-bot-call could not load (\S+)", self.output)[:1])

    @property
    def refused(self) -> list[str]:
        source = self.error if isinstance(self.error, RenderError) else self.rendered
        return list(source.refused)

    @property
    def output(self) -> str:
        """What a failed program, or the failed servers of an `mcp-config` file, printed."""
        failures = [self.error, self.early_ending, *self.rendered.failures.values()]
        return redact("\n".join(failure.output for failure in failures if failure))

    @property
    def problem(self) -> str:
        """How it failed or ended early, and why."""
        failure = self.error or self.early_ending
        message = failure.message.replace(f"`{self.target.source[1]}`", "it") if failure else ""
        message = message.partition(". It had been refused")[0]  # the next step says so
        cause = cause_in(self.output)
        if cause and cause not in message:
            return redact(f"{message.rstrip('.')}: {cause}")
        return redact(message)


def cause_in(output: str) -> str:
    """The exception or the HTTP status, and not a warning that happens to come last."""
    lines = _ERROR_LINE.findall(output) or _COMPILER_LINE.findall(output)[:1]
    lines = lines or _HTTP_STATUS.findall(output)
    lines = lines or [line for line in output.splitlines() if not _NOISE.search(line)]
    cause = lines[-1] if lines else ""
    if "validation error" in cause and (invalid := _INVALID_FIELD.findall(output)):
        cause += f" ({': '.join(invalid[-1]).strip()})"
    return " ".join(cause.split())[:_LONGEST_CAUSE]


def describe(target: Target) -> str:
    key, value = target.source
    served = f", after `{target.serve}`" if target.serve else ""
    place = "" if target.folder == "." else f" in {target.folder}"
    return f"{key} `{clipped(value, _LONGEST_COMMAND)}`{served}{place}"


class Runner:
    """Runs things in one project."""

    def __init__(
        self, bench: Workbench, plan: ProjectPlan, progress: Progress, *, network: bool
    ) -> None:
        self._bench = bench
        self._plan = plan
        self._progress = progress
        self._may_add_hosts = network
        self._settings = settings_of(plan.project)
        self._installs: dict[Hashable, Installed | DriftBotError] = {}
        self._builds: dict[Hashable, DriftBotError | None] = {}
        self._dummies: dict[str, str] = {}
        """Those that an earlier guess turned out to need."""
        self._incurable: set[str] = set()
        """The failures that no documented setting changed."""
        self._python: dict[str, str] = {}
        self.python_note = ""
        """Why the config records a Python, if it does."""

    def close(self) -> None:
        for installed in self._installs.values():
            if isinstance(installed, Installed):
                installed.remove()

    def try_target(self, target: Target) -> Trial:
        """One that the config has already, as it stands."""
        with self._progress.step(f"Trying {describe(target)}"):
            try:
                return Trial({}, target, self._installed(target).run(sample_once))
            except DriftBotError as error:
                return Trial({}, target, error=error)

    def try_guess(self, keys: dict[str, Any], expected_tools: int = 0) -> Trial:
        """The documented settings are tried in turn while it fails, or lists too few tools."""
        target = self._plan.target_of(keys)
        try:
            self._prepare(keys)
        except DriftBotError as error:
            return Trial(self._plan.keys_of(keys), target, error=error, was_installed=False)
        # A server's settings may choose its tools. An agent only has to start, so it gets them all.
        documented = self._settings.documented
        if target.sees_requests and documented:
            documented = [self._settings.all_documented]
        with self._progress.step(f"Trying {describe(target)}"):
            first = best = self._with_what_it_asks_for(keys, self._dummies)
            for dummies in documented:
                # No setting cures a time-out, and each try would take as long.
                may_improve = best.has_crashed or (
                    best.blocks and len(best.tool_names) < expected_tools
                )
                if not may_improve or first.problem in self._incurable:
                    break
                trial = self._with_what_it_asks_for(keys, {**dummies, **self._dummies})
                got_further = best.failed_to_load and not trial.failed_to_load
                if _merit(trial) > _merit(best) or (got_further and not best.blocks):
                    best = trial
        if best.blocks or target.sees_requests:
            self._dummies = dict(best.dummies)
        if best is first and best.error:
            self._incurable.add(first.problem)
        return best

    def _with_what_it_asks_for(self, keys: dict[str, Any], dummies: Mapping[str, str]) -> Trial:
        trial = self._render(keys, dummies)
        for _ in range(_MOST_RETRIES):
            asked = self._settings.asked_for(trial.output) if trial.has_crashed else {}
            hosts = [host for host in trial.refused if host not in trial.target.network]
            if lacking := {name: asked[name] for name in asked if name not in trial.target.env}:
                dummies = {**dummies, **lacking}
            elif hosts and self._may_add_hosts:
                keys = {**keys, "network": [*trial.target.network, *hosts]}
            elif moved := _on_announced_port(trial):
                keys = {**keys, **moved}
            else:
                break
            trial = self._render(keys, dummies)
        return trial

    def _render(self, keys: dict[str, Any], dummies: Mapping[str, str]) -> Trial:
        given = self._plan.target_of(keys).env
        dummies = {name: value for name, value in dummies.items() if name not in given}
        keys = merge_keys(self._plan.keys_of({**keys, **self._python}), {"env": dummies})
        target = self._plan.target_of(keys)
        try:
            rendered = self._installed(target).run(_sample_as_guess)
            return Trial(keys, target, rendered, dummies=dummies)
        except DriftBotError as error:
            return Trial(keys, target, error=error, dummies=dummies)

    def output_of(self, keys: dict[str, Any]) -> str:
        """What a command of ours prints inside the project, given every setting that it knows."""

        def run_once(tree: Tree, target: Target) -> str:
            with Program(tree, target).open_run() as run, run.start() as child:
                finished = child.wait()
            return finished.text if finished else ""

        self._prepare(keys)
        keys = merge_keys({"env": self._settings.all_documented}, {**keys, **self._python})
        with self._progress.step(f"Looking at the objects in {self._plan.project.folder}"):
            return self._installed(self._plan.target_of(keys)).run(run_once)

    def _prepare(self, keys: dict[str, Any]) -> None:
        """Install and build, and settle which Python the config records."""
        target = self._plan.target_of({**keys, **self._python})
        plan = Plan.of(self._plan.project.revision, target)
        if named := _missing_python(plan):
            allowed = interpreter.python_requirement(plan) or ">=3.10"
            installed = self._installed(msgspec.structs.replace(target, python=allowed))
            series = Venv(installed.context.folder / "venv").series
            why = f"Python {named.version}, which {named.file} names, could not be had here"
        else:
            installed = self._installed(target)
            series = interpreter.version_to_record(installed.context) or ""
            why = "The project names no Python"
        if series:
            self._python = {"python": series}
            self.python_note = (
                f"{why}, so `python` records {series}. Change it if you deploy on another."
            )
            # The tree that we have is the one that the recorded Python would give.
            self._installs[_install_key(msgspec.structs.replace(target, python=series))] = installed

    def _installed(self, target: Target) -> Installed:
        """A failed install or build is remembered too, so that neither is ever repeated."""
        key = _install_key(target)
        if key not in self._installs:
            plan = Plan.of(self._plan.project.revision, target)
            with self._progress.step(f"Installing {plan.recipe.lock or target.folder}"):
                try:
                    self._installs[key] = install(self._bench, plan)
                except DriftBotError as error:
                    self._installs[key] = error
        installed = self._installs[key]
        if isinstance(installed, DriftBotError):
            raise installed
        installed, build = installed.for_target(target), (installed.context.folder, target.build)
        if build not in self._builds:
            self._builds[build] = None
            try:
                with self._progress.step(f"Getting {target.folder} ready to run"):
                    installed.build()
            except DriftBotError as error:
                self._builds[build] = error
        if failure := self._builds[build]:
            raise failure
        return installed


def _install_key(target: Target) -> Hashable:
    return tuple(getattr(target, name) for name in INSTALL_FIELDS)


def _sample_as_guess(tree: Tree, target: Target) -> Renderings:
    return sample_once(replace(tree, env={**tree.env, GUESS: "1"}), target)


def _missing_python(plan: Plan) -> DeclaredRuntime | None:
    """The Python that one of the project's files names, if it cannot be had."""
    try:
        plan.runtime()
    except Undetermined:
        if plan.recipe.ecosystem is ECOSYSTEMS["python"]:
            return interpreter.declared(plan)
    return None


def _merit(trial: Trial) -> tuple[int, int]:
    return len(trial.blocks), len(trial.tool_names)


def _on_announced_port(trial: Trial) -> dict[str, str]:
    """The source for a server that did not listen where we expected, and said where it does."""
    target = trial.target
    if not target.serve or "$PORT" in target.serve or not isinstance(trial.error, Undetermined):
        return {}
    port, expected = announced_port(trial.output), fixed_port(target)
    if port in (None, expected):
        return {}
    key, value = target.source
    return {key: value.replace(f":{expected or '$PORT'}", f":{port}")}
