"""The workflow that users paste, on the real Action, under act."""

from tests.support.act import WORKFLOWS

CHECK = WORKFLOWS / "check.yml"


def test_a_missing_measurement_fails_the_gate(hub, actions):
    pull = hub.add_repository("acme/demo", {"a": ""}).open_pull({"drift-bot.toml": "not toml"})
    run = actions.on_pull(CHECK, pull)
    assert run.jobs == {"measure": "failure", "drift-bot": "failure"}
    assert "there is no measurement" in run.log
    assert (run.outputs["verdict"], run.outputs["passes"]) == ("error", "false")
