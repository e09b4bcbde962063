"""Requests in files: reading them, their digests, and `drift-bot diff`."""

import json

import pytest

from drift_bot.block import BlockError
from drift_bot.conversation import part_digests, shared_prefix, whole_digest
from drift_bot.dialects import parse_block, saved_form
from tests.conversation.bodies import (
    MARK,
    SCHEMA,
    chat,
    claude,
    dialogue,
    gateway,
    sent,
    tool,
)
from tests.conversation.test_request_changes import CHANGED, EQUAL
from tests.support.cli import drift_bot

ONE_SIDE_SHOWS_LESS = (
    "a body saved without its headers",
    "a list against a request",
    "instructions that one side does not show",
)


@pytest.mark.parametrize(
    "document",
    [
        [tool("a", **MARK), tool("b"), {"cachePoint": {"type": "default"}}],
        {"tools": [{"name": "a", "inputSchema": SCHEMA, "title": "A"}], "instructions": "Hi."},
        dialogue(),
        gateway(),
        sent(claude(), host="a.test", calls=[{"id": "c", "name": "find", "valid": False}]),
    ],
)
def test_the_saved_form_gives_the_block_back(document):
    block = parse_block(document)
    assert parse_block(json.loads(json.dumps(saved_form(block)))) == block


def test_a_saved_credential_is_dropped():
    block = parse_block(sent(claude(), headers={"Authorization": "secret", "OpenAI-Beta": "a"}))
    assert block.request.headers == {"openai-beta": "a"}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"requests": []}, "empty"),
        ({"requests": [{"body": []}]}, r"\$\[0\].body"),
        ({"requests": [{"body": {}}] * 1001}, "limit of 1,000 requests"),
    ],
)
def test_bad_lists_of_requests(document, message):
    with pytest.raises(BlockError, match=message):
        parse_block(document)


def test_the_digest_changes_exactly_when_the_comparison_finds_a_change():
    def same(old, new, *_):
        return whole_digest(parse_block(old)) == whole_digest(parse_block(new))

    assert [name for name, pair in CHANGED.items() if same(*pair)] == []
    assert tuple(name for name, pair in EQUAL.items() if not same(*pair)) == ONE_SIDE_SHOWS_LESS


def test_a_bare_list_has_no_parts():
    block = parse_block([tool()])
    assert (part_digests(block), whole_digest(block)) == ({}, block.fingerprint)


def test_processes_must_share_the_cache_key_and_need_not_share_a_seed():
    plain, keyed, seeded = (
        shared_prefix(parse_block(chat(model="my-deployment", **fields)))
        for fields in ({}, {"prompt_cache_key": "a"}, {"seed": 1})
    )
    assert plain == seeded != keyed


def test_diff_holds_a_conversation_that_stops_extending(tmp_path):
    base = dialogue(**MARK)
    head = [
        body | {"system": f"Turn {number}. {body['system']}"} for number, body in enumerate(base)
    ]
    for name, bodies in (("old.json", base), ("new.json", head)):
        (tmp_path / name).write_text(json.dumps(bodies))
    ran = drift_bot("diff", "old.json", "new.json", "--format", "json", cwd=tmp_path)
    assert (ran.code, ran.target["verdict"], ran.target["label"]) == (1, "unstable", "prefix:hold")
    assert [row["head"] for row in ran.target["impact"]["reuse"]] == [0, 0]
