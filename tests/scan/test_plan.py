import pytest

from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.scan.model import ScanSettings
from drift_bot.scan.planning import ScanScope, make_plan, parse_address, read_list
from drift_bot.scan.stages import without_credentials
from tests.support.cli import drift_bot

SERVER = "https://github.example"
CONFIG = '[targets.agent]\nimport = "tools:TOOLS"\n'


def planned(hub=None, home="", **scope):
    env = hub.env() if hub else {"GITHUB_SERVER_URL": SERVER}
    return make_plan(
        ScanScope(**scope), ScanSettings(), env | {"GITHUB_REPOSITORY": home}, Progress()
    )


def names(entries):
    return [entry.source.name for entry in entries]


@pytest.mark.parametrize(
    ("text", "kind", "name"),
    [
        ("acme/my.app", "github", "acme/my.app"),
        (f"{SERVER}/acme/app.git", "github", "acme/app"),
        (f"{SERVER}/acme/app/", "github", "acme/app"),
        (f"{SERVER}.evil.example/acme/app", "url", f"{SERVER}.evil.example/acme/app"),
        ("https://me:secret@git.example/app.git", "url", "https://git.example/app"),
        ("git@git.example:acme/app.git", "url", "git@git.example:acme/app"),
        ("services/billing", "path", "services/billing"),
        ("../app", "path", "../app"),
        ("--upload-pack=x", "path", "--upload-pack=x"),
    ],
)
def test_what_a_user_types_is_told_apart(text, kind, name, tmp_path):
    (tmp_path / "services/billing").mkdir(parents=True)
    source = parse_address(text, tmp_path, SERVER)
    assert (source.kind, source.name) == (kind, name)


def test_a_repository_is_scanned_once_however_it_is_spelled():
    plan = planned(repositories=("acme/app", "Acme/App", f"{SERVER}/acme/app.git", "acme/app-2"))
    assert names(plan.entries) == ["acme/app", "acme/app-2"]
    assert plan.entries[0].source.key == "acme-app-0c6aed3795e2"  # names the state file


def test_a_list_is_read_as_people_save_it(tmp_path):
    (tmp_path / "mon dépôt").mkdir()
    listed = tmp_path / "list.txt"
    text = "# agents\n\n  acme/a  \nacme/b # billing\nmon dépôt"
    listed.write_text(text, encoding="utf-8-sig", newline="\r\n")
    locations = [source.location for source in read_list(listed, SERVER)]
    assert locations == ["acme/a", "acme/b", str(tmp_path / "mon dépôt")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("acme/a\n".encode("utf-16"), "Save it as UTF-8"),
        ("acme/a\n".encode("utf-16-le"), "line 1: not a repository"),
        (b"acme/a\nacme/b, acme/c\n", "line 2: 'acme/b, acme/c' is not a repository"),
        (b"# nothing\n", "no repository to scan"),
    ],
)
def test_a_bad_list_is_refused(content, message, tmp_path):
    (tmp_path / "list.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        planned(lists=(tmp_path / "list.txt",))


@pytest.mark.parametrize(
    ("repositories", "asked", "shards"), [(1, None, 1), (31, None, 4), (2600, None, 256), (3, 8, 3)]
)
def test_a_shard_has_ten_repositories_unless_asked(repositories, asked, shards):
    many = tuple(f"acme/r{number}" for number in range(repositories))
    assert planned(repositories=many, shards=asked).shards == shards


def test_the_scans_config_gives_targets_and_names_repositories(tmp_path):
    config = tmp_path / "scan.toml"
    config.write_text('model = "m"\n[repositories."acme/old".targets.a]\nmcp = "serve"\n')
    [entry] = planned(config_file=config).entries
    assert entry.source.name == "acme/old"
    assert (entry.config.model, entry.config.targets["a"].mcp) == ("m", "serve")
    config.write_text('[repositories."acme/old".targets.a]\nimprot = "a:b"\n')
    with pytest.raises(InputError, match=r"acme/old.targets.a.improt. Did you mean import"):
        planned(config_file=config)


def test_an_organisation_is_listed_across_pages_and_filtered(hub, tmp_path):
    for number in range(100):
        hub.add_repository(f"acme/a-{number}")
    agent = {"topics": ["agent"]}
    hub.add_repository("acme/set-up", {"drift-bot.toml": CONFIG}, **agent)
    hub.add_repository("acme/python", {"pyproject.toml": "[tool.drift-bot]\n"}, **agent)
    hub.add_repository("acme/mistyped", {"drift-bot.toml": "modle = 1"}, **agent)
    hub.add_repository("acme/retired", {"drift-bot.toml": CONFIG}, archived=True, **agent)
    hub.add_repository("acme/plain", {"pyproject.toml": "[project]\n"}, **agent)
    hub.add_repository("acme/legacy", {"README": ""}, **agent)
    config = tmp_path / "scan.toml"
    config.write_text('[repositories."acme/legacy".targets.a]\nmcp = "serve"\n')

    plan = planned(hub, organisations=("acme",), topics=("Agent",), config_file=config)

    assert names(plan.entries) == ["acme/legacy", "acme/mistyped", "acme/python", "acme/set-up"]
    assert [(each.name, each.reason) for each in plan.skipped] == [
        ("acme/plain", "no config, and no model or MCP SDK"),
        ("acme/retired", "archived"),
    ]
    with pytest.raises(InputError, match="no organisation 'nobody'"):
        planned(hub, organisations=("nobody",))


def test_of_an_organisation_with_no_configs_only_those_with_an_sdk_are_cloned(hub):
    with_sdk = {
        "adk": {"services/bot/requirements-prod.txt": "flask\r\nGoogle-ADK>=1\r\n"},
        "go": {"go.mod": "require github.com/mark3labs/mcp-go v0.1.0"},
        "node": {"package.json": '{"dependencies": {"@modelcontextprotocol/sdk": "1"}}'},
        "python": {"pyproject.toml": 'dependencies = ["pydantic-ai-slim[openai]>=1"]'},
        "split": {"requirements/base.txt": "openai==2.0.0"},
        "vast": {f"{number}/package.json": "{}" for number in range(11)},
        "windows": {"requirements.txt": "anthropic==0.70.0\r\n".encode("utf-16")},
    }
    without = {
        "blank": {},
        "docs": {"README.md": "On openai and mcp"},
        "empty": None,
        "web": {"package.json": '{"name": "mail"}', "node_modules/a/package.json": '{"ai": "1"}'},
    }
    for name, files in (with_sdk | without).items():
        hub.add_repository(f"acme/{name}", files)
    plan = planned(hub, organisations=("acme",))
    assert names(plan.entries) == [f"acme/{name}" for name in with_sdk]
    assert [each.name for each in plan.skipped] == [f"acme/{name}" for name in without]


def test_a_public_repository_refuses_to_scan_private_ones(hub):
    hub.add_repository("acme/home", private=False)
    hub.add_repository("acme/open", {"drift-bot.toml": CONFIG}, private=False, topics=["open"])
    hub.add_repository("acme/secret", {"drift-bot.toml": CONFIG})
    with pytest.raises(InputError, match="acme/home is public"):
        planned(hub, organisations=("acme",), home="acme/home")
    only_open = planned(hub, organisations=("acme",), home="acme/home", topics=("open",))
    assert names(only_open.entries) == ["acme/open"]
    assert len(planned(hub, organisations=("acme",), home="acme/secret").entries) == 2


def test_a_token_is_withheld_under_any_name_and_index_settings_stay():
    env = {
        "GITHUB_TOKEN": "ghs_12345678",
        "MIRROR": "https://x:ghs_12345678@git.example",
        "ACTIONS_RUNTIME_TOKEN": "r",
        "GITHUB_OUTPUT": "/out",
        "GIT_CONFIG_VALUE_0": "Authorization: Basic x",
        "SSH_AUTH_SOCK": "/agent",
        "UV_INDEX_PRIVATE_PASSWORD": "p",
    }
    assert without_credentials(env) == {"UV_INDEX_PRIVATE_PASSWORD": "p"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--stage plan", "--stage and --work go together"),
        ("--topic agent", "add --org"),
        ("--shard 0", "--shard is for"),
        ("--issues", "need GITHUB_TOKEN"),
        ("--stage publish --work w", "plan.json: cannot be read"),
        ("--stage plan --work w https://me:hunter2@127.0.0.1/a", "is given with a login"),
        ("--import nonsense", "import must look like"),
    ],
)
def test_bad_usage_is_refused_before_any_work(arguments, message, tmp_path):
    ran = drift_bot("scan", *arguments.split(), cwd=tmp_path, env={"GH_TOKEN": ""})
    assert (ran.code, message in ran.stderr) == (2, True), ran.stderr
    assert "hunter2" not in ran.stderr
    assert not (tmp_path / "w").exists()
