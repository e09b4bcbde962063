"""Accepting a drift, and carrying that into the merge queue and the default branch."""

import random

import pytest

from drift_bot.core.errors import InputError
from drift_bot.github import marker
from tests.support.github_reports import GATE_WORKFLOW, change, report, report_on, target

ACCEPTED = "prefix:accepted"
A, B, C = change("a"), change("b"), change("c")
OUTAGE = target(verdict="error", head=None, cause="dependencies", dependency_digest="d1")


def accept(publisher, pull, *findings):
    assert publisher.pull(pull, target(*findings)).code == 1
    pull.label(ACCEPTED)
    assert publisher.pull(pull, target(*findings)).code == 0


def test_drift_accept_rebase_new_drift(publisher, pull):
    accept(publisher, pull, A, B)
    assert "Accepted by maintainer" in pull.comments[0]["body"]
    for findings in ([A], [], [A, B]):
        pull.rebase({"requirements.txt": "2"})
        assert publisher.pull(pull, target(*findings)).code == 0
        assert ACCEPTED in pull.labels

    assert publisher.pull(pull, target(A, C)).code == 1
    assert ACCEPTED not in pull.labels and "has lapsed" in pull.comments[0]["body"]
    pull.label(ACCEPTED)
    assert publisher.pull(pull, target(A, C)).code == 0


def test_triage_cannot_accept(publisher, pull):
    publisher.pull(pull, target(A))
    pull.label(ACCEPTED, by="triager")
    assert publisher.pull(pull, target(A)).code == 1
    assert ACCEPTED not in pull.labels
    assert "triager, who added it, does not have write access" in pull.comments[0]["body"]


def test_a_label_added_in_advance_accepts_nothing_even_if_it_cannot_be_removed(
    hub, publisher, pull
):
    pull.label(ACCEPTED)
    hub.fail("DELETE", "labels", 403, times=2)
    assert [publisher.pull(pull, target(A)).code for _ in range(3)] == [1, 1, 1]
    assert ACCEPTED not in pull.labels


def test_the_label_accepts_what_was_shown_not_what_was_pushed_since(publisher, pull):
    publisher.pull(pull, target(A))
    pull.rebase({"requirements.txt": "2"})
    pull.label(ACCEPTED)
    assert publisher.pull(pull, target(A, B)).code == 1


def test_a_label_that_raced_with_the_comment_accepts_nothing(publisher, pull):
    publisher.pull(pull, target(A))
    pull.label(ACCEPTED)
    seen_late = pull.labels.pop(), pull.events.pop()
    publisher.pull(pull, target(B))
    pull.labels.append(seen_late[0])
    pull.events.append(seen_late[1])
    assert publisher.pull(pull, target(B)).code == 1


def test_a_label_in_the_same_second_as_the_comment_accepts_nothing(publisher, pull):
    publisher.pull(pull, target(A))
    pull.label(ACCEPTED)
    pull.events[-1]["created_at"] = pull.comments[0]["updated_at"]
    assert publisher.pull(pull, target(A)).code == 1


def test_removing_the_label_withdraws_the_acceptance(publisher, pull):
    accept(publisher, pull, A)
    pull.unlabel(ACCEPTED)
    assert publisher.queue([pull], target(A)).code == 1
    pull.label(ACCEPTED, by="triager")
    assert publisher.pull(pull, target(A)).code == 1


def test_an_unrelated_label_changes_nothing(publisher, pull):
    publisher.pull(pull, target(A))
    for label in ("approved", "prefix:ship-alone"):
        pull.label(label)
        assert publisher.pull(pull, target(A)).code == 1
    assert pull.labels == ["prefix:batch", "approved"]


def test_a_forged_marker_accepts_nothing(publisher, pull):
    accept(publisher, pull, A)
    pull.comments[0]["user"]["login"] = "mallory"
    assert publisher.pull(pull, target(A)).code == 1


def test_an_outage_neither_passes_nor_undoes_an_acceptance(publisher, pull):
    accept(publisher, pull, A)
    assert publisher.pull(pull, OUTAGE).code == 3
    assert publisher.pull(pull, target(A)).code == 0


def test_a_failed_measurement_can_be_accepted_for_its_dependency_files(publisher, pull):
    assert publisher.pull(pull, OUTAGE).code == 3
    pull.label(ACCEPTED)
    assert publisher.pull(pull, OUTAGE).code == 0
    other = target(verdict="error", head=None, cause="dependencies", dependency_digest="d2")
    assert publisher.pull(pull, other).code == 3


def test_the_pin_file_accepts_only_mild_changes_from_this_repository(repository, publisher, pull):
    assert publisher.pull(pull, target(A, pinned=True)).code == 0
    assert publisher.pull(pull, target(change("a", "breaking"), pinned=True)).code == 1
    fork = repository.open_pull({"x": ""}, fork="stranger")
    assert publisher.pull(fork, target(A, pinned=True)).code == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_no_order_of_events_passes_a_finding_that_no_maintainer_saw(publisher, pull, seed):
    chance, shown, seen, passed = random.Random(seed), set(), set(), 0
    for _ in range(40):
        if chance.random() < 0.4:
            if ACCEPTED in pull.labels:
                pull.unlabel(ACCEPTED)
            by = chance.choice(["maintainer", "maintainer", "triager", "github-actions[bot]"])
            pull.label(ACCEPTED, by)
            seen = shown if by == "maintainer" else set()
        tools = set(chance.sample("ab", chance.randint(1, 2)))
        token = chance.choice([None, None, publisher.hub.read_token])
        code = publisher.pull(pull, target(*map(change, sorted(tools))), token=token).code
        assert code == 1 or tools <= seen
        shown, passed = shown if token else tools, passed + (code == 0)
    assert passed


def test_a_fork_is_commented_on_and_accepted_through_the_second_workflow(
    hub, repository, publisher
):
    pull = repository.open_pull({"x": ""}, fork="stranger", author="stranger")
    gate = publisher.pull(pull, target(A), token=hub.read_token)
    assert (gate.code, pull.comments) == (1, []) and "fork-comment" in gate.summary

    event, measured = (
        {"workflow_run": pull.add_run(GATE_WORKFLOW)},
        report_on(pull, target(A)),
    )
    publisher.run("workflow_run", event, measured)
    assert (len(pull.comments), pull.labels) == (1, ["prefix:batch"])
    pull.label(ACCEPTED)
    assert publisher.pull(pull, target(A), token=hub.read_token).code == 0

    hub.writes.clear()
    pull.rebase({"x": "2"})
    publisher.run("workflow_run", event, measured)
    assert hub.writes == []


def test_a_forks_report_cannot_name_another_pull_request(repository, publisher, pull):
    fork = repository.open_pull({"x": ""}, fork="stranger")
    event = {"workflow_run": fork.add_run(GATE_WORKFLOW)}
    with pytest.raises(InputError, match="another commit"):
        publisher.run("workflow_run", event, report_on(pull, target(A)))
    assert pull.comments == fork.comments == []


def test_a_merge_group_passes_when_its_acceptances_cover_every_finding(hub, repository, publisher):
    first, second, outside = (repository.open_pull({name: ""}) for name in "xyz")
    accept(publisher, first, A)
    accept(publisher, second, B)
    accept(publisher, outside, C)
    repository.enqueue(outside)
    hub.writes.clear()
    assert publisher.queue([first, second], target(A, B)).code == 0
    failed = publisher.queue([first, second], target(A, B, C))
    assert failed.code == 1 and "none of them had accepted" in failed.summary
    assert hub.writes == []


def test_a_security_update_clears_only_its_own_findings_in_a_group(repository, publisher, pull):
    fix = repository.open_pull({"x": ""}, author="renovate[bot]", title="Update x [SECURITY]")
    assert publisher.pull(fix, target(A)).code == 0
    assert publisher.queue([pull, fix], target(A)).code == 0
    assert publisher.queue([pull, fix], target(A, B)).code == 1


def test_a_merge_group_needs_its_own_measurement(repository, publisher, pull):
    event = repository.enqueue(pull)
    head = event["merge_group"]["head_sha"]
    with pytest.raises(InputError, match="another commit"):
        publisher.run("merge_group", event, report(target(), base=head, head=head))


def test_a_push_reports_only_drift_that_nobody_accepted(repository, publisher, pull):
    accept(publisher, pull, A)
    assert publisher.push(pull.merge(), target(A)).code == 0
    assert len(pull.comments) == 1

    innocent = repository.open_pull({"x": ""})
    assert publisher.pull(innocent, target()).code == 0
    event = innocent.merge()
    assert [publisher.push(event, target(B)).code for _ in range(2)] == [1, 1]
    [comment] = innocent.comments
    assert "already merged, and nobody accepted it" in comment["body"]


def test_a_push_that_was_measured_in_part_says_so(repository, publisher):
    before = repository.tip
    parent, tip = (repository.git.commit({name: ""}) for name in "ab")
    event = repository.push_event(before)
    assert publisher.push(event, target()).warnings == ""
    partial = publisher.run("push", event, report(target(), base=parent, head=tip))
    assert "may not cover the whole push" in partial.summary


def test_a_direct_push_cannot_loosen_its_own_gate(hub, repository, publisher):
    before = repository.tip
    repository.git.commit({"drift-bot.toml": "fail-on = []"})
    assert publisher.push(repository.push_event(before), target(A)).code == 1
    assert publisher.push(repository.push_event("0" * 40), target(A)).code == 0
    assert hub.writes == []


FROZEN = (
    '<!-- drift-bot:check {"format":1,"head":"ab12","workflow":".github/workflows/x.yml",'
    '"passes":true,"batchable":true,"published":["0011223344556677"],'
    '"accepted":["0011223344556677"],"accepted_by":"octo","in_batch":true,"label_event":7} -->\n'
)


def test_the_marker_format_is_frozen():
    parsed = marker.parse(FROZEN.replace("\n", "\r\n") + "text")
    assert (parsed.accepted, parsed.label_event) == (("0011223344556677",), 7)
    assert marker.line(parsed) == FROZEN
    assert marker.parse(FROZEN, "merged") is None
    assert marker.fold([f"{number:016x}" for number in range(401)]) == (
        "ef0cfe61e7b35a3edb9b9a33c8fd4451c4cd0a68e674480498f986a6a35fa85f",
    )


def test_a_damaged_marker_holds_nothing_and_never_raises():
    chance = random.Random(0)
    assert marker.parse(FROZEN.replace('"format":1', '"format":2')) == marker.EMPTY
    for _ in range(2000):
        place = chance.randrange(len(FROZEN))
        damaged = FROZEN[:place] + chance.choice(['"', "[" * 2000, "\\", "}", "\ud800", ""])
        parsed = marker.parse(damaged + FROZEN[place + chance.randrange(5) :])
        assert parsed is None or isinstance(parsed, marker.Marker)


def test_the_fullest_marker_fits_its_room_and_cannot_be_closed_early():
    digests = tuple(f"{number:016x}" for number in range(marker.MOST_ACCEPTED))
    full = marker.Marker(
        format=1,
        head="f" * 64,
        workflow="--> <b>" + "x" * 255,
        published=digests[: marker.MOST_DIGESTS],
        accepted=digests,
        accepted_by="x" * 60,
    )
    line = marker.line(full)
    assert len(line) < marker.RESERVED_BYTES and line.count("-->") == 1
    assert marker.parse(line) == full
