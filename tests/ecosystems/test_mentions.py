import json

import pytest

from drift_bot.core.config.model import Target
from drift_bot.measure.workbench import Plan
from tests.support.revisions import revision

TASKS = {"start": "npm run serve", "preserve": "sh ../b/pins", "serve": "node .", "x": "cat ../c/d"}
SERVER = {"command": "uv", "args": ["run", "--with-requirements", "pins"], "cwd": "../b"}


@pytest.mark.parametrize(
    ("keys", "files"),
    [
        ({"env": {"PYTHONPATH": "src:../b"}}, {}),
        ({"command": "sh go.sh"}, {"a/go.sh": "# Not ../c\r\n. ../b/pins\r\n"}),
        ({"command": "./go"}, {"a/go": "sh ../ops/go.sh", "ops/go.sh": "cat $ROOT/b/pins"}),
        ({"command": "../b/bin/go"}, {"b/bin/go": 'cat "$(dirname "$0")"/../pins; ./go'}),
        ({"command": "make serve"}, {"a/Makefile": "serve:\n\tcd ../b && cat pins"}),
        ({"command": "npm start"}, {"a/package.json": json.dumps({"scripts": TASKS})}),
        (
            {"command": None, "mcp_config": "m.json"},
            {"a/m.json": json.dumps({"mcpServers": {"s": SERVER}})},
        ),
    ],
)
def test_what_a_command_reaches_through_its_scripts_is_an_input(keys, files):
    commit = revision({"a/main": "", "b/pins": "", "c/d": "", **files})
    configured = Target(path="a", **{"command": "run", **keys})
    inputs = Plan.of(commit, configured).inputs
    assert (inputs.covers("b/pins"), inputs.covers("c/d")) == (True, False)
