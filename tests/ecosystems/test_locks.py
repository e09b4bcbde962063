import pytest

from drift_bot.core.config.model import Target
from drift_bot.core.errors import InputError
from drift_bot.ecosystems.locks import choose
from drift_bot.ecosystems.python.interpreter import python_requirement
from drift_bot.measure.workbench import Plan
from tests.support.revisions import Link, revision

PROJECT = '[project]\nname = "x"\ndependencies = ["kit"]\n'
SCRIPT = "#!/usr/bin/env -S uv run --script\n# /// script\n# dependencies = ['kit']\n#\n# ///\n"
UV_WORKSPACE = '[tool.uv.workspace]\nmembers = ["apps/*"]\nexclude = ["apps/out"]\n'


def target(**keys):
    return Target(**{"command": "run", **keys})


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
        ({"pyproject.toml": PROJECT}, {}, ("unlocked", "pyproject.toml", ".")),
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
            ("unlocked", "apps/out/pyproject.toml", "apps/out"),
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
        # Whole words
        (
            {"requirements-retrieval.txt": "", "requirements-eval.txt": ""},
            {},
            ("requirements", "requirements-retrieval.txt", "."),
        ),
        (
            {"requirements-docker.txt": "", "requirements-docs.txt": "", "devrequirements.txt": ""},
            {},
            ("requirements", "requirements-docker.txt", "."),
        ),
        (
            {"requirements/latest.txt": "", "requirements/test_py3.txt": ""},
            {},
            ("requirements", "requirements/latest.txt", "."),
        ),
        # Never another language's lock from above
        ({"package-lock.json": "", "a/tools.py": ""}, {"path": "a"}, ("custom", None, "a")),
        (
            {"uv.lock": "", "a/site.py": "", "a/server.js": ""},
            {"path": "a", "command": "node server.js"},
            ("custom", None, "a"),
        ),
        (
            {"uv.lock": "", "web/package-lock.json": "", "web/api/tools.py": ""},
            {"path": "web/api"},
            ("uv", "uv.lock", "."),
        ),
        (
            {"uv.lock": "", "yarn.lock": "", "a/index.ts": ""},
            {"path": "a"},
            ("yarn", "yarn.lock", "."),
        ),
        # Links
        (
            {"a": Link("real/b"), "real/b/uv.lock": "", "poetry.lock": ""},
            {"path": "a"},
            ("uv", "real/b/uv.lock", "real/b"),
        ),
        (
            {"a/pins": Link("../shared"), "shared/prod.txt": ""},
            {"path": "a", "lock": "pins/prod.txt"},
            ("requirements", "shared/prod.txt", "a"),
        ),
        # A script's header counts where it is obeyed, or where there is nothing else
        ({"s.py": SCRIPT, "uv.lock": ""}, {"command": "uv run -q s.py"}, ("script", "s.py", ".")),
        ({"bin/s": SCRIPT, "uv.lock": ""}, {"command": "./bin/s"}, ("script", "bin/s", "bin")),
        (
            {"a b/s.py": SCRIPT.replace("\n", "\r\n"), "a b/s.py.lock": ""},
            {"command": "cd . && uv run --script 'a b/s.py'"},
            ("script", "a b/s.py.lock", "a b"),
        ),
        ({"s.py": SCRIPT, "uv.lock": ""}, {"command": "python s.py"}, ("uv", "uv.lock", ".")),
        (
            {"s.py": SCRIPT, "uv.lock": ""},
            {"command": "uv run python s.py"},
            ("uv", "uv.lock", "."),
        ),
        (
            {"s.py": SCRIPT, "uv.lock": ""},
            {"command": "uv run mcp run s.py"},
            ("uv", "uv.lock", "."),
        ),
        ({"s.py": SCRIPT, "uv.lock": ""}, {"lock": "s.py"}, ("script", "s.py", ".")),
        ({"s.py": SCRIPT}, {"command": "python s.py"}, ("script", "s.py", ".")),
        ({"s.py": SCRIPT}, {"command": None, "import_": "s:TOOLS"}, ("script", "s.py", ".")),
        ({"s.py": "print()"}, {"command": "uv run s.py"}, ("custom", None, ".")),
    ],
)
def test_choosing_the_lock(files, keys, expected):
    recipe = choose(revision(files), target(**keys))
    assert (recipe.installer.name, recipe.lock, recipe.project) == expected


@pytest.mark.parametrize(
    ("files", "keys", "message"),
    [
        ({"uv.lock": "", "requirements.txt": ""}, {}, "uv.lock or requirements.txt"),
        ({"package-lock.json": "", "yarn.lock": ""}, {}, "package-lock.json or yarn.lock"),
        ({"package-lock.json": "", "pyproject.toml": PROJECT}, {}, "or pyproject.toml"),
        ({"deno.lock": "", "package.json": "{}"}, {}, "Set `install`"),
        ({"uv.lock": ""}, {"lock": "poetry.lock"}, "poetry.lock is not in commit"),
        (
            {"package-lock.json": "", "requirements-prod.txt": ""},
            {"command": "python tools.py"},
            "requirements-prod.txt or package-lock.json",
        ),
        (
            {"uv.lock": "", "a/package-lock.json": ""},
            {"path": "a", "command": "python tools.py"},
            r"package-lock.json or \.\./uv.lock",
        ),
        ({"uv.lock": "", "a/x.txt": ""}, {"inputs": ("*.txt",)}, r"\*.txt matches nothing"),
        ({"uv.lock": ""}, {"inputs": ("prompts",)}, "prompts matches nothing"),
        ({"uv.lock": ""}, {"inputs": ("[z-a]",)}, "matches nothing"),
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
        ("*", ""),
    ],
)
def test_poetrys_bound_on_python(written, expected):
    files = revision({"pyproject.toml": f'[tool.poetry.dependencies]\npython = "{written}"'})
    assert python_requirement(Plan.of(files, target())) == expected


UV_LOCK = 'version = 1\r\nrequires-python = ">=3.13"\r\n\r\n[[package]]\r\nname = "kit"\r\n'


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": "[project]", "uv.lock": UV_LOCK}, ">=3.13"),
        ({"s.py": SCRIPT, "s.py.lock": UV_LOCK}, ">=3.13"),
        ({"pyproject.toml": "project.requires-python = '<3.13'", "uv.lock": UV_LOCK}, "<3.13"),
    ],
)
def test_uvs_lock_bounds_python_where_the_project_does_not(files, expected):
    files = revision(files)
    assert python_requirement(Plan.of(files, target(command="uv run s.py"))) == expected
