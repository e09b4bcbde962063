import json

import pytest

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
            hold="uv add pydantic==2.11.3",
            held=("pydantic", *held),
        ),
    )


@pytest.mark.parametrize(
    ("held", "said"),
    [
        ((), "To take the other 2 updates, hold back pydantic:"),
        (("anyio",), "To take the other update, hold back pydantic (version bounds keep anyio"),
        (("anyio", "httpx"), "To avoid it, hold back pydantic"),
    ],
)
def test_only_updates_that_survive_the_hold_are_promised(shown, held, said):
    assert said in shown(blamed(held, held_with=held))


@pytest.mark.parametrize(
    ("new", "kind"), [("3.0.0", "major"), ("2.12.1", "minor"), ("2.11.4", "patch")]
)
def test_a_dependabot_group_gets_its_ignore_command(new, kind):
    page = comment(blamed(new=new), update_bot="dependabot-group")
    assert f"other 2 updates, comment @dependabot ignore pydantic {kind} version." in page.text
    assert page.live == []
    assert "uv add pydantic==2.11.3\n" in page.inside("details")


def test_a_single_dependabot_update_is_skipped_by_closing_it():
    assert "close this pull request" in comment(blamed(), update_bot="dependabot").text


@pytest.mark.parametrize(("bound", "allowed"), [(None, "<2.12.1"), ("<2.12", "<2.12")])
def test_renovate_gets_a_package_rule(bound, allowed):
    rule = comment(blamed(bound=bound), update_bot="renovate").inside("pre")[0]
    assert json.loads(rule) == {"matchPackageNames": ["pydantic"], "allowedVersions": allowed}


@pytest.mark.parametrize("bot", ["dependabot-group", "renovate"])
def test_a_culprit_that_the_project_does_not_name_gets_the_hold_command(bot):
    page = comment(blamed(via=("mcp",)), update_bot=bot)
    assert page.inside("pre")[0] == "uv add pydantic==2.11.3\n"
    assert "dependabot" not in page.text


def test_the_agents_of_one_target_get_one_hold(shown):
    second = replace(blamed(), name="support/billing", parent="support")
    assert shown(blamed(), second).count("uv add") == 1
    assert shown(blamed(), replace(blamed(), name="other")).count("uv add") == 2


def test_a_tolerated_change_says_why_it_passes(shown):
    text = shown(target(impact=Impact(one_off_usd=2.0)), config=Config(tolerate_usd=5))
    assert "it costs less than tolerate-usd ($5.00)" in text
