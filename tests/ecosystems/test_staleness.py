"""A manifest is edited and the lock is not. The installer says whether that matters."""

import pytest

from drift_bot.ecosystems.python.staleness import of_local_packages
from tests.ecosystems.trees import installed, inventory, project, script, shell, uv_offline
from tests.support.repos import Repo
from tests.support.wheels import local_package, offline, wheel

GROUPS = "[dependency-groups]\nllm = ['a==1']\nprod = [{include-group = 'llm'}]\ndev = ['b==1']\n"


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for version in ("1", "2", "3"):
        wheel(folder, "a", version, requires=["b; extra == 'more'"])
        wheel(folder, "b", version)
    return folder


def edit(repo, file, old, new):
    text = (repo.path / file).read_text()
    assert old in text
    repo.write({file: text.replace(old, new)})


@pytest.mark.parametrize(
    ("old", "new", "unmet"),
    [
        ("a==1", "a==2", ("a==2",)),
        ("a==1", "a[more]==1", ("b",)),
        ("a==1", "a>=1", ()),
        ("b==1", "b==2", ()),  # a group that the target does not install
        ('version = "1"', 'version = "2"', ()),
    ],
)
def test_uv(tmp_path, wheels, old, new, unmet):
    repo = Repo(tmp_path)
    repo.commit({"pyproject.toml": project("own", more=GROUPS + uv_offline(wheels))})
    shell(repo, "uv lock")
    edit(repo, "pyproject.toml", old, new)
    assert inventory(repo, groups=("prod",)).unmet == unmet


def test_a_constraint_that_was_not_compiled(tmp_path, wheels):
    repo = Repo(tmp_path)
    lock = offline(wheels) + "a==1\nb==1\n"
    files = {"requirements.in": "-c limits.txt\na\nb", "limits.txt": "a==2\nb==1"}
    repo.commit({"requirements.txt": lock, **files})
    assert inventory(repo).unmet == ("a==2",)
    edit(repo, "limits.txt", "b==1", "b==2")
    assert inventory(repo).unmet == ("a==2", "b==2")


def test_a_source_that_only_the_locks_header_names(tmp_path, wheels):
    repo = Repo(tmp_path)
    header = "#    pip-compile --output-file=requirements.txt deps/base.in\n"
    repo.commit({"requirements.txt": header + offline(wheels) + "a==1", "deps/base.in": "a>=2"})
    assert inventory(repo).unmet == ("a==3",)


def test_a_project_that_declares_its_needs_only_to_its_build(tmp_path, wheels):
    repo = Repo(tmp_path)
    built = wheel(tmp_path, "own", "1", requires=["a>=2"])
    backend = (
        "import shutil\n"
        "def build_editable(folder, *_, **__):\n"
        f"    shutil.copy({built.name!r}, folder)\n"
        f"    return {built.name!r}\n"
    )
    manifest = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    lock = offline(wheels) + "a==1"
    repo.commit({"requirements.txt": lock, "pyproject.toml": manifest, "backend.py": backend})
    assert inventory(repo).unmet == ("a>=2",)


def test_what_cannot_be_resolved_is_a_new_complaint_only_when_it_changes(tmp_path, wheels):
    repo = Repo(tmp_path)
    repo.commit(
        {"requirements.txt": offline(wheels) + "a==1", "pyproject.toml": project("x", "a>5")}
    )
    first = inventory(repo).unmet
    edit(repo, "pyproject.toml", "]\n", "]\n# A comment\n")
    same = inventory(repo).unmet
    edit(repo, "pyproject.toml", "a>5", "a>6")
    assert len(first) == 1
    assert first == same != inventory(repo).unmet


def test_a_locked_script(tmp_path, wheels):
    repo = Repo(tmp_path)
    repo.commit({"tool.py": script(wheels, "a==1")})
    shell(repo, "uv lock --script tool.py")
    edit(repo, "tool.py", "a==1", "a==2")
    found = inventory(repo, command="uv run tool.py")
    assert (found.label("a"), found.locked, found.unmet) == ("1", True, ("a==2",))


def test_what_a_local_package_needs_and_was_not_given(tmp_path, wheels):
    repo = Repo(tmp_path)
    repo.write(local_package("lib", project("lib", "a>=2", "b")))
    repo.commit({"pins.txt": offline(wheels) + "./lib\na==1\nb==1"})
    with installed(repo, install="uv pip install --no-deps -r pins.txt") as tree:
        assert of_local_packages(tree.context) == ["a>=2"]
