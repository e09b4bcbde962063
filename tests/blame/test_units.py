from msgspec.structs import replace

from drift_bot.blame.inventory import Inventory, Need, Package
from drift_bot.blame.units import group
from drift_bot.ecosystems.python.requirements import accepts


def side(direct="", **packages):
    """Each value is a version, then `name:spec` for each thing that it needs."""

    def package(text):
        version, *needs = text.split()
        pairs = (need.split(":") for need in needs)
        return Package((version,), tuple(Need(n, spec, spec[:2] == "==") for n, spec in pairs))

    return Inventory({n: package(text) for n, text in packages.items()}, frozenset(direct.split()))


def update(base, head, nests=False):
    return group(base, head, accepts, nests=nests)


def test_an_exact_pin_makes_one_unit_named_after_the_pinner():
    found = update(side(z="1 core:==1", core="1"), side(z="2 core:==2", core="2"))
    assert {name: unit.members for name, unit in found.units.items()} == {"z": {"z", "core"}}


def test_a_raised_bound_forces_the_dependency_but_not_the_reverse():
    found = update(side(app="1 lib:>=1", lib="1"), side(app="2 lib:>=2", lib="2"))
    assert (found.units["app"].forces, found.units["lib"].forces) == ({"lib"}, set())


def test_bounds_in_both_directions_tie_two_leads():
    found = update(side(app="1 lib:<2", lib="1"), side(app="2 lib:>=2", lib="2"))
    assert [unit.leads for unit in found.units.values()] == [("app", "lib")]


def test_added_and_removed_packages_follow_whoever_needs_them():
    base = side(a="1 old:", b="1", old="1")
    head = side(a="2 new:", b="2 new:", new="1 deeper:", deeper="1")
    found = update(base, head)
    assert set(found.units) == {"a", "b"}
    assert found.held_packages(frozenset()) == {"a", "b", "old", "new", "deeper"}
    assert found.held_packages(frozenset("b")) == {"a", "old"}
    assert found.held_packages(frozenset("a")) == {"b"}


def test_what_a_follower_needs_is_forced_too():
    found = update(side(a="1", lib="1"), side(a="2 new:", new="1 lib:>=2", lib="2"))
    assert found.units["a"].forces == {"lib"}


def test_a_newly_added_direct_dependency_is_a_unit():
    assert set(update(side(a="1"), side("plugin", a="2", plugin="1")).units) == {"a", "plugin"}


def test_in_node_two_pinners_of_one_package_stay_apart():
    base = side("a b", a="1 util:==1", b="1 util:==1", util="1")
    head = side("a b", a="2 util:==2", b="2 util:==2", util="2")
    assert set(update(base, head, nests=True).units) == {"a", "b"}
    assert [unit.leads for unit in update(base, head).units.values()] == [("a", "b")]


def test_loaded_packages_and_schema_makers_go_first():
    names = ("aaa", "langchain-core", "pydantic", "zzz", "zod")
    found = update(*(side(**dict.fromkeys(names, version)) for version in "12"))
    loaded = {"langchain-core", "pydantic", "zzz"}
    ranked = replace(found, loaded=loaded).likeliest_first(names)
    assert ranked == ["pydantic", "langchain-core", "zzz", "zod", "aaa"]


def test_a_transitive_package_names_the_direct_ones_that_pull_it_in():
    tree = side("app other", app="1 mid:", mid="1 leaf:", leaf="1", other="1")
    assert (tree.pulled_in_by("leaf"), tree.pulled_in_by("app")) == (("app",), ())
