"""Pull requests that the gate must let through, or must not, measured for real."""

from tests.report.page import Page
from tests.support.github_project import chat_project
from tests.support.github_reports import Publisher


def test_the_pull_request_that_adds_drift_bot_passes(hub, project, tmp_path):
    files = project.files()
    config = {"drift-bot.toml": files.pop("drift-bot.toml")}
    repository = hub.add_repository("acme/fresh", files)
    published = Publisher(repository, tmp_path).measured(repository.open_pull(config))
    assert (published.code, published.outputs["verdict"]) == (0, "clean")


def test_only_an_edit_mends_a_broken_base_unasked(project, repository, tmp_path):
    publisher, tools = Publisher(repository, tmp_path), project.files()["tools.py"]
    repository.git.commit({"tools.py": tools + "assert alpha.__version__ != '1'\n"})
    update = repository.open_pull(project.pins(alpha=2))
    edit = repository.open_pull({"tools.py": tools})
    assert (publisher.measured(update).code, publisher.measured(edit).code) == (3, 0)
    for pull in (update, edit):
        assert "Head runs, but base does not" in pull.comments[0]["body"]


def test_a_pull_request_cannot_loosen_its_gate_or_drop_its_target(project, repository, tmp_path):
    publisher, config = Publisher(repository, tmp_path), project.files()["drift-bot.toml"]
    for loosened in (config + "fail-on = []\n", config.replace("targets.agent.import", "#")):
        pull = repository.open_pull(project.pins(alpha=2) | {"drift-bot.toml": loosened})
        assert publisher.measured(pull).code == 1


def test_a_change_to_source_alone_is_reported_and_passes(project, repository, tmp_path):
    pull = repository.open_pull({"tools.py": project.files()["tools.py"] + "TOOLS.pop()\n"})
    published = Publisher(repository, tmp_path).measured(pull)
    assert (published.code, published.outputs["verdict"]) == (0, "breaking")
    assert (len(pull.comments), pull.labels) == (1, [])


def test_an_update_that_rewrites_a_second_agents_system_prompt_is_held(hub, tmp_path):
    repository = hub.add_repository("acme/chat", chat_project(tmp_path / "wheels", "chat==1"))
    pull = repository.open_pull(chat_project(tmp_path / "wheels", "chat==3"))
    published = Publisher(repository, tmp_path).measured(pull)
    assert (published.code, published.outputs["verdict"]) == (1, "unstable")
    [comment] = pull.comments
    assert "chat 1 → 3" in Page(comment["body"]).text and "system[1]" in comment["body"]
    assert pull.labels == ["prefix:hold"]


def test_an_acceptance_survives_a_rebase_onto_another_update(project, repository, tmp_path):
    publisher, pull = Publisher(repository, tmp_path), repository.open_pull(project.pins(alpha=2))
    assert (publisher.measured(pull).code, pull.labels) == (1, ["prefix:batch"])
    pull.label("prefix:accepted")
    repository.git.commit(project.pins(gamma=3))
    pull.rebase(project.pins(alpha=2, gamma=3))
    assert publisher.measured(pull).code == 0
