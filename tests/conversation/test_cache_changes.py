"""Losses that recur: what is held, and what it costs."""

from dataclasses import replace

import pytest
from pytest import approx

from drift_bot.conversation import compare_blocks
from drift_bot.dialects import parse_block
from tests.conversation.bodies import (
    HOUR,
    MARK,
    PROMPT,
    assistant,
    chat,
    claude,
    dialogue,
    findings,
    gateway,
    gemini,
    impact,
    outcome,
    responses,
    text,
    tool,
    user,
)
from tests.impact.blocks import traffic

BUSY = traffic(requests_per_minute=100, history_tokens=15_000, open_conversations=10)
MONTH = 100 * 60 * 24 * 30
GAP, UNCACHED = 3.45e-6, 2.7e-6
SYSTEM = [text(PROMPT, **MARK)]
A, B = tool("a"), tool("b")
EXPLICIT = {"model": "gpt-5.6", "prompt_cache_options": {"mode": "explicit"}}
SDK_MARK = {"providerOptions": {"anthropic": {"cacheControl": {"type": "ephemeral"}}}}


def edited(bodies, edit):
    return [body | edit(number, body) for number, body in enumerate(bodies)]


def hoisted(number, body):
    return {"system": [*SYSTEM, *(text(f"Turn-{turn}") for turn in range(number))]}


def window(number, body):
    return {"messages": body["messages"][-3:]}


def converse(*points):
    point = [{"cachePoint": {"type": "default"}}]
    system = [{"text": PROMPT}] + point * ("system" in points)
    turn = user([{"text": "hi"}] + point * ("turn" in points))
    return {"modelId": "us.anthropic.claude-sonnet-4-6", "system": system, "messages": [turn]}


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        (claude(**MARK), claude(), "marker-lost"),
        ([A | MARK], [A], "marker-lost"),
        ([A, {"cachePoint": {"type": "default"}}], [A], "marker-lost"),
        (claude(model="acme", **MARK), claude(model="acme"), "marker-lost"),
        (
            gateway({"role": "system", "content": "a", **SDK_MARK}),
            gateway({"role": "system", "content": "a"}),
            "marker-lost",
        ),
        (claude(system=SYSTEM, **MARK), claude(system=SYSTEM), "marker-earlier"),
        (claude(system=SYSTEM), claude(tools=[tool(**MARK)]), "marker-earlier"),
        (claude(system=SYSTEM, **MARK), claude(**MARK), "marker-earlier"),
        (
            claude(tools=[tool(**MARK)], system=SYSTEM, **MARK),
            claude(tools=[tool(**MARK)], **MARK),
            "marker-earlier",
        ),
        (
            claude(system=[text("a", **HOUR), text(PROMPT, **HOUR)]),
            claude(system=[text("a", **HOUR), text(PROMPT, **MARK)]),
            "lifetime-shorter",
        ),
        (converse("system", "turn"), converse("system"), "marker-earlier"),
        ([A, B | MARK], [A | MARK, B], "marker-earlier"),
        (chat(model="gpt-5.6"), chat(**EXPLICIT), "caching-off"),
        (gemini(), gemini(cache_control={"mode": "OFF"}), "caching-off"),
        (claude(**HOUR), claude(**MARK), "lifetime-shorter"),
        (
            claude(tools=[tool(**HOUR)], system=SYSTEM),
            claude(tools=[tool(**MARK)], system=SYSTEM),
            "lifetime-shorter",
        ),
        (chat(prompt_cache_retention="24h"), chat(), "lifetime-shorter"),
        (chat(), chat(prompt_cache_retention="in_memory"), "lifetime-shorter"),
        (
            responses(model="gpt-5.6", prompt_cache_options={"ttl": "12h"}),
            responses(model="gpt-5.6"),
            "lifetime-shorter",
        ),
    ],
)
def test_caching_less_is_unstable_and_the_reverse_is_not(old, new, rule):
    verdict, rules = outcome(old, new)
    assert (verdict, rules[0]) == ("unstable", rule)
    assert outcome(new, old)[0] in ("clean", "interface")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([A | MARK, B | MARK], [A, B | MARK], ("clean", ["marker-moved"])),
        (claude(tools=[tool(**MARK)]), claude(system=SYSTEM), ("clean", ["marker-moved"])),
        (
            claude(system=[*SYSTEM, text("a", **MARK)]),
            claude(system=[text(PROMPT), text("a", **MARK)]),
            ("interface", ["marker-changed"]),
        ),
        (
            claude(**MARK),
            claude(cache_control={"type": "ephemeral", "scope": "global"}),
            ("interface", ["may-be-refused", "marker-changed"]),
        ),
        (claude(**MARK), claude(**HOUR), ("interface", ["lifetime-longer", "marker-moved"])),
        (chat(user([text("a", **MARK)])), chat(user("a")), ("interface", ["marker-lost"])),
        (
            claude(system=SYSTEM),
            claude(system=[text("a", **MARK)]),
            ("interface", ["system-prompt"]),
        ),
        (
            claude(system=SYSTEM),
            claude(system=[*SYSTEM, text("a")]),
            ("interface", ["system-prompt"]),
        ),
    ],
)
def test_a_marker_change_that_loses_nothing_is_not_held(old, new, expected):
    assert outcome(old, new) == expected


@pytest.mark.parametrize(
    ("edit", "where"),
    [
        (hoisted, "system[1] is added"),
        (window, "messages[0] is removed"),
        (lambda number, body: {"tools": [A, B][:: -1 if number else 1]}, "tools[0] is moved"),
        (lambda number, body: {"system": f"{number} {PROMPT}"}, "system is changed"),
        (lambda number, body: {"model": f"claude-opus-4-{number}"}, "model is changed"),
        (
            lambda number, body: {"tool_choice": {"type": "auto" if number else "any"}},
            "tool_choice.type is removed",
        ),
    ],
)
def test_a_request_that_stops_extending_the_last_is_unstable(edit, where):
    base = dialogue(tools=[A, B], system=SYSTEM, **MARK)
    first = findings(base, edited(base, edit))[0]
    assert (first.rule, first.verdict) == ("prefix-broken", "unstable")
    assert first.message.endswith(where)


def test_a_marker_that_moves_to_each_last_turn_breaks_nothing():
    def mark_the_end(number, body):
        *earlier, last = body["messages"]
        return {"messages": [*earlier, user([text(last["content"], **MARK)])]}

    assert outcome(dialogue(**MARK), edited(dialogue(), mark_the_end)) == ("clean", [])


def test_a_break_is_not_held_where_nothing_was_cached():
    assert outcome(dialogue(), edited(dialogue(), window))[0] == "interface"


def test_a_setting_that_no_cache_reads_may_vary():
    varied = edited(dialogue(chat), lambda number, body: {"temperature": number})
    assert outcome(varied, varied) == ("clean", [])


@pytest.mark.parametrize("key", ["previous_response_id", "previous_interaction_id"])
def test_a_stored_history_extends_by_definition(key):
    bodies = [responses(user("a")), responses(user("b"), **{key: "reply_1"})]
    assert outcome(bodies, bodies) == ("clean", [])
    assert impact(bodies, bodies) is None


def test_moving_to_a_thread_is_one_change_and_no_loss():
    first, second = dialogue(length=2, system=SYSTEM)
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    continued = {"model": first["model"], "max_tokens": 100, "anthropic_beta": ["threads"]}
    continued |= {"messages": second["messages"][-1:], "thread": thread}
    assert outcome([first, second], [first, continued]) == ("interface", ["stored-history"])
    assert outcome([first, continued], [first, continued]) == ("clean", [])


def test_interleaved_conversations_are_told_apart():
    turns = [[user(name), assistant("ok"), user("more")] for name in "ab"]
    bodies = [chat(*each[:length]) for length in (1, 3) for each in turns]
    assert outcome(bodies, bodies) == ("clean", [])


def test_conversations_that_share_their_examples_are_separate():
    bodies = [chat(user("example"), assistant("ok"), user(question)) for question in "ab"]
    assert outcome(bodies, bodies) == ("clean", [])


@pytest.mark.parametrize(
    "edit",
    [
        lambda number, body: {"prompt_cache_key": f"run-{number}"},
        lambda number, body: {"instructions": f"Session {number}. {PROMPT}"},
    ],
)
def test_separate_conversations_must_start_alike(edit):
    base = [responses(user(question)) for question in "ab"]
    assert outcome(base, edited(base, edit))[1][0] == "prefix-not-shared"
    recurring = impact(base, edited(base, edit), BUSY).recurring
    assert (recurring.when, recurring.at_most) == ("in each new conversation", True)
    assert recurring.tokens == approx(2000, rel=0.05)


@pytest.mark.parametrize(("second_question", "tokens"), [("a", 2050), ("b", 0)])
def test_one_marker_at_the_end_serves_only_a_conversation_that_opens_alike(second_question, tokens):
    base = [claude(user(question), tools=[A, B], **MARK) for question in ("a", second_question)]
    found = impact(base, [base[0], base[1] | {"tools": [B, A]}])
    assert found.recurring.tokens == approx(tokens, rel=0.01)


def test_text_after_the_last_marker_may_vary_by_conversation():
    bodies = [claude(user(name), system=[*SYSTEM, text(f"For {name}.")]) for name in "ab"]
    assert outcome(bodies, bodies) == ("clean", [])


def test_a_break_that_base_had_is_priced_and_not_held():
    broken = edited(dialogue(system=SYSTEM, **MARK), hoisted)
    assert outcome(broken, broken) == ("clean", ["prefix-broken-base"])
    found = impact(broken, broken, BUSY)
    assert (found.recurring.new, found.recurring.tokens) == (False, approx(15_000, abs=5))
    assert found.one_off_usd is found.tokens_lost is found.reason is None


def test_an_earlier_break_than_bases_is_held_and_a_later_one_is_not():
    whole = dialogue(system=SYSTEM, **MARK)
    late, early = edited(whole, window), edited(edited(whole, window), hoisted)
    assert outcome(late, early)[0] == "unstable"
    assert outcome(early, late)[0] == "interface"
    assert "prefix-mended" in outcome(early, whole)[1]


def masked_run(*values):
    sent = edited(dialogue(length=2, **MARK), lambda number, body: {"system": values[number]})
    masked = parse_block(dialogue(length=2, system="<masked>", **MARK))
    return replace(masked, unmasked=parse_block(sent))


def test_a_mask_does_not_hide_a_value_that_now_changes_with_each_request():
    first, second = (
        compare_blocks(masked_run("abc", "abc"), masked_run(*values))
        for values in (("def", "fed"), ("bad", "cab"))
    )
    assert first.verdict == "unstable"
    assert first.findings[0].digest == second.findings[0].digest


@pytest.mark.parametrize(("minute", "verdict"), [("09:00:", "unstable"), ("9h00m", "clean")])
def test_a_tick_on_one_side_only_is_held_unless_it_may_be_chance(minute, verdict):
    base, head = masked_run(f"{minute}01", f"{minute}01"), masked_run(f"{minute}07", f"{minute}08")
    assert compare_blocks(base, head).verdict == verdict


def test_a_break_before_the_turns_costs_the_history_on_every_turn():
    base = dialogue(system=SYSTEM, **MARK)
    found = impact(base, edited(base, hoisted), BUSY)
    assert found.recurring.tokens == approx(15_000, abs=5)
    assert found.recurring.per_turn_usd == approx(found.recurring.tokens * GAP)
    assert found.recurring.monthly_usd == approx(found.recurring.per_turn_usd * MONTH)
    assert found.one_off_usd is found.open_conversations_usd is None
    rows = [(row.request, row.base, row.head, row.first_break, row.change) for row in found.reuse]
    assert rows == [
        (2, approx(2 / 3, abs=0.01), approx(2 / 3, abs=0.01), "system[1]", "added"),
        (3, approx(3 / 4, abs=0.01), approx(1 / 2, abs=0.01), "system[2]", "added"),
    ]


def test_a_break_in_the_last_turn_is_not_priced_as_the_whole_history():
    def remind(number, body):
        *earlier, last = body["messages"]
        return {"messages": [*earlier, user(last["content"] + " Be brief.")]}

    base = dialogue(chat, model="deepseek-chat")
    assert impact(base, edited(base, remind), BUSY).recurring.tokens < 10


def test_turns_that_no_marker_covers_cost_nothing_yet():
    base = dialogue(system=SYSTEM)
    found = impact(base, edited(base, hoisted), BUSY)
    assert (found.recurring.tokens, found.recurring.monthly_usd) == (0, None)
    assert "~15,000 tokens again: ~$0.052 a turn, ~$223,560 a month" in found.recurring.note
    assert found.reuse_if_marked
    last = found.reuse[-1]
    assert last.head == approx(last.base, abs=0.01)
    assert (last.base_history, last.head_history) == (1, 0)


@pytest.mark.parametrize(("new", "tokens"), [({"system": SYSTEM}, 15_000), ({}, 17_025)])
def test_what_is_no_longer_cached_pays_the_input_price(new, tokens):
    found = impact(claude(system=SYSTEM, **MARK), claude(**new), BUSY)
    assert found.recurring.tokens == approx(tokens, abs=5)
    assert found.recurring.monthly_usd == approx(found.recurring.tokens * UNCACHED * MONTH)
    assert found.one_off_usd is None


def test_a_shorter_lifetime_has_a_monthly_cost_only_with_the_share_of_pauses():
    pair = claude(**HOUR), claude(**MARK)
    unknown = impact(*pair, BUSY).recurring
    assert (unknown.monthly_usd, unknown.when) == (None, "after a pause of 5 minutes to 1 hour")
    assert "pause-share" in unknown.note
    known = impact(*pair, BUSY + "pause-share = 0.1").recurring
    assert known.monthly_usd == approx(known.per_turn_usd * MONTH / 10)


def test_a_prompt_under_the_minimum_is_held_and_costs_nothing():
    pair = claude(system="a", **MARK), claude(system="a")
    assert outcome(*pair)[0] == "unstable"
    assert impact(*pair).recurring.per_turn_usd == 0


def test_a_first_request_has_no_history_to_lose_so_the_note_gives_its_price():
    found = impact(claude(system=SYSTEM, **MARK), claude(system=SYSTEM)).recurring
    assert (found.tokens, "10,000 tokens of history add ~$0.027" in found.note) == (0, True)


def test_an_image_is_not_counted_by_its_bytes():
    image = {"type": "image", "source": {"type": "base64", "data": "A" * 500_000}}
    turns = user([image]), assistant("ok"), user("more")
    found = impact(claude(*turns, system=SYSTEM, **MARK), claude(*turns, system=SYSTEM))
    assert found.recurring.tokens < 100


def test_one_request_cannot_show_that_a_key_for_each_run_spares_the_history():
    base, head = responses(), responses(prompt_cache_key="<id>")
    found = impact(base, head, BUSY, verdict="unstable", unstable="per-request")
    misses = found.unstable_monthly_bound_usd / found.unstable_per_start_usd / MONTH
    assert (found.one_off_usd, misses) == (None, approx(17_000 / 2000, rel=0.02))


def test_a_setting_costs_only_the_part_of_the_cache_that_it_reaches():
    base = claude(system=SYSTEM, **MARK)
    assert impact(base, base | {"max_tokens": 5}, BUSY).one_off_usd == 0
    forced = impact(base, base | {"tool_choice": {"type": "any"}}, BUSY)
    assert (forced.tokens_lost, forced.one_off_usd) == (0, approx(10 * 15_000 * GAP))
    assert impact(base, base | {"speed": "fast"}).tokens_lost == approx(2025, abs=5)
