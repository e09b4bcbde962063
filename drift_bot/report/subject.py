"""What a target's report is about: its leading findings, and the parts that they touch."""

from collections.abc import Iterable

from drift_bot.block.finding import Finding
from drift_bot.block.instability import Instability
from drift_bot.block.offsets import Divergence
from drift_bot.block.verdict import Verdict
from drift_bot.report.model import TargetReport
from drift_bot.report.policy import judged

_PART_OF_RULE = {
    "system-prompt": "the system prompt",
    "mcp-instructions": "the server's instructions",
    "output-schema": "the output schema",
    "model-changed": "the model",
    "endpoint-changed": "the endpoint",
    "beta-header": "the beta headers",
    "setting-changed": "the settings",
    "turn-added": "the earlier turns",
    "turn-dropped": "the earlier turns",
    "turn-changed": "the earlier turns",
    "prefix-broken": "the earlier turns",
    "stored-history": "where the history is kept",
    "request-count": "the number of requests",
    "later-tools": "the tools of later requests",
    "marker-lost": "the cache markers",
    "too-many-markers": "the cache markers",
    "misplaced-marker": "the cache markers",
    "result-without-call": "the earlier turns",
    "call-without-result": "the earlier turns",
    "marker-changed": "the cache markers",
    "lifetime-longer": "the cache's lifetime",
}
VARYING_PARTS = {
    "tools": "the tool definitions",
    "system": "the system prompt",
    "settings": "the request's settings",
    "instructions": "the server's instructions",
}


def leading_verdict(target: TargetReport) -> Verdict:
    """What the gate judged where that is a drift, or else what the two sides show."""
    verdict = judged(target).verdict
    return target.verdict if verdict == "clean" else verdict


def reported_findings(target: TargetReport) -> tuple[Finding, ...]:
    """What the dependencies did; or everything, where they did nothing."""
    return target.findings if target.cause == "source" else judged(target).findings


def reported_divergence(target: TargetReport) -> Divergence | None:
    """In a mixed change, the first byte that differs may well be the source's doing."""
    return None if target.dependency_effect else target.divergence


def leading_findings(target: TargetReport) -> list[Finding]:
    verdict = leading_verdict(target)
    return [finding for finding in reported_findings(target) if finding.verdict == verdict]


def only_closes_extra_keys(target: TargetReport) -> bool:
    found = leading_findings(target)
    return bool(found) and all(finding.extra_keys_only for finding in found)


def changed_parts(target: TargetReport) -> list[str]:
    """The parts beside the tools, such as "the system prompt"."""
    rules = (finding.rule for finding in reported_findings(target) if finding.verdict != "clean")
    return list(dict.fromkeys(_PART_OF_RULE[rule] for rule in rules if rule in _PART_OF_RULE))


def varying_parts(instabilities: Iterable[Instability]) -> list[str]:
    parts = (VARYING_PARTS[one.part] for one in instabilities if not one.is_remark)
    return list(dict.fromkeys(parts))


def newly_varying_parts(target: TargetReport) -> list[str]:
    before = varying_parts(target.base.instabilities) if target.base else []
    now = varying_parts(target.head.instabilities) if target.head else []
    return [part for part in now if part not in before] or now or [VARYING_PARTS["tools"]]


def sees_requests(target: TargetReport) -> bool:
    return target.coverage is not None and target.coverage.sees == "requests"


def fails_alike(target: TargetReport) -> bool:
    """Both sides stopped at one stage, with one message and one last line."""
    endings = {
        (failure.stage, failure.message, failure.output.strip().rpartition("\n")[2])
        for failure in target.failures
    }
    return len({failure.side for failure in target.failures}) == 2 and len(endings) == 1


def was_already_broken(target: TargetReport) -> bool:
    return fails_alike(target) and all(failure.own_fault for failure in target.failures)
