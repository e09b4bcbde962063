"""Each hold command is run at the repository's root, and the project is then installed again."""

from pathlib import Path

import pytest

from drift_bot.ecosystems.holds import replace_text
from drift_bot.ecosystems.protocol import Hold
from tests.ecosystems.trees import (
    hold_command,
    installed,
    inventory,
    project,
    script,
    shell,
    uv_offline,
)
from tests.support.optional import need_program
from tests.support.repos import Repo
from tests.support.wheels import offline, wheel

FOLDER = "my service"
# The update took lib to 2.0, and with it the core that it pins. 1.5 is the last harmless release.
HELD = [Hold("core", "1.0", follows=True), Hold("lib", "1.0", bound="<2")]
COMPILE = "uv pip compile -q requirements.in -o requirements.txt"


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for version in ("1.0", "1.5", "2.0"):
        wheel(folder, "core", version)
        wheel(folder, "lib", version, requires=[f"core=={version}", "plugin; extra == 'all'"])
        wheel(folder, "lib-tools", version)
    wheel(folder, "plugin", "1.0")
    wheel(folder, "framework", "1.0", requires=["lib"])
    return folder


def layouts(wheels):
    """The files in the project's folder, how they are locked, and the release that a hold gives."""
    uv, index = uv_offline(wheels), offline(wheels)
    in_extra = "[project.optional-dependencies]\nai = ['lib[all]>=2; os_name == \"posix\"']\n"
    return {
        "uv": ({"pyproject.toml": project("a", "lib==2.0", more=uv)}, "uv lock", "1.5"),
        "uv, transitive": (
            {"pyproject.toml": project("a", "framework", more=uv)},
            "uv lock",
            "1.5",
        ),
        "uv, an override": (
            {"pyproject.toml": project("a", "lib", more=f"{uv}override-dependencies = ['lib>=2']")},
            "uv lock",
            "1.5",
        ),
        "uv, an extra with a marker": (
            {"pyproject.toml": project("a", "framework", more=in_extra + uv)},
            "uv lock",
            "1.5",
        ),
        "uv, other members object": (
            {
                "pyproject.toml": project("a", "lib", more=f"{uv}workspace.members = ['p/*']"),
                "p/b/pyproject.toml": project("b", "lib>=2", "core==2.0"),
                "p/c/pyproject.toml": project("c", more="[dependency-groups]\nx = ['Lib==2.0']"),
            },
            "uv lock",
            "1.0",
        ),
        "unlocked": ({"pyproject.toml": project("a", "lib>=2", more=uv)}, "true", "1.5"),
        "pylock": (
            {"pyproject.toml": project("a", "lib>=2", more=uv)},
            "uv pip compile -q pyproject.toml -o pylock.toml",
            "1.5",
        ),
        "pins": (
            {
                "requirements.txt": index
                + "-r base.txt\r\nlib-tools==2.0\r\nLib [all] == 2.0  # x",
                "base.txt": "core==2.0 ; os_name == 'posix'",
            },
            "true",
            "1.0",
        ),
        "loose, with no last newline": ({"requirements.txt": index + "framework"}, "true", "1.5"),
        "compiled, with hashes": (
            {"requirements.in": index + "-c limits.txt\nframework", "limits.txt": "lib>=2,<3"},
            f"{COMPILE} --generate-hashes --emit-find-links",
            "1.5",
        ),
        "compiled from pyproject.toml": (
            {"pyproject.toml": project("a", "lib==2.0", more=uv)},
            COMPILE.replace("requirements.in", "pyproject.toml"),
            "1.5",
        ),
        "compiled from two files and a constraint": (
            {"a.in": index + "framework", "b.in": "lib-tools\nlib>=2", "c.txt": "core>=2"},
            "uv pip compile -q a.in b.in -c c.txt --emit-find-links -o requirements.txt",
            "1.0",
        ),
        "exported": (
            {"pyproject.toml": project("a", "lib==2.0", more=uv)},
            "uv export -q --no-hashes -o requirements.txt && rm uv.lock",
            "1.5",
        ),
        "pins, and manifests that agree with them": (
            {
                "requirements.txt": index + "core==2.0\nlib==2.0\n",
                "pyproject.toml": project("a", "lib>=2"),
                "setup.cfg": "[options]\ninstall_requires = lib==2.0",
            },
            "true",
            "1.0",
        ),
        "script": ({"tool.py": script(wheels, "lib==2.0")}, "true", "1.5"),
        "locked script": ({"tool.py": script(wheels, "lib>=2")}, "uv lock --script tool.py", "1.5"),
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", layouts(Path("/")))
def test_a_hold_works_from_the_root(tmp_path, wheels, name):
    need_program("perl")
    files, lock, expected = layouts(wheels)[name]
    repo, keys = Repo(tmp_path), {"path": FOLDER, "command": "uv run tool.py"}
    repo.commit({".gitignore": ".venv", **{f"{FOLDER}/{file}": files[file] for file in files}})
    shell(repo, f"cd '{FOLDER}' && {lock}")
    shell(repo, hold_command(repo, HELD, **keys))
    if name == "exported":
        keys["lock"] = "requirements.txt"
    if "two files" in name:
        assert "lib-tools" in (tmp_path / FOLDER / "requirements.txt").read_text()
    after = inventory(repo, **keys)
    assert (after.label("lib"), after.unmet) == (expected, ())
    if name == "pins":
        assert (after.label("lib-tools"), after.label("plugin")) == ("2.0", "1.0")
    if "an extra" in name:
        assert (
            "lib[all]<2 ; os_name == 'posix'" in (tmp_path / FOLDER / "pyproject.toml").read_text()
        )


def test_a_member_is_held_from_the_root_of_its_workspace(tmp_path, wheels):
    repo = Repo(tmp_path)
    root = uv_offline(wheels) + "workspace.members = ['p/*']"
    repo.commit({"pyproject.toml": root, "p/a/pyproject.toml": project("a", "lib==2.0")})
    shell(repo, "echo .venv > .gitignore && uv lock")
    with installed(repo, path="p/a") as tree:
        shell(repo, tree.hold([Hold("lib", "1.0")]))
    assert inventory(repo, path="p/a").label("lib") == "1.0"


def test_no_command_is_better_than_one_that_does_nothing(tmp_path, wheels):
    repo = Repo(tmp_path)
    archive = wheel(tmp_path / "vendor", "core", "2.0")
    repo.commit({"requirements.txt": f"./vendor/{archive.name}"})
    with installed(repo) as tree:
        assert tree.hold([Hold("core", "1.0")]) is None


def test_replaced_text_stays_text(tmp_path):
    need_program("perl")
    repo, old, new = Repo(tmp_path), "a[b]>=1.0,@{[`x`]}/$y", "$1 @z/\\ '"
    repo.write({"-f": f"{old}\nb{old}\n{old}1\n"})
    shell(repo, replace_text("-f", old, new))
    assert (tmp_path / "-f").read_text() == f"{new}\nb{old}\n{old}1\n"


def test_the_usual_pins_are_held_by_one_plain_command(tmp_path):
    repo = Repo(tmp_path)
    repo.commit({"requirements.txt": "core==2.0\nlib==2.0  # via a\nlib-tools==2.0\n"})
    command = hold_command(repo, HELD)
    assert command.splitlines() == [
        "perl -pi \\",
        r"  -e 's/^core==\S+/core==1.0/;' " + "\\",
        r"  -e 's/^lib==\S+/lib==1.0/;' " + "\\",
        "  requirements.txt",
    ]
    shell(repo, command)
    held = (tmp_path / "requirements.txt").read_text()
    assert held == "core==1.0\nlib==1.0  # via a\nlib-tools==2.0\n"
