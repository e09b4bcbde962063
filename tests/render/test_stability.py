"""How many renders a side takes, and what they show."""

import json
import time
import uuid
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from drift_bot.core.errors import Broken, Undetermined
from drift_bot.measure.difference import between
from drift_bot.render import sampling
from drift_bot.render.program import render
from drift_bot.render.rendering import Render, Sample, Seeds
from drift_bot.render.stability import masked, masked_pair
from tests.render.trees import TOOL, make_tree, target
from tests.support.optional import need_program

IMPORTED = target("import", "app:it")
NOON = datetime(2026, 12, 31, 12, 34, 56, tzinfo=UTC).timestamp()


@pytest.fixture
def clock(monkeypatch):
    """Sleeping moves it on. A render takes no time."""
    fake = SimpleNamespace(now=NOON, time=lambda: fake.now)
    fake.sleep = lambda seconds: setattr(fake, "now", fake.now + seconds)
    monkeypatch.setattr(sampling, "time", fake)
    return fake


@pytest.fixture
def side(monkeypatch, clock):
    """Samples a program that is a function from the seeds to a description, or to a document."""

    def sample(describe, how=sampling.sample_fully, **keys):
        def render(tree, target, seeds):
            document = describe(seeds)
            if isinstance(document, str):
                document = [TOOL | {"description": document}]
            times = {"started": clock.now - 0.1, "finished": clock.now}
            return Render(samples={"": Sample(document=json.dumps(document), seeds=seeds, **times)})

        monkeypatch.setattr(sampling, "render", render)
        if how is sampling.sample_fully:
            keys["parallel"] = False
        return how(None, IMPORTED, **keys)

    return sample


def causes(side):
    return [(one.cause, one.every_run) for one in side.blocks[""].instabilities]


def a_set(seeds):
    return "low, high" if seeds.hash else "high, low"


def test_a_stable_side_takes_two_renders_and_a_begun_one_is_not_rendered_again(side):
    once = side(lambda _: "fixed", sampling.sample_once)
    fully = side(lambda _: "fixed", begun=once)
    assert [sample.seeds for sample in fully.blocks[""].samples] == [(0, 0), (212, 1)]
    assert (fully.stable, causes(fully)) == (True, [])
    assert sampling.agree(once, fully)


def test_set_order_takes_five_renders_and_no_wait(side, clock):
    found = side(a_set)
    assert (causes(found), found.renders, clock.now) == ([("set-order", False)], 5, NOON)
    assert masked(found.blocks[""]).data == found.blocks[""].block.data


def test_a_known_set_order_costs_no_more_renders_when_something_else_changes(side):
    base = side(a_set)
    assert not sampling.may_be_chance(base, side(lambda seeds: f"Now {a_set(seeds)}"))
    # But an order that seems to follow the hash seed may be shuffled by chance.
    assert sampling.may_be_chance(base, side(lambda seeds: a_set(Seeds(not seeds.hash))))


def test_a_known_instability_does_not_shelter_a_set_that_the_second_seed_misses(side):
    found = side(lambda seeds: f"{a_set(Seeds(seeds.hash == 97))}. {uuid.uuid4()}")
    assert causes(found) == [("random-id", True), ("set-order", False)]


def test_more_seeds_find_a_set_that_two_put_in_one_order(side):
    def describe(seeds):
        return str(seeds.hash in (0, 212, 2))

    seeming = side(describe)
    assert seeming.stable
    assert not side(describe, sampling.sample_more_seeds, begun=seeming).stable


@pytest.mark.parametrize(
    ("describe", "cause"),
    [
        (lambda seeds, now: str(uuid.uuid4()), "random-id"),
        (lambda seeds, now: str(0.5 / (7 + seeds.random)), "random-id"),
        (lambda seeds, now: f"{now:%F %T}", "timestamp"),
        (lambda seeds, now: f"{now:%F %H:%M}", "timestamp"),
    ],
)
def test_values_that_change_on_every_run_are_masked(side, clock, describe, cause):
    def program(seeds):
        return describe(seeds, datetime.fromtimestamp(clock.now, UTC))

    base = side(program)
    clock.sleep(70)
    old, new = masked_pair(base.blocks[""], side(program).blocks[""])
    assert causes(base) == [(cause, True)]
    assert old.data == new.data


def test_a_clock_that_ticks_during_the_second_render_alone_is_not_taken_for_a_set(side, clock):
    found = side(lambda seeds: hex(int(clock.now) + (seeds.hash == 212)))
    assert causes(found)[0] == ("random-id", True)


def test_both_sides_make_the_same_random_choice_and_no_mask_hides_a_prefix(side):
    def choice(seeds):
        return ["reset my password", "talk to a human"][seeds.random % 2]

    base, edited = side(choice), side(lambda seeds: f"Now {choice(seeds)}")
    assert (causes(base)[-1], base.renders) == (("unknown", True), 5)
    assert between(base.blocks[""], side(choice).blocks[""]).verdict == "clean"
    assert between(base.blocks[""], edited.blocks[""]).verdict == "cosmetic"


def test_a_random_cache_key_takes_three_renders(side):
    body = {"model": "gpt-5", "messages": [], "tools": [TOOL]}
    found = side(lambda _: body | {"prompt_cache_key": uuid.uuid4().hex})
    assert (causes(found), found.renders) == ([("random-id", True)], 3)
    assert not sampling.may_be_chance(found, found)


# The rest run real processes.


def sampled(root, description="'fixed'", setup="", how=None, **keys):
    source = f"""
import datetime, os, random, time
{setup}
it = [{{"name": "a", "description": {description}, "input_schema": {{}}}}]
"""
    tree, wanted = (
        make_tree(root, {"app.py": source}, env=keys.get("env")),
        target("import", "app:it", **keys),
    )
    return how(tree, wanted) if how else sampling.sample_fully(tree, wanted, parallel=True)


def test_a_real_set_is_found_beside_the_date_and_the_working_folder(tmp_path):
    value = 'f\'{", ".join({"low", "medium", "high"})}\''
    setup = "TODAY = {'type': 'string', 'title': f'{datetime.date.today()} in {os.getcwd()}'}"
    # It is about noon there, so that no midnight passes.
    found = sampled(
        tmp_path, f"{value}, 'x': TODAY", setup, env={"TZ": f"ZZZ{time.gmtime().tm_hour - 12}"}
    )
    assert causes(found) == [("set-order", False), ("date", False), ("working-folder", False)]


def test_a_target_that_fixes_its_seeds_is_stable(tmp_path):
    value = "f'{set(\"abcdefgh\")} {random.random()}'"
    found = sampled(tmp_path, value, "random.seed(1)", env={"PYTHONHASHSEED": "7"})
    assert found.stable
    assert "0.13436424411240122" in found.blocks[""].samples[0].document  # as without the probe


DRAWS = {
    "python app.py": (
        "import json, random\n%s\n"
        "draws = [random.choice('ab'), random.Random().random()]\n"
        "print(json.dumps([{'name': 'a', 'x': draws}]))",
        "def retry(): return random.random()\nretry()",
    ),
    "node app.js": (
        "%s\nconsole.log(JSON.stringify([{name: 'a', x: [Math.random() < 0.5, Math.random()]}]))",
        "require('./retry.js')",
    ),
}


@pytest.mark.parametrize("command", DRAWS)
def test_random_numbers_follow_the_seed_whatever_a_library_draws(tmp_path, command):
    need_program("node")
    source, library = DRAWS[command]

    def draws(seed, before=""):
        files = {command.split()[1]: source % before, "retry.js": "Math.random()"}
        found = render(make_tree(tmp_path, files), target("command", command), Seeds(0, seed))
        return found.samples[""].block().items[0]["x"]

    first, other = draws(0), draws(1)
    assert draws(0, library) == first
    assert first[0] != other[0]
    assert first[1] != other[1]


def test_a_crash_under_one_seed_is_broken(tmp_path):
    with pytest.raises(Broken, match="PYTHONHASHSEED=212"):
        sampled(tmp_path, setup="assert os.environ['PYTHONHASHSEED'] == '0'")


def test_a_time_out_is_never_instability(side):
    def describe(seeds):
        if seeds.hash:
            raise Undetermined("timed out")
        return "fixed"

    with pytest.raises(Undetermined, match="timed out"):
        side(describe)


def test_imports_that_are_not_found_are_noted(tmp_path):
    setup = "try: import absent.part\nexcept ImportError: import json"
    assert sampled(tmp_path, setup=setup, how=sampling.sample_once).missing == ("absent",)
