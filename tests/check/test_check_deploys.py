"""What a deploy installs is measured, and a pass says how far the runs got."""

import json
import socket

import pytest

from tests.ecosystems.trees import inventory, project, shell, uv_offline
from tests.support.kit import BREAKING, CONFIG, HARMLESS, TOOLS, KitRepo
from tests.support.npm import npm_registry
from tests.support.optional import need_program
from tests.support.repos import Repo

pytestmark = pytest.mark.slow

OPTIONAL = """
TOOLS = [{"name": "always"}]
try:
    import kit
    TOOLS.append(kit.tool("search", "Find things."))
except ImportError:
    pass
"""
AGENT = """import json, os, urllib.request, kit
body = {"model": "claude-sonnet-4-6", "messages": [{"role": "user", "content": "Plan."}]}
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
post = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
int(json.load(urllib.request.urlopen(post))["content"][0]["text"])
"""


def outcome(repo, *arguments):
    ran = repo.check("--no-blame", *arguments)
    return ran.code, "".join(failure["message"] for failure in ran.target["failures"])


@pytest.mark.parametrize(
    ("table", "settings", "code", "remedy"),
    [
        ("dependency-groups", 'default-groups = ["ai"]', 1, ""),
        ("project.optional-dependencies", "", 3, '`extras = ["ai"]`'),
    ],
)
def test_a_package_whose_import_is_optional(tmp_path, table, settings, code, remedy):
    repo = KitRepo(tmp_path, {"requirements.txt": None, "tools.py": OPTIONAL})
    for version in ("1.0", BREAKING):
        more = f'[{table}]\nai = ["kit=={version}"]\n{uv_offline(repo.wheels)}{settings}'
        repo.write({"pyproject.toml": project("own", more=more)})
        shell(repo, "uv lock -q")
        repo.commit()
    found, message = outcome(repo)
    assert (found, remedy in message) == (code, True)


def test_a_second_file_that_the_build_installs(tmp_path):
    config = CONFIG + 'build = "uv pip install -q -r requirements-ai.txt"'
    repo = KitRepo(tmp_path, {"drift-bot.toml": config, "tools.py": OPTIONAL})
    for version in ("1.0", BREAKING):
        repo.commit(repo.pins(bystander="1.0") | repo.pins("requirements-ai.txt", kit=version))
    assert outcome(repo) == (1, "")


@pytest.mark.registry  # for pip, where this Python comes without it
@pytest.mark.parametrize("key", ["install", "build"])
def test_a_commands_pip_installs_into_the_tree(tmp_path, key):
    repo = KitRepo(tmp_path, {"setup.sh": "pip install -q -r requirements-ai.txt"})
    repo.write(repo.pins("requirements-ai.txt", bystander="2.0"))
    assert inventory(repo, **{key: "sh setup.sh"}).label("bystander") == "2.0"


def test_a_project_in_a_submodule_is_installed_from_its_own_lock(tmp_path):
    library = KitRepo(tmp_path, {"tools.py": OPTIONAL}, name="library")
    repo = Repo(tmp_path / "repo")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", library.path, "server")
    repo.commit({"drift-bot.toml": CONFIG + 'path = "server"'})
    library.bump(BREAKING)
    repo.git("-C", "server", "pull")
    repo.commit()
    assert outcome(repo) == (1, "")
    code, message = outcome(repo, "--path", ".", "--import", "server.tools:TOOLS")
    assert (code, "server/requirements.txt updates it" in message) == (3, True)


def test_the_projects_own_install_script_runs_and_what_it_patches_is_a_dependency(tmp_path):
    need_program("npm")
    manifest = {
        "scripts": {"postinstall": "cat patches/kit.patch >> node_modules/kit/index.js"},
        "dependencies": {"kit": "1.0.0"},
    }
    repo = Repo(tmp_path / "repo")
    files = {
        "drift-bot.toml": '[targets.a]\ncommand = "node tools.js"',
        "package.json": json.dumps(manifest),
        "tools.js": "console.log(JSON.stringify([{name: require('kit').name}]))",
    }
    with npm_registry() as registry:
        registry.publish("kit", "1.0.0")
        for name in ("old", "new"):
            repo.commit(
                files | registry.settings() | {"patches/kit.patch": f"exports.name='{name}'"}
            )
        ran = repo.check("--no-blame", env={"npm_config_cache": str(tmp_path / "npm")})
    assert (ran.code, ran.target["verdict"], ran.target["cause"]) == (1, "breaking", "dependencies")
    assert [package["name"] for package in ran.target["packages"]] == ["kit"]


def test_an_update_to_a_project_that_no_target_watches(tmp_path):
    config = '[targets.a]\npath = "server"\ncommand = "cat tools.json"\n'
    files = {"server/tools.json": '[{"name": "t"}]', "server/package.json": "{}"}
    repo = KitRepo(tmp_path, files | {"drift-bot.toml": config, "tools.py": "import anthropic"})
    repo.bump(HARMLESS)
    ran = repo.check()
    rows = [(one["name"], one["verdict"], one["unwatched"]) for one in ran.json["targets"]]
    assert (ran.code, rows) == (3, [("a", "clean", False), ("requirements.txt", "error", True)])


def test_a_run_that_ends_early_on_both_sides_is_no_evidence_unless_base_says_so(tmp_path):
    config = '[targets.a]\ncapture = "python app.py"\n'
    repo = KitRepo(tmp_path, {"drift-bot.toml": config, "app.py": AGENT.replace("\nint(", "\n(")})
    repo.commit({"app.py": AGENT})
    ran = repo.check()
    assert (ran.code, ran.target["cause"]) == (3, "source"), "the edit that cuts it short fails"
    repo.bump(HARMLESS, {"drift-bot.toml": config + "partial = true"})
    code, message = outcome(repo)
    assert (code, "partial" in message) == (3, True)
    repo.bump(BREAKING)
    ran = repo.check()
    assert (ran.code, ran.target["coverage"]["partial"]) == (0, True)


def test_a_refused_host_is_in_every_report_and_is_nobodys_fault(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        connect = f"socket.socket().connect_ex(('127.0.0.1', {port}))"
        source = f"import socket\n{TOOLS}assert not {connect} or kit.__version__ != '2.0'"
        repo = KitRepo(tmp_path, {"tools.py": source})
        for version, code in ((HARMLESS, 0), (BREAKING, 3)):
            repo.bump(version)
            ran = repo.check()
            assert (ran.code, ran.target["coverage"]["refused"]) == (code, [f"localhost:{port}"])
    assert ran.target["blame"] is None
    assert f'network = ["localhost:{port}"]' in ran.target["failures"][0]["message"]
