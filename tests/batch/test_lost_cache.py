"""A cache that would keep missing is never released, however long it waits or is labelled."""

import pytest

from drift_bot.report.codec import dump_report
from tests.support.github import hub  # noqa: F401
from tests.support.github_batch import measure_batch, release
from tests.support.github_project import chat_project
from tests.support.github_reports import Publisher


@pytest.mark.slow
def test_a_lost_cache_is_never_released(hub, tmp_path):  # noqa: F811
    def files(version):
        return chat_project(tmp_path / "wheels", f"chat=={version}")

    repository = hub.add_repository("acme/chat", files(1))
    publisher = Publisher(repository, tmp_path)
    cosmetic = repository.open_pull(files(1.1), days_ago=60)
    security = "**This update includes a security fix.**"
    lost = repository.open_pull(files(2), days_ago=60, body=security)
    assert [publisher.measured(pull).code for pull in (cosmetic, lost)] == [1, 1]
    assert (cosmetic.labels, lost.labels) == (["prefix:batch"], ["prefix:hold"])
    lost.label("prefix:batch")

    batch = measure_batch(repository)
    assert batch.pulls[1].left_out == "alone on today's main, its verdict is unstable"
    # Even a file that says otherwise does not release it.
    text = dump_report(batch).replace(f'"{batch.pulls[1].left_out}"', "null")
    (tmp_path / "batch.json").write_text(text)
    done = release(repository, tmp_path / "batch.json", at_once=True).release

    assert (done.released, list(done.kept_back)) == ([cosmetic.number], [lost.number])
    assert "prefix:accepted" not in lost.labels
    # The release covered both agents. It does not cover the loss, should the bot push that later.
    assert publisher.measured(cosmetic).code == 0
    cosmetic.rebase(files(3))
    assert (publisher.measured(cosmetic).code, cosmetic.labels) == (1, ["prefix:hold"])
