"""Blocks, requests and configs for pricing."""

import tomllib

from drift_bot.core.config.load import convert
from drift_bot.core.config.model import Config
from drift_bot.dialects import parse_block
from drift_bot.impact.assess import assess

MARK = {"cache_control": {"type": "ephemeral"}}
SONNET = "anthropic:claude-sonnet-4-6"


def tool(name, letter="a", size=7000, **more):
    """About 2,000 tokens by default."""
    return {"name": name, "description": letter * size, "input_schema": {"type": "object"}, **more}


def text(letter, size=7000, **more):
    return {"type": "text", "text": letter * size, **more}


def request(tools, model="claude-sonnet-4-6", **body):
    return {"model": model, "tools": tools, "messages": [{"role": "user", "content": "hi"}], **body}


BASE = [tool("one"), tool("two")]
HEAD = [tool("one"), tool("two", "b")]


def config(toml):
    return convert(tomllib.loads(toml), Config, "test")


def price(base=BASE, head=HEAD, *, model=SONNET, toml="", verdict="cosmetic", **more):
    settings = config((f'model = "{model}"\n' if model else "") + toml)
    return assess(
        parse_block(base),
        parse_block(head),
        verdict=verdict,
        config=settings,
        target=settings.targets.get("t"),
        **more,
    )


def traffic(**keys):
    return "[traffic]\n" + "".join(f"{k.replace('_', '-')} = {v}\n" for k, v in keys.items())
