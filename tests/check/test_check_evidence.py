"""A pass needs evidence, and feature work must not be held for want of it."""

import json

import pytest

from tests.support.kit import BREAKING, CONFIG, COSMETIC, HARMLESS, TOOLS, KitRepo
from tests.support.wheels import local_package, offline, wheel

pytestmark = pytest.mark.slow

ADDED_TOOL = 'TOOLS.append(kit.tool("other", "More."))\n'
PRINT = "import json; print(json.dumps(TOOLS))\n"
APP = """import http.server, os, kit
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(500 if kit.__version__ == "1.0" else 200)
        self.end_headers()
        self.wfile.write(b'[{"name": "t"}]')
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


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


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("'Server ' + SERVER_VERSION", (0, "cosmetic", "source")),
        ("'Old.' if SERVER_VERSION < '1.1' else 'New.'", (1, "cosmetic", "dependencies")),
    ],
)
def test_a_version_that_the_code_only_quotes_is_source(tmp_path, description, expected):
    def tools(version):
        source = f"import kit\nSERVER_VERSION = '{version}'\nTOOLS = [kit.tool('t', {description})]"
        return {"tools.py": source}

    repo = KitRepo(tmp_path, tools("1.0"))
    repo.commit(tools("1.1"))
    assert gate(repo) == expected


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


def test_a_side_that_does_not_build_has_no_inventory_to_prove_anything(tmp_path):
    repo = KitRepo(tmp_path, {"drift-bot.toml": CONFIG + 'build = "sh make.sh"', "make.sh": ""})
    repo.commit({"make.sh": "false"})
    assert gate(repo) == (1, "broken", "both")


def test_a_package_that_the_program_fetches_is_seen_whatever_names_it(tmp_path):
    fetch = f"uv run -q --no-project --no-index -f {tmp_path}/wheels --with kit==$(($(cat n))) t.py"
    files = {"requirements.txt": None, "t.py": TOOLS + PRINT, "n": "0 + 1", "go.sh": fetch}
    repo = KitRepo(tmp_path, files | {"drift-bot.toml": '[targets.a]\ncommand = "sh go.sh"'})
    repo.commit({"n": "1 + 1"})
    ran = repo.check("--no-blame")
    found = ran.code, ran.target["verdict"], ran.target["cause"]
    assert found == (1, "breaking", "dependencies")
    assert f"kit 1.0 → {BREAKING}" in ran.target["notes"][0]


@pytest.mark.parametrize(("version", "cause"), [("1.0", "dependencies"), (HARMLESS, "both")])
def test_a_package_that_a_script_starts_to_fetch_is_not_source(tmp_path, version, cause):
    fetch = f"uv pip install -q --no-index -f {tmp_path}/wheels --target $HOME/more plugin\n"
    program = f"import os, site\nsite.addsitedir(os.path.expanduser('~/more'))\n{TOOLS}{PRINT}"
    config = '[targets.a]\ncommand = "sh go.sh"'
    repo = KitRepo(tmp_path, {"drift-bot.toml": config, "go.sh": "python t.py", "t.py": program})
    wheel(repo.wheels, "plugin", "1", files={"plugin.pth": "import kit; kit.EXTRA['maxLength']=3"})
    repo.bump(version, {"go.sh": fetch + "python t.py"})
    assert gate(repo) == (1, "breaking", cause)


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


@pytest.mark.parametrize(
    "outage",
    [
        "if kit.__version__ == '1.0': raise ConnectionError('503 Service Unavailable')",
        "if kit.__version__ == '1.0': open({outside!r}); raise SystemExit('words of its own')",
        "import os; assert kit.__version__ != '1.0' or os.environ['PYTHONHASHSEED'] == '0'",
    ],
)
def test_a_base_that_may_have_failed_for_a_passing_reason_does_not_make_head_new(tmp_path, outage):
    repo = KitRepo(tmp_path, {"tools.py": TOOLS + outage.format(outside=__file__)})
    repo.bump(BREAKING)
    assert gate(repo)[:2] == (3, "error")


def test_a_base_that_crashes_once_is_compared_all_the_same(tmp_path):
    once = "import os\nif kit.__version__ == '1.0' and not os.path.exists('x'): os.mkdir('x'); 1/0"
    repo = KitRepo(tmp_path, {"tools.py": TOOLS + once})
    repo.bump(BREAKING)
    assert gate(repo) == (1, "breaking", "dependencies")


def test_an_error_from_bases_own_server_is_no_outage(tmp_path):
    client = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"
    config = (
        '[targets.a]\nserve = "python app.py"\ncommand = "python ask.py http://127.0.0.1:$PORT"'
    )
    repo = KitRepo(tmp_path, {"drift-bot.toml": config, "app.py": APP, "ask.py": client})
    repo.bump(HARMLESS)
    ran = repo.check("--no-blame")
    assert (ran.code, ran.target["verdict"]) == (0, "new")
    assert "HTTP Error 500" in ran.target["failures"][0]["output"]


def test_a_change_to_a_lock_that_is_not_installed_is_no_pass(tmp_path):
    repo = KitRepo(tmp_path, {"requirements.txt": offline(tmp_path / "wheels") + "kit<2"})
    repo.commit(repo.pins("requirements-lock.txt", kit=BREAKING))
    ran = repo.check()
    assert (ran.code, "Set `lock`" in ran.target["failures"][0]["message"]) == (3, True)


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
