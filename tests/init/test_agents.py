"""What `init` says that it saw of hand-written agents, and what a check then says."""

import pytest

from drift_bot.core.errors import DriftBotError
from tests.init.test_init import init, repo  # noqa: F401
from tests.support.optional import need_sandbox

pytestmark = [pytest.mark.usefixtures("sandboxed"), pytest.mark.slow]

CLIENT = """
import json, os, urllib.request

class Messages:
    def create(self, system, text, schema=None):
        body = dict(model="m", system=system, messages=[dict(role="user", content=text)])
        if schema:
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
        return json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
"""
DESK = """
from third_party.sdk import Messages
class client: messages = Messages()

def greet(text: str):
    client.messages.create("You greet each customer kindly.", text)
"""
AUDIT = """
def audit(ledger: str):
    rows = {}[ledger]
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
    repo.commit({"requirements.txt": "", "third_party/sdk.py": CLIENT, "desk.py": source, **files})


def test_an_agent_that_sent_nothing_is_named_by_init_and_by_every_check(repo):  # noqa: F811
    commit(repo, DESK + AUDIT)
    said, targets = init(repo)
    assert targets == {
        "agent": {"capture": "drift-bot-call desk:on_message", "unreached": ["audit (desk.py)"]}
    }
    assert "Seen: 1 of 2 agents." in said
    assert "agent audit (desk.py:10): capture `drift-bot-call desk:audit`" in said
    assert "KeyError: 'hi'" in said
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
    client.messages.create("You write summaries.", {}[page])
def review(draft: str):
    client.messages.create(RULES, {}[draft])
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


def test_a_guess_that_only_waits_is_given_up(repo):  # noqa: F811
    waits = "    __import__('threading').Event().wait()\n    client.m"
    commit(repo, DESK.replace("    client.m", waits))
    with pytest.raises(DriftBotError, match="it waited before it sent a model request"):
        init(repo)


def test_agents_of_one_class_share_a_target_and_what_fails_is_stubbed(repo):  # noqa: F811
    source = (
        DESK.partition("def greet")[0]
        + """
import socket, undeclared
def connect(): return socket.create_connection(("127.0.0.1", 5432))
database = connect()
class Clerk:
    def run(self, text: str):
        client.messages.create(self.duty + " ".join(database.rows()), text)
class Porter(Clerk):
    duty = "You carry each parcel to its dock."
class Cashier(Clerk):
    duty = "You take payment for each parcel."
"""
    )
    commit(repo, source)
    said, targets = init(repo)
    stubs = "--stub undeclared --stub desk:socket.create_connection"
    assert targets == {
        "agent": {"capture": f"drift-bot-call {stubs} desk:Porter.run desk:Cashier.run"}
    }
    assert "Seen: 2 of 2 agents." in said
    config = " ".join((repo.path / "drift-bot.toml").read_text().replace("#", "").split())
    assert "No module named 'undeclared'" in config
    # The marks that init made in its own checkout change nothing that is sent.
    repo.commit()
    repo.commit({"requirements.txt": "# edited"})
    ran = repo.run("check", "--base", "HEAD~", "--no-blame")
    assert (ran.code, "2 agents" in ran.stdout) == (0, True)
    assert "drift_bot_mark" not in (repo.path / "desk.py").read_text()


def test_a_pipeline_goes_on_past_an_answer_that_it_cannot_read(repo):  # noqa: F811
    source = (
        DESK.partition("def greet")[0]
        + """
import json
def pipeline(text: str):
    reply = client.messages.create("You choose a desk for each customer.", text)
    desk = json.loads(reply["content"][-1]["text"])["desk"]
    client.messages.create("You answer for the desk that is named.", desk)
"""
    )
    commit(repo, source)
    said, targets = init(repo)
    assert targets == {"agent": {"capture": "drift-bot-call --stub desk:json.loads desk:pipeline"}}
    assert "Seen: 2 of 2 agents." in said


def test_without_a_sandbox_nothing_is_stubbed_or_previewed(repo, monkeypatch):  # noqa: F811
    monkeypatch.setattr("drift_bot.sandbox.obstacle", lambda: "this is a test")
    commit(repo, DESK + AUDIT.replace("{}[ledger]", "open(ledger).read()"))
    said, targets = init(repo)
    assert targets == {
        "agent": {"capture": "drift-bot-call desk:on_message", "unreached": ["audit (desk.py)"]}
    }
    assert "Seen: 1 of 2 agents." in said


@pytest.mark.registry
def test_an_unlocked_project_gets_the_releases_of_its_time_until_it_is_edited(repo, monkeypatch):  # noqa: F811
    # MarkupSafe 2.1.0, of February 2022, dropped this name.
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2021-06-01T12:00:00Z")
    source = "from markupsafe import soft_unicode\n" + DESK
    commit(repo, source, **{"requirements.txt": "markupsafe"})
    monkeypatch.delenv("GIT_COMMITTER_DATE")
    _, targets = init(repo)
    blob = repo.git("rev-parse", "HEAD:requirements.txt")[:10]
    assert targets["agent"] == {
        "as-of": f"{blob}@2021-06-01",
        "capture": "drift-bot-call desk:greet",
    }
    repo.commit()
    repo.commit({"requirements.txt": "markupsafe>=2"})
    assert repo.check("--no-blame").target["verdict"] == "broken"


def test_a_router_is_given_the_answer_that_leads_to_each_agent(repo):  # noqa: F811
    source = (
        DESK.partition("def greet")[0]
        + """
import json, time
class Desk:
    def setup_agent(self):
        def route(text):
            schema = dict(type="object", required=["to"], properties={"to": {"enum": ["a", "b"]}})
            time.sleep(60)
            reply = client.messages.create("You choose a desk for each customer.", text, schema)
            if json.loads(reply["content"][-1]["text"])["to"] == "b":
                client.messages.create("You answer for the second desk, B.", text)
        self.route = route
    def chat(self, text: str): self.route(text)
def on_message(text: str):
    desk = Desk()
    desk.setup_agent()
    desk.chat(text)
"""
    )
    commit(repo, source)
    said, targets = init(repo)
    assert [keys.get("answers") for keys in targets.values()] == [None, ['{"to":"b"}']]
    assert "Seen: 2 of 2 agents." in said


def test_a_private_method_whose_module_counts_from_another_folder(repo):  # noqa: F811
    source = (
        DESK.partition("def greet")[0]
        + """
import duties
class Clerk:
    def __ask(self, text: str): client.messages.create(duties.GREET, text)
"""
    )
    commit(repo, source, **{"lib/duties.py": "GREET = 'You greet each customer.'"})
    assert init(repo)[1]["agent"] == {
        "capture": "drift-bot-call desk:Clerk.__ask",
        "env": {"PYTHONPATH": "lib"},
    }
