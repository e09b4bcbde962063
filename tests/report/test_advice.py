import json

import pytest
import yaml

from drift_bot.core.config.model import Config
from drift_bot.impact.model import Impact
from drift_bot.report.model import Blame, Culprit, PackageChange
from tests.report.page import comment
from tests.report.samples import replace, target


def blamed(held=(), new="2.12.1", **culprit):
    others = (PackageChange(name, "1.0", "1.1") for name in ("anyio", "httpx"))
    return target(
        "breaking",
        packages=(PackageChange("pydantic", "2.11.3", new), *others),
        culprits=("pydantic",),
        blame=Blame(
            culprits=(Culprit(name="pydantic", base="2.11.3", head=new, **culprit),),
            innocent=2,
            confirmed=True,
            hold="drift-bot hold pydantic",
            held=("pydantic", *held),
        ),
    )


@pytest.mark.parametrize(
    ("held", "said"),
    [
        ((), "To take the other 2 updates, run this on the branch:"),
        (("anyio",), "To take the other update, run this on the branch (version bounds keep anyio"),
        (("anyio", "httpx"), "To avoid it, run this"),
    ],
)
def test_only_updates_that_survive_the_hold_are_promised(shown, held, said):
    assert said in shown(blamed(held, held_with=held))


def test_a_lone_update_is_kept_back_by_a_range_in_the_bots_config():
    page = comment(blamed(("anyio", "httpx")), update_bot="dependabot")
    [rule] = yaml.safe_load(page.inside("pre")[0])["ignore"]
    assert rule == {"dependency-name": "pydantic", "versions": [">=2.12.0"]}
    assert "drift-bot hold pydantic\n" in page.inside("details")


@pytest.mark.parametrize(("bound", "allowed"), [(None, "<2.12.0"), ("<2.12", "<2.12")])
def test_renovate_gets_a_package_rule(bound, allowed):
    rule = comment(blamed(bound=bound), update_bot="renovate").inside("pre")[1]
    assert json.loads(rule) == {"matchPackageNames": ["pydantic"], "allowedVersions": allowed}


@pytest.mark.parametrize("bot", ["dependabot", "renovate"])
def test_a_culprit_that_the_project_does_not_name_gets_the_hold_command(bot):
    page = comment(blamed(via=("mcp",)), update_bot=bot)
    assert page.inside("pre")[0] == "drift-bot hold pydantic\n"
    assert "dependabot" not in page.text


def test_the_agents_of_one_target_get_one_hold(shown):
    second = replace(blamed(), name="support/billing", parent="support")
    assert shown(blamed(), second).count("drift-bot hold") == 1
    milder = replace(second, verdict="cosmetic", findings=target().findings)
    assert shown(blamed(), milder).count("drift-bot hold") == 1


def test_a_tolerated_change_says_why_it_passes(shown):
    text = shown(target(impact=Impact(one_off_usd=2.0)), config=Config(tolerate_usd=5))
    assert "it costs less than tolerate-usd ($5.00)" in text
