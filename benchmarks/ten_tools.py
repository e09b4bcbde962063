"""A clean check of an agent with ten tools, against the same check by another drift-bot.

Usage: python -m benchmarks.ten_tools OTHER_DRIFT_BOT [ROUNDS]

Run it on an idle machine. The figure is the median of ratios taken within a round.
"""

import json
import sys
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

from benchmarks.speed import DRIFT_BOT, STACKS, Stack, compare, run

AGENT = '''from pydantic_ai import Agent


def tool(number):
    def look_up(order: str, copies: int = 1) -> dict:
        """Look an order up."""
        return {"shelf": number, "order": order, "late": False}

    look_up.__name__ = f"look_up_{number}"
    return look_up


agent = Agent("openai:gpt-4o", tools=list(map(tool, range(10))), instructions="Help with orders.")
agent.run_sync("Hello")
'''


def check(program, stack, flags):
    arguments = ("--base", "base", "--head", "clean", "--no-blame", "--format", "json", *flags)
    cache = str(stack.fresh())
    done = run(program, "check", *arguments, cwd=stack.repository, DRIFT_BOT_CACHE=cache)
    [entry] = json.loads(done.stdout)["targets"]
    assert (entry["verdict"], entry["coverage"]["tools"]) == ("clean", 10)


def main(other, rounds="5"):
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(STACKS["pydantic-ai"], Path(folder), agent=AGENT)
        flags = stack.config(agent={"capture": "python agent.py"})
        stack.install("base")  # warms the installer's download cache
        stack.install("clean")
        checks = {
            "the other": partial(check, other, stack, flags),
            "this": partial(check, DRIFT_BOT, stack, flags),
        }
        compare("ten tools, clean", lambda: checks, Namespace(rounds=int(rounds)))


if __name__ == "__main__":
    main(*sys.argv[1:])
