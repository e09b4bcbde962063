"""How many installs and renders a check takes."""

from collections import Counter

import pytest

from tests.support.kit import COSMETIC, HARMLESS, TOOLS, KitRepo


def logging_tools(tmp_path):
    """Each render logs its tree."""
    log = tmp_path / "renders"
    return f"import sys\nopen({str(log)!r}, 'a').write(sys.prefix + '\\n')\n{TOOLS}"


def renders_by_tree(tmp_path):
    return sorted(Counter((tmp_path / "renders").read_text().split()).values())


@pytest.mark.parametrize(
    ("version", "samples", "stable"), [(HARMLESS, 1, None), (COSMETIC, 2, True)]
)
def test_base_is_rendered_again_only_when_head_differs(tmp_path, version, samples, stable):
    repo = KitRepo(tmp_path, {"tools.py": logging_tools(tmp_path)})
    repo.bump(version)
    target = repo.check("--no-blame").target
    assert renders_by_tree(tmp_path) == [samples, 2]
    assert (target["base"]["samples"], target["base"]["stable"]) == (samples, stable)
    assert (target["coverage"]["tools"], target["coverage"]["samples"]) == (1, 2)


def test_targets_on_one_lock_share_each_sides_install(tmp_path):
    config = "".join(
        f'[targets.{name}]\npath = "{name}"\nimport = "tools:TOOLS"\nenv.WHO = "{name}"\n'
        for name in "abc"
    )
    checked = "import os\nassert os.environ['WHO'] == os.path.basename(os.getcwd())"
    files = {f"{name}/tools.py": logging_tools(tmp_path) + checked for name in "abc"}
    repo = KitRepo(tmp_path, files | {"drift-bot.toml": config})
    repo.bump(HARMLESS)
    entries = repo.check().json["targets"]
    assert [(one["name"], one["verdict"]) for one in entries] == [(name, "clean") for name in "abc"]
    assert renders_by_tree(tmp_path) == [3, 6]


def test_independent_projects_are_measured_side_by_side(tmp_path):
    """Each build waits for the other project's. Renders could not: they may have to take turns."""
    config = ""
    for name, other in ("ab", "ba"):
        meet = f"touch {tmp_path}/{name}; until test -e {tmp_path}/{other}; do sleep 0.02; done"
        config += f'[targets.{name}]\npath = "{name}"\nimport = "tools:TOOLS"\nbuild = "{meet}"\n'
    repo = KitRepo(tmp_path, {"drift-bot.toml": config, "a/tools.py": TOOLS, "b/tools.py": TOOLS})
    for version in ("1.0", HARMLESS):
        a, b = (repo.pins(f"{name}/requirements.txt", kit=version) for name in "ab")
        repo.commit(a | b)
    assert repo.check("--install-timeout", "60").json["verdict"] == "clean"
