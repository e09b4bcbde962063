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


def test_an_edit_that_breaks_the_build_fails_for_its_author(tmp_path):
    repo = KitRepo(tmp_path, {"drift-bot.toml": CONFIG + 'build = "sh make.sh"', "make.sh": ""})
    repo.commit({"make.sh": "false"})
    assert gate(repo) == (1, "broken", "source")


def test_a_release_with_other_files_under_one_version_is_not_source(repo, tmp_path):
    wheel(tmp_path / "mirror", "kit", "1.0", "EXTRA = {'maxLength': 3}" + MAKER)
    pins = offline(tmp_path / "mirror") + "kit==1.0"
    repo.commit({"requirements.txt": pins, "tools.py": TOOLS + ADDED_TOOL})
    assert gate(repo) == (1, "breaking", "both")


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


def test_a_version_from_git_is_no_drift(tmp_path):
    command = "git describe --dirty; git rev-parse --short HEAD; git rev-list --count HEAD"
    tools = f"import kit, subprocess\nTOOLS = [kit.tool('t', subprocess.getoutput({command!r}))]"
    repo = KitRepo(tmp_path, {"tools.py": tools})
    repo.git("tag", "-a", "-m", "release", "v1")
    repo.bump(HARMLESS)
    assert gate(repo) == (0, "clean", None)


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


def test_base_has_its_own_copy_of_a_named_config_and_its_own_lock(tmp_path):
    repo = KitRepo(tmp_path, {"drift-bot.toml": None, "ci/gate.toml": CONFIG})
    repo.commit(repo.pins("frozen.txt", kit=COSMETIC) | {"ci/gate.toml": f"fail-on = []\n{CONFIG}"})
    options = "--config", "ci/gate.toml", "--lock", "frozen.txt"
    assert gate(repo, *options) == (1, "cosmetic", "dependencies")


def test_a_remote_server_is_said_to_be_the_same_on_both_sides(tmp_path):
    url = "https://mcp.example.invalid/mcp"
    repo = KitRepo(tmp_path, {"drift-bot.toml": f"[targets.a]\nmcp = {json.dumps(url)}"})
    repo.bump(BREAKING)
    ran = repo.check()
    assert (ran.code, ran.target["skipped"], ran.target["head"]) == (0, True, None)
    assert f"{url} is a remote server" in ran.target["coverage"]["not_compared"][0]


def test_an_edit_that_breaks_a_script_beside_its_own_bump_is_named_with_its_setting(repo):
    for version, more in (("1.0", ""), (HARMLESS, "import os; os.environ['CRM_TOKEN']\n")):
        source = script(repo.wheels, f"kit=={version}") + TOOLS + more + PRINT
        config = '[targets.a]\ncommand = "uv run -q tools.py"'
        repo.commit({"drift-bot.toml": config, "tools.py": source})
    ran = repo.check()
    assert (ran.code, ran.target["cause"], ran.target["edited"]) == (1, "source", ["tools.py"])
    assert ran.target["failures"][0]["missing_setting"] == "CRM_TOKEN"


def test_nothing_in_an_update_bots_commit_is_source(repo):
    repo.write({"tools.py": TOOLS + ADDED_TOOL})
    repo.git("commit", "-am", "update", "--author=dependabot[bot] <bot@example.invalid>")
    assert gate(repo) == (1, "interface", "dependencies")
