import pytest

from drift_bot.core.errors import InputError
from drift_bot.ecosystems.locks import choose
from drift_bot.ecosystems.python.manifest import python_requirement
from tests.support.revisions import revision, target

PROJECT = '[project]\nname = "x"\ndependencies = ["kit"]\n'
UV_WORKSPACE = '[tool.uv.workspace]\nmembers = ["apps/*"]\nexclude = ["apps/out"]\n'


@pytest.mark.parametrize(
    ("files", "keys", "expected"),
    [
        ({"uv.lock": "", "pyproject.toml": PROJECT}, {}, ("uv", "uv.lock", ".")),
        (
            {"requirements.txt": "", "requirements-dev.txt": ""},
            {},
            ("requirements", "requirements.txt", "."),
        ),
        (
            {"requirements/prod.txt": "", "requirements/dev.txt": ""},
            {},
            ("requirements", "requirements/prod.txt", "."),
        ),
        ({"pylock.web.toml": ""}, {}, ("pylock", "pylock.web.toml", ".")),
        ({"pyproject.toml": PROJECT}, {}, ("pyproject", "pyproject.toml", ".")),
        ({"pyproject.toml": "[tool.poetry]\nname = 'x'"}, {}, ("poetry", "pyproject.toml", ".")),
        ({"pyproject.toml": "[tool.ruff]\nfix = true"}, {}, ("custom", None, ".")),
        (
            {"uv.lock": "", "package.json": '{"devDependencies": {"a": "1"}}'},
            {},
            ("uv", "uv.lock", "."),
        ),
        (
            {"uv.lock": "", "poetry.lock": ""},
            {"lock": "poetry.lock"},
            ("poetry", "poetry.lock", "."),
        ),
        ({"uv.lock": "", "poetry.lock": ""}, {"install": "make"}, ("custom", None, ".")),
        (
            {"uv.lock": "", "app/agent/tools.py": ""},
            {"path": "app\\agent\\"},
            ("uv", "uv.lock", "."),
        ),
        (
            {"uv.lock": "", "pyproject.toml": UV_WORKSPACE, "apps/a/pyproject.toml": PROJECT},
            {"path": "apps/a"},
            ("uv", "uv.lock", "apps/a"),
        ),
        (
            {"uv.lock": "", "pyproject.toml": UV_WORKSPACE, "apps/out/pyproject.toml": PROJECT},
            {"path": "apps/out"},
            ("pyproject", "apps/out/pyproject.toml", "apps/out"),
        ),
        (
            {
                "yarn.lock": "",
                "package.json": '{"workspaces": {"packages": ["s/*"]}}',
                "s/a/package.json": "{}",
            },
            {"path": "s/a"},
            ("yarn", "yarn.lock", "s/a"),
        ),
        (
            {
                "pnpm-lock.yaml": "",
                "pnpm-workspace.yaml": "packages:\r\n  # all\r\n  - 's/**'\r\nx: 1",
                "s/a/b/package.json": "{}",
            },
            {"path": "s/a/b"},
            ("pnpm", "pnpm-lock.yaml", "s/a/b"),
        ),
    ],
)
def test_choosing_the_lock(files, keys, expected):
    recipe = choose(revision(files), target(**keys))
    assert (recipe.installer.__name__.rpartition(".")[2], recipe.lock, recipe.project) == expected


@pytest.mark.parametrize(
    ("files", "keys", "message"),
    [
        ({"uv.lock": "", "requirements.txt": ""}, {}, "uv.lock or requirements.txt"),
        ({"package-lock.json": "", "yarn.lock": ""}, {}, "package-lock.json or yarn.lock"),
        ({"package-lock.json": "", "pyproject.toml": PROJECT}, {}, "or pyproject.toml"),
        ({"bun.lock": "", "package.json": "{}"}, {}, "Set `install`"),
        ({"uv.lock": ""}, {"lock": "poetry.lock"}, "poetry.lock is not in commit"),
        ({"uv.lock": ""}, {"path": "typo"}, "typo has no files"),
    ],
)
def test_what_is_ambiguous_is_refused(files, keys, message):
    with pytest.raises(InputError, match=message):
        choose(revision(files), target(**keys))


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("^3.10", ">=3.10,==3.*"),
        ("~3.11.2", ">=3.11.2,==3.11.*"),
        ("3.12.*", ">=3.12,==3.12.*"),
        (">=3.10 <3.13", ">=3.10,<3.13"),
        ("*", None),
    ],
)
def test_poetrys_bound_on_python(written, expected):
    files = revision({"pyproject.toml": f'[tool.poetry.dependencies]\npython = "{written}"'})
    assert python_requirement(files, choose(files, target())) == expected
