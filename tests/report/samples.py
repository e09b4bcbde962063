"""Reports made by hand, for the cases that a real run does not reach cheaply."""

import msgspec

from drift_bot.block import Finding, Instability, Span, TextEdit
from drift_bot.block.offsets import Divergence
from drift_bot.core.config.model import Config
from drift_bot.history.model import Replay, Tally
from drift_bot.impact.model import Impact, RecurringLoss, ThinkingWarning
from drift_bot.report.model import (
    Blame,
    Commits,
    Coverage,
    Culprit,
    DependencyEffect,
    Failure,
    FirstDrift,
    Forecast,
    PackageChange,
    Report,
    Side,
    TargetReport,
)
from drift_bot.report.policy import Circumstances, decide

CONFIG = Config()
COMMITS = Commits("a" * 40, "b" * 40, "c" * 40)
replace = msgspec.structs.replace


def side(mark, **fields):
    spans = (Span("search", 1, 100, "same"), Span("refund", 101, 300, mark))
    return Side(
        **{"fingerprint": mark * 64, "bytes": 301, "stable": True, "offset_map": spans, **fields}
    )


def finding(verdict="cosmetic", **fields):
    given = {"rule": "key-order", "message": "keys are in another order", "tool": "refund"}
    return Finding(verdict=verdict, **{**given, **fields})


def target(verdict="cosmetic", **fields):
    given = {"name": "support", "base": side("0"), "head": side("1"), "cause": "dependencies"}
    given["dependency_digest"] = "d" * 64
    if verdict == "clean":
        given |= {"head": side("0"), "cause": None}
    elif verdict == "new":
        given |= {"base": None}
    elif verdict in ("broken", "error"):
        failure = Failure(side="head", stage="render", message="It ended.", output="ImportError")
        given |= {"head": None, "failures": (failure,)}
    else:
        given["findings"] = (finding(verdict),)
        given["divergence"] = Divergence(150, "refund", "/1/input_schema", '{"a":1}', '{"b":1}')
    return TargetReport(verdict=verdict, **{**given, **fields})


def report(*targets, commits=COMMITS):
    return Report(format=1, verdict="clean", commits=commits, targets=targets, version="1.0.0")


def decided(*targets, config=CONFIG, commits=COMMITS, **circumstances):
    return decide(report(*targets, commits=commits), config, Circumstances(**circumstances))


def everything(text):
    """A target with every field filled, and `text` in each one that holds free text."""
    varies = Instability(cause="set-order", tool=text, pointer=text, examples=(text,))
    found = [
        finding(
            "breaking", rule=text, message=text, tool=text, pointer=f"/{text}", witness={text: text}
        ),
        finding(rule="wording", tool=text, old=_json(f"a {text}"), new=_json(f"{text} b")),
        finding("interface", rule="default", message=text, old=text, new=text, undecided=True),
        finding("interface", rule="turn-changed", edits=(TextEdit(0, text, text, text, text),)),
    ]
    return target(
        "breaking",
        name=text,
        path=text,
        cause="both",
        base=side("0", fingerprint=text, offset_map=(Span(text, 1, 2, "a"),), lock=text),
        head=side("1", stable=False, instabilities=(varies,), locked=False, runtime=text),
        divergence=Divergence(1, text, text, text, text),
        findings=(*found, finding(message=text, pointer="/source")),
        dependency_effect=DependencyEffect(verdict="breaking", findings=tuple(found)),
        failures=(Failure(side="head", stage="install", message=text, output=text),),
        packages=(PackageChange(text, text, text),),
        culprits=(text,),
        blame=Blame(
            culprits=(
                Culprit(
                    name=text,
                    base=text,
                    head=text,
                    moves_with=(text,),
                    via=(text,),
                    held_with=(text,),
                ),
            ),
            suspects=(text,),
            innocent=3,
            hold=text,
            field_culprits=(text,),
            note=text,
        ),
        canonical_absorbs=False,
        impact=Impact(
            per_miss_usd=0.069,
            tokens_lost=900,
            model=text,
            reason=text,
            retirement_reason=text,
            thinking=ThinkingWarning(message=text, remedies=(text,)),
            arithmetic=(text,),
            recurring=RecurringLoss(tokens=9, new=False, when=text, note=text),
        ),
        replay=Replay(calls=9, rejected=2, rejections=(Tally(tool=text, reason=text, calls=2),)),
        forecast=Forecast(
            bisections=(FirstDrift(name=text, first_drifting=text, newest_safe=text, note=text),),
            free=(PackageChange(text, text, text),),
        ),
        not_measured=(text,),
        notes=(text,),
        coverage=Coverage(sees="requests", not_compared=(text,)),
    )


def _json(value):
    return msgspec.json.encode(value).decode()
