"""The set-up that docs/github.md gives, read from the page so that the tests run what it says."""

import json
import re

import check_jsonschema
from click.testing import CliRunner

from tests.support.cli import ROOT


def example(word):
    """The one code block that has this word."""
    blocks = re.findall(r"(?ms)^```\w+\n(.*?)^```", (ROOT / "docs/github.md").read_text())
    [block] = (block for block in blocks if word in block)
    return block


def assert_fits_schema(name, *files):
    """`name` is one of the schemas that come with check-jsonschema, such as "renovate"."""
    arguments = ["--builtin-schema", f"vendor.{name}", *map(str, files)]
    checked = CliRunner().invoke(check_jsonschema.main, arguments, catch_exceptions=False)
    assert checked.exit_code == 0, checked.output


RULESET = json.loads(example("enforcement"))
REQUIRED_CHECKS = [
    check["context"]
    for rule in RULESET["rules"]
    for check in rule["parameters"]["required_status_checks"]
]
