"""How many installs and renders a check takes."""

import pytest

from tests.support import kit
from tests.support.kit import BREAKING, CONFIG, COSMETIC, HARMLESS, TOOLS, KitRepo

runs = kit.runs
pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("version", "samples", "stable"), [(HARMLESS, 1, None), (COSMETIC, 2, True)]
)
def test_base_is_run_again_only_when_head_differs(tmp_path, runs, version, samples, stable):
    repo = KitRepo(tmp_path)
    repo.bump(version)
    target = repo.check().target
    assert sorted(runs.values()) == [samples, 2]  # and a single culprit needs no mix
    assert (target["base"]["samples"], target["base"]["stable"]) == (samples, stable)
    coverage = target["coverage"]
    assert (coverage["tools"], coverage["samples"], coverage["contained"]) == (1, 2, True)

    # Even the base that a clean update has cached, after one run, can show a drift.
    runs.clear()
    repo.git("reset", "--hard", "HEAD~1")
    repo.bump(BREAKING)
    target = repo.check().target
    assert (target["verdict"], target["base"]["cached"], runs.total()) == ("breaking", True, 2)


def test_a_change_to_files_that_nothing_reads_is_passed_from_what_base_read(tmp_path, runs):
    tools = "import kit\nTOOLS = [kit.tool('t', open('prompt.md').read())]"
    files = {
        "tools.py": tools,
        "prompt.md": "Old.",
        "guide.md": "Old.",
        "unused.py": "1",
        "built.md": "Old.",
    }
    repo = KitRepo(tmp_path, files | {"drift-bot.toml": CONFIG + 'build = "cat built.md"'})
    base = repo.git("rev-parse", "HEAD")

    def checked(change):
        repo.git("reset", "--hard", base)
        repo.commit(change)
        runs.clear()
        target = repo.check().target
        return target["skipped"], target["verdict"], len(runs)

    assert checked({"guide.md": "News."}) == (True, "clean", 1)
    assert checked({"guide.md": "More.", "unused.py": "1 / 0"}) == (True, "clean", 0)
    assert checked({"prompt.md": "New."}) == (False, "cosmetic", 1)
    assert checked({"built.md": "New."}) == (False, "clean", 1)
    assert checked({"guide.md": ""})[0] is False
    assert checked({"added.md": ""}) == (False, "clean", 1)


def test_targets_on_one_lock_share_each_sides_install(tmp_path, runs):
    config = "".join(
        f'[targets.{name}]\npath = "{name}"\nimport = "tools:TOOLS"\nenv.WHO = "{name}"\n'
        for name in "ab"
    )
    checked = "import os\nassert os.environ['WHO'] == os.path.basename(os.getcwd())"
    files = {f"{name}/tools.py": TOOLS + checked for name in "ab"}
    repo = KitRepo(tmp_path, files | {"drift-bot.toml": config})
    repo.bump(HARMLESS)
    entries = repo.check().json["targets"]
    assert [(one["name"], one["verdict"]) for one in entries] == [(name, "clean") for name in "ab"]
    assert sorted(runs.values()) == [2, 4]


def test_independent_projects_are_measured_side_by_side(tmp_path):
    """Each build waits for the other project's."""
    config = ""
    for name, other in ("ab", "ba"):
        meet = f"touch {tmp_path}/{name}; until test -e {tmp_path}/{other}; do sleep 0.02; done"
        config += f'[targets.{name}]\npath = "{name}"\nimport = "tools:TOOLS"\nbuild = "{meet}"\n'
    repo = KitRepo(tmp_path, {"drift-bot.toml": config, "a/tools.py": TOOLS, "b/tools.py": TOOLS})
    for version in ("1.0", HARMLESS):
        a, b = (repo.pins(f"{name}/requirements.txt", kit=version) for name in "ab")
        repo.commit(a | b)
    assert repo.check("--install-timeout", "60").json["verdict"] == "clean"


def test_an_edit_to_a_file_that_the_run_reads_counts_although_no_input_names_it(tmp_path):
    files = {
        "drift-bot.toml": f'{CONFIG}path = "agent"\n',
        "agent/tools.py": "import kit\nTOOLS = [kit.tool('t', open('../words.md').read())]",
        "agent/guide.md": "Old.",
        "words.md": "Old.",
    }
    repo = KitRepo(tmp_path, files)
    for change in ({"agent/guide.md": "New."}, repo.pins(kit=HARMLESS)):
        repo.git("reset", "--hard", repo.git("rev-list", "--max-parents=0", "HEAD"))
        repo.commit(change | {"words.md": "New."})
        target = repo.check().target
        found = target["verdict"], target["cause"], target["edited"]
        assert found == ("cosmetic", "source", ["words.md"])
