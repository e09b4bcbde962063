import pytest

from drift_bot.ecosystems.locks import choose
from drift_bot.measure.inputs import inputs_of
from tests.support.revisions import Link, revision, target


def project(name, *dependencies, more=""):
    return f'[project]\nname = "{name}"\ndependencies = {list(dependencies)}\n{more}'


def inputs(files, **keys):
    commit, configured = revision(files), target(**keys)
    return inputs_of(commit, configured, choose(commit, configured))


def effect_of(changed, files, **keys):
    found = inputs({changed: "", **files}, **keys)
    if changed in found.dependency_files:
        return "dependency"
    return "source" if found.covers(changed) else None


REQUIREMENTS = {
    "app/requirements.txt": (
        "-r ../common/base.txt\n-e ../lib[x]\n../vendor/w-1-py3-none-any.whl\n-f ../house"
    ),
    "common/base.txt": "--constraint=pins/all.txt  # why\n",
    "lib/pyproject.toml": project("lib", "deep @ file:///${PROJECT_ROOT}/../deep"),
    "deep/setup.py": "",
    "app/linked": Link("../elsewhere"),
    "app/sub": None,
}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("app/tools.py", "source"),
        ("common/base.txt", "dependency"),
        ("common/pins/all.txt", "dependency"),
        ("lib/pyproject.toml", "dependency"),
        ("lib/lib/code.py", "source"),
        ("deep/code.py", "source"),
        ("vendor/w-1-py3-none-any.whl", "dependency"),
        ("house/any-2-py3-none-any.whl", "dependency"),
        ("elsewhere/code.py", "source"),
        ("app/sub", "dependency"),
        (".python-version", "dependency"),
        ("uv.toml", "dependency"),
        ("app/Dockerfile", "source"),
        ("app/requirements-dev.txt", "source"),
        (".nvmrc", None),
        ("application/tools.py", None),
        ("other/requirements.txt", None),
        ("README.md", None),
    ],
)
def test_what_a_requirements_file_reads(path, expected):
    assert effect_of(path, REQUIREMENTS, path="app") == expected


UV = {
    "uv.lock": "",
    "pyproject.toml": '[tool.uv.workspace]\nmembers = ["p/*"]',
    "p/a/pyproject.toml": project(
        "a", "My_Lib>=1", more='[tool.uv.sources]\nx = {path = "../../x"}'
    ),
    "p/lib/pyproject.toml": project("my-lib"),
    "p/b/pyproject.toml": project("b"),
    "x/pyproject.toml": project("x"),
}
NPM = {
    "package-lock.json": "",
    "package.json": '{"workspaces": ["p/*"]}',
    "p/a/package.json": '{"dependencies": {"@o/lib": "*", "x": "file:../../x"}}',
    "p/lib/package.json": '{"name": "@o/lib"}',
    "p/b/package.json": '{"name": "b"}',
    "x/package.json": "{}",
}


@pytest.mark.parametrize("files", [UV, NPM], ids=["uv", "npm"])
def test_a_workspace_member_reads_the_members_that_it_uses(files):
    lock = next(iter(files))
    effects = [effect_of(path, files, path="p/a") for path in (lock, "p/lib/c", "x/c", "p/b/c")]
    assert effects == ["dependency", "source", "source", None]


def test_a_linked_lock_is_followed():
    files = {"app/requirements.txt": Link("../pins.txt")}
    assert effect_of("pins.txt", files, path="app") == "dependency"


def test_an_install_command_reads_what_it_names_and_what_looks_the_part():
    keys = {"path": "app", "install": "sh ../scripts/setup.sh"}
    files = {"app/tools.py": ""}
    paths = ("scripts/setup.sh", "app/bun.lock", "Cargo.lock", "app/tools.py", "scripts/other.sh")
    expected = ["dependency", "dependency", "dependency", "source", None]
    assert [effect_of(path, files, **keys) for path in paths] == expected


def test_inputs_adds_a_folder():
    assert (
        effect_of("prompts/a.txt", {"app/t.py": ""}, path="app", inputs=("../prompts",)) == "source"
    )
