"""How many renders a side takes, and what they show, with real processes."""

import time

import pytest

from drift_bot.core.errors import Broken, Undetermined
from drift_bot.measure.difference import between
from drift_bot.render import sampling
from drift_bot.render.rendering import Renderings
from drift_bot.render.stability import masked, masked_pair
from tests.render.trees import TOOL, make_tree, target
from tests.support.optional import need_program

pytestmark = pytest.mark.slow

IMPORTED = target("import", "app:it")


def tree_of(root, description="'fixed'", setup="", env=None):
    source = f"""
import datetime, os, random, time, uuid
{setup}
it = [{{"name": "a", "description": {description}, "input_schema": {{}}}}]
"""
    return make_tree(root, {"app.py": source}, env=env)


def side(root, description="'fixed'", setup="", **keys):
    tree = tree_of(root, description, setup, keys.get("env"))
    return sampling.sample_fully(tree, target("import", "app:it", **keys), parallel=True).blocks[""]


def far_from_midnight():
    """A time zone where it is about noon. A clock that shows 00:00 passes for a date."""
    return {"TZ": f"ZZZ{time.gmtime().tm_hour - 12}"}


def causes(rendering):
    return [(one.cause, one.every_run) for one in rendering.instabilities]


def test_a_stable_side_takes_two_renders_and_a_begun_one_is_not_rendered_again(tmp_path):
    tree = tree_of(tmp_path)
    once = sampling.sample_once(tree, IMPORTED)
    fully = sampling.sample_fully(tree, IMPORTED, parallel=False, begun=once)
    rendering = fully.blocks[""]
    assert [sample.seeds for sample in rendering.samples] == [(0, 0), (212, 1)]
    assert (rendering.stable, rendering.instabilities) == (True, ())
    assert sampling.agree(once, fully)


def test_set_order_takes_five_renders(tmp_path):
    rendering = side(tmp_path, "', '.join({'low', 'medium', 'high'})")
    assert (causes(rendering), len(rendering.samples)) == ([("set-order", False)], 5)
    assert masked(rendering).data == rendering.block.data


def test_a_known_instability_does_not_shelter_a_set_that_the_second_seed_misses(tmp_path):
    order = "str(['a', 'b'][:: -1 if os.environ['PYTHONHASHSEED'] == '97' else 1])"
    rendering = side(tmp_path, f"{order} + str(uuid.uuid4())")
    assert causes(rendering) == [("random-id", True), ("set-order", False)]


def test_more_seeds_find_a_set_that_two_put_in_one_order(tmp_path):
    seeming = side(tmp_path, "str(os.environ['PYTHONHASHSEED'] in ('0', '212', '2'))")
    assert seeming.stable
    begun = Renderings(blocks={"": seeming})
    assert not sampling.sample_more_seeds(make_tree(tmp_path), IMPORTED, begun).stable


def test_a_target_that_fixes_its_seeds_is_stable(tmp_path):
    value = "f'{set(\"abcdefgh\")} {random.random()}'"
    rendering = side(tmp_path, value, "random.seed(1)", env={"PYTHONHASHSEED": "7"})
    assert rendering.stable
    assert "0.13436424411240122" in rendering.samples[0].document  # as without the probe


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("str(uuid.uuid4())", "random-id"),
        ("str(random.Random().random())", "random-id"),
        ("str(datetime.datetime.now())", "timestamp"),
        ("time.strftime('%F %H:%M')", "timestamp"),
    ],
)
def test_values_that_change_on_every_run_are_masked(tmp_path, value, cause):
    base = side(tmp_path / "base", value, env=far_from_midnight())
    head = side(tmp_path / "head", value, env=far_from_midnight())
    assert causes(base) == [(cause, True)]
    old, new = masked_pair(base, head)
    assert old.data == new.data


def test_both_sides_make_the_same_random_choice_and_no_mask_hides_a_prefix(tmp_path):
    choice = "random.choice(['reset my password', 'talk to a human'])"
    base = side(tmp_path / "base", choice)
    assert (causes(base)[-1], len(base.samples)) == (("unknown", True), 5)
    # A library that draws a number of its own does not move the program's.
    library = "def retry(): return random.random()\nretry()"
    assert between(base, side(tmp_path / "same", choice, library)).verdict == "clean"
    assert between(base, side(tmp_path / "edited", f"'Now ' + {choice}")).verdict == "cosmetic"


def test_nodes_random_numbers_are_seeded_too(tmp_path):
    need_program("node")
    listed = "[{name: 'a', description: Math.random() < 0.5 ? 'one' : 'the other'}]"
    tree = make_tree(tmp_path, {"app.js": f"console.log(JSON.stringify({listed}))"})
    found = sampling.sample_fully(tree, target("command", "node app.js"), parallel=True)
    first, second, third = (sample.document for sample in found.blocks[""].samples[:3])
    assert first != second == third


def test_the_date_and_the_working_folder(tmp_path):
    value = "f'{datetime.date.today()} in {os.getcwd()}'"
    rendering = side(tmp_path, value, env=far_from_midnight())
    assert causes(rendering) == [("date", False), ("working-folder", False)]


def test_a_crash_under_one_seed_is_broken(tmp_path):
    with pytest.raises(Broken, match="PYTHONHASHSEED=212"):
        side(tmp_path, setup="assert os.environ['PYTHONHASHSEED'] == '0'")


def test_a_time_out_is_never_instability(tmp_path):
    with pytest.raises(Undetermined, match="timed out"):
        side(tmp_path, setup="time.sleep(int(os.environ['PYTHONHASHSEED']))", timeout=1)


def test_a_random_cache_key_takes_three_renders(tmp_path):
    body = f"dict(model='gpt-5', messages=[], tools=[{TOOL}], prompt_cache_key=uuid.uuid4().hex)"
    tree = make_tree(tmp_path, {"app.py": f"import uuid\nit = {body}"})
    found = sampling.sample_fully(tree, IMPORTED, parallel=False)
    assert (causes(found.blocks[""]), found.renders) == ([("random-id", True)], 3)
    assert not sampling.may_be_chance(found, found)


def test_imports_that_are_not_found_are_noted(tmp_path):
    setup = "try: import absent.part\nexcept ImportError: import json"
    assert sampling.sample_once(tree_of(tmp_path, setup=setup), IMPORTED).missing == ("absent",)
