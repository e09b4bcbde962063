"""Pull requests that the gate must let through, or must not, measured for real."""

from tests.support.github_reports import Publisher


def test_the_pull_request_that_adds_drift_bot_passes(hub, project, tmp_path):
    files = project.files()
    config = {"drift-bot.toml": files.pop("drift-bot.toml")}
    repository = hub.add_repository("acme/fresh", files)
    published = Publisher(repository, tmp_path).measured(repository.open_pull(config))
    assert (published.code, published.outputs["verdict"]) == (0, "new")


def test_the_pull_request_that_mends_a_broken_base_passes(project, repository, tmp_path):
    tools = project.files()["tools.py"] + "assert alpha.__version__ != '1'\n"
    repository.git.commit({"tools.py": tools})
    pull = repository.open_pull(project.pins(alpha=2))
    assert Publisher(repository, tmp_path).measured(pull).code == 0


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
