"""Updates that head's tree did not get, judged on observations that are written out here."""

import pytest

from drift_bot.blame.inventory import Inventory, Package
from drift_bot.core.config.model import Config
from drift_bot.core.config.selection import Selection
from drift_bot.measure.evidence import missed_update
from drift_bot.measure.observation import Observation
from drift_bot.measure.plans import Plans
from drift_bot.measure.workbench import Plan
from drift_bot.render.rendering import Rendering, Renderings, Sample
from tests.support.revisions import revision, target

PROJECT = """[project]
name = "own"
[project.optional-dependencies]
ai = ["google-genai"]
[dependency-groups]
dev = ["rich"]
"""
LOCK = """[[package]]
name = "google-genai"
version = "1"
dependencies = [{ name = "helper" }]
[[package]]
name = "helper"
version = "1"
[[package]]
name = "rich"
version = "1"
"""
FILES = {"requirements.txt": "kit==1", "app.py": ""}


def missed(files, changed, missing=(), installed="1", **keys):
    """Both sides have Python 3.11, and base has kit 1."""
    sides = []
    for contents, version in ((files, "1"), (files | changed, installed)):
        plan = Plan.of(revision(contents), target(**keys))
        inventory = Inventory({"kit": Package((version,))}, runtime="python 3.11.9")
        sample = Sample(document="[]", missing=tuple(missing))
        renderings = Renderings(blocks={"": Rendering(samples=(sample,), stable=True)})
        sides.append(Observation(plan, "render", None, inventory, renderings, frozenset(contents)))
    base, head = sides
    selection = Selection(config=Config(targets={"a": head.plan.target}))
    change = Plans(None, base.plan.revision, head.plan.revision, selection).changes["a"]
    found = missed_update(base, head, change)
    return found.message if found else None


@pytest.mark.parametrize(
    ("path", "text", "keys", "says"),
    [
        (
            "Dockerfile",
            "FROM python:3.11\nRUN pip install kit=={}",
            {},
            "Dockerfile moves kit to 2",
        ),
        ("docker/Dockerfile", "RUN pip install \\\n  kit=={}", {"lock": "requirements.txt"}, "kit"),
        ("deploy/setup.sh", "pip install 'Kit[a]>={}.0'", {}, "Set `lock` or `install`"),
        ("Dockerfile", "ARG V={}\r\nRUN pip install \\\r\n kit==${{V}}\r\n", {}, "moves kit to 2"),
        ("Dockerfile", "# pip install kit=={}", {}, None),
        ("requirements-lock.txt", "kit=={}", {}, "Set `lock`"),
        ("Dockerfile", "FROM python:3.1{}", {"python": "3.11"}, '`python = "3.12"`'),
        ("runtime.txt", "\ufeffpython-3.1{}.4\r\n", {"python": "3.11"}, '`python = "3.12"`'),
        ("Dockerfile", "FROM python:3.11.{}", {"python": "3.11"}, None),
        ("Dockerfile", "FROM node:2{}", {}, None),
        ("Dockerfile", "RUN pip install other=={}", {}, None),
        ("Dockerfile", "RUN pip install kit=={}", {"install": "make"}, None),
        ("Dockerfile.dev", "RUN pip install kit=={}", {}, None),
        (".pre-commit-config.yaml", "additional_dependencies: [kit=={}]", {}, None),
        ("requirements-dev.txt", "kit=={}", {}, None),
    ],
)
def test_a_version_that_moves_where_the_install_does_not_look(path, text, keys, says):
    message = missed(FILES | {path: text.format(1)}, {path: text.format(2)}, **keys)
    assert message is None if says is None else says in message


@pytest.mark.parametrize("path", ["Dockerfile", "requirements-lock.txt"])
def test_a_pin_is_no_gap_only_if_each_side_was_given_its_own_version(path):
    text = "RUN pip install kit=={}" if path == "Dockerfile" else "kit=={}"
    assert missed(FILES | {path: text.format(1)}, {path: text.format(2)}, installed="2") is None
    assert missed(FILES | {path: text.format(0)}, {path: text.format(1)})


@pytest.mark.parametrize(
    ("moved", "missing", "source", "says"),
    [
        ("google-genai", "google.genai", "", '`extras = ["ai"]`'),
        ("google-genai", "google", "", '`extras = ["ai"]`'),
        ("helper", "google.genai", "", '`extras = ["ai"]`'),
        ("google-genai", "brotli", "", None),
        ("rich", "google.genai", "", None),
        ("rich", "rich", "", None),  # as httpx tries to
        ("rich", "rich", "import rich", '`groups = ["dev"]`'),
    ],
)
def test_an_updated_package_that_the_program_did_not_find(moved, missing, source, says):
    files = {"pyproject.toml": PROJECT, "uv.lock": LOCK, "app.py": source}
    lock = LOCK.replace(f'"{moved}"\nversion = "1"', f'"{moved}"\nversion = "2"')
    message = missed(files, {"uv.lock": lock}, [missing])
    assert message is None if says is None else says in message


def test_a_missing_package_that_only_an_image_installs():
    image = "RUN pip install PyYAML=={}".format
    message = missed(FILES | {"Dockerfile": image(5)}, {"Dockerfile": image(6)}, ["yaml"])
    assert "import yaml" in message and "`install`" in message


@pytest.mark.parametrize(("added", "says"), [("google-genai", '`extras = ["ai"]`'), ("rich", None)])
def test_a_package_that_is_newly_added_to_an_extra_or_a_group(added, says):
    files = {"pyproject.toml": PROJECT, "uv.lock": LOCK.replace(added, "other"), "app.py": ""}
    message = missed(files, {"uv.lock": LOCK}, ["google.genai", "rich"])
    assert message is None if says is None else says in message


def test_a_first_lock_adds_no_package():
    assert not missed({"pyproject.toml": PROJECT}, {"uv.lock": LOCK}, ["google.genai"])


@pytest.mark.parametrize(
    ("old", "new", "is_missed"),
    [
        ('"other"', '"other", "google-genai"', True),
        ('"google-genai>=1.0,<2"', '"google-genai>=1.0,<3"', True),
        ('"google-genai"', '"google-genai", "other"', False),
        ('"google-genai>=1,<2"', '"Google_GenAI <2, >=1"', False),
    ],
)
def test_with_no_lock_the_manifest_shows_what_an_extra_gains(old, new, is_missed):
    before, after = (PROJECT.replace('"google-genai"', listed) for listed in (old, new))
    message = missed({"pyproject.toml": before}, {"pyproject.toml": after}, ["google.genai"])
    assert '`extras = ["ai"]`' in message if is_missed else message is None
