"""A batch of local branches, with no GitHub."""

import pytest

from tests.support.github_project import CLASH, Project
from tests.support.repos import Repo


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("branches")
    project, repo = Project(tmp_path / "wheels"), Repo(tmp_path / "app")
    repo.commit(project.files() | {"tools.py": project.files()["tools.py"] + CLASH})
    for package in ("alpha", "beta", "gamma"):
        repo.git("switch", "--create", f"update/{package}", "main")
        repo.commit(project.pins(**{package: 2}))
    return repo


@pytest.mark.slow
def test_the_member_that_spoils_the_combination_is_left_out(repo):
    before = repo.git("for-each-ref"), repo.git("count-objects")
    ran = repo.run("batch", "update/alpha", "update/beta", "update/gamma", "--no-blame")
    assert ran.code == 0, ran.stderr
    assert ran.stdout.startswith("A batch of 2 branches: 1 cold window against 2")
    assert "(left out: together with update/alpha, update/beta, its verdict is breaking)" in (
        ran.stdout
    )
    assert before == (repo.git("for-each-ref"), repo.git("count-objects"))


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("typo", "'typo' is not a commit"),
        ("main", "main has no commit that the base lacks"),
        ("update/beta --config none.toml", "has no none.toml on main"),
        ("update/beta --release batch.json", "cannot go with --release"),
        ("--base main", "--base is for local branches"),
    ],
)
def test_a_mistake_is_named(repo, arguments, problem):
    ran = repo.run("batch", *arguments.split())
    assert (ran.code, problem in ran.stderr) == (2, True), ran.stderr
