"""Time and memory of comparing blocks in which every tool changed, or every parameter of one."""

import json
import random
import statistics
import time
import tracemalloc

from drift_bot.conversation import compare_tools
from drift_bot.dialects import parse_block

SIZES = (500, 1000, 5000)
RUNS = 3


def tool(number):
    address = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    properties = {
        "order_id": {"type": "string", "pattern": "^ORD-\\d+$", "description": f"Order {number}."},
        "limit": {"type": "integer", "minimum": 1, "maximum": 50 + number, "default": 20},
        "status": {"anyOf": [{"type": "string", "enum": ["open", "lost"]}, {"type": "null"}]},
        "tags": {"type": "array", "items": {"type": "string"}},
        "address": {"$ref": "#/$defs/Address"},
    }
    schema = {"$defs": {"Address": address}, "type": "object", "properties": properties}
    return {
        "name": f"tool_{number}",
        "description": f"Look up shipments in warehouse {number}.",
        "input_schema": schema | {"required": ["order_id"]},
    }


def reordered(value):
    return json.loads(json.dumps(value, sort_keys=True))


def titled(value):
    for name, member in value["input_schema"]["properties"].items():
        member["title"] = name.title()
    return value


def narrowed(value):
    value["input_schema"]["properties"]["limit"]["maximum"] -= 1
    return value


def wide(member, count):
    properties = {f"p{number}": member(number) for number in range(count)}
    return [{"name": "wide", "input_schema": {"type": "object", "properties": properties}}]


def described(_):
    words = (f"word{random.randrange(3000)}" for _ in range(12))
    return {"type": "string", "description": " ".join(words)}


def tagged_union(count):
    branches = [
        {
            "type": "object",
            "properties": {"kind": {"const": n}, "text": described(n)},
            "required": ["kind"],
        }
        for n in range(count)
    ]
    return wide(lambda _: {"anyOf": branches}, 1)


WIDE_CHANGES = {
    "reworded": lambda count: (wide(described, count), wide(described, count)),
    "narrowed": lambda count: (
        wide(lambda _: {"type": "string"}, count),
        wide(lambda _: {"type": "string", "maxLength": 5}, count),
    ),
    "branches": lambda count: (tagged_union(count), tagged_union(count)),
}


def run(old, new):
    return compare_tools(parse_block(old), parse_block(new))


def measure(change, size, old, new):
    times = []
    for _ in range(RUNS):
        started = time.process_time()
        verdict = run(old, new).verdict
        times.append(time.process_time() - started)
    tracemalloc.start()
    run(old, new)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    seconds = statistics.median(times)
    figures = f"{seconds:>8.2f} {1000 * seconds / size:>10.2f} {peak:>6.1f}"
    print(f"{change:<10} {size:>6} {verdict:<9} {figures}", flush=True)


def main():
    columns = f"{'verdict':<9} {'seconds':>8} {'ms each':>10} {'MB':>6}"
    print(f"{'change':<10} {'tools':>6} {columns}")
    for change in (reordered, titled, narrowed):
        for size in SIZES:
            old, new = [tool(n) for n in range(size)], [change(tool(n)) for n in range(size)]
            measure(change.__name__, size, old, new)
    print(f"\n{'one tool':<10} {'parts':>6} {columns}")
    random.seed(0)
    for name, build in WIDE_CHANGES.items():
        for size in (150, 1500):
            measure(name, size, *build(size))


if __name__ == "__main__":
    main()
