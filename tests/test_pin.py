import json

import pytest

from drift_bot.block.canonical import assert_pinned
from drift_bot.core.errors import InputError
from drift_bot.dialects import parse_block
from drift_bot.measure.entries import side_of_block
from drift_bot.measure.rendered import Rendered
from drift_bot.pin import check_pins, pin_of, update_pins
from drift_bot.report.pins import PIN_FILE, read_pins, write_pins
from tests.block.helpers import INTEGER, obj, tool
from tests.conversation.bodies import MARK, claude, dialogue
from tests.support.cli import ROOT
from tests.support.repos import Repo

pytestmark = pytest.mark.slow

TOOLS = [tool(name="café"), tool(name="refund")]
EDITED = [TOOLS[0], tool(obj(x=INTEGER), "refund")]
FORMAT_1 = (ROOT / "tests" / "block" / "data" / "pins-1.json").read_bytes()


def config(*names):
    return "".join(f'[targets.{name}]\ncommand = "cat {name}.json"\n' for name in names)


@pytest.fixture
def repo(tmp_path):
    made = Repo(tmp_path / "my repo")
    files = {"a.json": json.dumps(TOOLS), "b.json": json.dumps(TOOLS), "requirements.txt": ""}
    made.commit(files | {"drift-bot.toml": config("a", "b")})
    return made


def test_pin_then_drift_then_pin_again(repo):
    missing = repo.run("pin", "--check")
    assert (missing.code, "Run `drift-bot pin`" in missing.stderr) == (2, True)
    assert repo.run("pin").code == 0
    assert repo.git("status", "--porcelain") == f"?? {PIN_FILE}"
    assert_pinned(TOOLS, "a", repo.path / PIN_FILE)

    pinned = (repo.path / PIN_FILE).read_bytes()
    repo.write({"a.json": json.dumps(EDITED)})
    drifted = repo.run("pin", "--check")
    assert drifted.code == 1
    assert drifted.stdout.splitlines()[:2] == ["a: refund changed", "b: matches its pin"]
    assert (repo.path / PIN_FILE).read_bytes() == pinned

    assert repo.run("pin", "--target", "a").code == 0
    checked = repo.run("pin", "--check", "--format", "json")
    assert (checked.code, [each["changes"] for each in checked.json["targets"]]) == (0, [[], []])

    repo.write({"drift-bot.toml": config("a")})
    assert "b: no longer a target" in repo.run("pin", "--check").stdout


def test_a_conflicted_file_is_replaced_only_when_all_of_it_can_be(repo):
    repo.write({PIN_FILE: "<<<<<<< HEAD\n"})
    partial = repo.run("pin", "--target", "a")
    assert (partial.code, "merge conflict" in partial.stderr) == (2, True)
    assert repo.run("pin").code == 0
    assert list(read_pins((repo.path / PIN_FILE).read_bytes(), "")) == ["a", "b"]


def test_format_1_is_frozen():
    pins = {"support": pin_of(side_of_block(parse_block(TOOLS)))}
    assert write_pins(pins) == FORMAT_1
    assert read_pins(FORMAT_1, PIN_FILE) == pins


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(encoding):
    saved = FORMAT_1.decode().replace("\n", "\r\n").encode(encoding)
    assert read_pins(saved, PIN_FILE) == read_pins(FORMAT_1, PIN_FILE)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not valid JSON at line 1"),
        (b"[]", "not a pin file"),
        (b'{"format": 2}', "Upgrade drift-bot"),
        (FORMAT_1.replace(b'"fingerprint": "', b'"fingerprint": "x'), r"\$.targets"),
    ],
)
def test_bad_pin_files(data, message):
    with pytest.raises(InputError, match=f"^{PIN_FILE}: .*{message}"):
        read_pins(data, PIN_FILE)


def requests(**fields):
    return json.dumps(dialogue(**fields))


def test_a_pin_covers_the_whole_request_and_an_old_one_only_the_tools(repo):
    repo.write({"a.json": requests(**MARK), "drift-bot.toml": config("a")})
    assert repo.run("pin").code == 0
    repo.write({"a.json": requests()})
    checked = repo.run("pin", "--check")
    assert (checked.code, checked.stdout.splitlines()[0]) == (1, "a: the cache markers changed")

    pins = json.loads((repo.path / PIN_FILE).read_bytes())
    del pins["targets"]["a"]["parts"]
    repo.write({PIN_FILE: json.dumps(pins)})
    checked = repo.run("pin", "--check")
    assert (checked.code, "covers only the first request's tools" in checked.stdout) == (0, True)


def rendered(root, documents):
    blocks = {name: parse_block(document) for name, document in documents.items()}
    sides = {name: side_of_block(block) for name, block in blocks.items()}
    targets = tuple(name for name in blocks if "/" not in name)
    return Rendered(root=root, targets=targets, blocks=blocks, sides=sides)


def changes(root, documents):
    statuses = check_pins(rendered(root, documents), every_target=False)
    return {status.name: status.changes for status in statuses if status.changes}


def test_every_agent_is_pinned_and_the_target_stays_the_only_one(tmp_path):
    agents = {"a": claude(), "a/billing": claude(system="Refund.")}
    update_pins(rendered(tmp_path, agents), every_target=True)
    assert_pinned(claude()["tools"], path=tmp_path / PIN_FILE)
    assert changes(tmp_path, agents) == {}
    reworded = agents | {"a/billing": claude(system="Never refund.")}
    assert changes(tmp_path, reworded) == {"a/billing": ("the system prompt changed",)}
    assert changes(tmp_path, {"a": claude(), "a/sales": claude()}) == {
        "a/sales": ("not pinned before",),
        "a/billing": ("no longer seen",),
    }
    update_pins(rendered(tmp_path, {"a": claude()}), every_target=False)
    assert changes(tmp_path, {"a": claude()}) == {}


def test_agents_that_start_at_once_match_whichever_came_first(tmp_path):
    north, south = claude(system="North."), claude(system="South.")
    update_pins(rendered(tmp_path, {"a": north, "a/south": south}), every_target=True)
    assert changes(tmp_path, {"a": south, "a/north": north}) == {}
    assert "a" in changes(tmp_path, {"a": south, "a/north": claude(system="North!")})


def test_an_old_pin_does_not_fail_on_agents_that_it_never_saw(tmp_path):
    update_pins(rendered(tmp_path, {"a": claude()["tools"]}), every_target=True)
    assert changes(tmp_path, {"a": claude(), "a/billing": claude()}) == {}


def test_a_check_reads_the_pins_only_where_something_changed(repo):
    repo.commit({"drift-bot.toml": config("a"), "a.json": json.dumps(TOOLS)})
    repo.commit({PIN_FILE: "<<<<<<< HEAD\n"})
    assert repo.check().code == 0
