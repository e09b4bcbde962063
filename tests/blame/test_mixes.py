"""Blame on real mixed trees."""

import pytest

from tests.support.kit import CONFIG, KitRepo
from tests.support.wheels import wheel


def grouped(tmp_path, names, description, config=CONFIG):
    """Each name goes from 1 to 2. `description` is an expression over those at 2, `new`."""
    tools = (
        f"import kit\nnew = {{n for n in {names!r} if __import__(n).__version__ == '2'}}\n"
        f"open({str(tmp_path / 'renders')!r}, 'a').write('.')\n"
        f"TOOLS = [kit.tool('t', str({description}))]\n"
    )
    repo = KitRepo(tmp_path, {"tools.py": tools, "drift-bot.toml": config})
    for version in "12":
        for name in names:
            wheel(repo.wheels, name, version)
        repo.commit(repo.pins(kit="1.0", **dict.fromkeys(names, version)))
    return repo


def renders(tmp_path):
    return len((tmp_path / "renders").read_text())


@pytest.mark.parametrize(
    ("description", "culprits", "most"),
    [("'p41' in new", ["p41"], 20), ("{'p17', 'p58'} <= new", ["p17", "p58"], 34)],
)
def test_64_changed_packages(tmp_path, description, culprits, most):
    target = grouped(tmp_path, [f"p{n:02}" for n in range(64)], description).check().target
    assert (target["culprits"], target["blame"]["confirmed"]) == (culprits, True)
    assert target["blame"]["innocent"] == 64 - len(culprits)
    assert target["blame"]["renders"] + 4 == renders(tmp_path) <= most


def test_a_single_unit_takes_no_extra_render(tmp_path):
    assert grouped(tmp_path, ["a"], "new").check().target["culprits"] == ["a"]
    assert renders(tmp_path) == 4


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
    assert "core==1" in blame["hold"] and "maker==1" in blame["hold"]
