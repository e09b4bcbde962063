"""The targets that a search gives, and the config file that they are written to."""

import posixpath
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from drift_bot.core import files
from drift_bot.core.config.keys import SETTINGS, SOURCES
from drift_bot.core.config.load import CONFIG_FILE, config_in, find_config, folder_reader
from drift_bot.core.config.model import Config
from drift_bot.core.errors import InputError
from drift_bot.ecosystems.launchers.commands import runs_fetched_program
from drift_bot.init.guess import CALL
from drift_bot.init.search import Attempt, ProjectSearch
from drift_bot.init.trial import Trial
from drift_bot.render.script.identity import unique

_HEADER = """\
# Name the model to see costs in dollars. A `capture` target takes it from the request.
# model = "anthropic:claude-sonnet-4-6"
"""
# In the order in which things happen.
_KEY_ORDER = ["path", "python", "lock", "extras", "as-of", "build", "serve", *SOURCES, *SETTINGS]
_COMMENT_WIDTH = 98
_MISSING_PACKAGE = r"No module named '(\w+)|Cannot find (?:package|module) '([^'./][^']*)"


@dataclass(frozen=True)
class NewTarget:
    trial: Trial
    keys: dict[str, Any]
    notes: list[str]
    """What its reader must know. They are printed, and stand above it as comments."""


def new_targets(
    searches: Sequence[ProjectSearch], config: Config, name: str | None = None
) -> dict[str, NewTarget]:
    """`name` is the one that the user asked for."""
    found: dict[str, NewTarget] = {}
    for search in searches:
        attempts = [attempt for attempt in search.kept if attempt.is_new]
        for attempt in attempts:
            stem = name or _usual_name(attempt, search, searches)
            target = _new_target(attempt, search, config, is_first=attempt is attempts[0])
            found[unique(stem, {*found, *config.targets})] = target
    return found


def _new_target(
    attempt: Attempt, search: ProjectSearch, config: Config, *, is_first: bool
) -> NewTarget:
    trial = attempt.trial
    keys, notes = dict(trial.keys), []
    if trial.dummies:
        notes.append(f"`env` has dummy values for {', '.join(trial.dummies)}.")
    if is_first and "python" in search.notes:
        notes.append(search.notes["python"])
    if "as-of" in keys and "as-of" in search.notes:
        notes.append(search.notes["as-of"])
    if stubs := attempt.guess.call and attempt.guess.call.stubs:
        causes = " ".join(dict.fromkeys(search.notes[stub] for stub in stubs))
        notes.append(
            f"`--stub` replaces {', '.join(stubs)}, so what that adds is not seen. {causes}"
        )
    if trial.early_ending:
        keys["partial"] = True
        notes.append(
            f"This run ends early, so `partial` is set, and what would follow is not compared. "
            f"{trial.problem.rstrip('.')}. `answers` or `requests` may let it go on."
        )
    if outer := _failed_outer_guess(attempt, search):
        notes.append(
            f"`{outer.target.source[1]}` did not work, so what that code adds is not seen."
        )
    if trial.target.source[0] == "import" and trial.blocks[""].dialect != "mcp":
        notes.append("If a framework sends these tools, only `capture` sees what it changes.")
    if trial.target.source[0] == "mcp-config" and trial.rendered.failures:
        # One that cannot start here would make every check an error.
        keys["servers"] = list(trial.blocks)
    unreached = [one for one in search.unseen if one.kind == "agent"]
    if is_first and unreached and search.is_finished:
        keys["unreached"] = [f"{one.member or one.name} ({one.file})" for one in unreached]
        notes.append("Every report names the agents in `unreached`. Remove one once it is watched.")
    if _lets_cosmetic_through(trial, config):
        keys["fail-on"] = [verdict for verdict in Config().fail_on if verdict != "cosmetic"]
        notes.append("A published server pays for no prompt cache, so cosmetic changes pass.")
    return NewTarget(trial, keys, notes)


def _failed_outer_guess(attempt: Attempt, search: ProjectSearch) -> Trial | None:
    """The nearest caller that was tried. It may give the agent a prompt, a model or a tool."""
    for earlier in reversed(search.attempts[: search.attempts.index(attempt)]):
        # A route that failed when it was called directly may have worked behind its server.
        is_caller = not (earlier.guess.is_object or attempt.trial.target.serve)
        has_failed = (
            earlier.trial.has_raised and earlier.guess.role == "agent" and not earlier.shows
        )
        has_failed = has_failed and earlier.guess.name != attempt.guess.name
        if is_caller and has_failed and attempt.shows & earlier.guess.reaches:
            return earlier.trial
    return None


def _lets_cosmetic_through(trial: Trial, config: Config) -> bool:
    """Whoever publishes a server pays for no cache. A gate that someone chose is left alone."""
    target = trial.target
    is_server = all(block.dialect == "mcp" for block in trial.blocks.values())
    is_consumed = target.remote_url or runs_fetched_program(target)
    has_gate = target.fail_on is not None or config.fail_on != Config().fail_on
    return is_server and not (is_consumed or has_gate or target.model or config.model)


def _usual_name(attempt: Attempt, search: ProjectSearch, searches: Sequence[ProjectSearch]) -> str:
    target = attempt.trial.target
    words = [posixpath.basename(target.folder).strip(".")]
    if target.source[0] == "mcp-config":
        words.append("consumed")
    elif attempt.guess.name and (len(search.kept) > 1 or attempt not in search.kept):
        words.append(attempt.guess.name)
    elif not words[0]:
        words = ["agent" if target.sees_requests else "tools"]
    locks = {
        one.plan.given.get("lock") for one in searches if one.plan.project == search.plan.project
    }
    if target.lock and len(locks) > 1:
        words.append(posixpath.basename(target.lock).rpartition(".")[0])
    return re.sub(r"[^A-Za-z0-9_]+", "-", "-".join(words)).strip("-") or "tools"


def next_step(trial: Trial) -> str:
    """What is most likely to make a failed guess work."""
    if not trial.was_installed:
        return "Make the install work, with `python`, `lock`, `install` or `build`."
    if trial.refused:
        hosts = tomlkit.item(trial.refused).as_string()
        return f"If it needs what it was refused, add network = {hosts}, or pass --network."
    if missing := re.search(_MISSING_PACKAGE, trial.output):
        return f"Add {missing[1] or missing[2]} to its dependencies, or set `extras` or `groups`."
    if re.search(r"(?i)connection refused|ECONNREFUSED", trial.output):
        return "Start the service that it needs, and give its address in `env` and `network`."
    if re.search(r"CLINotFound|: not found|ENOENT.*spawn|spawn.*ENOENT", trial.output):
        return "It starts a program that is not installed. Add that to its dependencies."
    if "ssl_transport_security" in trial.output:
        return "It speaks gRPC, which cannot be captured. Use a client that speaks HTTP."
    if "root/sudo" in trial.output:
        return "Claude Code refuses `bypassPermissions` to root. Run drift-bot as another user."
    if CALL in trial.target.source[1] and not trial.failed_to_load:
        return (
            """Add real arguments after the name, as in '{"text": "hello"}'. """
            "Or name a small function of your own that sends one message."
        )
    return "Give it the settings that it lacks in `env`, or the arguments that it takes."


class ConfigFile:
    """It is saved after each success, so an interruption loses none."""

    def __init__(self, root: Path, *, replace: bool) -> None:
        self._root = root
        self.before = None if replace else find_config(folder_reader(root))
        """What it held, unless it is new or is being replaced."""
        self.config = self.before or Config()
        is_in_pyproject = self.before is not None and not (root / CONFIG_FILE).is_file()
        self.name = "pyproject.toml" if is_in_pyproject else CONFIG_FILE
        self._table = "tool.drift-bot.targets" if is_in_pyproject else "targets"
        self._appended = b""
        """What the last save put after the text that was there."""
        self.added: dict[str, NewTarget] = {}
        self.draft_count = 0

    def save(self, searches: Sequence[ProjectSearch], asked_name: str | None) -> None:
        """Nothing goes to [defaults], where it would overrule a project that is added later."""
        self.added = new_targets(searches, self.config, asked_name)
        text = _HEADER.encode()
        path = (self._root / self.name).resolve()
        # A search takes minutes, in which the file may have been edited.
        if self.before is not None or self._appended:
            text = path.read_bytes()
            if self._appended not in text:
                raise InputError(f"{self.name} was edited where init was writing. Run init again.")
            text = text.replace(self._appended, b"")
        parts = []
        for name, new in self.added.items():
            parts.append(_comment(*new.notes) + self._toml(name, new.keys))
        drafts = list(self._drafts(searches))
        self.draft_count = len(drafts)
        # An earlier run's draft is the user's now, and may hold their notes.
        parts += [draft for source, draft in drafts if source.encode() not in text]
        if not parts:
            return
        newline = b"\r\n" if b"\r\n" in text else b"\n"
        appended = "".join(f"\n{part}" for part in parts).encode().replace(b"\n", newline)
        config_in(text + appended, self.name)  # never write a config that does not load
        files.write_whole(path, text + appended)
        self._appended = appended

    def _drafts(self, searches: Sequence[ProjectSearch]) -> Iterator[tuple[str, str]]:
        """Each with the line that holds its source."""
        taken = {*self.added, *self.config.targets}
        for search in searches:
            for attempt, definitions in search.drafts() if search.is_finished else ():
                trial = attempt.trial
                name = unique(_usual_name(attempt, search, searches), taken)
                taken.add(name)
                names = ", ".join(one.name for one in definitions) or "its tools"
                heading = f"Draft: this guess at {names} did not work."
                comment = _comment(heading, f"Cause: {trial.problem}", f"Next: {next_step(trial)}")
                key, value = trial.target.source
                source = f"# {key} = {tomlkit.item(_toml_value(value)).as_string()}"
                yield source, comment + textwrap.indent(self._toml(name, trial.keys), "# ")

    def _toml(self, name: str, keys: dict[str, Any]) -> str:
        table = tomlkit.document()
        for key in sorted(keys, key=_KEY_ORDER.index):
            if keys[key] and (key, keys[key]) != ("path", "."):
                table[key] = _toml_value(keys[key])
        return f"[{self._table}.{tomlkit.key(name).as_string()}]\n{tomlkit.dumps(table)}"

    @property
    def holds_cosmetic(self) -> bool:
        gates = [self.config.fail_on_for(name) for name in self.config.targets]
        for one in self.added.values():
            gates.append(one.keys.get("fail-on") or one.trial.target.fail_on or self.config.fail_on)
        return not gates or any("cosmetic" in gate for gate in gates)

    @property
    def has_rival_locks(self) -> bool:
        targets = [one.trial.target for one in self.added.values()]
        locks = {(target.folder, target.lock) for target in targets if target.lock}
        return len(locks) > len({folder for folder, _ in locks})


def _comment(*paragraphs: str) -> str:
    """A program's output may hold any character, and a comment may not."""
    wrapper = textwrap.TextWrapper(_COMMENT_WIDTH, break_long_words=False, break_on_hyphens=False)
    lines = []
    for paragraph in paragraphs:
        lines += wrapper.wrap(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", paragraph))
    return "".join(f"# {line}\n" for line in lines)


def _toml_value(value: Any) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update(value)
        return table
    if isinstance(value, str) and '"' in value and value.isprintable() and "'''" not in value:
        return tomlkit.string(value, literal=True, multiline="'" in value)  # needs no escapes
    return value
