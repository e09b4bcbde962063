import pytest

from drift_bot.core.config.model import Config
from drift_bot.impact.model import Impact, RecurringLoss
from drift_bot.report.model import Failure, PackageChange
from drift_bot.scan import fleet, views
from drift_bot.scan.model import ForecastCost
from tests.report.samples import decided, finding, replace, side, target
from tests.scan.samples import row

FAILURE = Failure(side="head", stage="render", message="It crashed.")


@pytest.mark.parametrize(
    ("measured", "verdict", "kinds", "code"),
    [
        (row(), "clean", [], 0),
        (row(verdict="breaking"), "breaking", ["forecast"], 1),
        (row(verdict="cosmetic", config=Config(fail_on=())), "cosmetic", ["forecast"], 0),
        (row(verdict="error"), "error", ["forecast"], 3),
        (row(current={"side": side("0", stable=False)}), "unstable", ["unstable"], 1),
        (row(current={"pin_mismatch": "refund moved"}), "interface", ["pin"], 1),
        (row(current={"side": None, "failure": FAILURE, "broken": True}), "broken", ["failure"], 1),
        (row(current={"side": None, "failure": FAILURE}), "error", ["failure"], 3),
        (row(current={"keeps_missing": True}), "unstable", ["unstable"], 0),
        (row(drift=decided(target("cosmetic"))), "cosmetic", ["drift"], 1),
        (row(drift=decided(target("breaking", cause="source"))), "breaking", ["drift"], 0),
        (row(verdict="cosmetic", error="Timed out."), "error", ["failure", "forecast"], 1),
        (row(current={"name": "never-forecast"}), "error", ["failure"], 3),
        (row(current={"name": "x", "no_forecast": "own-install"}), "error", ["forecast"], 0),
        (row(current={"name": "x", "no_forecast": "no-dependencies"}), "clean", ["forecast"], 0),
        (row(targets=(), passes=True), "error", ["failure"], 3),
        (fleet.missing("acme/app", "No result."), "missing", ["failure"], 3),
    ],
)
def test_a_repository_gets_the_worst_of_its_problems(measured, verdict, kinds, code):
    assert (measured.verdict, [problem.kind for problem in measured.problems]) == (verdict, kinds)
    assert fleet.exit_code(fleet.merge([measured, row("acme/fine")], ())) == code
    assert (fleet.digest([measured]) is None) == (code == 0)


def test_packages_are_ranked_and_only_known_costs_are_summed():
    def drifting(name, verdict, culprits, impact=None):
        return row(name, forecast=target(verdict, culprits=culprits, impact=impact))

    merged = fleet.merge(
        [
            drifting("a", "cosmetic", ("mcp", "pydantic"), Impact(per_miss_usd=0.5, one_off_usd=2)),
            drifting("b", "interface", ("pydantic",), Impact(per_miss_usd=0.25)),
            drifting("c", "breaking", ("zod",)),
            row("d"),
        ],
        (),
    )
    assert [repository.name for repository in merged.repositories] == ["c", "b", "a", "d"]
    assert [
        (package.name, package.verdict, package.repositories) for package in merged.packages
    ] == [
        ("pydantic", "interface", ("a", "b")),
        ("zod", "breaking", ("c",)),
        ("mcp", "cosmetic", ("a",)),
    ]
    assert merged.cost == ForecastCost(
        per_miss_usd=0.75, one_off_usd=2, unpriced=1, without_traffic=1
    )
    assert "~$2.00 once, 2 targets not priced" in views.show(merged, "text")


def test_a_recurring_loss_is_summed_by_the_month_and_never_as_once():
    loss = RecurringLoss(tokens=9000, per_turn_usd=0.03, monthly_usd=4000, new=True)
    impact = Impact(per_miss_usd=0.5, recurring=loss)
    merged = fleet.merge([row(forecast=target("unstable", impact=impact))], ())
    assert "updates: up to ~$4,000 a month in cache misses\n" in views.show(merged, "text")


def test_the_gist_moves_with_the_findings_and_not_with_commits_or_releases():
    drift = target(culprits=("pydantic",), packages=(PackageChange("pydantic", "1", "2"),))
    newer = replace(drift, packages=(PackageChange("pydantic", "1", "3"),), head=side("9"))
    gist = fleet.digest([row(forecast=drift)])
    assert gist == "a9aaef6b8320c196263321a7e22ab9b1"  # stored in issues
    assert fleet.digest([row(forecast=newer, commit="d" * 40), row("acme/new")]) == gist
    assert fleet.digest([row(forecast=replace(drift, findings=(finding(pointer="/x"),)))]) != gist
    assert fleet.digest([row(forecast=replace(drift, culprits=("mcp",)))]) != gist
