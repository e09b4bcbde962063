import pytest

from drift_bot.core import secrets
from drift_bot.core.addresses import Address, allowed_addresses


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(secrets, "_from_projects", set())


@pytest.mark.parametrize(
    "saved",
    [
        b"CRM_TOKEN=s3cr3t/VALUE\n",
        b"\xef\xbb\xbfCRM_TOKEN=s3cr3t/VALUE\r\nOTHER=1\r\n",
        b"# caf\xe9\nexport CRM_TOKEN = 's3cr3t/VALUE'  # ours\n",
        b'not a setting\nCRM_TOKEN="s3cr3t/VALUE"',
        b"DATABASE_URL=postgres://app:s3cr3t%2FVALUE@db/shop",
    ],
)
def test_a_credential_is_hidden_however_the_file_was_saved(saved):
    secrets.remember_credentials(secrets.read_dotenv(saved))
    assert secrets.without_project_secrets("a s3cr3t/VALUE b s3cr3t%2FVALUE") == "a *** b ***"


@pytest.mark.parametrize(
    "line",
    ["DB_PASS=Xk29fj3a", "SMTP_PWD=Xk29fj3a", "STRIPE=rk_live_1", "CRM=f3a9c07e1b2d48f6a5c4"],
)
def test_a_credential_is_known_by_its_name_or_by_its_look(line):
    secrets.remember_credentials(secrets.read_dotenv(line.encode()))
    assert secrets.without_project_secrets(line).endswith("=***")


def test_ordinary_settings_are_not_taken_for_credentials():
    secrets.remember_credentials(
        secrets.read_dotenv(
            b"MAX_TOKENS=10000000\nPASSWORD=postgres\nMODEL=Meta-Llama-3-70B-Instruct"
        )
    )
    text = "10000000 postgres Meta-Llama-3-70B-Instruct"
    assert secrets.without_project_secrets(text) == text


@pytest.mark.parametrize(
    ("name", "holds_secrets"),
    [
        *((name, True) for name in (".env", "a/.env.prod", "prod.env", "k/id_rsa", "secrets.toml")),
        *((name, False) for name in (".env.example", "env.py", "secrets.py", "tokens.txt")),
    ],
)
def test_which_files_hold_secrets(name, holds_secrets):
    assert secrets.is_secrets_file(name) == holds_secrets


def test_credential_fields_are_hidden_and_parameters_of_those_names_are_not():
    schema = {"properties": {"api_key": {"type": "string"}}, "default": {"password": "none"}}

    def request(secret):
        url = f"https://{secret}@crm.invalid/mcp?api_key={secret}&v=2"
        hosted = {"server_url": url, "authorization": secret, "headers": {"X-Api-Key": secret}}
        return {
            "tools": [
                hosted,
                {"name": "login", "description": "Takes a token.", "input_schema": schema},
            ],
            "mcp_servers": [{"authorization_token": secret}],
            "prompt_cache_key": "shop",
            "messages": [{"content": [{"type": "tool_use", "input": {"password": "made up"}}]}],
        }

    assert secrets.without_credential_fields(request("s3cr3t")) == request("***")


def test_what_an_entry_of_network_allows():
    allowed = allowed_addresses(["Example.com", "*.cdn.invalid:8443", "127.0.0.1:5432", "/run/a"])
    reached = ["example.com 443", "example.com 80", "a.b.cdn.invalid 8443", "localhost 5432"]
    refused = ["example.com 22", "a.example.com 443", "cdn.invalid 8443", "localhost 5433"]
    for text in reached + refused:
        host, port = text.split()
        assert Address.of(host, int(port)).is_among(allowed) == (text in reached)


@pytest.mark.parametrize("entry", ["https://example.com", "*", "host:0", "host:99999", "a b"])
def test_a_bad_entry_of_network_is_named(entry):
    with pytest.raises(ValueError, match="Write a host"):
        allowed_addresses([entry])
