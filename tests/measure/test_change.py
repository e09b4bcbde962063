"""Which changes are measured, and which of them count as dependencies."""

import pytest

from drift_bot.core.config.model import Config, Target
from drift_bot.core.config.selection import Selection
from drift_bot.measure.change import change_between, dependency_digest, same_dependencies
from drift_bot.measure.plans import Plans
from drift_bot.measure.workbench import Plan
from tests.support.revisions import Link, revision, target

FILES = {
    "app/requirements.txt": "kit==1\n../libs/copy\n",
    "app/tools.py": "",
    "other/requirements.txt": "kit==1",
    "libs/copy/pyproject.toml": '[project]\nname = "copy"\nversion = "1"',
    "libs/copy/code.py": "",
}


def change(before, after, keys=None, authors=(), unwatched=()):
    targets = {"a": target(path="app", **keys or {}), "neighbour": target(path="other")}
    selection = Selection(config=Config(targets=targets, unwatched=unwatched))
    old, new = revision(FILES | before), revision(FILES | before | after)
    return Plans(None, old, new, selection, authors).changes["a"]


def kind(found):
    is_edited = (found.source or found.source_fields) and not found.only_updates
    kinds = {"dependencies": found.touches_dependencies, "source": is_edited}
    return " and ".join(name for name in kinds if kinds[name]) or "skipped"


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("README.md", "kit==1", "kit==2", "skipped"),
        ("jobs/report.py", "LIMIT = 1", "LIMIT = 2", "skipped"),
        (".github/workflows/ci.yml", "uses: a/b@v1", "uses: a/b@v2", "skipped"),
        ("other/requirements.txt", "kit==1", "kit==2", "skipped"),
        ("other/Dockerfile", "FROM a:1", "FROM a:2", "skipped"),
        ("nobodys/requirements.txt", "kit==1", "kit==2", "dependencies"),
        ("ops/pins", "kit==1", "kit==2", "dependencies"),
        ("ops/owners", "ann", "bob", "skipped"),
        ("ops/stack.yaml", "kit: 1", "kit: 2", "source"),
        ("ops/kit.tgz", "a", "b", "dependencies"),
        ("third_party/kit.py", "a", "b", "dependencies"),
        ("extern/kit/__init__.py", "__version__ = '1'\na", "__version__ = '2'\nb", "dependencies"),
        ("current", Link("releases/a"), Link("releases/b"), "dependencies"),
        ("app/tools.py", "LIMIT = 1", "LIMIT = 2", "source"),
        ("app/tools.py", "__version__ = '1'", "__version__ = '2'", "source"),
        ("app/pyproject.toml", "[tool.ruff]\nfix = true", "[tool.ruff]\nfix = false", "source"),
        ("app/shop/vendor/orders.py", "a", "b", "source"),
        ("app/shop/vendor/kit/code.py", "a", "b", "dependencies"),
        ("app/vendor/kit.py", "a", "b", "dependencies"),
        ("app/lib/kit-1.2/code.py", "a", "b", "dependencies"),
        ("app/prompts/gpt-4.1/system.txt", "a", "b", "source"),
        ("app/external/kit.py", "__version__ = '1'", "__version__ = '2'", "dependencies"),
        ("app/external/weather.py", "a", "b", "source"),
        ("app/patches/kit.patch", "a", "b", "dependencies"),
        ("libs/copy/code.py", "a", "b", "source"),
        ("app/run.sh", "uvx kit==1", "uvx kit==2", "dependencies"),
        ("app/agent.py", "run('uvx kit==1')", "run('uvx kit==2 -v')", "dependencies and source"),
    ],
)
def test_one_changed_file(path, old, new, expected):
    assert kind(change({path: old}, {path: new})) == expected


def test_an_unwatched_projects_lock_is_no_reason_to_measure():
    lock = "evals/requirements.txt"
    assert kind(change({lock: "kit==1"}, {lock: "kit==2"}, unwatched=("evals",))) == "skipped"


def test_moving_a_project_changes_no_dependency():
    old, new = (revision({f"{name}/requirements.txt": "kit==1"}) for name in ("a", "b"))
    base, head = Plan.of(old, target(path="a")), Plan.of(new, target(path="b"))
    assert kind(change_between(base, head, set(new.changed_from(old)), set())) == "source"


def test_all_of_a_local_package_is_a_dependency_when_its_version_moves():
    manifest = FILES["libs/copy/pyproject.toml"].replace('"1"', '"2"')
    release = {"libs/copy/pyproject.toml": manifest, "libs/copy/code.py": "new"}
    assert change({}, release).dependency_files == release.keys()


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("__init__.py", "__version__ = '{}'"),
        ("pyproject.toml", "[project]\nversion = '{}'"),
        ("VERSION", "{}"),
    ],
)
@pytest.mark.parametrize(
    ("folder", "inputs", "licence", "is_dependency"),
    [
        ("shared", ["../shared"], "Ours.", False),
        ("shared/lib", ["../shared/**"], None, False),
        ("shared", [], None, True),
        ("shared", ["../shared"], "Theirs.", True),
        ("extern/kit", ["../extern"], None, True),
        ("libs/copy", ["../libs/copy"], None, True),
    ],
)
def test_a_folder_in_inputs_is_the_projects_own_unless_it_is_a_copy_or_installed(
    file, text, folder, inputs, licence, is_dependency
):
    def release(version):
        return {f"{folder}/{file}": text.format(version), f"{folder}/code.py": "#" * version}

    licences = {"LICENSE": "Ours."} | ({f"{folder}/LICENSE": licence} if licence else {})
    found = change(release(1) | licences, release(2), {"inputs": tuple(inputs)})
    assert (f"{folder}/code.py" in found.dependency_files) == is_dependency


def test_a_package_that_was_installed_into_the_repository_is_a_dependency():
    def installed(version):
        record = f"kit-{version}.dist-info/RECORD"
        return {f"app/{record}": f"kit/a.py,,\n{record},,\n", "app/kit/a.py": version}

    found = change(installed("1"), installed("2") | {"app/tools.py": "new"})
    assert found.dependency_files == installed("2").keys()


@pytest.mark.parametrize(
    ("keys", "same"),
    [({"timeout": 5}, True), ({"path": "other"}, False), ({"lock": "other.txt"}, False)],
)
def test_a_renamed_target_may_have_other_dependencies(keys, same):
    files = revision(FILES | {"app/other.txt": "kit==2"})
    old, new = (Plan.of(files, target(**{"path": "app"} | one)) for one in ({}, keys))
    assert same_dependencies(old, new) == same


@pytest.mark.parametrize("keys", [{"build": "make"}, {"install": "make"}])
def test_a_command_of_the_users_own_can_read_anything(keys):
    assert kind(change({}, {"notes/x": "new"}, keys)) == "source"
    assert kind(change({}, {"other/requirements.txt": "kit==2"}, keys)) == "dependencies"


@pytest.mark.parametrize("path", ["app/tools.py", "unknown/file"])
def test_nothing_from_an_update_bot_is_source(path):
    assert kind(change({}, {path: "new"}, authors=["renovate[bot]"])) == "dependencies"


@pytest.mark.parametrize(
    ("key", "old", "new", "expected"),
    [
        ("command", "python a.py", "python -m b", "source"),
        ("command", "npx -y server@1 .", "npx -y server@2 .", "dependencies"),
        ("command", "npx -y server@1", "npx -y server", "dependencies"),
        ("command", "some-runner server@1", "some-runner server@2", "dependencies"),
        ("mcp", "https://a.example/v1", "https://a.example/v2", "dependencies"),
    ],
)
def test_a_changed_command(key, old, new, expected):
    base, head = (Plan.of(revision(FILES), Target(path="app", **{key: one})) for one in (old, new))
    assert kind(change_between(base, head, set(), set())) == expected


def test_accepting_one_version_in_a_command_does_not_accept_the_next():
    base, *heads = (
        Plan.of(revision(FILES), Target(path="app", command=f"npx server@{version}"))
        for version in "123"
    )
    digests = {dependency_digest(head, change_between(base, head, set(), set())) for head in heads}
    assert len(digests) == 2
