"""The whole of blame on made-up updates. A mix is the set of packages that are at head."""

import random

import pytest
from msgspec.structs import replace

from drift_bot.measure.culprits import Investigation, Outcome
from tests.blame.test_units import side, update

NAMES = [f"p{n:02}" for n in range(64)]
SIDES_RENDERS = 4


def run(changed, drift, loaded=(), fields=lambda new: ()):
    """`drift` gives each label's difference from base, or None where the mix crashes."""
    every = changed.held_packages(frozenset())
    tried = []

    def outcome(new):
        found = drift(new)
        if found is None:
            return None
        return Outcome({label: found[label] for label in found if found[label]}, set(fields(new)))

    def trial(held):
        assert held not in tried
        tried.append(held)
        return outcome(every - held)

    blames = Investigation(replace(changed, loaded=loaded), outcome(every), trial, 600).blames(
        list(drift(every))
    )
    return blames, len(tried) + SIDES_RENDERS


def culprits(blames, label=""):
    return [culprit.name for culprit in blames[label].culprits]


def plain(names=NAMES):
    return update(*(side(**dict.fromkeys(names, version)) for version in "12"))


def caused_by(*names):
    return lambda new: {"": new & set(names)}


def test_one_culprit_in_64_takes_6_renders_if_likeliest_and_never_more_than_20():
    chance, changed = random.Random(1), plain()
    for culprit in NAMES:
        assert run(changed, caused_by(culprit), [culprit])[1] == 6
        for loaded in ([], NAMES, chance.sample(NAMES, chance.randint(1, 40))):
            result, renders = run(changed, caused_by(culprit), loaded)
            assert (culprits(result), result[""].confirmed) == ([culprit], True)
            assert renders <= 20


def test_a_culprit_among_a_few_loaded_packages_costs_no_search_of_the_rest():
    loaded = ["p10", "p40", "p60"]
    assert [run(plain(), caused_by(one), loaded)[1] for one in loaded] == [6, 9, 9]


def test_two_culprits_in_64_take_at_most_34_renders():
    chance, changed = random.Random(2), plain()
    for _ in range(40):
        pair = set(chance.sample(NAMES, 2))
        loaded = chance.sample(NAMES, chance.randint(0, 64))
        result, renders = run(changed, lambda new, pair=pair: {"": pair <= new}, loaded)
        assert (set(culprits(result)), renders <= 34) == (pair, True)


def test_each_agent_gets_its_own_culprits_from_the_same_mixes():
    def drift(new):
        return {"": "a" in new, "billing": "c" in new, "both": new & {"a", "c"}}

    result, renders = run(plain("abcd"), drift)
    assert {label: set(culprits(result, label)) for label in result} == {
        "": {"a"},
        "billing": {"c"},
        "both": {"a", "c"},
    }
    assert renders <= run(plain("abcd"), caused_by("a", "c"))[1] + 2


TIED = update(
    side(app="1 lib:<2 util:<2", lib="1", util="1", other="1"),
    side(app="2 lib:>=2 util:>=2", lib="2", util="2", other="2"),
)


@pytest.mark.parametrize("causes", [["app"], ["lib"], ["util"], ["app", "util"]])
def test_of_packages_tied_by_bounds_only_those_at_fault_are_named(causes):
    result, _ = run(TIED, caused_by(*causes))
    assert (culprits(result), result[""].note) == (causes, None)


def test_a_tied_package_is_tried_alone_where_it_cannot_be_held_alone():
    def drift(new):
        return None if "app" in new and "lib" not in new else {"": "lib" in new}

    assert culprits(run(TIED, drift)[0]) == ["lib"]


def test_a_group_that_runs_only_whole_names_its_likeliest_and_says_so():
    def drift(new):
        return None if len(new - {"other"}) in (1, 2) else {"": "lib" in new}

    result, renders = run(TIED, drift, loaded=["lib"])
    assert culprits(result) == ["lib"]
    assert result[""].note.startswith("lib could not be tried apart")
    assert renders <= 12


def test_the_package_behind_a_change_to_mcp_fields():
    same, renders = run(plain("abc"), caused_by("a"), fields=lambda new: new & {"a"})
    assert (same[""].field_culprits, renders) == (("a",), 6)
    other, _ = run(plain("abc"), caused_by("a"), fields=lambda new: new & {"c"})
    assert (culprits(other), other[""].field_culprits) == (["a"], ("c",))


def with_fixed(*names):
    changed = plain("abc")
    for name in names:
        package = changed.head.packages[name]
        changed.head.packages[name] = type(package)(package.versions, swappable=False)
    return changed


def test_packages_that_cannot_be_swapped_are_suspects_and_cost_no_render():
    result, renders = run(with_fixed("a", "b", "c"), caused_by("b"))
    assert (result[""].suspects, result[""].held, renders) == (tuple("abc"), tuple("abc"), 4)


def test_one_that_cannot_be_swapped_does_not_stop_the_search_of_the_others():
    assert culprits(run(with_fixed("a"), caused_by("c"))[0]) == ["c"]
    stuck = run(with_fixed("a"), caused_by("a"))[0][""]
    assert (stuck.culprits, "a" in stuck.suspects, stuck.held) == ((), True, ())


def tied_to_app(names, **versions):
    """Each goes from 1.0 to 1.1, or to its version, and none can move without `app`."""
    old, new = (" ".join(f"{name}:{bound}" for name in names) for bound in ("<1.1", ">=1.1"))
    base = side(app=f"1.0 {old}", **dict.fromkeys(names, "1.0"))
    return update(base, side(app=f"1.1 {new}", **dict.fromkeys(names, "1.1") | versions))


def test_of_many_tied_packages_the_largest_step_is_tried_first():
    result, renders = run(tied_to_app("bcdefghz", z="2.0"), caused_by("z"))
    assert (culprits(result), result[""].note, renders) == (["z"], None, 5)


def test_tied_packages_that_cannot_be_swapped_use_up_no_tries():
    changed = tied_to_app("bcdefghz")
    for name in "bcdefg":
        changed.head.packages[name] = replace(changed.head.packages[name], swappable=False)
    assert culprits(run(changed, caused_by("z"))[0]) == ["z"]


def test_the_trial_that_holds_everything_back_keeps_to_the_time_limit():
    tried = []
    investigation = Investigation(plain("a"), Outcome({"": "drift"}), tried.append, -1)
    blame = investigation.blames([""], check_first=True)[""]
    assert (tried, blame.culprits, blame.suspects, blame.hold) == ([], (), ("a",), None)
    assert "blame-seconds" in blame.note
