"""How two observed sides differ: in their packages and files, and in what they sent.

The verdict on what they sent counts failures and instability too.
"""

from functools import cached_property

from msgspec.structs import replace

from drift_bot.blame.inventory import Inventory, changed_names, told_apart
from drift_bot.block import Block, Finding, display_json, worst, worst_first
from drift_bot.conversation import Comparison, compare_blocks
from drift_bot.core.config.keys import INSTALL_FIELDS
from drift_bot.core.config.model import Config
from drift_bot.core.errors import Broken
from drift_bot.core.secrets import redact
from drift_bot.measure import versions
from drift_bot.measure.change import Change
from drift_bot.measure.entries import Difference
from drift_bot.measure.observation import Observation
from drift_bot.render import pairing, sampling, stability
from drift_bot.render.rendering import Rendering, Renderings
from drift_bot.report.model import Fix

_DEFAULTS = Config()
# These rules compare a request with the one before it, and not with the other side's.
_WITHIN_ONE_SIDE = {"prefix-broken", "prefix-not-shared"}
_NEW = Finding(
    rule="target-new", verdict="new", message="base has no such target, so nothing was compared"
)


class ObservedSides:
    """Both sides of one target. `change` is what the files suggested, and this is what was seen."""

    def __init__(
        self, base: Observation, head: Observation, change: Change, config: Config
    ) -> None:
        self.changed_packages: frozenset[str] = frozenset()
        if base.inventory and head.inventory:
            old, new = base.inventory, head.inventory
            if change.touches_dependencies:
                old, new = told_apart(old, new)
            base, head = replace(base, inventory=old), replace(head, inventory=new)
            self.changed_packages = frozenset(changed_names(old, new))
        self.base, self.head = base, head
        self.change, self.config = change, config
        self.base_inventory = base.inventory or Inventory({})
        self.head_inventory = head.inventory or Inventory({})

    def differences(self, old: Observation, new: Observation) -> dict[str, Difference]:
        """Compare two sides or mixes by base's settings. The result is by label."""
        return differences(old, new, self.config, self.base.plan.target.model)

    @cached_property
    def edited_files(self) -> tuple[str, ...]:
        """The changed source files that could have had an effect."""
        if self.change.only_updates or self.base.lacks_program:
            return ()
        on_both_sides = self.base.plan.revision.files.keys() & self.head.plan.revision.files.keys()
        # A file that comes or goes can matter without being opened.
        unread = {path for path in self.change.source & on_both_sides if not self._was_read(path)}
        return tuple(sorted(self.change.source - unread))

    @property
    def dependencies_differ(self) -> bool:
        if self.changed_packages or self.other_dependencies.touches_dependencies:
            return True
        return self.base_inventory.not_fetched != self.head_inventory.not_fetched

    @cached_property
    def other_dependencies(self) -> Change:
        """The changed dependencies that `changed_packages` does not show, such as a submodule."""
        change, base, head = self.change, self.base.plan, self.head.plan
        old, new = self.base_inventory, self.head_inventory
        if not (old.complete and new.complete):
            return change
        # A runtime counts as a package only where the project names its version.
        runtime = (new.runtime or "").partition(" ")[0]
        if old.runtime != new.runtime and runtime not in self.changed_packages:
            return change

        files = set()
        for path in change.with_versions:
            # Code gets a package only by fetching it, which a run cannot do without a network.
            can_fetch = base.target.network or head.target.network or not versions.is_code(path)
            moves = versions.moves(path, base.revision.text(path), head.revision.text(path))
            if can_fetch and not all(map(self._is_move_of_a_package, moves)):
                files.add(path)
        fields = []
        for field in change.dependency_fields:
            moves = versions.moves_in_field(base.target, head.target, field)
            if field not in INSTALL_FIELDS and not all(map(self._is_move_of_a_package, moves)):
                fields.append(field)
        # Another tool may have read a list, as Cargo does when a Python build compiles Rust.
        not_code = [path for path in change.package_lists if not versions.is_code(path)]
        lists = {path for path in not_code if self._was_read(path)}
        if not head.target.install:
            lists -= base.inputs.dependency_files | head.inputs.dependency_files
        return Change(lists, change.vendored, files, dependency_fields=tuple(fields))

    def _is_move_of_a_package(self, move: versions.Move) -> bool:
        """Whether an installed package went from that very version to that very version."""
        old, new = self.base_inventory, self.head_inventory
        step = move.old[0].version, move.new[0].version
        return any((old.label(name), new.label(name)) == step for name in self.changed_packages)

    def _was_read(self, path: str) -> bool:
        """Whether either side opened a file. Where that is not known, it may have."""
        return any(side.read is None or path in side.read for side in (self.base, self.head))


# What they sent


def differences(
    base: Observation, head: Observation, config: Config = _DEFAULTS, model: str | None = None
) -> dict[str, Difference]:
    """Compare two observations, whether or not they ran. The result is by label."""
    old, new = base.renderings, head.renderings
    if old and new:
        return between_sides(old, new, config, model)
    if new and base.lacks_program:
        by_label = {label: _unpaired(None, new.blocks[label], _NEW) for label in new.blocks}
        for label, failed in new.failures.items():
            why = _head_fails("start") if failed.broken else None
            by_label[label] = _unpaired(None, None, why)
        return by_label
    # A side failed as a whole, so the target has one entry.
    before = old.blocks.get("") if old else None
    after = new.blocks.get("") if new else None
    if isinstance(head.error, Broken) and not base.error:
        step = "start" if head.stage == "render" else head.stage
        return {"": _unpaired(before, after, _head_fails(step))}
    return {"": _unpaired(before, after, None)}


def between_sides(
    base: Renderings, head: Renderings, config: Config = _DEFAULTS, model: str | None = None
) -> dict[str, Difference]:
    """Compare two sides that ran. Head's labels come first, and then those that it lacks."""
    head = sampling.relabelled(head, base)
    by_label = {}
    for label in head.blocks | head.failures | base.blocks | base.failures:
        old, new = base.blocks.get(label), head.blocks.get(label)
        if label in base.failures or label in head.failures:
            is_broken = label not in base.failures and head.failures[label].broken
            by_label[label] = _unpaired(old, new, _head_fails("start") if is_broken else None)
        elif old and new:
            by_label[label] = between(old, new, config, model)
        elif old and not _is_out_of_reach(old, head):
            by_label[label] = _unpaired(old, None, _gone(label, old))
        elif new and not _is_out_of_reach(new, base):
            by_label[label] = _unpaired(None, new, _added(label, new))
    return by_label


def between(
    base: Rendering, head: Rendering, config: Config = _DEFAULTS, model: str | None = None
) -> Difference:
    """Compare an agent or a server that both sides have."""
    first, second = base.samples[0], head.samples[0]
    # Where the two conversations went differently, this is how many requests they share.
    common = pairing.requests_in_common(first, second)
    same_depth = first.course.depth == second.course.depth

    def compared(old: Block, new: Block) -> Comparison:
        old, new = pairing.lined_up(old, new, common, same_depth=same_depth)
        return compare_blocks(old, new, config, model)

    old, new = stability.masked_pair(base, head)
    comparison = compared(old, new)
    if comparison.verdict != "clean":
        # Hide head's own changing values too, or its findings would differ on every run.
        steadier = stability.masked_again(new, head)
        if steadier != new:
            new = steadier
            comparison = compared(old, new)
    findings = [*comparison.findings, *_instabilities(base, head)]
    findings += pairing.new_failures(first, second)

    gaps = list(head.gaps)
    gaps += [f"On base: {gap}" for gap in base.gaps if gap not in head.gaps]
    if common is not None:
        what = f"Requests after number {common} were" if common else "The turns were"
        gaps.append(f"{what} not compared, since the two sides' conversations went differently.")
        # Whether a request extends the one before it needs no counterpart on the other side.
        if same_depth and len(old.requests) >= min(len(new.requests), 2):
            unseen = _WITHIN_ONE_SIDE - {finding.rule for finding in findings}
            whole = compare_blocks(old, new, config, model)
            findings += [finding for finding in whole.findings if finding.rule in unseen]

    # A fix passes the gate, so it must not carry any other change through.
    fix: Fix | None = None
    mended = {finding.tool for finding in findings if finding.rule == "rule-mended"}
    changed = {finding.tool for finding in findings if finding.verdict not in ("clean", "cosmetic")}
    is_cured = head.stable and not base.stable
    if mended and (None in mended or changed <= mended):
        fix = "mends-rule"
    elif is_cured and stability.is_only_the_cure(findings, base.instabilities, old, new):
        fix = "cures-instability"
    verdict = worst(finding.verdict for finding in findings)
    said = tuple(map(redact, gaps))
    return Difference(verdict, worst_first(findings), old, new, base, head, said, comparison, fix)


def _instabilities(base: Rendering, head: Rendering) -> list[Finding]:
    """Make a finding for each place where head newly differs from itself, or where base did."""
    new = Finding(rule="unstable", verdict="unstable", message="now differs between processes")
    old = Finding(rule="unstable-base", message="differed between processes before this change too")
    if head.stable:
        old = Finding(rule="instability-cured", message="no longer differs between processes")
    places = [(new, place) for place in stability.worse_than(head, base)]
    places += [(old, place) for place in base.instabilities if not place.is_remark]
    findings = [
        replace(kind, tool=place.tool, pointer=place.pointer, new=display_json(place.cause))
        for kind, place in places
    ]
    return list(dict.fromkeys(findings))


def _is_out_of_reach(agent: Rendering, other: Renderings) -> bool:
    """Whether the other side may have missed an agent, for want of time or of a deeper script."""
    if other.ending and other.ending.kind == "busy":
        return True
    depths = [rendering.samples[0].course.depth for rendering in other.blocks.values()]
    return bool(depths) and agent.samples[0].course.depth > max(depths)


def _added(label: str, head: Rendering) -> Finding:
    rule, message = "server-added", "this server is new"
    if head.block.request:
        rule, message = "agent-added", "this agent is new"
    return Finding(rule=rule, verdict="interface", message=message, new=_identity(label, head))


def _gone(label: str, base: Rendering) -> Finding:
    old = _identity(label, base)
    if base.block.request:
        message = "this agent is no longer reached"
        return Finding(rule="agent-gone", verdict="interface", message=message, old=old)
    message = "this server is gone, with its tools"
    return Finding(rule="server-gone", verdict="breaking", message=message, old=old)


def _identity(label: str, rendering: Rendering) -> str:
    """Name an agent or a server. The fingerprint binds an acceptance to its tools."""
    return display_json([label, stability.masked(rendering).fingerprint])


def _head_fails(what: str) -> Finding:
    return Finding(rule="head-fails", verdict="broken", message=f"head does not {what}")


def _unpaired(base: Rendering | None, head: Rendering | None, why: Finding | None) -> Difference:
    """Record sides that cannot be compared. With no finding to say `why`, that is an `error`."""
    old = stability.masked(base) if base else None
    new = stability.masked(head) if head else None
    gaps = tuple(map(redact, head.gaps)) if head else ()
    if why is None:
        return Difference("error", (), old, new, base, head, gaps)
    return Difference(why.verdict, (why,), old, new, base, head, gaps)
