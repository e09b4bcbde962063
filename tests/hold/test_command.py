"""`drift-bot hold`, from a failing update to a passing one."""

import os
import subprocess

import pytest

from tests.ecosystems.trees import AS_RELEASED, run
from tests.support.kit import BREAKING, CRASHING, KitRepo
from tests.support.optional import need_program, need_python
from tests.support.repos import CASES, corpus_repo, expected
from tests.support.wheels import offline, wheel

pytestmark = pytest.mark.slow


@pytest.fixture
def repo(tmp_path):
    """On a branch that updates kit, which breaks calls, and a bystander."""
    repo = KitRepo(tmp_path)
    repo.commit(repo.pins(kit="1.0", bystander="1.0"))
    repo.git("switch", "-qc", "update")
    repo.commit(repo.pins(kit=BREAKING, bystander="2.0"))
    return repo


def pins(repo):
    return (repo.path / "requirements.txt").read_text().splitlines()[2:]


def assert_refused(repo, code, words, *arguments):
    before = repo.git("status", "--porcelain"), repo.git("diff")
    ran = run(repo, "hold", *arguments)
    assert (ran.code, words in ran.stdout + ran.stderr) == (code, True), ran.stdout + ran.stderr
    assert (repo.git("status", "--porcelain"), repo.git("diff")) == before


def test_it_finds_the_culprit_and_keeps_the_other_update(repo):
    # What needs the culprit's new release goes back with it.
    wheel(repo.wheels, "frame", "1.0", requires=["kit"])
    wheel(repo.wheels, "frame", "2.0", requires=["kit>=2", "helper"])
    wheel(repo.wheels, "helper", "1.0")
    repo.git("switch", "-q", "main")
    repo.commit(repo.pins(kit="1.0", frame="1.0", bystander="1.0"))
    repo.git("switch", "-qC", "update")
    repo.commit(repo.pins(kit=CRASHING, frame="2.0", helper="1.0", bystander="2.0"))

    ran = run(repo, "hold")
    assert (ran.code, pins(repo)) == (0, ["kit==1.0", "frame==1.0", "bystander==2.0"])
    assert "PASS agent: clean" in ran.stdout
    assert "\n-kit==3.0\n" in ran.stdout
    assert 'versions: [">=1.1"]' in ran.stdout
    assert '{"matchPackageNames": ["kit"], "allowedVersions": "<1.1"}' in ran.stdout
    assert repo.git("status", "--porcelain") == "M requirements.txt"
    repo.commit()
    assert "There is nothing to hold." in run(repo, "hold").stdout


def test_a_dry_run_of_a_report(repo, tmp_path):
    report = tmp_path / "report.json"
    report.write_text(run(repo, "check", "--format", "json").stdout)
    result = run(repo, "hold", "--report", report, "--dry-run", "--format", "json").json
    assert result["held"] == [{"name": "kit", "version": "1.0", "bound": "<1.1"}]
    assert (result["written"], result["report"]["verdict"]) == (False, "clean")
    assert repo.git("status", "--porcelain") == ""
    repo.commit()
    assert_refused(repo, 2, "report of another commit", "--report", report)


def test_holding_the_wrong_package_changes_nothing(repo):
    assert_refused(repo, 1, "the check still fails", "bystander")
    assert_refused(repo, 2, "Did you mean kit?", "kti")


def test_a_dirty_tree_and_a_merge_conflict_are_refused(repo):
    repo.write({"tools.py": "# my work"})
    assert_refused(repo, 2, "uncommitted changes in tools.py")
    repo.git("restore", "tools.py")
    repo.git("switch", "-q", "main")
    assert_refused(repo, 2, "no update to hold")
    repo.bump("1.1")
    with pytest.raises(subprocess.CalledProcessError):
        repo.git("merge", "update")
    assert_refused(repo, 2, "unresolved conflicts in requirements.txt")


def test_an_installers_failure_changes_nothing(repo):
    # An extra of a package that did not move now rules the old release out.
    wheel(repo.wheels, "strict", "1.0", requires=["kit>=2"])
    listed = offline(repo.wheels) + f"kit=={BREAKING}\nstrict==1.0\n"
    repo.commit({"requirements.in": offline(repo.wheels) + "strict\n", "requirements.txt": listed})
    assert_refused(repo, 3, "could not relock, so nothing was changed", "kit")


def test_a_write_that_fails_is_undone(repo):
    repo.commit({"requirements.in": offline(repo.wheels) + "kit\nbystander\n"})
    (repo.path / ".requirements.txt.drift-bot").symlink_to("missing/folder")
    repo.write({".git/info/exclude": "*.drift-bot"})
    assert_refused(repo, 3, "No such file", "KIT")


def test_a_launched_package_is_held_in_its_command(repo):
    config = (
        "[targets.agent]\ncommand = \"uv run --no-index -f {} --with kit=={} python -c '{}'\"\n"
    )
    program = "import json, tools; print(json.dumps(tools.TOOLS))"
    old, new = (config.format(repo.wheels, version, program) for version in ("1.0", BREAKING))
    base = repo.commit({"drift-bot.toml": old, **repo.pins(bystander="1.0")})
    repo.commit({"drift-bot.toml": new, **repo.pins(bystander="2.0")})
    ran = run(repo, "hold", "kit", "--base", base)
    assert ran.code == 0, ran.stdout + ran.stderr
    assert ((repo.path / "drift-bot.toml").read_text(), pins(repo)) == (old, ["bystander==2.0"])


# The rest of the corpus takes minutes to install. tests/forecast relocks against a real index too.
REAL_UPDATES = ["zod-3-to-4-empty-schemas"]
if os.environ.get("WHOLE_CORPUS"):
    REAL_UPDATES = [case for case in CASES if expected(case)["culprits"]]


@pytest.mark.registry
@pytest.mark.parametrize("case", REAL_UPDATES)
def test_a_real_update_is_clean_once_held(tmp_path, case):
    need_python("3.12")
    need_program("npm")
    repo = corpus_repo(case, tmp_path / "repo")
    ran = run(repo, "hold", "--base", "HEAD~1", "--format", "json", env=AS_RELEASED)
    assert (ran.code, ran.json["report"]["verdict"]) == (0, "clean"), ran.stderr
    assert {one["name"] for one in ran.json["held"]} >= set(expected(case)["culprits"])
