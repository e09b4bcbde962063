import gzip
import json
import random

import pytest

from drift_bot.core.config.model import Config
from drift_bot.core.errors import InputError
from drift_bot.core.progress import Progress
from drift_bot.history import reader
from drift_bot.report.history import traffic, view
from tests.history.migration import Migration, lines

RECORDS = [record | {"note": "é 日本 \u2028"} for record in Migration(days=1).records[:12]]
PLAIN = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
PRETTY = json.dumps(RECORDS, indent=2)
SAVED = {
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "bom": PLAIN.encode("utf-8-sig"),
    "powershell": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "concatenated with boms": PLAIN.replace("\n", "\n\ufeff").encode(),
    "blank lines, no last newline": ("\n " + PLAIN.replace("\n", " \n\n").strip()).encode(),
    "array": json.dumps(RECORDS).encode(),
    "pretty array": PRETTY.encode("utf-16"),
    "array, a record a line": ("[" + PLAIN.strip().replace("\n", ",\n") + "]\n").encode(),
    "jq": "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
    "wrapped": json.dumps({"data": RECORDS}, indent=1).encode(),
    "arrays as lines": lines([RECORDS[:5], RECORDS[5:]]).encode(),
    "bodies as strings": lines(r | {"request": json.dumps(r["request"])} for r in RECORDS).encode(),
}


@pytest.fixture(params=[5, reader._CHUNK_CHARS], ids=["tiny chunks", "usual chunks"])
def chunked(request, monkeypatch):
    monkeypatch.setattr(reader, "_CHUNK_CHARS", request.param)


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(run, chunked, form):
    assert run(SAVED[form]) == run(RECORDS)


def test_gzip(run):
    packed = gzip.compress(PLAIN.encode("utf-16"))
    assert run(packed, suffix=".gz") == run(RECORDS)
    with pytest.raises(InputError, match="not a whole gzip file"):
        run(packed[:-20], suffix=".gz")


@pytest.mark.parametrize("place", [0, 3, 12])
@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (b'{"request": {"messages": [', "not valid JSON"),
        (b'{"cut": "s3cret', "not valid JSON"),
        (b"[INFO] s3cret", "not valid JSON"),
        (b"42", "not a JSON object"),
        (b'{"a": "caf\xe9"}', "not UTF-8"),
        (b'{"a":' * 50_000 + b"1" + b"}" * 50_000, "nested too deeply"),
        (b'{"a": ' + b"1" * 5000 + b"}", "digits"),
    ],
    ids=["cut", "cut in a string", "log line", "scalar", "latin-1", "deep", "long number"],
)
def test_a_bad_line_is_counted_and_located(run, bad, problem, place):
    good = PLAIN.encode().split(b"\n")
    found = run(b"\n".join([*good[:place], bad, *good[place:]]))
    assert (found.calls, found.bad_records) == (12, 1)
    [record] = found.first_bad_records
    assert record.line == place + 1
    assert problem in record.problem
    assert "s3cret" not in record.problem


def test_a_bad_record_in_a_pretty_array_spoils_only_itself(run, chunked):
    found = run(PRETTY.replace('"c3"', "c3").encode())
    assert (found.calls, found.bad_records) == (11, 1)
    assert (
        f"at line {PRETTY.split('c3')[0].count(chr(10)) + 1})" in found.first_bad_records[0].problem
    )


def test_a_damaged_one_line_array_is_not_half_read(run):
    with pytest.raises(InputError, match="cannot be told apart"):
        run(json.dumps(RECORDS).replace('"c3"', "c3").encode())


def test_a_record_past_the_limit_is_skipped(run, monkeypatch):
    monkeypatch.setattr(reader, "RECORD_CHARS", 1 << 20)
    found = run([{"a": "x" * 3_000_000}, *RECORDS])
    assert found.calls == 12
    assert found.first_bad_records[0].problem == "is larger than the limit of 1 MB"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"time,tool\n" * 5000, "no record can be read"),
        (b"", "no tool call"),
        (b"[]", "no tool call"),
    ],
    ids=["csv", "empty", "empty array"],
)
def test_the_wrong_file_is_refused(run, content, message):
    with pytest.raises(InputError, match=message):
        run(content)


def test_fuzzed_bytes_give_an_answer_or_a_message(run):
    rng = random.Random(0)
    answered = 0
    for _ in range(125):
        data = bytearray(rng.choice([*SAVED.values()]))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.choice([0, 1, 50])] = rng.choices(b'{}[]",:\n\\\0\xff( ', k=2)
        try:
            found = run(bytes(data))
        except InputError:
            continue
        answered += 1
        assert "s3cret" not in view(found, "text")
    assert answered > 50


def test_fuzzed_values_never_spoil_other_records(run, tmp_path):
    rng = random.Random(0)
    junk = [None, True, -1, 1e308, float("nan"), 10**30, "", "\ud800", "²" * 9, [], {}, [[]], [{}]]
    junk += ["0001-01-01T00:00:00+23:00", "{", {"name": []}, {"name": "search_logs", "args": 1}]
    keys = ["type", "name", "id", "role", "function", "function_call", "toolUse", "body", "meta"]
    keys += ["run_type", "startTimeUnixNano", "attributes", "gen_ai.tool.name", "llm.0", "usage"]
    keys += ["tool_calls", "tool_call_chunks", "toolCallId", "model", "messages", "search_logs"]
    spoilt, texts = [], list(map(json.dumps, RECORDS))
    for _ in range(2000):
        record = node = json.loads(rng.choice(texts))
        for _ in range(rng.randrange(8)):
            children = node.values() if isinstance(node, dict) else node
            node = rng.choice([c for c in children if isinstance(c, dict | list)] or [node])
        key = rng.choice([*node, *keys]) if isinstance(node, dict) else rng.randrange(len(node))
        node[key] = rng.choice(junk)
        spoilt.append(record)
    found = run(spoilt + RECORDS)
    [path] = tmp_path.iterdir()
    assert all(bad.line <= len(spoilt) for bad in found.first_bad_records)
    assert found.bad_records < 100
    assert traffic([path], Config(), Progress()).requests
    assert found.legacy + found.hybrid >= 12
    assert all(view(found, form) for form in ("text", "markdown", "json"))


def test_depth_that_only_shows_once_dotted_keys_are_unfolded(run, tmp_path):
    found = run([*RECORDS, {"llm" + ".a" * 5000: 1}])
    assert (found.calls, found.first_bad_records[0].problem) == (12, "is nested too deeply")
    assert traffic([*tmp_path.iterdir()], Config(), Progress()).bad_records == 1
