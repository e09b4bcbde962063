"""Short ways to write requests and to compare them."""

from drift_bot.conversation import compare_blocks
from drift_bot.dialects import parse_block
from drift_bot.impact.assess import assess
from tests.impact.blocks import config

MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
SCHEMA = {"type": "object", "properties": {"code": {"type": "string"}}}
PROMPT = "x" * 7000
"""2,000 tokens."""


def tool(name="find", **more):
    return {"name": name, "input_schema": SCHEMA, **more}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def claude(*turns, **fields):
    body = {"model": "claude-sonnet-4-6", "max_tokens": 100, "tools": [tool()], "system": PROMPT}
    return body | {"messages": list(turns) or [user("hi")]} | fields


def chat(*turns, **fields):
    tools = [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]
    messages = [{"role": "system", "content": PROMPT}, *(turns or [user("hi")])]
    return {"model": "gpt-5.4", "tools": tools, "messages": messages} | fields


def responses(*items, **fields):
    tools = [{"type": "function", "name": "find", "parameters": SCHEMA}]
    body = {"model": "gpt-5.4", "tools": tools, "instructions": PROMPT}
    return body | {"input": list(items) or [user("hi")]} | fields


def gemini(*turns, **fields):
    tools = [{"functionDeclarations": [{"name": "find", "parameters": SCHEMA}]}]
    contents = list(turns) or [{"role": "user", "parts": [{"text": "hi"}]}]
    return {"model": "gemini-2.5-pro", "tools": tools, "contents": contents} | fields


def gateway(*turns, **fields):
    tools = [{"type": "function", "name": "find", "inputSchema": SCHEMA}]
    body = {"prompt": [*turns, user([text("hi")])], "tools": tools} | fields
    return sent(body, headers={"ai-language-model-id": "anthropic/claude-sonnet-4.6"})


def sent(body, **envelope):
    return {"requests": [{"body": body, **envelope}]}


def dialogue(api=claude, length=3, **fields):
    """Requests that each extend the one before."""
    turns, bodies = [], []
    for number in range(length):
        turns.append(user(f"question-{number}"))
        bodies.append(api(*turns, **fields))
        turns.append(assistant(f"answer-{number}" + "y" * 3490))
    return bodies


def outcome(old, new):
    comparison = compare_blocks(parse_block(old), parse_block(new))
    return comparison.verdict, [finding.rule for finding in comparison.findings]


def findings(old, new):
    return compare_blocks(parse_block(old), parse_block(new)).findings


def impact(old, new, toml="", **more):
    base, head, settings = parse_block(old), parse_block(new), config(toml)
    verdict = more.pop("verdict", None) or compare_blocks(base, head, settings).verdict
    return assess(base, head, verdict=verdict, config=settings, **more)
