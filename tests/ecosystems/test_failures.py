"""The lines of uv, pip, Poetry, PDM, npm and git are as they printed them against a local index."""

import pytest

from drift_bot.core.errors import Broken, Undetermined
from drift_bot.core.process import Finished
from drift_bot.ecosystems.failures import (
    Outage,
    StaleLock,
    Unbuildable,
    Unresolvable,
    classify,
)

URL = "http://127.0.0.1:4000/simple"
NO_SOLUTION = "error: No solution found when resolving dependencies\n  cause: Because ...\n"


def kind_of(said, code=1):
    return type(classify("`install`", Finished(code, b"", said.encode())))


@pytest.mark.parametrize(
    "said",
    [
        f"error: Failed to fetch: {URL}/a/\n  cause: error sending request for url ({URL}/a/)",
        f"  cause: HTTP status client error (429 Too Many Requests) for url ({URL}/a/)",
        f"{NO_SOLUTION}hint: An index ({URL}) returned a 403 Forbidden error.",
        f"{NO_SOLUTION}hint: ... valid authentication credentials (401\n      Unauthorized)",
        f"error: Failed to download and build `x @ git+{URL}`\n fatal: unable to access '{URL}'",
        "ERROR: Could not find a version that satisfies the requirement a==1 (from versions: none)",
        "ERROR: Could not find a version that satisfies ... a==1 (from \nversions: none)",
        "All attempts to connect to 127.0.0.1:4000 failed.",
        f"503 Server Error: Service Unavailable for url: {URL}/a/",
        f"Source (own): Authorization error accessing {URL}/a/",
        "[ConnectError]: [Errno 111] Connection refused",
        "[CandidateNotFound]: ... some issues with the package name or network condition.",
        "npm error code E503",
        "npm error   code: 'ECONNREFUSED',",
    ],
)
def test_an_outage(said):
    assert kind_of(said) is Outage


@pytest.mark.parametrize(
    "said",
    [
        "src/a.ts(3,5): error TS2353: 'timeout' does not exist in type 'ClientOptions'.",
        "error TS2305: Module 'sdk' has no exported member 'ConnectionError'.",
        "error TS2339: Property 'certificate' does not exist on type 'UnauthorizedError'.",
        "src/a.ts(503,12): error TS2304: Cannot find name 'Forbidden'.",
        "a.py:500:101: E501 Line too long",
        "a.c:3: error: 'timed_out' undeclared",
        "./main.go:12:2: undefined: mcp.ServerError",
        "ERROR: Could not find a version that satisfies the requirement a==9 (from versions: 1, 2)",
        "npm error code E404",
    ],
)
def test_a_word_in_a_compilers_complaint_is_no_outage(said):
    assert kind_of(said) is Broken


@pytest.mark.parametrize(
    ("said", "code", "expected"),
    [
        (NO_SOLUTION, 1, Unresolvable),
        (
            "pyproject.toml changed significantly since poetry.lock was last generated.",
            1,
            StaleLock,
        ),
        ("OSError: [Errno 28] No space left on device", 1, Undetermined),
        ("FATAL ERROR: Allocation failed - JavaScript heap out of memory", 134, Undetermined),
        ("gcc: fatal error: Killed signal terminated program cc1plus", 1, Undetermined),
        ("/bin/sh: 1: bun: not found", 127, Undetermined),
        ("", -9, Undetermined),
        ("npm error command failed", 137, Undetermined),
    ],
)
def test_other_causes(said, code, expected):
    assert kind_of(said, code) is expected


@pytest.mark.parametrize(
    "said",
    [
        "error: Failed to build `a-b==1.0`\n" + "a.c:3: error: 'timeout' undeclared\n" * 900,
        "error: Package `a-b` can't be installed ...\nhint: ... but `a-b` (v1.0) only has wheels",
        "  - Installing a-b (1.0)\n  Unable to find installation candidates for a-b (1.0)",
        "Collecting a-b==1.0\nEncountered error while generating package metadata.\n╰─> a-b",
    ],
    ids=["uv, at length", "pylock", "Poetry", "pip"],
)
def test_the_release_that_has_no_build_is_named(said):
    error = classify("`install`", Finished(1, b"", said.encode()))
    assert (type(error), error.release) == (Unbuildable, ("a-b", "1.0"))
