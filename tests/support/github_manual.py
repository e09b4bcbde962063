"""The set-up that docs/github.md gives, read from the page so that the tests run what it says."""

import json
import re

from tests.support.cli import ROOT


def example(word):
    """The one code block that has this word."""
    blocks = re.findall(r"(?ms)^```\w+\n(.*?)^```", (ROOT / "docs/github.md").read_text())
    [block] = (block for block in blocks if word in block)
    return block


RULESET = json.loads(example("enforcement"))
REQUIRED_CHECKS = [
    check["context"]
    for rule in RULESET["rules"]
    for check in rule["parameters"]["required_status_checks"]
]
