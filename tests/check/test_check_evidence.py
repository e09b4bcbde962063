"""A pass needs evidence, and feature work must not be held for want of it."""

import json

import pytest

from tests.ecosystems.trees import script
from tests.support.kit import BREAKING, CONFIG, COSMETIC, HARMLESS, MAKER, TOOLS, KitRepo
from tests.support.wheels import local_package, offline, wheel

pytestmark = pytest.mark.slow

ADDED_TOOL = 'TOOLS.append(kit.tool("other", "More."))\n'
PRINT = "import json; print(json.dumps(TOOLS))\n"


@pytest.fixture
def repo(tmp_path):
    return KitRepo(tmp_path)


def gate(repo, *arguments):
    ran = repo.check("--no-blame", *arguments)
    return ran.code, ran.target["verdict"], ran.target["cause"]


def test_a_new_tool_with_the_package_that_it_imports_passes(tmp_path):
    repo = KitRepo(tmp_path, {"VERSION": "1.0"})
    tools = {"tools.py": f"import bystander\n{TOOLS}{ADDED_TOOL}", "VERSION": "1.1"}
    repo.commit(repo.pins(kit="1.0", bystander="1.0") | tools)
    assert gate(repo) == (0, "interface", "source")


def test_a_new_tool_with_a_new_local_package_passes(repo):
    helper = local_package("helper", '[project]\nname = "helper"\nversion = "1"\ndependencies = []')
    pins = repo.pins(kit="1.0")["requirements.txt"] + "./helper\n"
    tools = f"import importlib.metadata as m; m.version('helper')\n{TOOLS}{ADDED_TOOL}"
    repo.commit(helper | {"requirements.txt": pins, "tools.py": tools})
    assert gate(repo) == (0, "interface", "source")


def test_a_project_that_moves_with_the_same_packages_passes(repo):
    moved = {"drift-bot.toml": CONFIG + 'path = "app"', "app/tools.py": TOOLS + ADDED_TOOL}
    pins = "# Pins.\n" + repo.pins(kit="1.0")["requirements.txt"]
    repo.commit(moved | {"app/requirements.txt": pins, "requirements.txt": None, "tools.py": None})
    assert gate(repo) == (0, "interface", "source")


@pytest.mark.parametrize("network", ["", 'network = ["localhost:1"]'])
def test_a_version_that_the_code_only_quotes_is_source(tmp_path, network):
    source = "import kit\nSERVER_VERSION = '{}'\nTOOLS = [kit.tool('t', SERVER_VERSION)]".format
    repo = KitRepo(tmp_path, {"tools.py": source("1.0"), "drift-bot.toml": CONFIG + network})
    repo.commit({"tools.py": source("1.1")})
    assert gate(repo) == (0, "cosmetic", "source")


@pytest.mark.parametrize(
    ("kit", "expected"),
    [(HARMLESS, (0, "interface", "source")), (BREAKING, (1, "breaking", "both"))],
)
def test_a_new_tool_beside_an_added_a_dropped_and_a_moved_package(repo, kit, expected):
    wheel(repo.wheels, "old", "1")
    repo.commit(repo.pins(kit="1.0", old="1") | {"tools.py": f"import old\n{TOOLS}"})
    tools = {"tools.py": f"import bystander\n{TOOLS}{ADDED_TOOL}"}
    repo.commit(repo.pins(kit=kit, bystander="1.0") | tools)
    assert gate(repo) == expected


@pytest.mark.parametrize("inline", [False, True])
def test_an_edit_that_breaks_beside_a_bump_is_named_with_its_setting(repo, inline):
    def files(version, more=""):
        if not inline:
            return repo.pins(kit=version) | {"tools.py": TOOLS + more}
        config = '[targets.a]\ncommand = "uv run -q tools.py"'
        header = script(repo.wheels, f"kit=={version}")
        return {"drift-bot.toml": config, "tools.py": header + TOOLS + more + PRINT}

    repo.commit(files("1.0"))
    repo.commit(files(HARMLESS, "import os; os.environ['CRM_TOKEN']\n"))
    ran = repo.check()
    target = ran.target
    assert (ran.code, target["cause"], target["blame"]) == (1, "source", None)
    assert (target["edited"], "`kit` is not the cause" in target["notes"][0]) == (
        ["tools.py"],
        True,
    )
    assert target["failures"][0]["missing_setting"] == "CRM_TOKEN"


def test_an_edit_that_breaks_the_build_fails_for_its_author(tmp_path):
    repo = KitRepo(tmp_path, {"drift-bot.toml": CONFIG + 'build = "sh make.sh"', "make.sh": ""})
    repo.commit({"make.sh": "false"})
    assert gate(repo) == (1, "broken", "source")


def test_a_release_with_other_files_under_one_version_is_not_source(repo, tmp_path):
    wheel(tmp_path / "mirror", "kit", "1.0", "EXTRA = {'maxLength': 3}" + MAKER)
    pins = offline(tmp_path / "mirror") + "kit==1.0"
    repo.commit({"requirements.txt": pins, "tools.py": TOOLS + ADDED_TOOL})
    assert gate(repo) == (1, "breaking", "both")


@pytest.mark.parametrize(
    ("tools", "expected"),
    [
        (TOOLS + ADDED_TOOL, (0, "interface", "source")),
        (TOOLS.replace("search", "find"), (1, "breaking", "both")),
    ],
)
def test_source_that_needs_a_harmless_version_passes_as_a_feature_and_not_as_a_port(
    repo, tools, expected
):
    repo.bump(HARMLESS, {"tools.py": f"{tools}assert kit.__version__ == {HARMLESS!r}"})
    ran = repo.check()
    assert (ran.code, ran.target["verdict"], ran.target["cause"]) == expected
    assert ran.code == 0 or ran.target["blame"]["suspects"] == ["kit"]


def test_a_lock_that_only_a_build_reads_is_a_dependency(tmp_path):
    tools = "import kit\nTOOLS = [kit.tool('t', open('built').read())]"
    config = CONFIG + 'build = "cp native/Gemfile.lock built"'
    repo = KitRepo(
        tmp_path, {"drift-bot.toml": config, "tools.py": tools, "native/Gemfile.lock": "Old."}
    )
    repo.commit({"native/Gemfile.lock": "New.", "tools.py": f"{tools}\n{ADDED_TOOL}"})
    assert gate(repo) == (1, "interface", "both")


def test_a_download_that_a_run_cannot_make_is_no_pass(tmp_path):
    config = '[targets.a]\ncommand = "sh go.sh"'
    start = "uv pip install -q --no-index --target more plugin=={} >&2\npython t.py".format
    repo = KitRepo(tmp_path, {"drift-bot.toml": config, "go.sh": start(1), "t.py": TOOLS + PRINT})
    repo.commit({"go.sh": start(2)})
    ran = repo.check()
    assert (ran.code, "target's `build`" in ran.target["failures"][0]["message"]) == (3, True)


def test_a_new_package_that_changes_the_old_tools_does_not(repo):
    patch = "import kit; kit.EXTRA['maxLength'] = 3"
    wheel(repo.wheels, "plugin", "1", files={"plugin.pth": patch})
    tools = {"tools.py": f"import plugin\n{TOOLS}{ADDED_TOOL}"}
    repo.commit(repo.pins(kit="1.0", plugin="1") | tools)
    assert gate(repo) == (1, "breaking", "both")


def test_a_linter_setting_passes_while_base_is_broken(tmp_path):
    repo = KitRepo(tmp_path, {"tools.py": "1/0", "pyproject.toml": "[tool.ruff]\nline-length = 88"})
    repo.commit({"pyproject.toml": "[tool.ruff]\nline-length = 100"})
    assert gate(repo) == (0, "error", "source")


def test_a_version_from_git_is_no_drift(tmp_path):
    command = "git describe --dirty; git rev-parse --short HEAD; git rev-list --count HEAD"
    tools = f"import kit, subprocess\nTOOLS = [kit.tool('t', subprocess.getoutput({command!r}))]"
    repo = KitRepo(tmp_path, {"tools.py": tools})
    repo.git("tag", "-a", "-m", "release", "v1")
    repo.bump(HARMLESS)
    assert gate(repo) == (0, "clean", None)


@pytest.mark.parametrize(
    ("author", "expected"),
    [
        ("dependabot[bot]", (1, "interface", "dependencies")),
        ("coder[bot]", (0, "interface", "source")),
    ],
)
def test_nothing_from_an_update_bot_is_source(repo, author, expected):
    repo.write({"tools.py": TOOLS + ADDED_TOOL})
    repo.git("commit", "-am", "update", f"--author={author} <bot@example.invalid>")
    assert gate(repo) == expected


def test_a_package_that_the_program_fetches_is_seen_whatever_names_it(tmp_path):
    fetch = f"uv run -q --no-project --no-index -f {tmp_path}/wheels --with kit==$(($(cat n))) t.py"
    files = {"requirements.txt": None, "t.py": TOOLS + PRINT, "n": "0 + 1", "go.sh": fetch}
    repo = KitRepo(tmp_path, files | {"drift-bot.toml": '[targets.a]\ncommand = "sh go.sh"'})
    repo.commit({"n": "1 + 1"})
    ran = repo.check("--no-blame")
    found = ran.code, ran.target["verdict"], ran.target["cause"]
    assert found == (1, "breaking", "dependencies")
    assert ran.target["packages"] == [{"name": "kit", "base": "1.0", "head": BREAKING}]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_version_beside_an_edit_is_judged_apart_from_it(tmp_path, encoding):
    def settings(words, version):
        return {"settings": f"{words}\r\nunused=={version}\r\n".encode(encoding)}

    tools = (
        f"import kit\nTOOLS = [kit.tool('t', open('settings', encoding='{encoding}').readline())]"
    )
    repo = KitRepo(tmp_path, {"tools.py": tools, **settings("Café.", 1)})
    repo.commit(settings("Crème.", 2))
    assert gate(repo) == (0, "cosmetic", "source")


def test_renaming_a_target_does_not_hide_its_new_version(tmp_path):
    def config(name, version):
        return {"drift-bot.toml": f'[targets.{name}]\ncommand = "cat t.json # server@{version}"'}

    repo = KitRepo(tmp_path, {"t.json": '[{"name": "t"}]', **config("old", 1)})
    repo.commit(config("new", 2))
    entries = repo.check().json["targets"]
    assert [(one["name"], one["passes"]) for one in entries] == [("new", True), ("old", False)]


def test_base_has_its_own_copy_of_a_named_config(tmp_path):
    repo = KitRepo(tmp_path, {"drift-bot.toml": None, "ci/gate.toml": CONFIG})
    repo.bump(COSMETIC, {"ci/gate.toml": f"fail-on = []\n{CONFIG}"})
    assert gate(repo, "--config", "ci/gate.toml") == (1, "cosmetic", "dependencies")


def test_a_lock_that_only_head_has_is_compared_with_bases_own(repo):
    repo.commit(repo.pins("frozen.txt", kit=BREAKING))
    assert gate(repo, "--lock", "frozen.txt") == (1, "breaking", "dependencies")


def test_a_pin_that_moves_where_no_install_reads_it_is_no_pass(tmp_path):
    loose = {"requirements.txt": offline(tmp_path / "wheels") + "kit<2"}
    repo = KitRepo(tmp_path, loose | {"Dockerfile": "RUN pip install kit==1.0"})
    repo.commit({"Dockerfile": f"RUN pip install kit=={BREAKING}"})
    ran = repo.check()
    assert (ran.code, "Dockerfile moves kit" in ran.target["failures"][0]["message"]) == (3, True)


def test_an_update_that_the_target_does_not_install_is_named(repo):
    pins = repo.pins(kit="1.0")["requirements.txt"]
    for version in ("1.0", "2.0"):
        repo.commit({"requirements.txt": f"{pins}bystander=={version} ; os_name == 'other'"})
    assert "does not install bystander" in repo.check().target["notes"][0]


def test_a_remote_server_is_said_to_be_the_same_on_both_sides(tmp_path):
    url = "https://mcp.example.invalid/mcp"
    repo = KitRepo(tmp_path, {"drift-bot.toml": f"[targets.a]\nmcp = {json.dumps(url)}"})
    repo.bump(BREAKING)
    ran = repo.check()
    assert (ran.code, ran.target["skipped"], ran.target["head"]) == (0, True, None)
    assert f"{url} is a remote server" in ran.target["coverage"]["not_compared"][0]
