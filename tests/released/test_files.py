"""Files that release 1.0.0 left in repositories and caches mean today what they meant then."""

import json
import runpy
import shutil

import pytest

from tests.released.helpers import DATA, lost_fields, run, stored
from tests.released.project import installed_project, requirements, static_project, static_tools
from tests.support.repos import Repo


@pytest.fixture
def pinned(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit(static_project() | {"drift-bot.lock": (DATA / "drift-bot.lock").read_bytes()})
    return repo


def test_the_pin_passes_the_same_block_and_fails_another(pinned):
    same = run("pin", "--check", "--format", "json", cwd=pinned.path)
    assert same.exit_code == 0
    assert lost_fields(same, "outputs/pin.json") == set()

    pinned.write(static_project(maxLength=3))
    moved = run("pin", "--check", cwd=pinned.path)
    assert moved.exit_code == 1
    assert "search changed" in moved.stdout


def test_the_vendored_file_reads_the_pin(tmp_path):
    run("vendor", cwd=tmp_path)
    assert_pinned = runpy.run_path(tmp_path / "drift_bot_canonical.py")["assert_pinned"]
    assert_pinned(static_tools(), "agent", DATA / "drift-bot.lock")
    with pytest.raises(AssertionError, match="search changed"):
        assert_pinned(static_tools(maxLength=3), "agent", DATA / "drift-bot.lock")


def test_render_keeps_its_fields_fingerprints_and_canonical_bytes(pinned):
    rendered = run("render", "--format", "json", cwd=pinned.path)
    assert lost_fields(rendered, "outputs/render.json") == set()
    [now] = json.loads(rendered.stdout)["targets"]
    [then] = stored("outputs/render.json")["targets"]
    for field in ("fingerprint", "content_fingerprint", "bytes", "block"):
        assert now[field] == then[field]

    canonical = run("render", "--canonical", "--raw", cwd=pinned.path)
    assert canonical.stdout_bytes == (DATA / "canonical.json").read_bytes()


def test_a_new_measurement_has_the_same_dependency_digest_and_findings(tmp_path):
    """Acceptances are bound to these, so a change would make every one of them lapse."""
    repo = Repo(tmp_path / "repo")
    repo.commit(installed_project(tmp_path / "wheels"))
    repo.commit(requirements(kit="2.0", bystander="2.0"))
    revisions = ["--base", "HEAD~1", "--head", "HEAD"]
    result = run("check", *revisions, "--no-blame", "--format", "json", cwd=repo.path)
    [now] = json.loads(result.stdout)["targets"]
    [then] = stored("reports/breaking.json")["targets"]
    assert now["dependency_digest"] == then["dependency_digest"]
    assert now["head"]["fingerprint"] == then["head"]["fingerprint"]
    for new, old in zip(now["findings"], then["findings"], strict=True):
        assert {field: new[field] for field in old} == old


@pytest.mark.parametrize(("query", "drift"), [({}, []), ({"maxLength": 3}, ["breaking"])])
def test_a_scan_compares_with_the_stored_state(hub, tmp_path, query, drift):
    hub.add_repository("acme/app", static_project(**query))
    shutil.copytree(DATA / "scan-state", tmp_path / "state")
    options = ["--state", "state", "--format", "json"]
    result = run("scan", "acme/app", *options, cwd=tmp_path, env=hub.env())
    [row] = json.loads(result.stdout)["repositories"]
    assert not row["first_scan"]
    assert [one["verdict"] for one in row["problems"] if one["kind"] == "drift"] == drift
