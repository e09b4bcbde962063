"""Whether the dependencies or the source did it, and what the gate makes of that."""

import pytest

from tests.conversation.bodies import claude
from tests.measure.observed import CONFIG, Side, judge, report_on

HARMLESS, COSMETIC, BREAKING, CRASHING = "1.1", "1.2", "2.0", "3.0"
_EXTRA = {"1.0": {}, HARMLESS: {}, COSMETIC: {"title": "Q"}, BREAKING: {"maxLength": 3}}


def tool(has, name="search", description="Find things."):
    if has["kit"] == CRASHING:
        raise ImportError("kit is gone")
    extra = _EXTRA[BREAKING if "plugin" in has else has["kit"]]
    schema = {"type": "object", "properties": {"q": {"type": "string", **extra}}}
    return {"name": name, "description": description, "input_schema": schema}


def plain(has):
    return [tool(has)]


def feature(has):
    return [tool(has), tool(has, "other")]


def port(has):
    return [tool(has, "find")]


def crash(has):
    raise RuntimeError("no")


def needing(program, package, version="1"):
    def needy(has):
        assert has[package] == version
        return program(has)

    needy.__name__ = f"{program.__name__} with {package}"
    return needy


BASE = Side(plain, kit="1.0")


def gate(old, new, authors=()):
    code, entry = judge(old, new, authors)
    return code, entry.verdict, entry.cause


@pytest.mark.parametrize(
    ("program", "kit", "expected", "label"),
    [
        (plain, HARMLESS, (0, "clean", None), None),
        (plain, CRASHING, (1, "broken", "dependencies"), "prefix:hold"),
        (plain, BREAKING, (1, "breaking", "dependencies"), "prefix:hold"),
        (feature, "1.0", (0, "interface", "source"), None),
        (feature, HARMLESS, (0, "interface", "source"), None),
        (feature, COSMETIC, (1, "interface", "both"), "prefix:batch"),
        (crash, "1.0", (1, "broken", "source"), None),
    ],
)
def test_the_gate_judges_what_the_dependencies_did(program, kit, expected, label):
    head = Side(program, kit=kit)
    assert (gate(BASE, head), judge(BASE, head)[1].label) == (expected, label)


def test_a_change_cannot_loosen_its_own_gate():
    head = Side(plain, {"drift-bot.toml": f"fail-on = []\n{CONFIG}"}, kit=COSMETIC)
    code, entry = judge(BASE, head)
    assert (code, entry.verdict, entry.label) == (1, "cosmetic", "prefix:batch")


def test_a_change_cannot_price_itself_under_the_tolerance():
    def long(has):
        return [tool(has, description="Find things. " * 2000)]

    def side(rate, kit):
        traffic = f"traffic = {{requests-per-minute = {rate}, seconds-to-first-token = 2}}"
        config = f'tolerate-usd = 0.01\n{CONFIG}model = "anthropic:claude-sonnet-4-6"\n{traffic}'
        return Side(long, {"drift-bot.toml": config}, kit=kit)

    _, honest = judge(side(100_000, "1.0"), side(100_000, COSMETIC))
    _, lowered = judge(side(100_000, "1.0"), side(1, COSMETIC))
    assert (lowered.impact, lowered.passes) == (honest.impact, False)
    assert judge(side(0.01, "1.0"), side(0.01, COSMETIC))[1].passes


@pytest.mark.parametrize(
    ("package", "expected"),
    [("helper", (0, "interface", "source")), ("plugin", (1, "breaking", "both"))],
)
def test_a_new_tool_with_a_new_package_passes_unless_that_changes_the_old_tools(package, expected):
    assert gate(BASE, Side(needing(feature, package), kit="1.0", **{package: "1"})) == expected


@pytest.mark.parametrize(
    ("kit", "expected"),
    [(HARMLESS, (0, "interface", "source")), (BREAKING, (1, "breaking", "both"))],
)
def test_a_new_tool_beside_an_added_a_dropped_and_a_moved_package(kit, expected):
    base = Side(needing(plain, "old"), kit="1.0", old="1")
    assert gate(base, Side(needing(feature, "helper"), kit=kit, helper="1")) == expected


def test_source_that_needs_a_harmless_version_passes_as_a_feature_and_not_as_a_port():
    featured, ported = (
        Side(needing(one, "kit", HARMLESS), kit=HARMLESS) for one in (feature, port)
    )
    assert gate(BASE, featured) == (0, "interface", "source")
    assert gate(BASE, ported) == (1, "breaking", "both")
    assert judge(BASE, ported)[1].blame.suspects == ("kit",)


def test_an_edit_that_breaks_beside_a_bump_is_named_with_its_setting():
    def needs_a_token(has):
        raise KeyError("CRM_TOKEN")

    code, entry = judge(BASE, Side(needs_a_token, {"app.py": "environ['CRM_TOKEN']"}, kit=HARMLESS))
    assert (code, entry.cause, entry.blame, entry.edited) == (1, "source", None, ("app.py",))
    assert "`kit` is not the cause" in entry.notes[0]
    assert entry.failures[0].missing_setting == "CRM_TOKEN"


def test_an_edit_that_crashes_otherwise_on_the_old_packages_does_not_clear_the_new_ones():
    def crashes(has):
        raise KeyError if has["kit"] == HARMLESS else TypeError

    assert gate(BASE, Side(crashes, kit=HARMLESS)) == (1, "broken", "both")


@pytest.mark.parametrize("network", ["", 'network = ["localhost:1"]'])
def test_a_version_that_the_code_only_quotes_is_source(network):
    def side(version):
        files = {"app.py": f"SERVER_VERSION = '{version}'", "drift-bot.toml": CONFIG + network}
        return Side(lambda has: [tool(has, description=version)], files, kit="1.0")

    assert gate(side("1.0"), side("1.1")) == (0, "cosmetic", "source")


def test_a_linter_setting_passes_while_base_is_broken():
    setting = "[tool.ruff]\nline-length = {}".format
    base, head = (Side(crash, {"pyproject.toml": setting(n)}, kit="1.0") for n in (88, 100))
    assert gate(base, head) == (0, "error", "source")


def test_repairing_base_passes_unless_dependencies_change_too():
    broken = Side(crash, kit="1.0")
    assert gate(broken, BASE) == (0, "error", "source")
    assert gate(broken, Side(plain, kit=COSMETIC)) == (3, "error", "both")


@pytest.mark.parametrize(
    ("authors", "code"),
    [(["dependabot[bot]"], 1), (["coder[bot]"], 0), (["renovate[bot]", "A Person"], 0)],
)
def test_nothing_from_an_update_bot_is_source(authors, code):
    cause = "dependencies" if code else "source"
    assert gate(BASE, Side(feature, kit="1.0"), authors) == (code, "interface", cause)


def test_an_update_that_the_target_does_not_install_is_named():
    pins = "kit==1.0\nbystander=={} ; os_name == 'other'".format
    base, head = (Side(plain, {"requirements.txt": pins(n)}, kit="1.0") for n in (1, 2))
    assert "does not install bystander. If" in judge(base, head)[1].notes[0]


@pytest.mark.parametrize(("model", "audience"), [("", "published"), ('model = "gpt-5.6"', "own")])
def test_a_server_is_for_other_peoples_agents_unless_it_has_a_model(model, audience):
    config = {"drift-bot.toml": f'[targets.a]\nmcp = "python app.py"\n{model}'}
    base, head = (Side(plain, config, kit=kit) for kit in ("1.0", HARMLESS))
    assert judge(base, head)[1].audience == audience


def test_an_edit_that_nothing_reads_is_no_cause():
    base = Side(plain, {"README.md": "Old."}, kit="1.0")
    _, entry = judge(base, Side(plain, {"README.md": "New."}, kit=BREAKING))
    assert (entry.cause, entry.edited, entry.culprits) == ("dependencies", (), ("kit",))


def two_agents(has):
    greeter = claude(system="You greet.", tools=[{"name": "greet", "input_schema": {}}])
    return {"": greeter, "search": claude(system="You search.", tools=[tool(has)])}


def three_agents(has):
    biller = claude(system="You bill.", tools=[{"name": "bill", "input_schema": {}}])
    return two_agents(has) | {"bill": biller}


def rows(old, new):
    entries = report_on(old, new).targets
    return [(one.name, one.verdict, one.cause, one.culprits, one.passes) for one in entries]


def test_each_agent_has_its_own_cause_and_culprit():
    assert rows(Side(two_agents, kit="1.0"), Side(three_agents, kit=BREAKING)) == [
        ("a", "clean", None, (), True),
        ("a/search", "breaking", "dependencies", ("kit",), False),
        ("a/bill", "interface", "source", (), True),
    ]


def test_an_agent_that_an_update_takes_away_fails():
    def program(has):
        return three_agents(has) if has["kit"] == "1.0" else two_agents(has)

    gone = rows(Side(program, kit="1.0"), Side(program, kit=HARMLESS))[2]
    assert gone == ("a/bill", "interface", "dependencies", ("kit",), False)
