"""What a side's checkout holds, and what git says inside it."""

import shutil
import subprocess

import pytest

from drift_bot.git.checkout import check_out
from drift_bot.git.repository import Repository
from tests.support.optional import need_program
from tests.support.repos import Repo


def test_a_scratch_commit_looks_like_the_commit_that_it_stands_for(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"lock": "old"})
    repo.git("tag", "-a", "-m", "release", "v1")
    head = repo.commit({"lock": "new"})
    repository = Repository(repo.path, tmp_path / "scratch")
    entry = repository.store_bytes(b"other", "100644")
    scratch = repository.amended(repository.with_files_of(head, "v1"), {"added": entry})
    check_out(repository, scratch, tmp_path / "checkout")

    assert (tmp_path / "checkout/lock").read_text() == "old"
    assert (tmp_path / "checkout/added").read_text() == "other"
    for question in ("describe --dirty", "rev-list --count HEAD", "log -1 --format=%H%ct%s"):
        answer = repo.git("-C", tmp_path / "checkout", *question.split())
        assert answer == repo.git(*question.split())


def test_a_scratch_commit_takes_more_files_than_a_command_line_holds(tmp_path):
    repo = Repo(tmp_path / "repo")
    head = repo.commit()
    repository = Repository(repo.path, tmp_path / "scratch")
    names = [f"{'folder/' * 400}{number}" for number in range(1000)]
    entry = repository.store_bytes(b"", "100644")
    added = repository.amended(head, dict.fromkeys(names, entry))
    assert repository.revision(added).files.keys() == set(names)
    assert not repository.revision(repository.amended(added, dict.fromkeys(names))).files


def test_files_outside_a_sparse_checkout_are_not_taken_for_deleted(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.commit({"here/a": "old", "elsewhere/b": ""})
    repo.git("sparse-checkout", "set", "--cone", "--sparse-index", "here")
    repo.write({"here/a": "edited"})
    repository = Repository(repo.path, tmp_path / "scratch")
    files = repository.revision(repository.working_tree())
    assert (files.read("here/a"), files.read("elsewhere/b")) == (b"edited", b"")


@pytest.fixture
def lfs_repo(tmp_path, monkeypatch):
    """As on a runner: the filter is set up for every repository, and the server refuses us."""
    need_program("git-lfs")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    subprocess.run(["git", "lfs", "install", "--skip-repo"], check=True, capture_output=True)
    repo = Repo(tmp_path / "repo")
    files = {"app/prompt.bin": "Be brief.", "site/logo.bin": "A picture."}
    repo.commit({".gitattributes": "*.bin filter=lfs -text\n", **files})
    repo.git("config", "lfs.url", (tmp_path / "nowhere").as_uri())
    return repo


@pytest.mark.parametrize("downloaded", [True, False])
def test_lfs_files_are_filled_where_needed_and_never_stop_a_checkout(
    lfs_repo, tmp_path, downloaded
):
    if not downloaded:
        shutil.rmtree(lfs_repo.path / ".git/lfs/objects")
    repository, folder = Repository(lfs_repo.path, tmp_path / "scratch"), tmp_path / "checkout"
    check_out(repository, repository.resolve("HEAD"), folder, lambda path: path.startswith("app"))

    assert ((folder / "app/prompt.bin").read_text() == "Be brief.") == downloaded
    assert repository.missing_lfs_files == (set() if downloaded else {"app/prompt.bin"})
    assert (folder / "site/logo.bin").read_text().startswith("version ")
