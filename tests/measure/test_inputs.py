import pytest

from drift_bot.core.config.model import Target
from drift_bot.ecosystems.locks import other_locks
from drift_bot.measure.workbench import Plan
from tests.support.revisions import Link, revision


def project(name, *dependencies, more=""):
    return f'[project]\nname = "{name}"\ndependencies = {list(dependencies)}\n{more}'


def inputs(files, **keys):
    commit, configured = revision(files), Target(**{"command": "run", **keys})
    return Plan.of(commit, configured).inputs


def could_be_the_lock(files, **keys):
    commit, configured = revision(files), Target(command="run", **keys)
    unread = files.keys() - inputs(files, **keys).dependency_files
    return set(other_locks(Plan.of(commit, configured), unread))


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


@pytest.mark.parametrize(
    ("entry", "read", "not_read"),
    [
        ("../p/*.txt", "p/a.txt", "p/deep/a.txt"),
        ("../p/**/*.txt", "p/a.txt", "p/a.md"),
        ("../**/a.txt", "p/deep/a.txt", "p/ba.txt"),
        ("../p*", "prompts/deep/a.txt", "q/p"),
        ("../v[12]/?.md", "v1/a.md", "v3/a.md"),
        ("../[slug]", "[slug]/a", "s/a"),
        ("..\\p\\a.txt", "p/a.txt", "p/b.txt"),
    ],
)
def test_inputs_takes_globs(entry, read, not_read):
    found = inputs({"app/t.py": "", read: "", not_read: ""}, path="app", inputs=(entry,))
    assert (found.covers(read), found.covers(not_read)) == (True, False)


def test_an_include_is_followed_through_a_linked_folder():
    files = {
        "app/requirements.txt": "-r lists/base.txt",
        "app/lists": Link("../shared/lists"),
        "shared/lists/base.txt": "-c ../pins.txt\n-r base.txt",
        "shared/pins.txt": "",
        "app/pins.txt": "",
    }
    assert inputs(files, path="app").dependency_files == files.keys() - {"app/pins.txt"}


def test_links_in_a_circle_end():
    files = {"requirements.txt": "-r a/x.txt", "a": Link("b"), "b": Link("a")}
    assert inputs(files).dependency_files == files.keys()


def test_an_include_inside_a_submodule_makes_it_a_dependency():
    found = inputs({"app/requirements.txt": "-c ../common/pins.txt", "common": None}, path="app")
    assert ("common" in found.dependency_files, found.reads_anything) == (True, True)


@pytest.mark.parametrize(
    ("files", "keys", "expected"),
    [
        ({"requirements.txt": "kit"}, {}, False),
        ({"requirements.txt": "kit"}, {"build": "make"}, True),
        ({"requirements.txt": "kit"}, {"install": "make"}, True),
        ({"requirements.txt": "-r ${STAGE}.txt"}, {}, True),
        ({"requirements.txt": "./lib", "lib/setup.py": ""}, {}, True),
        ({"pyproject.toml": "[project]\ndynamic = ['dependencies']"}, {}, True),
        ({"pyproject.toml": "[project]\ndynamic = ['version']"}, {}, False),
    ],
)
def test_what_can_read_anything(files, keys, expected):
    assert inputs(files, **keys).reads_anything is expected


@pytest.mark.parametrize(
    "install",
    [
        "cd .. && pip install -r deps/prod.txt",
        "sh setup.sh",
        "make",
        "pip install -r '../deps/prod.txt'",
    ],
)
def test_an_install_command_is_followed_to_its_lists(install):
    files = {
        "app/setup.sh": "cd ../deps\npip install -r prod.txt",
        "app/Makefile": "all:\n\tsh setup.sh",
        "deps/prod.txt": "-c pins.txt",
        "deps/other.txt": "",
    }
    effects = [
        effect_of(path, files, path="app", install=install)
        for path in ("deps/pins.txt", "deps/other.txt")
    ]
    assert effects == ["dependency", None]


def test_a_path_in_the_programs_command_is_read():
    keys = {"path": "app", "command": "python ../bin/serve.py --config=../etc/app.ini"}
    effects = [
        effect_of(path, {"app/requirements.txt": ""}, **keys)
        for path in ("bin/serve.py", "etc/app.ini", "etc/other.ini")
    ]
    assert effects == ["source", "source", None]


def test_only_the_file_that_gives_the_python_is_a_dependency():
    files = {"requirements.txt": "", "Dockerfile": "FROM python:3.12"}
    assert "Dockerfile" in inputs(files).dependency_files
    assert "Dockerfile" not in inputs(files, python="3.11").dependency_files
    assert "Dockerfile" not in inputs({**files, ".python-version": "3.11"}).dependency_files


def test_files_that_could_be_the_lock():
    could_be = {
        "app/requirements-lock.txt": "",
        "app/frozen.txt": "-i https://example.invalid\nkit==1 \\\n  --hash=sha256:0",
        "app/deploy/requirements.txt": "",
    }
    others = {
        "app/requirements.txt": "-r requirements-base.txt",
        "app/requirements-base.txt": "",
        "app/requirements-dev.txt": "kit==1",
        "app/docs/requirements.txt": "kit==1",
        "app/prompt.txt": "Answer briefly.\nkit==1",
        "app/words.txt": "kit\nlib",
        "app/worker/requirements.txt": "kit==1",
        "app/worker/main.py": "",
        "requirements.txt": "kit==1",
        "other/requirements.txt": "kit==1",
    }
    assert could_be_the_lock(could_be | others, path="app") == could_be.keys()
    assert not could_be_the_lock(could_be | others, path="app", lock="requirements.txt")


def test_an_unlocked_project_could_be_installed_from_a_lock_above():
    files = {"app/pyproject.toml": project("app", "kit"), "requirements.txt": "./app\nkit==1"}
    assert could_be_the_lock(files, path="app") == {"requirements.txt"}
