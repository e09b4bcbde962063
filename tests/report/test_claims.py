"""A comment claims what was shown, and no more."""

import pytest

from drift_bot.block import Instability, edits
from drift_bot.impact.model import Impact, RecurringLoss, RequestReuse
from drift_bot.report.model import Blame, Coverage, DependencyEffect, Failure, PackageChange
from tests.report.page import comment
from tests.report.samples import finding, side, target

REQUESTS = Coverage(sees="requests", tools=2, requests=3)


def rendered(verdict="clean", **fields):
    sides = {name: side("0", samples=2, runtime="python 3.12") for name in ("base", "head")}
    return target(verdict, **{**sides, **fields})


def test_a_source_that_sees_only_tools_claims_only_tools(shown):
    text = shown(rendered(coverage=Coverage(sees="tools")))
    assert "the same tool definitions" in text
    assert "Compared: 2 tools, 2 processes a side. The rest of a request was not seen." in text
    assert "same requests" not in text


def test_every_agent_and_request_is_counted_and_every_gap_is_named(shown):
    gap = Coverage(sees="requests", requests=2, not_compared=("`to_sales` was not followed.",))
    billing = rendered(name="support/billing", parent="support", coverage=gap)
    text = shown(rendered(coverage=REQUESTS), billing)
    assert "Compared: 2 agents, 4 tools, 5 requests, 2 processes a side." in text
    assert "to_sales" in text
    assert "not seen" not in text


def test_one_target_with_no_request_limits_the_headline_for_all():
    page = comment(rendered(coverage=REQUESTS), rendered(name="server"))
    assert page.inside("h3") == ["✅ The tool definitions are unchanged"]
    assert "Of 1 target, no request was seen." in page.text


def test_a_side_that_was_sampled_less_is_counted_apart(shown):
    assert "1 process on base and 2 on head" in shown(rendered(base=side("0", samples=1)))


@pytest.mark.parametrize("verdict", ["broken", "new", "error"])
def test_nothing_is_said_to_be_compared_without_two_sides(shown, verdict):
    assert "Nothing was compared." in shown(target(verdict))


def test_a_recurring_loss_is_priced_by_the_month_and_never_once(shown):
    rows = (RequestReuse(request=2, base=0.98, head=0.41, first_break="system[1]", change="added"),)
    loss = RecurringLoss(tokens=15_000, per_turn_usd=0.05, monthly_usd=4000)
    impact = Impact(recurring=loss, reuse=rows, tokens_lost=900, one_off_usd=3.0)
    broken = finding("unstable", rule="prefix-broken", tool=None, new='"for the digest"')
    text = shown(target("unstable", head=side("0"), findings=(broken,), impact=impact))
    assert "The prompt cache would miss on every turn: hold this update" in text
    assert "misses ~15,000 tokens on each turn: ~$0.05 each time, ~$4,000 a month" in text
    assert "2 98% 41% system[1], added" in " ".join(text.split())
    assert "once" not in text
    assert "for the digest" not in text


def test_a_loss_that_base_had_is_priced_and_put_down_to_base(shown):
    loss = RecurringLoss(tokens=100, monthly_usd=40, new=False, at_most=True)
    text = shown(target("clean", impact=Impact(recurring=loss)))
    assert "Base has this too. The cache misses ~100 tokens on each turn: at most ~$40" in text


def test_the_part_that_varies_is_named(shown):
    clock = Instability(cause="timestamp", part="system", pointer="/system/0", every_run=True)
    varies = finding("unstable", rule="unstable", tool=None)
    head = side("0", stable=False, instabilities=(clock,))
    text = shown(target("unstable", head=head, findings=(varies,)))
    assert "its own version of the system prompt" in text
    assert "a timestamp in the system prompt" in text
    assert "tool definitions" not in text


def test_the_finding_behind_the_headline_comes_first(shown):
    def closed(tool):
        facts = {"witness": {"extra": 1}, "extra_keys_only": True, "message": f"about {tool}"}
        return finding("breaking", rule="narrowed", tool=tool, **facts)

    lost = finding("cosmetic", rule="text-lost", message="text lost", old='"Ask first."', new='""')
    text = shown(target("breaking", findings=(closed("refund"), closed("search"), lost)))
    assert "Tools close to extra keys, and lose some of their text: hold" in text
    assert text.count("closed to extra keys") == 1
    assert text.index("closed to extra keys") < text.index("text lost")
    assert "would break" not in text


def test_a_refusal_names_who_refuses(shown):
    refused = finding("broken", tool=None, refused_by=("Anthropic",))
    text = shown(target("broken", head=side("0"), findings=(refused,)))
    assert "Anthropic would refuse the agent's requests" in text


def test_an_agent_with_no_tools_is_not_said_to_be_refused(shown):
    empty = finding("broken", rule="no-tools", tool=None)
    text = shown(target("broken", head=side("1", offset_map=()), findings=(empty,)))
    assert "The agent has lost all its tools" in text
    assert "refuse" not in text


def test_a_published_server_hears_of_its_users_and_not_of_a_cache(shown):
    text = shown(target(audience="published", impact=Impact(tokens_lost=900, reason="Set model.")))
    assert "worth a line in the release notes" in text
    assert "Your users' agents will see this" in text
    assert "cache" not in text


@pytest.mark.parametrize("own_fault", [True, False])
def test_sides_that_fail_alike_show_one_trace(shown, own_fault):
    same = {"stage": "render", "message": "It ended.", "own_fault": own_fault}
    failures = tuple(
        Failure(side=name, output=f"in {name}.py\nKeyError: 'URL'", **same)
        for name in ("base", "head")
    )
    text = shown(target("error", base=None, failures=failures))
    assert text.count("KeyError") == 1
    assert ("already broken" in text) == own_fault
    assert ("run the check again" in text) != own_fault


def test_other_updates_are_not_cleared_above_a_change_that_one_of_them_made(shown):
    field = finding("clean", rule="mcp-field", message="outputSchema added")
    blame = Blame(innocent=1, field_culprits=("mcp",))
    text = shown(target(findings=(finding(), field), blame=blame))
    assert "other update" not in text
    assert "is not sent comes from mcp" in text


def test_an_edit_deep_in_a_prompt_is_shown(shown):
    old, new = ("Be brief. " * 2000 + f"Always be {how} to them." for how in ("kind", "rude"))
    edited = finding("interface", rule="system-prompt", tool=None, edits=edits(old, new))
    text = shown(target("interface", head=side("0"), findings=(edited,)))
    assert "Always be kindrude to them." in text.replace("[-", "").replace("-]{+", "").replace(
        "+}", ""
    )


def test_no_pointer_reaches_the_reader(shown):
    first, second = (f"/input_schema/properties/{name}/title" for name in ("amount", "id"))
    titles = finding(rule="title", pointer=first, also_at=(second,), old=f'{{"{first}":"A"}}')
    text = shown(target(findings=(titles,)))
    assert "also at id.title" in text
    assert "/input_schema" not in text


def test_many_packages_are_counted_and_not_listed_in_the_opening():
    packages = tuple(PackageChange(f"package{n}", "1", "2") for n in range(7))
    assert comment(target(packages=packages)).text.split("\n")[1].startswith("This update of 7 ")


def test_a_mixed_change_shows_no_diff_that_may_be_the_sources(shown):
    effect = DependencyEffect(verdict="cosmetic", findings=(finding(),))
    assert '{"b":1}' in shown(target())
    assert '{"b":1}' not in shown(target(cause="both", dependency_effect=effect))


def test_a_pass_says_whether_it_was_contained_and_what_it_was_refused(shown):
    refused = Coverage(sees="tools", contained=True, refused=("crm.test:443",))
    text = shown(rendered(name="other"), rendered(coverage=refused))
    assert "The runs were contained. Refused: crm.test:443." in text
    assert "were not contained" in shown(rendered(coverage=Coverage(sees="tools", contained=False)))
    assert "contained" not in shown(rendered())


def test_no_tick_stands_beside_a_change():
    gone = finding("breaking", rule="tool-removed")
    own = comment(target("breaking", cause="source", findings=(gone,)))
    assert own.inside("h3") == ["⚠️ A tool is gone: not caused by dependencies"]


def test_an_own_edit_that_fails_is_named_and_no_package_is_held(shown):
    failure = Failure(side="head", stage="render", message="It ended.", missing_setting="CRM_URL")
    text = shown(target("broken", cause="source", edited=("server.py",), failures=(failure,)))
    assert "Your edit to server.py stops the project from running." in text
    assert 'add env = { CRM_URL = "dummy" } to the target' in text
    assert "hold" not in text


def test_what_may_be_refused_is_named_before_wider_changes(shown):
    wide = [finding("interface", rule="widened", tool=name) for name in ("refund", "search")]
    said = {"message": "the beta fast-1 is new", "refused_by": ("Vertex AI",), "tool": "refund"}
    doubt = finding("interface", rule="may-be-refused", cause="unsupported-beta", **said)
    text = shown(target("interface", findings=(*wide, doubt)))
    assert "Vertex AI may refuse the new requests: hold this update" in text
    assert ": the beta fast-1 is new. If it is refused" in text
    assert "no batch releases this" in text


def test_the_summary_names_the_part_that_the_finding_touches(shown):
    lost = finding("interface", rule="turn-changed", tool=None, part="the model's reasoning")
    text = shown(target("interface", head=side("0"), findings=(lost,)))
    assert ("changes the model's reasoning: " in text, "earlier turns" in text) == (True, False)


def test_suspects_keep_their_order(shown):
    assert "suspected: zod and ajv." in shown(target(blame=Blame(suspects=("zod", "ajv"))))
