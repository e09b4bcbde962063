import json
import re
import subprocess
import sys

import click
import pytest

from drift_bot.block import WORST_FIRST, Instability, Span, edits
from drift_bot.core.config.model import Config
from drift_bot.core.config.tables import Labels
from drift_bot.impact.model import Impact, ThinkingWarning
from drift_bot.report import layout
from drift_bot.report.model import (
    Blame,
    Commits,
    Culprit,
    DependencyEffect,
    FirstDrift,
    Forecast,
    PackageChange,
)
from drift_bot.report.phrases import place
from tests.report.page import HOSTILE, SCREEN_LINES, Page, assert_inert, comment
from tests.report.samples import CONFIG, decided, everything, finding, side, target

BLAMED = {
    "packages": (PackageChange("anyio", "4.0", "4.1"), PackageChange("pydantic", "2.10", "2.11")),
    "culprits": ("pydantic",),
    "blame": Blame(
        culprits=(Culprit(name="pydantic", base="2.10", head="2.11", via=("mcp",)),),
        innocent=6,
        confirmed=True,
        hold="drift-bot hold pydantic",
    ),
}


def test_three_lines_say_what_happened_why_and_what_to_do():
    priced = target(impact=Impact(tokens_lost=900, one_off_usd=12.5), **BLAMED)
    assert comment(priced).text.splitlines()[:3] == [
        "⏸️ Tool definitions change, same interface: ship it with the next batch",
        "pydantic 2.10 → 2.11 (pulled in by mcp) changes 1 of 2 tools: keys are in another order. "
        "The other 6 updates have no part in it. The same calls work. "
        "Shipping it refills the provider's prompt cache once (~$12.50).",
        "Leave it open for the next batch, or add the label prefix:accepted to merge now.",
    ]
    assert "drift-bot hold pydantic\n" in comment(priced).inside("details")


def test_every_verdict_has_a_headline_of_its_own():
    headlines = {comment(target(verdict)).inside("h3")[0] for verdict in WORST_FIRST}
    assert len(headlines) == len(WORST_FIRST)
    assert sum(headline.startswith("✅") for headline in headlines) == 1


def test_breakage_leads_then_instability_then_cost(shown):
    varies = Instability(cause="set-order", tool="search")
    text = shown(
        target(
            "breaking",
            head=side("1", stable=False, samples=5, instabilities=(varies,)),
            findings=(finding(), finding("breaking", rule="narrowed", witness={"amount": "1e3"})),
            impact=Impact(
                tokens_lost=9000,
                per_miss_usd=0.031,
                one_off_usd=12.5,
                rolling_bound_usd=14.4,
                growth_tokens=-200,
                monthly_growth_usd=-518.0,
                thinking=ThinkingWarning(message="HTTP 400 may follow.", remedies=("Resend.",)),
            ),
            canonical_absorbs=False,
        )
    )
    in_order = [
        "HTTP 400 may follow.",
        'The schema accepted this, and now rejects it: refund({"amount":"1e3"})',
        "5 processes gave different versions of the tool definitions: set order in search.",
        "~9,000 cached tokens to write again: ~$0.031 a miss, ~$12.50 once for this deploy.",
        "A rolling deploy adds at most ~$14.40.",
        "~200 tokens fewer a request: saves ~$518 a month.",
    ]
    assert ("Resend." in text, "absorbed" in text) == (True, False)
    assert sorted(in_order, key=text.index) == in_order


@pytest.mark.parametrize(
    ("made", "said"),
    [
        (target("new"), "nothing was compared"),
        (target("breaking"), "Some calls to refund no longer fit"),
        (target("interface"), "may now call refund differently"),
        (target("interface", head=None), "no longer checked"),
        (target("unstable"), "that cost recurs"),
        (
            target("broken", head=side("1"), findings=(finding("broken"),)),
            "offers refund can fail as a whole",
        ),
        (target("unstable", findings=(finding("unstable", rule="marker-lost"),)), "turned off"),
        (target("error"), "not evidence that the update is safe"),
        (target("broken"), "ImportError"),
        (target("clean", base=None, head=None, skipped=True), "not installed or run"),
        (target("clean", not_measured=("Dockerfile",)), "Not measured: Dockerfile"),
        (target("clean", head=side("0", locked=False)), "Head is unlocked"),
        (target("clean", base=side("0", stable=False), head=side("0", stable=False)), "Base has"),
        (target("breaking", cause="source"), "only under fail-on-source"),
        (target("breaking", cause="both"), "all of the difference counts"),
        (target(fix="cures-instability"), "it fixes an instability"),
        (target(pinned=True), "drift-bot.lock records the change"),
        (target(canonical_absorbs=True), "would have absorbed this change"),
        (target(blame=Blame(suspects=("a", "b"), innocent=2)), "cleared; still suspected: a and b"),
        (target(impact=Impact(tokens_lost=5, tokens_estimated=False)), "5 cached tokens"),
        (target(impact=Impact(per_miss_usd=0, reason="Caching is off.")), "$0 a miss. Caching is"),
        (target("breaking", impact=Impact(retirement_days=44)), "keep arriving for 44 days"),
    ],
)
def test_what_a_reader_must_know_is_said_alone_and_among_other_targets(shown, made, said):
    assert said in shown(made)
    if not made.skipped:
        assert said in shown(target("unstable", name="other"), made)


def test_only_the_instability_that_base_had_is_put_down_to_base(shown):
    old, new = Instability(cause="set-order", tool="search"), Instability(cause="random-id")
    base = side("0", stable=False, instabilities=(old,))
    text = shown(target(base=base, head=side("1", stable=False, instabilities=(old, new))))
    assert "New in head: a random id. To fix it, sort the set." in text
    assert "Base has this too" not in text


def test_the_headline_does_not_say_that_tools_change_when_only_the_request_does(shown):
    prompt = finding("interface", rule="system-prompt", tool=None)
    text = shown(target("interface", head=side("0"), findings=(prompt,)))
    assert "There is a change to the system prompt" in text
    assert "This update changes the system prompt: " in text


def test_a_difference_at_the_end_of_a_long_value_is_shown(shown):
    old, new = (json.dumps("Be " * 100 + end) for end in ("kind", "rude"))
    assert "rude" in shown(target(findings=(finding(rule="default-changed", old=old, new=new),)))


def test_a_forecast_names_the_first_drifting_release_and_the_free_updates(shown):
    found = {"first_drifting": "2.12.0", "newest_safe": "2.11.10", "unmeasured": ("2.11.11",)}
    forecast = Forecast(
        bisections=(FirstDrift(name="pydantic", safe=("2.11.10",), drifting=("2.12.0",), **found),),
        free=(PackageChange("anyio", "4.0", "4.1"),),
    )
    text = shown(target(forecast=forecast, **BLAMED), commits=Commits("a" * 40))
    assert (
        "pydantic 2.12.0; 2.11.10 is the newest safe version (2 releases measured; 2.11.11" in text
    )
    assert "anyio 4.0 → 4.1" in text.partition("Free")[2]
    assert ("drift-bot hold" in text, "prefix:" in text) == (False, False)


def test_quiet_targets_take_one_line(shown):
    skipped = target("clean", name="docs", base=None, head=None, skipped=True)
    text = shown(skipped, target("clean", name="api"), target())
    assert "(1 of 3 targets)" in text
    assert "Unchanged: api. Skipped, as no input changed: docs." in text


def test_a_mixed_change_leads_with_what_the_dependencies_did(shown):
    removed = finding("breaking", message="is gone", tool="search")
    effect = DependencyEffect(verdict="cosmetic", findings=(finding(),))
    both = {"cause": "both", "dependency_effect": effect, "findings": (removed, finding())}
    text = shown(target("breaking", **both))
    in_order = ["same interface", "keys are in another order", "From the source", "search: is gone"]
    assert sorted(in_order, key=text.index) == in_order


def test_advice_uses_the_configured_label_and_only_where_there_is_a_change_to_merge(shown):
    assert "add the label ok to" in shown(target(), config=Config(labels=Labels(accepted="ok")))
    assert "prefix:" not in shown(target(), commits=Commits())


def test_wording_is_a_word_diff_and_lost_text_comes_first():
    def wording(rule, old, new):
        return finding(rule=rule, message=rule, edits=edits(old, new))

    findings = (
        finding(),
        wording("wording", "Refund an order in full.", "Refund an invoice in full."),
        wording("text-lost", "Find. Never guess.", "Find."),
    )
    page = comment(target(findings=findings))
    assert (page.inside("del"), page.inside("ins")) == ([" Never guess.", "order"], ["invoice"])
    text = layout.text(decided(target(findings=findings)), config=CONFIG, colour=False)
    assert "Refund an [-order-]{+invoice+} in full." in text


def test_repeats_are_folded(shown):
    spans = tuple(Span(f"tool{n}", n, n + 1, "x") for n in range(27))
    findings = tuple(finding(tool=span.name, message="closed to extra keys") for span in spans)
    text = shown(target(head=side("1", offset_map=spans), findings=findings))
    assert text.count("all 27 tools: closed to extra keys") == text.count("key-order") == 1


def test_one_change_to_many_parameters_is_one_line_that_names_them(shown):
    def removed(tool, name):
        where = {"tool": tool, "pointer": f"/input_schema/properties/{name}", "parameter": name}
        return finding("breaking", rule="removed", message=f"{name}: parameter removed", **where)

    findings = removed("refund", "amount"), removed("refund", "id"), removed("search", "query")
    text = shown(target("breaking", findings=findings))
    assert text.count("parameter removed") == 1
    assert "refund.amount, refund.id and search.query" in text
    assert "refund at id: parameter removed" in shown(target("breaking", findings=findings[1:2]))


@pytest.mark.parametrize(
    ("pointer", "named"),
    [
        ("/input_schema/properties/rows/items", "rows.items"),
        ("/function/parameters/properties/properties/properties/a~1b", "properties.a/b"),
        ("/toolSpec/inputSchema/json/required", "required"),
        ("/function/description", "description"),
        ("/input_schema", ""),
    ],
)
def test_a_place_is_named_without_its_envelope(pointer, named):
    assert place(pointer) == named


@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_text_in_every_field_stays_text(text):
    def views_of(text):
        report = decided(everything(text), everything(text), commits=Commits(text, text, text))
        terminal = layout.text(report, config=CONFIG, colour=True)
        return layout.markdown(report, config=CONFIG, notices=[text]), click.unstyle(terminal)

    def structure(page):
        return [tag for tag in page.tags if tag not in ("span", "ins", "del", "code")]

    markdown, terminal = views_of(text)
    harmless = re.sub(r".", "x", text)
    assert structure(Page(markdown)) == structure(Page(views_of(harmless)[0]))
    assert (Page(markdown).live, "<!--" in markdown) == ([], False)
    assert_inert(markdown + "\n" + terminal)


def test_a_huge_report_sheds_detail_and_keeps_its_worst_news():
    many = tuple(finding(tool=f"t{n}", message=f"<change> {n} " * 20) for n in range(300))
    targets = [target(name=f"service-{n}", findings=many[:100], **BLAMED) for n in range(59)]
    worst = target("breaking", findings=(*many, finding("breaking", message="is gone")))
    report = decided(*targets, worst)
    for limit in (58_000, 9_000, 2_000):
        markdown = layout.markdown(report, config=CONFIG, limit=limit)
        assert len(markdown.encode()) <= limit
        text = Page(markdown).text
        assert "refund: is gone" in text
        assert "or the like" in text or "1 more change" in text
        assert "59 targets" in text or "1 more result" in text
    assert layout.markdown(report, config=CONFIG, limit=40) == "drift-bot: breaking"


def test_an_override_can_extend_the_template():
    template = (
        '{% extends "comment.md.j2" %}'
        "{% block footer %}Ask about {{ report.targets[0].name }}. {{ super() }}{% endblock %}"
    )
    page = Page(layout.markdown(decided(target(name="@team")), config=CONFIG, template=template))
    assert "same interface" in page.text
    assert "Ask about @team. Compared" in page.text
    assert page.live == []


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        ("ok\n{% if %}", "line 2"),
        ("{{ nothing }}", "'nothing' is undefined"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{{ config.__class__.__init__.__globals__ }}", "unsafe"),
        ("{{ 'x' * 70000 }}", "too long"),
        (" ", "empty"),
    ],
)
def test_a_faulty_override_gives_our_comment_and_says_why(template, problem):
    text = Page(layout.markdown(decided(target()), config=CONFIG, template=template)).text
    assert "same interface" in text
    assert problem in text.partition("The custom comment template was not used: ")[2]


def test_colour_adds_nothing_but_colour():
    report = decided(everything("word"))
    coloured, plain = (layout.text(report, config=CONFIG, colour=on) for on in (True, False))
    assert coloured != plain == click.unstyle(coloured)


def test_the_json_view_imports_neither_the_wording_nor_a_heavy_library():
    slow = {"jinja2", "jsonschema", "drift_bot.report.layout"}
    code = f"import sys, drift_bot.report.views; print({slow} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(("agents", "tools"), [(1, 1), (8, 2), (3, 300), (60, 10)])
def test_one_cause_is_told_once_and_fits_one_screen(agents, tools):
    def agent(number):
        spans = tuple(Span(f"tool_{number}_{n}", n, n + 1, "x") for n in range(tools))
        findings = [finding("breaking", message="pattern added", tool=span.name) for span in spans]
        findings += [
            finding(rule="text-lost", message=f"lost {span.name}", tool=span.name) for span in spans
        ]
        fields = {"name": f"app/{number}", "parent": "app", "notes": (f"Note {number}.",), **BLAMED}
        return target("breaking", head=side("1", offset_map=spans), findings=findings, **fields)

    others = [target("error", name=f"other{n}") for n in range(agents - 1)]
    page = comment(*map(agent, range(agents)), *others)
    assert page.text.count("pattern added") == page.text.count("drift-bot hold") == 1
    assert page.screen_lines <= SCREEN_LINES
