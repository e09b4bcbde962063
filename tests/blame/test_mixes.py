"""Blame on real mixed trees."""

import pytest

from tests.support import kit
from tests.support.kit import HARMLESS, KitRepo
from tests.support.wheels import wheel

runs = kit.runs
pytestmark = pytest.mark.slow


def test_the_one_loaded_package_of_64_is_found_in_6_renders(tmp_path, runs):
    names = [f"p{n:02}" for n in range(64)]
    repo = KitRepo(
        tmp_path, {"tools.py": "import kit, p41\nTOOLS = [kit.tool('t', p41.__version__)]"}
    )
    for version in "12":
        for name in names:
            wheel(repo.wheels, name, version)
        repo.commit(repo.pins(kit="1.0", **dict.fromkeys(names, version)))
    target = repo.check().target
    assert (target["culprits"], target["blame"]["confirmed"]) == (["p41"], True)
    assert target["blame"]["innocent"] == 63
    assert target["blame"]["renders"] + 4 == runs.total() == 6


def test_a_package_is_not_blamed_for_what_a_vendored_one_did(tmp_path):
    repo = KitRepo(tmp_path, {"tools.py": "from vendor.kit import TOOLS"})
    for version in ("1.0", HARMLESS):
        repo.bump(version, {"vendor/kit.py": f"TOOLS = [{{'name': 'v{version[-1]}'}}]"})
    target = repo.check().target
    assert (target["verdict"], target["culprits"]) == ("breaking", [])
    assert (target["blame"]["innocent"], target["blame"]["hold"]) == (1, None)
    assert "other changed files" in target["blame"]["note"]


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
