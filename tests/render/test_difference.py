"""Two sides' samples, from pairing their agents to the verdict."""

import random
import uuid
from datetime import timedelta

import pytest

from drift_bot.conversation import whole_digest
from drift_bot.measure.difference import between, between_sides
from drift_bot.render.rendering import Failed, Renderings
from drift_bot.render.sampling import agree, may_be_chance
from drift_bot.render.stability import assess, masked
from tests.render import loops
from tests.render.talks import Talk, user
from tests.render.test_masking import NOW, sample, side, tool

HI = [user("hi")]


def rules(found):
    return sorted({finding.rule for finding in found.findings if finding.verdict != "clean"})


def verdicts(base, head):
    return {label: found.verdict for label, found in between_sides(base, head).items()}


def team(**agents):
    """Each agent is a system prompt and some tools."""
    talk = Talk()
    for system, tools in agents.values():
        talk.loop(system, tools, HI)
    return loops.side({label.strip("_"): talk.sample(n) for n, label in enumerate(agents)})


MAIN = ("Route.", "r")


def test_an_agent_is_paired_though_its_label_changed_with_its_prompt():
    base = team(_=MAIN, refunds=("Do refunds.", "abc"))
    head = team(_=MAIN, new=("Sum up.", "z"), money=("Give money back.", "ab"))
    assert verdicts(base, head) == {"": "clean", "new": "interface", "refunds": "breaking"}
    assert rules(between_sides(head, base)["new"]) == ["agent-gone"]


def test_agents_that_start_in_either_order_are_paired():
    base = team(_=MAIN, other=("Sum up.", "z"))
    head = team(_=("Sum up.", "z"), route=MAIN)
    assert verdicts(base, head) == {"": "clean", "other": "clean"}


def test_the_error_that_our_invalid_call_provokes_is_not_drift():
    def rendering(error):
        talk = Talk(**{"run-tools": []})
        return assess([talk.loop("Help.", "a", HI, run=lambda _: error).sample()])

    assert between(rendering("No such tool."), rendering("Try one of: a")).findings == ()


def test_sides_that_were_given_other_calls_are_compared_as_far_as_they_can_be():
    def rendering(system, sealed):
        return assess([Talk(sealed=sealed).loop(system, "a", HI).sample()])

    base = rendering("Help.", True)
    found = between(base, rendering("Help.", False))
    assert (found.verdict, found.gaps[0][:33]) == ("clean", "Requests after number 1 were not ")
    assert rules(between(base, rendering("Obey.", False))) == ["system-prompt"]


def test_fewer_requests_count_unless_we_cut_them_short():
    def rendering(questions, **ending):
        talk = Talk(sealed=False)
        for question in questions:
            talk.ask("Help.", "a", [user(question)])
        return assess([talk.sample(**ending)])

    base = rendering("ab")
    assert rules(between(base, rendering("a"))) == ["request-count"]
    assert rules(between(base, rendering("a", cut_short=True))) == []
    crashed = rendering("a", cut_short=True, crashed=True)
    assert rules(between(base, crashed)) == ["conversation-fails"]
    at_the_end = rendering("ab", crashed=True)
    assert rules(between(base, at_the_end)) == ["conversation-fails"]
    assert rules(between(at_the_end, at_the_end)) == []


def test_servers_that_come_go_or_fail():
    listed = assess([sample([tool()])])
    crash, outage = Failed("died", "", broken=True), Failed("timed out", "", broken=False)
    base = Renderings(blocks=dict.fromkeys("abcd", listed), failures={"e": crash, "f": outage})
    head = Renderings(blocks=dict.fromkeys("aefg", listed), failures={"b": crash, "c": outage})
    assert verdicts(base, head) == {
        "a": "clean",
        "b": "broken",
        "c": "error",
        "d": "breaking",
        "e": "error",
        "f": "error",
        "g": "interface",
    }
    assert not agree(base, base)


def request(system="Help.", turn="hi", **fields):
    messages = [{"role": "system", "content": system}, user(turn)]
    listed = [{"type": "function", "function": {"name": "a"}}]
    return {"model": "gpt-5", "messages": messages, "tools": listed, **fields}


def new_id():
    return str(uuid.UUID(int=RNG.getrandbits(128)))


RNG = random.Random(0)
STEADY = side(lambda *_: request())


def test_a_cache_key_that_varies_is_new_instability_in_the_settings():
    head = side(lambda *_: request(prompt_cache_key=new_id()))
    assert [(one.part, one.cause) for one in head.instabilities] == [("settings", "random-id")]
    assert between(STEADY, head).verdict == "unstable"


def test_a_value_that_varies_in_a_later_request_alone_is_found():
    head = side(lambda *_: [request(), request(f"Help. {new_id()}")])
    assert [one.part for one in head.instabilities] == ["system"]


def test_values_that_vary_in_the_turns_or_the_metadata_are_masked_and_stable():
    def make(question):
        return lambda at, _: request(turn=f"{at}: {question}", metadata={"run": new_id()})

    base, later = side(make("hi")), NOW + timedelta(hours=3)
    assert base.stable
    assert between(base, side(make("hi"), now=later)).findings == ()
    assert rules(between(base, side(make("bye"), now=later))) == ["turn-changed"]


def test_a_servers_instructions_are_judged_and_masked():
    def make(text):
        listed = [{"name": "a", "inputSchema": {"type": "object"}}]
        return lambda at, _: {"tools": listed, "instructions": text.format(at)}

    base = side(make("Be kind. {}"))
    assert [one.part for one in base.instabilities] == ["instructions"]
    assert between(side(make("Be kind.")), base).verdict == "unstable"
    assert rules(between(base, side(make("Be kind. {}"), now=NOW + timedelta(days=2)))) == []
    assert rules(between(base, side(make("Be rude. {}")))) == ["mcp-instructions"]


def test_new_instability_counts_beside_an_old_one_but_a_renamed_one_does_not():
    def make(name="search", shuffled=False):
        return lambda at, seed: [
            tool(str(at), name, enum=["b", "a"] if shuffled and seed else ["a", "b"])
        ]

    base = side(make())
    assert rules(between(base, side(make(shuffled=True)))) == ["unstable"]
    assert "unstable" not in rules(between(base, side(make("find"))))


def test_a_time_keeps_its_distance_from_now():
    def make(days):
        def document(at, _):
            limit = at + timedelta(days=days)
            return [tool(f"Until {limit}.", properties={"at": {"maximum": limit.timestamp()}})]

        return document

    base, later = side(make(365)), NOW + timedelta(hours=5, seconds=7)
    assert between(base, side(make(365), now=later)).verdict == "clean"
    found = [between(base, side(make(1), now=now)) for now in (NOW, later)]
    assert found[0].verdict == "breaking"
    assert found[0].head.tools[0].value["description"] == "Until <timestamp -364d>."
    assert found[0].findings == found[1].findings


@pytest.mark.parametrize("joined", [", ".join, " ".join, lambda items: "\n- " + "\n- ".join(items)])
def test_only_the_list_that_varied_is_sorted(joined):
    def make(*point):
        return lambda *_: [
            tool(f"Units: {joined(RNG.sample('abcdefg', 7))}\nGive:\n{joined(point)}")
        ]

    base = side(make("lat", "lon"))
    assert rules(between(base, side(make("lat", "lon")))) == []
    assert rules(between(base, side(make("lon", "lat")))) == ["wording"]


@pytest.mark.parametrize(
    ("after", "other", "is_cure"),
    [
        ("Deletes a row. Ask first.", "Reads.", True),
        ("Deletes a row. Ask first. The time is in the turn.", "Reads.", True),
        ("", "Reads.", False),
        ("Deletes a row. Never ask.", "Reads.", False),
        ("Deletes a row. Ask first.", "Writes.", False),
    ],
)
def test_a_cure_is_a_fix_only_if_it_is_all_that_changed(after, other, is_cure):
    base = side(
        lambda at, _: [tool(f"Deletes a row. Ask first. The time is {at}."), tool("Reads.", "b")]
    )
    found = between(base, side(lambda *_: [tool(after), tool(other, "b")]))
    assert (found.fix == "cures-instability") == is_cure


def test_curing_a_system_prompt_or_an_order():
    ticking = side(lambda at, _: request(f"Help. It is {at}."))
    assert between(ticking, STEADY).fix == "cures-instability"
    assert between(ticking, side(lambda *_: request("Obey."))).fix is None
    assert between(ticking, side(lambda *_: request(temperature=2))).fix is None
    keyed = side(lambda *_: request(prompt_cache_key=new_id()))
    assert between(keyed, STEADY).fix == "cures-instability"

    def enum(*members):
        return [tool(properties={"order": {"enum": members}})]

    shuffled = side(lambda _, seed: enum("a", "b") if seed else enum("b", "a"))
    assert between(shuffled, side(lambda *_: enum("a", "b"))).fix == "cures-instability"
    assert between(shuffled, side(lambda *_: enum("a", "b", "c"))).fix is None


@pytest.mark.parametrize("hours", [-12, -3.5, 0, 5.75, 14])
def test_todays_date_in_any_zone_passes_midnight(hours):
    def make(days=0):
        offset = timedelta(hours=hours, days=days)
        return lambda at, _: [tool(f"Today is {at + offset:%A, %d %B %Y}; since 2020-01-01.")]

    midnight = NOW.replace(hour=0, minute=0, second=0) - timedelta(hours=hours)
    before, across, after = (side(make(), 2, midnight + timedelta(seconds=s)) for s in (-9, -1, 9))
    assert (before.shows_date, across.stable) == (True, True)
    assert between(before, after).verdict == "clean"
    noon = midnight + timedelta(hours=12, minutes=5)
    assert between(side(make(), 2, noon), side(make(-1), 2, noon)).verdict == "cosmetic"


def test_todays_date_is_blanked_beside_the_tools_so_that_a_pin_outlives_the_day():
    def digest(now):
        rendering = side(lambda at, _: request(f"Today is {at:%F}."), 2, now)
        return whole_digest(masked(rendering))

    assert digest(NOW) == digest(NOW + timedelta(days=9))


def test_a_header_that_varies_is_unstable_unless_only_its_order_does():
    def make(betas):
        return lambda *_: {"requests": [{"body": request(), "headers": {"openai-beta": betas()}}]}

    assert side(make(lambda: ",".join(RNG.sample("abcd", 4)))).stable
    base, head = side(make(lambda: "a")), side(make(lambda: f"a,run-{new_id()}"))
    assert "unstable" in rules(between(base, head))


def with_results(*results):
    """A side whose runs gave these results, under the same seeds."""
    talks = (Talk().loop("Help.", "a", HI, run=lambda _, one=one: one) for one in results)
    return Renderings(blocks={"": assess([talk.sample() for talk in talks])})


def test_a_result_that_varies_on_either_side_is_no_drift():
    steady = with_results("took 0 s", "took 0 s")
    assert verdicts(steady, with_results("took 1 s", "took 0 s")) == {"": "clean"}
    warm = with_results("It is 3.5 now", "It is 21.0 now")
    assert verdicts(warm, with_results("It is -2.5 now")) == {"": "clean"}


def test_a_difference_in_results_alone_is_confirmed_by_more_renders():
    heads, tails = (with_results(side, side) for side in ("heads", "tails"))
    assert may_be_chance(heads, tails)
    assert not may_be_chance(heads, heads)


def test_a_broken_prefix_is_found_beyond_the_requests_that_can_be_paired():
    base, head = Talk(), Talk(sealed=False)
    base.loop("Help.", "a", HI)
    head.ask("Help.", "a", HI)
    head.ask("Help. Hurry.", "a", [*HI, {"role": "assistant", "content": "ok"}, user("more")])
    assert rules(between(assess([base.sample()]), assess([head.sample()]))) == ["prefix-broken"]
