"""Pull requests that release 1.0.0 measured, commented on or batched carry on after an upgrade."""

import json

import pytest

from tests.released.helpers import DATA, lost_fields, marker_of, publish, run, stored
from tests.released.project import CONFIG

ACCEPTED = "prefix:accepted"
BOT = "github-actions[bot]"


def open_pull(hub, name="acme/demo", files=None):
    repository = hub.add_repository(name, files or {"drift-bot.toml": CONFIG})
    return repository.open_pull({})


def restore_comment(pull, name):
    """Post a stored comment, with this pull request's commit in place of the one it names."""
    body = (DATA / "comments" / f"{name}.md").read_text()
    marker = marker_of(body)
    pull.comment(body.replace(marker["head"], pull.head), BOT)
    return marker


def restore_acceptance(pull, name):
    marker = restore_comment(pull, name)
    pull.label(ACCEPTED, by=marker["accepted_by"])
    # The marker names the addition of the label that it answers to.
    if "label_event" in marker:
        pull.events[-1]["id"] = marker["label_event"]
        # Without the role, only the stored acceptance can let the change through.
        del pull.repository.roles[marker["accepted_by"]]


@pytest.mark.parametrize("report", stored("gates.json"))
def test_a_report_gets_the_same_gate_label_and_digests(hub, tmp_path, report):
    then = stored("gates.json")[report]
    pull = open_pull(hub)
    code, outputs = publish(pull, report, tmp_path)
    assert code == then["exit_code"]
    assert {name: outputs[name] for name in then["outputs"]} == then["outputs"]
    assert pull.labels == then["labels"]
    if then["digests"] is None:
        assert pull.comments == []
    else:
        assert marker_of(pull.comments[0]["body"]).get("published", []) == then["digests"]


@pytest.mark.parametrize("report", ["breaking", "broken"])
def test_the_label_accepts_what_an_old_comment_showed(hub, tmp_path, report):
    pull = open_pull(hub)
    restore_comment(pull, report)
    pull.label(ACCEPTED)
    assert publish(pull, report, tmp_path)[0] == 0
    assert len(pull.comments) == 1


@pytest.mark.parametrize(
    ("comment", "report"),
    [
        ("breaking-accepted", "breaking"),
        ("broken-accepted", "broken"),
        ("released-with-batch", "cosmetic"),
    ],
)
def test_an_acceptance_covers_its_change_and_no_other(hub, tmp_path, comment, report):
    pull = open_pull(hub)
    restore_acceptance(pull, comment)
    assert publish(pull, report, tmp_path)[0] == 0
    assert publish(pull, "interface", tmp_path)[0] == 1
    assert ACCEPTED not in pull.labels


def test_the_batch_releases_and_keeps_its_fields(hub, tmp_path):
    pull = open_pull(hub, "acme/queue")
    marker = restore_comment(pull, "queued")
    pull.label("prefix:batch", by=BOT)
    gate_run = pull.add_run(marker["workflow"])
    batch = (DATA / "batch.json").read_text().replace(marker["head"], pull.head)
    (tmp_path / "batch.json").write_text(batch)

    options = ["--release", "batch.json", "--now", "--format", "json"]
    result = run("batch", "--repo", "acme/queue", *options, cwd=tmp_path, env=hub.env())

    assert (result.exit_code, json.loads(result.stdout)["release"]["released"]) == (0, [1])
    assert lost_fields(result, "outputs/batch-release.json") == set()
    assert ACCEPTED in pull.labels
    assert pull.repository.reruns == [gate_run]
    then = marker_of((DATA / "comments/released-with-batch.md").read_text())
    assert marker_of(pull.comments[0]["body"])["accepted"] == then["accepted"]


def comment_by_template(hub, folder, template):
    files = {
        "drift-bot.toml": CONFIG + 'comment.template = "ours.md.j2"\n',
        "ours.md.j2": (DATA / "templates" / template).read_text(),
    }
    pull = open_pull(hub, files=files)
    restore_acceptance(pull, "breaking-accepted")
    publish(pull, "breaking", folder)
    comment = pull.comments[0]["body"].partition("\n")[2]
    assert "template was not used" not in comment
    return comment


def test_a_template_has_the_documented_variables_and_filters(hub, tmp_path):
    comment = comment_by_template(hub, tmp_path, "replacing.md.j2")
    [target] = stored("reports/breaking.json")["targets"]
    assert "accepted" in comment.partition("\n")[0]
    for text in (
        "Passes: True. Verdict: breaking. Accept with `prefix:accepted`.",
        "`agent` has 2 findings, from kit.",
        "It costs $",
        "at 20,000 tokens.",
        f"\n{target['head']['fingerprint']}\n```",
        "Notice: Accepted by maintainer.",
    ):
        assert text in comment


def test_a_template_can_override_the_documented_blocks(hub, tmp_path):
    comment = comment_by_template(hub, tmp_path, "extending.md.j2")
    for block in ("headline", "opening", "notices", "overview", "details", "targets", "footer"):
        assert f"Our own {block}." in comment
