import random

import pytest

from drift_bot.block.schema import patterns
from drift_bot.core.config.tables import History
from drift_bot.core.errors import InputError
from drift_bot.dialects import parse_block
from drift_bot.history import classify
from drift_bot.history.classify import Classifier
from drift_bot.history.formats import StoredCall
from drift_bot.report.history import view
from tests.history.migration import NEW, OLD, SECRET, tools

REPLACED = History(replacements={"days_back": ("since", "until")})


def classifier(old, new, settings=REPLACED):
    return Classifier(old and parse_block(old), parse_block(new), settings)


def outcome(arguments, old=OLD, new=NEW, settings=REPLACED, name="search_logs"):
    return classifier(old, new, settings).outcome(StoredCall(None, name, arguments))


def record(arguments, name="search_logs"):
    return {"name": name, "arguments": arguments}


@pytest.mark.parametrize(
    ("arguments", "kind", "rejection"),
    [
        ({"query": "q", "since": "2026-01-01"}, "valid", None),
        ({"query": "q", "since": "today"}, "rejected", 'fails "pattern" at /properties/since'),
        ({}, "rejected", "lacks query, which is required"),
        ('{"query": "cut', "rejected", "the arguments are not a JSON object"),
        ({"query": "q", "days_back": 0}, "legacy", None),
        ({"days_back": 1}, "legacy", "lacks query, which is required"),
        ({"query": "q", "days_back": 1, "until": "2026-01-01"}, "hybrid", None),
    ],
)
def test_kinds(arguments, kind, rejection):
    found = outcome(arguments)
    assert (found.kind, found.rejection) == (kind, rejection)


@pytest.mark.parametrize("closed", [False, True])
def test_an_outcome_does_not_depend_on_the_calls_before_it(closed):
    rng = random.Random(0)
    old = tools(required=["a"], a={"type": "integer"}, b={"minimum": 1}, days_back={})
    new = tools(closed=closed, a={"maximum": 1}, b={"type": "boolean"}, since={"deprecated": True})
    values = [None, True, 0, 1, 1.0, 2, "1", [1]]
    remembering = classifier(old, new)
    for _ in range(300):
        keys = rng.sample(["a", "b", "days_back", "since"], rng.randrange(3))
        arguments = {key: rng.choice(values) for key in keys}
        found = remembering.outcome(StoredCall(None, "search_logs", arguments))
        assert found == outcome(arguments, old, new), arguments


@pytest.mark.parametrize("mark", [{"deprecated": True}, {"description": "[DEPRECATED] Use since"}])
def test_deprecated_fields_need_no_old_tools_and_null_is_not_use(mark):
    new = tools(days_back=mark, since={"description": "Replaces the deprecated days_back"})
    calls = {"days_back": 1, "since": None}, {"days_back": None, "since": "x"}
    assert [outcome(call, None, new, History()).kind for call in calls] == ["legacy", "valid"]
    assert [outcome(call, None, new).kind for call in calls] == ["legacy", "valid"]


def test_nested_fields_through_references_unions_arrays_and_maps():
    def side(*names):
        node = {"$ref": "#/$defs/Filter"}
        [tool] = tools(all={"anyOf": [{"items": node}]}, by={"additionalProperties": node})
        tool["input_schema"]["$defs"] = {"Filter": {"properties": dict.fromkeys(names, node)}}
        return [tool]

    arguments = {"all": [{}, {"not": {"age": {}}}], "by": {SECRET: {"age": {}}}, "age": 1}
    found = outcome(arguments, side("not", "age"), side("not"))
    assert dict(found.fields) == {"all.not.age": "removed", "by.*.age": "removed"}


def test_a_removed_tool_is_legacy_and_an_unknown_one_is_not():
    gone, unknown = (
        outcome({"query": "q"}, new=tools("find"), name=n) for n in ("search_logs", "x")
    )
    assert (gone.kind, gone.newly_rejected) == ("legacy", True)
    assert (unknown.kind, unknown.newly_rejected) == ("rejected", False)


def test_a_bare_replacement_spares_tools_that_kept_the_field():
    assert outcome({"days_back": 1}, None, tools(days_back={})).kind == "valid"


def test_a_tools_own_replacement_comes_before_a_bare_one(run):
    toml = '[history.replacements]\nsearch_logs.days_back = "until"\ndays_back = "since"'
    found = run([record({"days_back": 1, "since": "2026-01-01"})], toml=toml)
    assert (found.legacy, found.fields[0].replaced_by) == (1, ("until",))


def test_the_free_text_of_a_custom_tool_is_valid(run):
    assert run([{"id": "a", "custom": {"name": "search_logs", "input": "errors"}}]).valid == 1


@pytest.mark.parametrize("schema", [{"$ref": "other.json"}, {"pattern": r"^(a|aa)+\1$"}])
def test_what_cannot_be_judged_is_not_called_valid(monkeypatch, schema):
    monkeypatch.setattr(patterns, "_MATCH_SECONDS", 0.02)
    assert outcome({"query": "a" * 90 + "!"}, new=tools(query=schema)).kind == "unchecked"


def test_a_rejected_call_that_the_old_tools_may_have_accepted_is_old():
    old = tools(filter={"$ref": "other.json"}, size={"maximum": 100})
    new = tools(filter={}, size={"maximum": 50})
    found = outcome({"query": "q", "size": 80, "filter": 1}, old, new, History())
    assert (found.kind, found.undecided, found.is_old) == ("rejected", True, True)


def test_a_tool_has_changed_when_1_becomes_true():
    old, new = (tools(flag={"const": value}) for value in (1, True))
    assert classifier(old, new, History()).changed == ["search_logs"]


def test_a_tool_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(classify, "_MOST_LEVELS", 2)
    with pytest.raises(InputError, match="search_logs has more than the limit of 2 subschemas"):
        classifier(OLD, NEW)


@pytest.mark.parametrize("output_format", ["text", "markdown", "json"])
def test_data_in_keys_or_names_is_never_shown(run, output_format):
    new = tools(closed=True, by={"additionalProperties": {"type": "integer"}})
    calls = [record({SECRET: 1}), record({"by": {SECRET: SECRET}}), record({}, "Ada")]
    calls.append({"type": "tool_use", "name": f"f({SECRET})"})
    found = run(calls, old=None, new=new, toml="")
    assert (found.rejected, found.retirement) == (4, None)
    assert not any(data in view(found, output_format) for data in (SECRET, "Ada"))


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_hostile_names_stay_text(run, output_format):
    name = "x\n::error::\x1b[2J##[group]</td>@octocat"
    found = run([record({name: 1}, name)], old=tools(name, **{name: {}}), new=tools(name), toml="")
    shown = view(found, output_format)
    assert "octocat" in shown
    assert not any(bad in shown for bad in ("\n::", "\x1b", "##["))
    assert output_format == "text" or not ("</td>" in shown or "@octocat" in shown)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('day_back = "since"', "have a field day_back"),
        ('days_back = ["snice"]', "no field snice"),
        ("days_back = []", "days_back has no replacement"),
        ('search_logs.days_back = "snice"', "no field snice"),
        ('search_log.days_back = ["since"]', "no new tool is named search_log"),
    ],
)
def test_a_mistyped_replacement_is_refused(run, line, message):
    with pytest.raises(InputError, match=message):
        run([record({})], toml=f"[history.replacements]\n{line}")
