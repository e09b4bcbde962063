"""What the editors write, on text alone."""

import json
import random

import pytest
import yaml

from drift_bot.editors.edit import Edit, edit_file, with_value
from drift_bot.editors.requirements import Rewriter
from drift_bot.report.bot_rules import bound_between, dependabot_rule, renovate_rule

HELD = Edit("my-lib", "2.11.10", bound="<2.12.0")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("my-lib", "my-lib<2.12.0"),
        ("My_Lib[all]>=2,<3  # why", "My_Lib[all]>=2,<2.12.0  # why"),
        ("my-lib>=2.12.5,!=2.9", "my-lib>=2.11.10,!=2.9,<2.12.0"),
        ("my-lib ~= 2.12 ; os_name == 'posix'", "my-lib >=2.11.10,<2.12.0 ; os_name == 'posix'"),
        ("my-lib (>=2.12,<3.0)", "my-lib (>=2.11.10,<2.12.0)"),
        ("my-lib == 2.12.5 \\", "my-lib == 2.11.10 \\"),
        ("my-lib==2.12.*", "my-lib>=2.11.10,<2.12.0"),
        ("my-lib; os_name == 'posix'\r", "my-lib<2.12.0; os_name == 'posix'\r"),
        ("my-lib<1; python_version < '3.9'", None),
        ("my-lib-tools>=2.12", None),
        ("# my-lib>=2.12", None),
        ("my-lib @ https://example.test/my-lib.git", None),
    ],
)
def test_a_requirement_keeps_all_but_its_specifier(before, after):
    assert Rewriter({HELD.name: HELD}, "3.12.1").line(before) == (after or before)


def test_a_follower_is_changed_only_where_it_objects():
    rewriter = Rewriter({"core": Edit("core", "1.0", follows=True)}, "3.12.1")
    lines = ["core", "core>=1,<3", "core>=2,<3", "core==2.0"]
    assert list(map(rewriter.line, lines)) == ["core", "core>=1,<3", "core>=1.0,<3", "core==1.0"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_keeps_its_encoding_and_line_endings(tmp_path, encoding):
    (tmp_path / "list").write_bytes("# café\r\na\r\n".encode(encoding))
    edit_file(tmp_path, "list", lambda text: text + "b\n")
    assert (tmp_path / "list").read_bytes() == "# café\r\na\r\nb\r\n".encode(encoding)


def test_json_keeps_its_comments_and_layout():
    before = '{\n\t// why\n\t"files": ["a", "b//c"],\n\t"dependencies": {"zod":"^4"},\n}\n'
    after = with_value(before, ["dependencies", "zod"], "3", is_json=True)
    after = with_value(after, ["dependencies", "@a/b"], "1", is_json=True)
    assert with_value(after, ["overrides", "deep"], "2", is_json=True) == (
        '{\n\t// why\n\t"files": ["a", "b//c"],\n\t"dependencies": {"zod":"3", "@a/b": "1"},\n'
        '\t"overrides": {\n\t\t"deep": "2"\n\t},\n}\n'
    )


def test_yaml_keeps_its_comments():
    before = "catalog:\n  zod: '^4' # why\n\n# Members\npackages:\n  - a"
    after = with_value(before, ["catalog", "zod"], ">=3 <4", is_json=False)
    after = with_value(after, ["catalog", "@a/b"], "1.0.0", is_json=False)
    assert with_value(after, ["overrides", "deep"], "2.0.0", is_json=False) == (
        "catalog:\n  zod: '>=3 <4' # why\n  '@a/b': 1.0.0\n\n# Members\npackages:\n  - a\n"
        "overrides:\n  deep: 2.0.0"
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a:\n  b: &same ^1\n  c: *same", 'a:\n  b: &same "2"\n  c: *same'),
        ("a:\n  c: &same ^1\n  b: *same", 'a:\n  c: &same ^1\n  b: "2"'),
        ("a:\n  b:", 'a:\n  b: "2"'),
        ("a: null", 'a: {"b": "2"}'),
        ("a:", 'a: {"b": "2"}'),
        ("# why", "# why\na:\n  b: '2'\n"),
        ('{"by": "\x7f\x85", "a": {"b": "1"}}', '{"by": "\x7f\x85", "a": {"b": "2"}}'),
    ],
)
def test_anchors_empty_values_and_control_characters(before, after):
    assert with_value(before, ["a", "b"], "2", is_json=before.startswith("{")) == after


def test_only_the_named_value_changes_in_any_layout():
    chance = random.Random(27)

    def table(depth):
        keys = chance.sample(["a", "@b/c", "d>e", "é"], chance.randint(0, 3))
        return {key: table(depth - 1) if depth else "^1" for key in keys}

    for _ in range(200):
        document, is_json = table(2), chance.random() < 0.5
        text = yaml.safe_dump(document, default_flow_style=chance.choice([False, None]))
        if is_json:
            text = json.dumps(document, indent=chance.choice([None, 2, 4, "\t"]))
        first, second, third = keys = chance.choices(["a", "@b/c", "d>e"], k=3)
        edited = with_value(text, keys, ">=1 <2", is_json=is_json)
        document.setdefault(first, {}).setdefault(second, {})[third] = ">=1 <2"
        assert (json.loads if is_json else yaml.safe_load)(edited) == document


@pytest.mark.parametrize(
    ("safe", "drifting", "bound"),
    [
        ("2.11.10", "2.14.1", "<2.12.0"),
        ("3.25.76", "4.0.0", "<3.26.0"),
        ("0.3.1", "0.3.5", "<=0.3.1"),
        ("1.0", "2.0", "<1.1"),
        ("v1.2.3", "v1.3.0", "<v1.3.0"),
        ("2.0.0b1", "2.1.0", "<=2.0.0b1"),
    ],
)
def test_a_range_admits_no_release_between_safe_and_drifting_but_patches(safe, drifting, bound):
    assert bound_between(safe, drifting) == bound


def test_the_bots_get_the_same_range_and_no_pattern():
    bounds = {"example.test/kit/v2": "<v2.1.0", "zod": "<=3.1.1", "*": "<1", "x": "<{{major}}"}
    assert yaml.safe_load(dependabot_rule(bounds))["ignore"] == [
        {"dependency-name": "example.test/kit/v2", "versions": [">=2.1.0"]},
        {"dependency-name": "zod", "versions": [">3.1.1"]},
    ]
    assert json.loads(f"[{renovate_rule(bounds)}]") == [
        {"matchPackageNames": ["example.test/kit/v2"], "allowedVersions": "<2.1.0"},
        {"matchPackageNames": ["zod"], "allowedVersions": "<=3.1.1"},
    ]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_file_keeps_its_line_endings(tmp_path, ending):
    (tmp_path / "pins").write_bytes(f"a==1{ending}b==2{ending}".encode())
    edit_file(tmp_path, "pins", lambda text: text.replace("\nb==2\n", "\nb==1\n"))
    assert (tmp_path / "pins").read_bytes() == f"a==1{ending}b==1{ending}".encode()
