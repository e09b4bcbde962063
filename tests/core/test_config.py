import msgspec
import pytest

from drift_bot.core.config.keys import SETTINGS, SOURCES
from drift_bot.core.config.load import find_config
from drift_bot.core.config.model import Target
from drift_bot.core.config.selection import Selection
from drift_bot.core.errors import InputError
from drift_bot.core.text import inert

TARGET = '[targets.a]\nimport = "m:T"\n'


def load(text, name="drift-bot.toml"):
    return find_config({name: text if isinstance(text, bytes) else text.encode()}.get)


def test_pyproject_holds_the_same_config():
    assert load(TARGET.replace("[", "[tool.drift-bot."), "pyproject.toml") == load(TARGET)
    assert load("[project]\nname = 'drift-bot'", "pyproject.toml") is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fail_on = []", "unknown key fail_on. Did you mean fail-on?"),
        (TARGET + "extra = []", "unknown key targets.a.extra. Did you mean extras?"),
        (TARGET + "[targets.a.traffic]\nprefixs = 1", "Did you mean prefixes?"),
        ('fail-on = ["braking"]', "fail-on cannot be 'braking'. Did you mean breaking?"),
        (TARGET + "python = 3.10", "targets.a.python must be a string. Put its value in quotes."),
        (TARGET + 'mcp = "x"', "targets.a: a target needs exactly one of"),
        (TARGET + 'path = "../x"', "inside the repository"),
        ('[targets.a]\nimport = "tools.py"', "package.module:NAME"),
        (
            "[traffic]\nrequests-per-minute = -1",
            "traffic.requests-per-minute: Expected `float` >= 0",
        ),
        ("[defaults]\ntimout = 1\n" + TARGET, "unknown key defaults.timout. Did you mean timeout?"),
        ('[defaults]\nmcp = "x"', "defaults cannot hold mcp"),
        (TARGET + 'capabilities = ["root"]', "Did you mean roots?"),
        (TARGET + 'fail-on = ["braking"]', "targets.a.fail-on cannot be 'braking'"),
        (TARGET + "requests = 0", "targets.a.requests: Expected `int` >= 1"),
        (TARGET + 'headers = {"A: b" = ""}', "headers must look like"),
        ('[targets.a]\nmcp = "http://127.0.0.1:$PORT/mcp"', "set serve"),
        ('[targets.a]\nmcp = "https://me:pw@a.invalid/mcp"', "move its credentials to headers"),
        ('[targets.a]\nmcp = "https://a.invalid/mcp"\nserve = "x"', "must be local"),
        ('[targets.a]\nmcp-config = "../.mcp.json"', "inside the repository"),
        ("tolerate-usd = -1", "tolerate-usd: Expected `float` >= 0"),
        ("[targets.a\n", "line 1"),
        (TARGET.encode("utf-16"), "Save it as UTF-8"),
        ("#" * 2_000_000, "limit of 1 MB"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_mistakes_name_the_file_the_place_and_the_remedy(text, message):
    with pytest.raises(InputError) as raised:
        load(text)
    assert raised.value.message.startswith("drift-bot.toml: ")
    assert message in raised.value.message


def test_flags_amend_every_target_or_define_one():
    read = {"drift-bot.toml": (TARGET + 'env = {A = "1"}').encode()}.get
    amended = Selection(keys={"env": {"B": "2"}}).resolve(read).targets["a"]
    assert (amended.source, amended.env) == (("import", "m:T"), {"A": "1", "B": "2"})
    defined = Selection(keys={"mcp": "serve"}).resolve(read).targets
    assert {name: target.source for name, target in defined.items()} == {
        "default": ("mcp", "serve")
    }


def test_defaults_lie_under_each_target_and_under_flags():
    text = '[defaults]\ntimeout = 5\nrequests = 2\nenv = {A = "0", B = "0"}\n'
    read = {"drift-bot.toml": (text + TARGET + 'requests = 3\nenv = {A = "1"}').encode()}.get
    own = find_config(read).targets["a"]
    assert (own.timeout, own.requests, own.env) == (5, 3, {"A": "1", "B": "0"})
    flagged = Selection(keys={"mcp": "x", "env": {"B": "2"}}).resolve(read).targets["default"]
    assert (flagged.timeout, flagged.requests, flagged.env) == (5, 2, {"A": "0", "B": "2"})


def test_a_targets_own_gate_covers_its_labelled_entries():
    config = load('fail-on = ["broken"]\n' + TARGET + 'fail-on = []\n[targets."a/b"]\nmcp = "x"')
    gates = [config.fail_on_for(name) for name in ("a", "a/agent", "a/b", "a/b/c", "new")]
    assert gates == [(), (), ("broken",), ("broken",), ("broken",)]


def test_each_target_key_but_traffic_is_a_flag():
    keys = {field.encode_name for field in msgspec.structs.fields(Target)}
    assert keys - {"traffic"} == {*SOURCES, *SETTINGS}


def test_text_cannot_command_a_terminal_or_a_runner():
    said = inert("  ::error::x\nok ##[set-output] \x1b[2J\r::add-mask::y")
    assert said == "  : :error::x\nok ## [set-output] \\x1b[2J\\r::add-mask::y"
