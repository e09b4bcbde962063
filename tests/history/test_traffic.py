import random
import tomllib

import pytest

from drift_bot.core.config.load import convert
from drift_bot.core.config.model import Config
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.report.history import traffic, traffic_view
from tests.history.migration import lines
from tests.support.cli import drift_bot

START = 1_772_496_000
PREFIX, PER_TURN, TURNS = 2000, 100, 5
PAUSES = (10, 30, 60, 600)
"""Before each turn after the first. The last is too long for a five-minute cache."""


def requests(count=300):
    """A conversation starts every 40 seconds."""
    for number in range(count):
        for turn in range(TURNS):
            yield f"c{number}", turn, START + 40 * number + sum(PAUSES[:turn])


def with_usage(conversation, turn, time):
    usage = {"input_tokens": PER_TURN * turn, "cache_read_input_tokens": PREFIX}
    reply = {"id": f"msg_{conversation}_{turn}", "role": "assistant", "usage": usage}
    return {"ts": time, "session_id": conversation, "response": reply}


def text_of(tokens):
    return "x" * round(tokens * 3.5 - 34)  # less a message's own keys


def as_body(conversation, turn, time):
    turns = [{"role": "user", "content": text_of(PER_TURN)}] * turn
    system = {"role": "system", "content": text_of(PREFIX)}
    return {"ts": time, "session_id": conversation, "model": "m", "messages": [system, *turns]}


@pytest.fixture
def measure(tmp_path):
    def measure(records, toml=""):
        (path := tmp_path / "log.jsonl").write_text(lines(records))
        return traffic([path], convert(tomllib.loads(toml), Config, "test"), Progress())

    return measure


@pytest.mark.parametrize("write", [with_usage, as_body])
def test_the_figures_are_those_of_a_deploy_at_a_random_moment(measure, write):
    records = [write(*each) for each in requests()]
    random.Random(0).shuffle(records)
    # 100 of a conversation's seconds are short pauses: 10 with no history, 30 with 100 tokens...
    expected = {"open-conversations": 2, "history-tokens": 150, "tokens-per-turn": PER_TURN}
    expected |= {"requests-per-minute": 7.1, "prefix-tokens": PREFIX, "pause-share": 0.2}
    assert measure(records).traffic == pytest.approx(expected, rel=0.03)


def test_repeats_and_replays_are_no_traffic(measure):
    records = [with_usage(*each) for each in requests(30)]
    replayed = [with_usage(f"r{id_}", *rest) | {"source": "replay"} for id_, *rest in requests(30)]
    assert measure(records * 2 + replayed) == measure(records)


def test_usage_that_few_replies_give_does_not_set_the_rate(measure):
    records = [
        as_body(*each) | (with_usage(*each) if each[1] == 0 else {}) for each in requests(30)
    ]
    found = measure(records)
    assert (found.evidence, found.requests) == ("bodies", 150)


def test_a_longer_cache_lifetime_keeps_more_conversations_open(measure):
    toml = 'model = "m"\n[cache-rules.m]\nttl-seconds = 1800'
    assert (
        measure((with_usage(*each) for each in requests()), toml).traffic["open-conversations"]
        == 17
    )


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        (lambda record: record | {"session_id": None}, {"requests-per-minute"}),
        (
            lambda record: record | {"ts": None},
            {"prefix-tokens", "history-tokens", "tokens-per-turn"},
        ),
        (
            lambda record: (
                record | {"ts": f"2026-03-0{record['session_id'][-1].replace('0', '1')}"}
            ),
            {"requests-per-minute", "prefix-tokens", "history-tokens", "tokens-per-turn"},
        ),
        (
            lambda record: (
                {"model": "m", "input": "Hi", "previous_response_id": "r"}
                | record
                | {"response": None}
            ),
            {"requests-per-minute", "open-conversations"},
        ),
    ],
    ids=["no conversations", "no times", "days only", "history kept by the provider"],
)
def test_what_the_log_cannot_show_is_left_out(measure, change, shown):
    found = measure(change(with_usage(*each)) for each in requests(30))
    assert found.traffic.keys() == shown
    assert all(f"# {key} is left out" in traffic_view(found, "text") for key in found.left_out)


def test_a_log_without_requests_is_refused(measure):
    with pytest.raises(InputError, match="no live model request"):
        measure([{"ts": START}])


def test_the_command_prints_a_table_that_the_config_takes(tmp_path):
    (tmp_path / "log.jsonl").write_text(
        "{oops\n" + lines(with_usage(*each) for each in requests(30))
    )
    ran = drift_bot("history", "--traffic", "log.jsonl", cwd=tmp_path)
    assert "1 record could not be read" in ran.stdout
    assert convert(tomllib.loads(ran.stdout), Config, "test").traffic.history_tokens == 150
    assert drift_bot("history", "log.jsonl", cwd=tmp_path).code == 2
