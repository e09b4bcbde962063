import subprocess
import sys

import pytest

from drift_bot.ecosystems.registry import may_change_versions
from tests.support.revisions import revision

PROJECT = '[project]\nname = "a"\nversion = "1"\ndependencies = ["kit"]\n'
SCRIPT = '# /// script\n# dependencies = ["kit==1"]\n# ///\nprint(1)\n'


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("pyproject.toml", PROJECT, PROJECT + "[tool.ruff]\nfix = true", False),
        ("pyproject.toml", None, "[tool.ruff]\nfix = true", False),
        ("pyproject.toml", PROJECT, PROJECT.replace('"1"', '"2"  # soon'), False),
        ("pyproject.toml", PROJECT, "\ufeff" + PROJECT.replace("\n", "\r\n"), False),
        ("pyproject.toml", PROJECT, PROJECT.replace("kit", "kit<2"), True),
        ("pyproject.toml", PROJECT, PROJECT + "[tool.uv]\nresolution = 'lowest'", True),
        ("pyproject.toml", PROJECT, PROJECT + "[tool.unheard-of]\nkit = 2", True),
        ("pyproject.toml", "[tool.ruff]", "[tool.ruff", True),
        ("Pipfile", "[packages]\na = '*'", "[packages]\na = '*'\n[scripts]\nx = 'y'", False),
        ("requirements.txt", "kit==1", "# Why\nkit==1  # via a\n", False),
        ("requirements/prod.txt", "kit==1", "kit==2", True),
        ("requirements.txt", None, "kit==1", True),
        ("requirements.txt", "# C:\\app\\\nkit==1", "# C:\\app\\\nkit==2", True),
        ("pip.conf", "[global]", "[global]\nconstraint = pins", True),
        ("tool.py", "# /// script\r\n" + "# unclosed\r\n" * 99, "print(1)", False),
        ("tool.py", SCRIPT, SCRIPT.replace("(1)", "(2)"), False),
        ("tool.py", SCRIPT, SCRIPT.replace("==1", "==2"), True),
        ("tool.py", SCRIPT, "print(1)", True),
        ("tool.py", "print(1)", "print(2)", False),
        ("app/requirements/views.py", "a = 1", "a = 2", False),
        ("setup.py", "a = 1", "a = 2", True),
        ("uv.lock", "a = 1", "a = 2", True),
        ("Gemfile", "a", "b", True),
    ],
)
def test_whether_a_change_may_bear_on_versions(path, old, new, expected):
    base = revision({} if old is None else {path: old})
    assert may_change_versions(base, revision({path: new}), path) is expected


def test_a_submodule_always_may():
    assert may_change_versions(revision({}), revision({"vendor": None}), "vendor")


def test_the_start_of_a_check_does_not_import_packaging():
    program = "import sys, drift_bot.check; sys.exit('packaging' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
