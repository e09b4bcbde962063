"""Real updates between published releases, installed and rendered for real.

One of each kind runs by default, and WHOLE_CORPUS=1 runs them all. What each side sent is recorded,
where it ran, and `tests/block/test_corpus.py` checks the verdict, offset and fingerprints on that.
"""

import os

import pytest

from tests.support.optional import need_program, need_python
from tests.support.repos import CASES, CORPUS, corpus_repo, expected
from tests.support.reuse import shared_bytecode

pytestmark = pytest.mark.registry
# An import with a transitive culprit, a Node command, and an MCP server.
ONE_OF_EACH = [
    "openai-transitive-pydantic-strict-dict",
    "zod-4.3-key-order",
    "mcp-1.10-output-schema",
]


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    """Other cases' bytecode and node_modules must change no answer, and they save time."""
    cache = tmp_path_factory.mktemp("cache")
    with shared_bytecode(cache):
        yield str(cache)


@pytest.mark.parametrize("case", CASES if os.environ.get("WHOLE_CORPUS") else ONE_OF_EACH)
def test_check_gives_the_known_answer(case, tmp_path, shared_cache):
    for version in CORPUS.glob(f"{case}/*/.python-version"):
        need_python(version.read_text().strip())
    if (CORPUS / case / "base/package.json").exists():
        need_program("npm")
    ran = corpus_repo(case, tmp_path / "repo").check(env={"DRIFT_BOT_CACHE": shared_cache})
    target, known = ran.target, expected(case)
    base = target["base"]
    rendered_once = bool(base) and base["samples"] == 1
    if rendered_once:  # it agreed with head, whose stability was measured
        assert (target["verdict"], base["stable"]) == ("clean", None)
    found = {
        "verdict": target["verdict"],
        "offset": target["divergence"] and target["divergence"]["offset"],
        "fingerprints": [target[side] and target[side]["fingerprint"] for side in ("base", "head")],
        "culprits": target["culprits"],
        "stable": target["head"]["stable"] if rendered_once else base and base["stable"],
    }
    assert found == {key: known[key] for key in found}, target["failures"]
    assert ran.code == (known["verdict"] != "clean")
