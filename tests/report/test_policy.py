import random

import pytest

from drift_bot.block import WORST_FIRST
from drift_bot.core.config.model import Config, Target
from drift_bot.core.config.tables import Labels
from drift_bot.impact.model import Impact
from drift_bot.report.model import Commits, DependencyEffect
from drift_bot.report.policy import (
    acceptance_digests,
    decide,
    exit_code,
    is_batchable,
    may_batch,
    pull_label,
)
from tests.report.samples import CONFIG, decided, finding, replace, report, side, target

HOLD, BATCH, ALONE = "prefix:hold", "prefix:batch", "prefix:ship-alone"
FAILING = ["broken", "error", "breaking", "unstable", "interface", "cosmetic"]


def outcome(*targets, config=CONFIG, **circumstances):
    result = decided(*targets, config=config, **circumstances)
    return result.verdict, pull_label(result, config), exit_code(result)


def accepting(*targets):
    return acceptance_digests(report(*targets), CONFIG)


@pytest.mark.parametrize(
    ("verdict", "label", "code"),
    [
        ("broken", HOLD, 1),
        ("error", None, 3),
        ("breaking", HOLD, 1),
        ("unstable", HOLD, 1),
        ("interface", BATCH, 1),
        ("cosmetic", BATCH, 1),
        ("new", None, 0),
        ("clean", None, 0),
    ],
)
def test_each_verdict_has_its_label_and_exit_code(verdict, label, code):
    assert outcome(target(verdict)) == (verdict, label, code)


def test_fail_on_picks_the_verdicts_that_fail_but_cannot_excuse_an_error():
    config = Config(fail_on=("breaking", "new"))
    codes = {verdict: outcome(target(verdict), config=config)[2] for verdict in WORST_FIRST}
    assert {verdict: code for verdict, code in codes.items() if code} == {
        "error": 3,
        "breaking": 1,
        "new": 1,
    }
    assert outcome(target("cosmetic"), config=config)[1] == BATCH


def test_a_target_and_its_agents_follow_its_own_fail_on():
    config = Config(targets={"server": Target(mcp="serve", fail_on=("breaking",))})
    agent = target(name="server/billing", parent="server")
    assert outcome(target(name="server"), agent, config=config)[2] == 0
    assert outcome(target("breaking", name="server"), config=config)[2] == 1
    assert outcome(target(name="other"), config=config)[2] == 1


def costing(usd, verdict="cosmetic", **fields):
    return target(verdict, impact=Impact(one_off_usd=usd), **fields)


@pytest.mark.parametrize(
    ("targets", "label", "code"),
    [
        ([costing(4.99)], None, 0),
        ([costing(0.0)], None, 0),
        ([costing(5.0)], BATCH, 1),
        ([costing(None)], BATCH, 1),
        ([target()], BATCH, 1),
        ([costing(0.1, "interface")], BATCH, 1),
        ([costing(0.1, "unstable")], HOLD, 1),
        ([costing(2), costing(2, name="other")], None, 0),
        ([costing(3), costing(3, name="other")], BATCH, 1),
        ([costing(3), costing(None, name="other")], BATCH, 1),
    ],
)
def test_a_cosmetic_change_passes_when_its_whole_cost_is_known_and_tolerated(targets, label, code):
    assert outcome(*targets, config=Config(tolerate_usd=5))[1:] == (label, code)
    assert outcome(*targets)[2] == 1


@pytest.mark.parametrize("rule", ["may-be-refused", "conversation-fails", "agent-gone"])
def test_a_possible_refusal_or_crash_is_held_and_never_waived(rule):
    risky = target("interface", findings=(finding("interface", rule=rule),))
    assert not may_batch(risky)
    assert outcome(risky, security=True) == ("interface", HOLD, 1)
    assert outcome(replace(risky, fix="mends-rule")) == ("interface", HOLD, 1)


@pytest.mark.parametrize("verdict", ["breaking", "unstable", "interface", "cosmetic"])
def test_what_the_source_did_is_reported_and_passes(verdict):
    assert outcome(target(verdict, cause="source")) == (verdict, None, 0)


@pytest.mark.parametrize(
    ("effect", "label", "code"),
    [("clean", None, 0), ("cosmetic", BATCH, 1), ("error", None, 3), (None, HOLD, 1)],
)
def test_a_mixed_change_is_judged_by_what_the_dependencies_did(effect, label, code):
    part = effect and DependencyEffect(verdict=effect)
    mixed = target("breaking", cause="both", dependency_effect=part)
    assert outcome(mixed) == ("breaking", label, code)


@pytest.mark.parametrize(
    ("forged", "verdict"),
    [
        (target("breaking", passes=True, label=ALONE, waiver="accepted"), "breaking"),
        (target("cosmetic", findings=(finding("breaking"),)), "breaking"),
        (target("clean", head=side("1")), "interface"),
        (target("new", base=side("0")), "interface"),
        (target("clean", head=None), "error"),
        (target("clean", base=None), "error"),
        (target("clean", base=None, head=None), "error"),
        (target("new", head=None), "error"),
        (target("breaking", dependency_effect=DependencyEffect(verdict="clean")), "breaking"),
        (
            target(
                "breaking",
                cause="both",
                dependency_effect=DependencyEffect(verdict="clean", findings=(finding(),)),
            ),
            "breaking",
        ),
    ],
)
def test_a_report_that_contradicts_itself_does_not_pass(forged, verdict):
    result = decided(forged)
    assert (result.verdict, result.targets[0].passes) == (verdict, False)
    assert result.targets[0].label != ALONE


def test_a_skipped_target_passes_and_a_report_of_nothing_does_not():
    assert outcome(target("clean", base=None, head=None, skipped=True)) == ("clean", None, 0)
    assert outcome() == ("error", None, 3)


def test_a_removed_target_is_an_interface_change():
    gone = target("interface", head=None, findings=(finding("interface", rule="target-removed"),))
    assert outcome(gone) == outcome(gone, security=True) == ("interface", BATCH, 1)


@pytest.mark.parametrize("verdict", FAILING)
def test_only_mild_fixes_travel_alone(verdict):
    mild = verdict in ("cosmetic", "interface")
    expected = (verdict, ALONE, 0) if mild else outcome(target(verdict))
    assert outcome(target(verdict), security=True) == expected
    assert outcome(target(verdict, fix="cures-instability")) == expected


def test_an_undecided_change_never_travels_alone():
    undecided = target("interface", findings=(finding("interface", undecided=True),))
    assert outcome(undecided, security=True) == ("interface", BATCH, 1)
    assert outcome(target("clean", head=side("1")), security=True) == ("interface", BATCH, 1)


@pytest.mark.parametrize("verdict", FAILING)
def test_the_pin_file_accepts_mild_changes_from_the_same_repository(verdict):
    pinned = target(verdict, pinned=True)
    assert (outcome(pinned)[2] == 0) == (verdict in ("cosmetic", "interface"))
    assert outcome(pinned, same_repository=False)[2] != 0


@pytest.mark.parametrize("verdict", FAILING)
def test_every_failure_can_be_accepted(verdict):
    for failing in (target(verdict), target(verdict, findings=(), dependency_digest=None)):
        assert outcome(failing)[2] != 0
        assert decided(failing, accepted=accepting(failing)).targets[0].waiver == "accepted"


def test_acceptance_follows_the_findings_and_not_the_bytes():
    first, second = finding(pointer="/a"), finding(pointer="/b")
    accepted = accepting(target(findings=(first, second)))
    rebased = target(base=side("7"), head=side("8"), dependency_digest="other")

    def passes(*findings, **fields):
        return outcome(replace(rebased, findings=findings, **fields), accepted=accepted)[2] == 0

    assert passes(second)
    assert passes(first, second, finding("clean", rule="a-remark"))
    assert not passes(first, finding(pointer="/c"))
    assert not passes(first, name="another-target")
    assert not passes(first, verdict="unstable")


def test_without_a_block_acceptance_is_bound_to_the_dependency_files():
    broken = target("broken")
    accepted = accepting(broken)
    assert outcome(broken, accepted=accepted, commits=Commits("x", "y", "z"))[2] == 0
    assert outcome(replace(broken, dependency_digest="other"), accepted=accepted)[2] == 1
    assert outcome(broken, accepted=accepting(target("error")))[2] == 1


def test_digests_stored_in_comments_never_change():
    assert accepting(target("cosmetic"), target("broken", name="other")) == {
        "1a64c0394cca7e26",
        "8a303cdd5b5082e7",
    }


def test_many_targets_get_one_label_and_one_exit_code():
    fix, error = target(fix="mends-rule", name="fix"), target("error", name="error")
    assert outcome(fix, target("clean")) == ("cosmetic", ALONE, 0)
    assert outcome(fix, target()) == ("cosmetic", BATCH, 1)
    assert outcome(fix, error) == ("error", ALONE, 3)
    assert outcome(target(), error, target("unstable")) == ("error", HOLD, 1)
    assert outcome(target(), config=Config(labels=Labels(batch="later")))[1] == "later"


def test_deciding_twice_changes_nothing():
    rng = random.Random(1)
    for _ in range(500):
        made = target(
            rng.choice(WORST_FIRST),
            base=rng.choice([None, side("0")]),
            head=rng.choice([None, side("0"), side("1")]),
            cause=rng.choice([None, "source", "dependencies", "both"]),
            findings=tuple(map(finding, rng.sample(WORST_FIRST, rng.randrange(3)))),
            dependency_effect=rng.choice([None, DependencyEffect(verdict=rng.choice(WORST_FIRST))]),
        )
        once = decided(made)
        assert decide(once, CONFIG) == once
        assert accepting(made) == acceptance_digests(once, CONFIG)
        assert exit_code(decided(made, accepted=accepting(made))) == 0


@pytest.mark.parametrize(
    ("listed", "failing"),
    [(("broken",), ["broken"]), (("breaking", "unstable"), ["breaking", "unstable"]), ((), [])],
)
def test_an_own_edit_fails_for_the_verdicts_in_fail_on_source(listed, failing):
    config = Config(fail_on_source=listed)
    results = {one: outcome(target(one, cause="source"), config=config) for one in FAILING}
    del results["error"]
    assert [one for one in results if results[one][2] == 1] == failing
    assert {label for _, label, _ in results.values()} == {None}


def test_an_own_edit_that_stops_the_target_for_an_unknown_reason_fails_until_accepted():
    hangs = target("error", cause="source", base=side("a"), head=None)
    assert outcome(hangs) == ("error", None, 3)
    assert outcome(hangs, accepted=accepting(hangs))[2] == 0
    assert outcome(replace(hangs, base=None))[2] == 0


def test_a_waived_update_does_not_carry_an_own_refusal_through():
    mild, refused = finding("cosmetic"), finding("broken", rule="refused")
    effect = DependencyEffect(verdict="cosmetic", findings=(mild,))
    mixed = target("broken", cause="both", findings=(refused, mild), dependency_effect=effect)
    mixed = replace(mixed, head=side("1"), failures=())
    assert outcome(mixed, security=True)[2] == 1
    assert outcome(mixed, security=True, config=Config(fail_on_source=()))[2] == 0


def test_what_may_be_refused_is_held_until_a_person_accepts_it():
    doubt = finding("interface", rule="may-be-refused")
    risky = target("interface", findings=(doubt,), pinned=True)
    lenient = Config(fail_on=("broken", "breaking"), tolerate_usd=100)
    assert outcome(risky, config=lenient, security=True) == ("interface", HOLD, 1)
    assert not is_batchable(report(risky), lenient)
    assert is_batchable(report(target("interface")), lenient)
    assert outcome(risky, accepted=accepting(risky))[2] == 0
