"""Blame on real mixed trees."""

import pytest

from tests.support import kit
from tests.support.kit import CONFIG, HARMLESS, KitRepo
from tests.support.wheels import wheel

runs = kit.runs
pytestmark = pytest.mark.slow


def grouped(tmp_path, names, description, config=CONFIG, loaded=None, needs=None, tool=None):
    """Each name goes from 1 to 2. `description` is an expression over those at 2, `new`."""
    tool = tool or f"kit.tool('t', str({description}))"
    tools = (
        "import kit\n"
        f"new = {{n for n in {loaded or names!r} if __import__(n).__version__ == '2'}}\n"
        f"TOOLS = [{tool}]\n"
    )
    repo = KitRepo(tmp_path, {"tools.py": tools, "drift-bot.toml": config})
    for version in "12":
        for name in names:
            wheel(repo.wheels, name, version, requires=(needs or {}).get((name, version), ()))
        repo.commit(repo.pins(kit="1.0", **dict.fromkeys(names, version)))
    return repo


def test_the_one_loaded_package_of_64_is_found_in_6_renders(tmp_path, runs):
    names = [f"p{n:02}" for n in range(64)]
    target = grouped(tmp_path, names, "'p41' in new", loaded=["p41"]).check().target
    assert (target["culprits"], target["blame"]["confirmed"]) == (["p41"], True)
    assert target["blame"]["innocent"] == 63
    assert target["blame"]["renders"] + 4 == runs.total() == 6


def test_two_packages_that_drift_only_together(tmp_path, runs):
    target = grouped(tmp_path, list("abcd"), "{'a', 'c'} <= new").check().target
    assert (target["culprits"], target["blame"]["confirmed"]) == (["a", "c"], True)
    assert (target["blame"]["innocent"], target["blame"]["renders"] + 4) == (2, runs.total())


def test_packages_tied_to_the_culprit_by_bounds_are_held_with_it(tmp_path):
    needs = {("a", "1"): ["b<2"], ("a", "2"): ["b>=2"], ("c", "2"): ["b>=2"]}
    repo = grouped(tmp_path, list("abcd"), "'b' in new", needs=needs)
    blame = repo.check().target["blame"]
    assert [(one["name"], one["held_with"]) for one in blame["culprits"]] == [("b", ["a", "c"])]
    assert (blame["held"], blame["innocent"], blame["note"]) == (["a", "b", "c"], 1, None)


def test_the_package_behind_an_mcp_field_is_not_called_innocent(tmp_path):
    tool = (
        "{'name': 't', 'description': str('a' in new), 'inputSchema': {'type': 'object'}, "
        "'annotations': {'readOnlyHint': 'b' in new}}"
    )
    target = grouped(tmp_path, list("ab"), "", tool=tool).check().target
    assert (target["culprits"], target["blame"]["field_culprits"]) == (["a"], ["b"])
    assert (target["blame"]["innocent"], target["blame"]["held"]) == (0, ["a"])


def test_a_package_is_not_blamed_for_what_a_vendored_one_did(tmp_path):
    repo = KitRepo(tmp_path, {"tools.py": "from vendor.kit import TOOLS"})
    for version in ("1.0", HARMLESS):
        repo.bump(version, {"vendor/kit.py": f"TOOLS = [{{'name': 'v{version[-1]}'}}]"})
    target = repo.check().target
    assert (target["verdict"], target["culprits"]) == ("breaking", [])
    assert (target["blame"]["innocent"], target["blame"]["hold"]) == (1, None)
    assert "other changed files" in target["blame"]["note"]


def test_the_culprit_of_a_crash(tmp_path):
    target = grouped(tmp_path, list("abc"), "1 / ('b' not in new)").check().target
    assert (target["verdict"], target["culprits"]) == ("broken", ["b"])


def test_a_mix_that_crashes_where_head_does_not_is_no_evidence(tmp_path):
    target = grouped(tmp_path, list("ab"), "1 / (len(new) != 1) + len(new)").check().target
    assert (target["culprits"], target["blame"]["suspects"]) == ([], ["a", "b"])


def test_out_of_time_the_rest_are_suspects(tmp_path):
    repo = grouped(tmp_path, list("ab"), "'b' in new", f"blame-seconds = 1e-9\n{CONFIG}")
    blame = repo.check().target["blame"]
    assert (blame["suspects"], blame["confirmed"], blame["hold"]) == (["a", "b"], False, None)
    assert "blame-seconds" in blame["note"]


def test_a_transitive_culprit_with_a_pinned_core_and_a_new_dependency(tmp_path):
    tools = (
        "import importlib.util, kit, maker\n"
        "assert bool(importlib.util.find_spec('helper')) == (maker.__version__ == '2')\n"
        "TOOLS = [kit.tool('t', maker.__version__)]"
    )
    repo = KitRepo(tmp_path, {"tools.py": tools})
    wheel(repo.wheels, "helper", "1", files={"helper/deep/er.py": ""})
    for version, added in (("1", {}), ("2", {"helper": "1"})):
        check = "import core; assert core.__version__ == __version__"
        wheel(repo.wheels, "maker", version, check, [f"core=={version}", *added])
        wheel(repo.wheels, "core", version)
        wheel(repo.wheels, "framework", version, requires=["maker"])
        repo.commit(repo.pins(kit="1.0", framework=version, maker=version, core=version, **added))
    blame = repo.check().target["blame"]
    assert blame["culprits"] == [
        {
            "name": "maker",
            "base": "1",
            "head": "2",
            "moves_with": ["core", "helper"],
            "via": ["framework"],
            "held_with": [],
            "bound": None,
        }
    ]
    assert (blame["innocent"], blame["held"]) == (1, ["core", "helper", "maker"])
    assert blame["hold"] == "drift-bot hold maker"
