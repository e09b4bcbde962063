"""Masks must hide all that a clock or a random source wrote, and nothing else."""

import base64
import json
import random
import string
import uuid
from datetime import UTC, datetime, timedelta, timezone

import msgspec
import pytest

from drift_bot.block import BlockError
from drift_bot.render.rendering import Rendering, Sample, Seeds
from drift_bot.render.stability import assess, masked, masked_pair, worse_than
from tests.render.fuzz import with_other_value

SEEDS = (0, 212)
NOW = datetime(2026, 12, 31, 23, 59, 10, 123456, UTC)
LATER = [timedelta(seconds=55), timedelta(hours=9, seconds=7), timedelta(days=130, hours=13)]


def tool(description="", name="search", **schema):
    return {"name": name, "description": description, "input_schema": {"type": "object", **schema}}


def sample(document, at=NOW, seed=0):
    moment = at.timestamp()
    return Sample(
        document=json.dumps(document),
        seeds=Seeds(seed),
        started=moment - 0.5,
        finished=moment + 0.5,
    )


def side(make, count=6, now=NOW):
    """`make(moment, seed)` gives a document. The samples are a second apart."""
    moments = [now + timedelta(seconds=1.013 * index) for index in range(count)]
    seeds = SEEDS * count
    return assess(
        [sample(make(at, seed), at, seed) for at, seed in zip(moments, seeds, strict=False)]
    )


def as_head(base, document, delay=timedelta()):
    return masked_pair(base, assess([sample(document, NOW + delay)]))[1]


def same(base, document, delay=timedelta()):
    old, new = masked(base), as_head(base, document, delay)
    return old.data == new.data and (not old.request or old.form.system == new.form.system)


def strftime(form):
    return lambda at: at.strftime(form)


CLOCKS = {
    "iso": datetime.isoformat,
    "str": str,
    "javascript": lambda at: at.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
    "seconds": strftime("%Y-%m-%d %H:%M:%S"),
    "minutes": strftime("%Y-%m-%d %H:%M UTC"),
    "hours": strftime("%Y-%m-%d %H:00"),
    "hour-only": strftime("%Y-%m-%dT%H"),
    "prose": strftime("%A, %B %d, %Y at %I:%M %p"),
    "prose-reversed": strftime("%H:%M on %A, %d %B %Y"),
    "us": strftime("%m/%d/%Y, %I:%M:%S %p"),
    "european": strftime("%d.%m.%Y %H:%M"),
    "http": strftime("%a, %d %b %Y %H:%M:%S GMT"),
    "ctime": datetime.ctime,
    "js-date": strftime("%a %b %d %Y %H:%M:%S GMT+0000"),
    "packed": strftime("%Y%m%d_%H%M%S"),
    "time-only": strftime("%H:%M"),
    "epoch": lambda at: str(int(at.timestamp())),
    "epoch-float": lambda at: str(at.timestamp()),
    "epoch-ms": lambda at: str(int(at.timestamp() * 1000)),
    "india": lambda at: f"{at.astimezone(timezone(timedelta(hours=5.5))):%Y-%m-%d %H:%M}",
    "a-week-ago": lambda at: f"{at - timedelta(days=7):%Y-%m-%dT%H:%M:%S}",
}


@pytest.mark.parametrize("count", [1, 6], ids=["seen-once", "seen-ticking"])
@pytest.mark.parametrize("clock", CLOCKS.values(), ids=CLOCKS)
def test_a_timestamp_is_masked_whole_and_its_neighbours_are_not(clock, count):
    text = "Finds 20 rows since 2020-01-01 10:00. It is now {}; waits 30 s.".format
    base = side(lambda at, _: [tool(text(clock(at)))], count)
    [found] = base.instabilities
    assert not base.stable
    assert (found.cause, found.tool, found.pointer) == ("timestamp", "search", "/description")
    for delay in LATER:
        later = text(clock(NOW + delay))
        assert same(base, [tool(later)], delay)
        for old, new in ("20 rows", "25 rows"), ("2020-", "2021-"), ("30 s", "3 s"), ("; ", " ; "):
            assert not same(base, [tool(later.replace(old, new, 1))], delay)


@pytest.mark.parametrize("clock", CLOCKS.values(), ids=CLOCKS)
def test_a_clock_is_masked_however_long_the_renders_take(clock):
    rng = random.Random(7)

    def slow_side(start):
        samples = []
        for seed in SEEDS * 3:
            read, finished = (start + timedelta(seconds=n) for n in sorted(seconds(2)))
            document = json.dumps([tool(f"It is now {clock(read)}.")])
            times = {"started": start.timestamp(), "finished": finished.timestamp()}
            samples.append(Sample(document=document, seeds=Seeds(seed), **times))
            start = finished
        return assess(samples)

    def seconds(count):
        return [rng.uniform(0, 40) for _ in range(count)]

    for _ in range(4):
        morning = NOW.replace(hour=9) + timedelta(seconds=rng.uniform(0, 3600))
        base, head = slow_side(morning), slow_side(morning + timedelta(seconds=sum(seconds(9))))
        old, new = masked_pair(base, head)
        assert old.data == new.data
        assert worse_than(head, base) == ()


def letters(alphabet, length):
    return lambda rng: "".join(rng.choices(alphabet, k=length))


IDS = {
    "uuid": lambda rng: str(uuid.UUID(int=rng.getrandbits(128), version=4)),
    "hex": lambda rng: rng.randbytes(16).hex(),
    "short-hex": lambda rng: rng.randbytes(4).hex(),
    "url-safe": lambda rng: base64.urlsafe_b64encode(rng.randbytes(18)).decode(),
    "base64": lambda rng: base64.b64encode(rng.randbytes(16)).decode(),
    "pid": lambda rng: str(rng.randrange(300, 400_000)),
    "float": lambda rng: str(rng.random()),
    "address": lambda rng: hex(0x7F0000000000 + rng.getrandbits(36)),
    "temp-name": letters(string.ascii_lowercase + string.digits + "_", 8),
}


@pytest.mark.parametrize("new_id", IDS.values(), ids=IDS)
def test_a_random_id_is_masked_whole_and_its_neighbours_are_not(new_id):
    rng = random.Random(1)
    text = "Session req_{} of v2, with 5 tries.".format
    for _ in range(25):
        base = side(lambda *_: [tool(text(new_id(rng)))])
        assert {(one.cause, one.every_run) for one in base.instabilities} == {("random-id", True)}
        later = text(new_id(rng))
        assert same(base, [tool(later)]), (base.samples, later)
        for old, new in ("req_", "run_"), ("of v2", "of v3"), ("with 5", "with 6"), (" of", "! of"):
            assert not same(base, [tool(later.replace(old, new))])


def test_text_between_two_volatile_values_stays_visible():
    rng = random.Random(2)
    text = lambda at, verb: f"{at} {verb} every row. Ref {IDS['url-safe'](rng)}"  # noqa: E731
    base = side(lambda at, _: [tool(text(at, "Reads"))])
    assert same(base, [tool(text(NOW + LATER[2], "Reads"))], LATER[2])
    assert not same(base, [tool(text(NOW + LATER[2], "Drops"))], LATER[2])


def test_an_edit_beside_a_timestamp_reads_the_same_at_any_time():
    base = side(lambda at, _: [tool(f"Since 2020-01-01 00:00:00. Now {at:%F %T}.")])
    text = "New! Since 2020-01-01 00:00:00. Now {:%F %T}!".format
    heads = [as_head(base, [tool(text(NOW + delay))], delay) for delay in LATER]
    assert {head.items[0]["description"] for head in heads} == {
        "New! Since 2020-01-01 00:00:00. Now <timestamp>!"
    }


def test_another_format_or_another_place_is_a_change():
    base = side(lambda at, _: [tool(f"Now {at:%F %T}"), tool("Now 2020-01-01 00:00:00", "b")])
    fixed = tool("Now 2020-01-01 00:00:00", "b")
    assert same(base, [tool("Now 2027-01-01 00:00:05"), fixed], LATER[0])
    assert not same(base, [tool("Now 2027-01-01T00:00:05"), fixed], LATER[0])
    assert not same(base, [tool("Now "), fixed])
    assert not same(base, [tool(f"Now {NOW:%F %T}"), tool("Now 2020-01-01 00:00:01", "b")])


def test_seconds_that_become_milliseconds_are_a_change():
    base = side(lambda at, _: [tool(f"Now {at.timestamp():.0f}.")])
    assert not same(base, [tool(f"Now {NOW.timestamp() * 1000:.0f}.")])


def test_shuffled_words_do_not_hide_a_change_of_indentation():
    rng = random.Random(6)
    base = side(lambda *_: [tool("Paints.\n    " + " ".join(rng.sample(WORDS, 5)))])
    assert same(base, [tool("Paints.\n    " + " ".join(WORDS))])
    assert not same(base, [tool("Paints.\n" + " ".join(WORDS))])


def test_a_mask_follows_its_tool_and_keeps_the_mcp_fields():
    def listed(at):
        return {"name": "b", "description": str(at), "inputSchema": {}, "title": "B"}

    base = side(lambda at, _: [listed(at)])
    head = as_head(base, [{"name": "a", "inputSchema": {}}, listed(NOW + LATER[0])], LATER[0])
    assert head.items[1]["description"] == "<timestamp>"
    assert (head.tools[1].dialect, head.tools[1].mcp_fields) == ("mcp", {"title": "B"})


def test_a_number_that_tells_the_time():
    base = side(lambda at, _: [tool(default=int(at.timestamp()), maximum=9)], count=1)
    later = int((NOW + LATER[2]).timestamp())
    assert same(base, [tool(default=later, maximum=9)], LATER[2])
    for other in (str(later), 0, later * 1000):
        assert not same(base, [tool(default=other, maximum=9)], LATER[2])
    assert not same(base, [tool(default=later, maximum=8)], LATER[2])


def test_the_system_prompt_is_masked_and_the_users_turn_is_no_instability():
    def request(system, user="hi"):
        turns = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        return {"model": "m", "messages": turns, "tools": [tool()]}

    assert side(lambda at, _: request("Be kind.", str(at))).stable
    base = side(lambda at, _: request(f"Be kind. {at}"))
    assert [(one.tool, one.pointer) for one in base.instabilities] == [(None, "/system/0/content")]
    assert same(base, request(f"Be kind. {NOW + LATER[1]}"), LATER[1])
    assert not same(base, request(f"Be rude. {NOW + LATER[1]}"), LATER[1])


ORDERS = {
    "array": lambda words: [tool(enum=words)],
    "keys": lambda words: [tool(properties={word: {} for word in words})],
    "joined": lambda words: [tool(f"One of {', '.join(words)}. Or none.")],
    "repr": lambda words: [tool(f"One of {words}")],
    "lines": lambda words: [tool("".join(f"- {word}: the {word} one\n" for word in words))],
    "tools": lambda words: [tool(name=word) for word in words],
    "gemini": lambda words: [{"functionDeclarations": [{"name": word} for word in words]}],
}
WORDS = ["red", "green", "blue", "black", "white"]


@pytest.mark.parametrize("make", ORDERS.values(), ids=ORDERS)
def test_order_that_changes_on_every_run_is_masked_but_its_members_are_not(make):
    rng = random.Random(3)
    base = side(lambda *_: make(rng.sample(WORDS, 5)))
    assert {(one.cause, one.every_run) for one in base.instabilities} == {("set-order", True)}
    assert all(same(base, make(rng.sample(WORDS, 5))) for _ in range(20))
    assert not same(base, make(["pink", *WORDS[1:]]))
    assert not same(base, make(WORDS[1:]))


@pytest.mark.parametrize("make", ORDERS.values(), ids=ORDERS)
def test_order_that_follows_the_seed_is_reported_and_not_masked(make):
    base = side(lambda _, seed: make(WORDS[::-1] if seed else WORDS))
    assert [(one.cause, one.every_run) for one in base.instabilities] == [("set-order", False)]
    assert len(set(base.instabilities[0].examples)) == 2
    assert same(base, make(WORDS))
    assert not same(base, make(WORDS[::-1]))


def test_set_order_and_a_timestamp_in_one_string_are_told_apart():
    base = side(lambda at, seed: [tool(f"{'a, b' if seed else 'b, a'}. At {at}")])
    assert [(one.cause, one.every_run) for one in base.instabilities] == [
        ("timestamp", True),
        ("set-order", False),
    ]


def test_generated_definition_names():
    rng = random.Random(4)

    def make(kind="string"):
        name = f"Model_{rng.getrandbits(40)}"
        return [tool(**{"$defs": {"A": {}, name: {"type": kind}}, "$ref": f"#/$defs/{name}"})]

    base = side(lambda *_: make())
    assert same(base, make())
    assert not same(base, make("integer"))


def test_a_tool_that_comes_and_goes_is_unstable_and_never_masked():
    lists = iter([[tool()], [tool()], [tool(), tool(name="b")], *[[tool()]] * 3])
    base = side(lambda *_: next(lists))
    assert [one.cause for one in base.instabilities] == ["unknown"]
    assert not same(base, [tool(), tool(name="b")])


@pytest.mark.parametrize(
    "text",
    ["Such as 2024-01-15T23:59:10Z", "Closes at 23:59.", "Up to 2147483647", "2026-12-30 23:59"],
)
def test_a_fixed_example_is_stable_and_the_block_is_returned_itself(text):
    base = side(lambda *_: [tool(text)], count=2)
    assert (base.stable, base.instabilities) == (True, ())
    assert masked(base) is base.block


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Today is 2026-12-31.", "date"),
        ("Today is Thursday, December 31, 2026.", "date"),
        ("From 2026-12-31T00:00:00Z", "date"),
        ("Heute: 31.12.2026", "date"),
        ("Reads <checkout>/data", "working-folder"),
    ],
)
def test_the_date_and_the_folder_are_flagged_without_making_a_side_unstable(text, cause):
    head = side(lambda *_: [tool(text)], count=2)
    assert head.stable
    assert [(one.cause, one.pointer) for one in head.instabilities] == [(cause, "/description")]
    assert worse_than(head, side(lambda *_: [tool()])) == ()


def test_only_instability_that_base_lacked_is_worse():
    steady, ticking = side(lambda *_: [tool()]), side(lambda at, _: [tool(str(at))])
    assert [one.cause for one in worse_than(ticking, steady)] == ["timestamp"]
    assert worse_than(ticking, ticking) == worse_than(steady, ticking) == ()


def test_a_rendering_survives_json_with_its_key_order():
    base = side(lambda at, _: [tool(str(at), properties={"z": {}, "a": {}})])
    stored = msgspec.json.decode(msgspec.json.encode(base, order="sorted"), type=Rendering)
    assert stored == base
    assert b'{"z":{},"a":{}}' in stored.block.data


def test_a_fixed_time_that_comes_to_pass_is_not_worse():
    listed = [tool("The sale ends at 2026-12-31 23:59.")]
    cached = side(lambda *_: listed, count=2, now=NOW - timedelta(hours=20))
    assert worse_than(side(lambda *_: listed, count=2), cached) == ()


def test_samples_that_differ_in_any_way_are_unstable_and_can_be_masked():
    rng = random.Random(5)
    members = [{"type": "function", "name": "inner", "parameters": {"enum": [1, "a b", None]}}]
    tools = [
        tool("Reads a, b or c.", properties={"x": {"default": 1.5}}),
        {"functionDeclarations": [{"name": "g", "description": "G"}], "googleSearch": {}},
        {"type": "namespace", "name": "space", "description": "N", "tools": members},
    ]
    request = {"model": "m", "system": [{"text": "Hi"}], "tools": tools}

    def variant():
        while True:
            try:
                if (found := sample(with_other_value(rng, request))).block().tools:
                    return found
            except BlockError:
                pass

    for _ in range(120):
        samples = [sample(request), variant(), variant()]
        base = assess(samples)
        assert not base.stable or len({one.block().data for one in samples}) == 1
        assert base.stable or base.instabilities
        for one in (*samples, variant()):
            names = sorted(listed.name for listed in one.block().tools)
            _, head = masked_pair(base, assess([one]))
            assert sorted(listed.name for listed in head.tools) == names
