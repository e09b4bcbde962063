"""What `init` says that it saw of hand-written agents, and what a check then says."""

import pytest

from drift_bot.core.errors import DriftBotError
from tests.init.test_init import init, repo  # noqa: F401
from tests.support.optional import need_sandbox

pytestmark = [pytest.mark.usefixtures("sandboxed"), pytest.mark.slow]

CLIENT = """
import json, os, urllib.request

class Messages:
    def create(self, system, text):
        body = dict(model="m", system=system, messages=[dict(role="user", content=text)])
        url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
        return json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
"""
DESK = """
from vendor.sdk import Messages
class client: messages = Messages()

def greet(text: str):
    client.messages.create("You greet each customer kindly.", text)
"""
AUDIT = """
def audit(ledger: str):
    rows = open(ledger).read()
    client.messages.create("You audit the ledger for errors.", rows)

def on_message(text: str):
    greet(text)
    if text == "audit":
        audit("ledger.csv")
"""


@pytest.fixture
def sandboxed():
    need_sandbox()


def commit(repo, source, **files):  # noqa: F811
    repo.commit({"requirements.txt": "", "vendor/sdk.py": CLIENT, "desk.py": source, **files})


def test_an_agent_that_sent_nothing_is_named_by_init_and_by_every_check(repo):  # noqa: F811
    commit(repo, DESK + AUDIT)
    said, targets = init(repo)
    assert targets == {
        "agent": {"capture": "drift-bot-call desk:on_message", "unreached": ["audit (desk.py)"]}
    }
    assert "Seen: 1 of 2 agents." in said
    assert "agent audit (desk.py:10): capture `drift-bot-call desk:audit`" in said
    assert "FileNotFoundError" in said
    assert '# capture = "drift-bot-call desk:audit"' in (repo.path / "drift-bot.toml").read_text()
    repo.commit()
    repo.commit({"requirements.txt": "# edited"})
    ran = repo.run("check", "--base", "HEAD~", "--no-blame")
    assert (ran.code, "audit (desk.py)" in ran.stdout) == (0, True)


def test_an_agent_that_is_only_offered_as_a_tool_or_shares_a_prompt_is_not_seen(repo):  # noqa: F811
    source = (
        DESK.partition("def greet")[0]
        + '''
RULES = "You look after the ledger."
def summarise(page: str):
    """Summarise a page of the ledger."""
    client.messages.create("You write summaries.", open(page).read())
def review(draft: str):
    client.messages.create(RULES, open(draft).read())
def plan(text: str):
    client.messages.create(globals()["RULES"] + summarise.__doc__, "Plan the next step, please.")
'''
    )
    commit(repo, source)
    said, targets = init(repo)
    assert "Seen: 1 of 3 agents." in said
    assert targets["agent"]["unreached"] == ["summarise (desk.py)", "review (desk.py)"]


def test_a_second_run_adds_only_what_the_config_does_not_show(repo):  # noqa: F811
    mine = '[targets.mine]\ncapture = "drift-bot-call desk:greet"\n'
    second = 'def part(text): client.messages.create("You say goodbye to each customer.", text)'
    commit(repo, DESK + second, **{"drift-bot.toml": mine})
    said, targets = init(repo)
    assert [keys["capture"] for keys in targets.values()] == [
        "drift-bot-call desk:greet",
        "drift-bot-call desk:part",
    ]
    assert "Seen: 2 of 2 agents." in said


def test_a_run_that_ends_early_says_so_in_the_config(repo):  # noqa: F811
    commit(repo, DESK + "    raise ValueError('not a number')")
    _, targets = init(repo)
    assert targets["agent"]["partial"] is True
    text = " ".join((repo.path / "drift-bot.toml").read_text().replace("#", "").split())
    assert "This run ends early" in text
    assert "ValueError: not a number" in text


def test_a_guess_that_only_sleeps_is_given_up(repo):  # noqa: F811
    commit(repo, DESK.replace("    client.m", "    __import__('time').sleep(600)\n    client.m"))
    with pytest.raises(DriftBotError, match="waited for a connection or for input"):
        init(repo)
