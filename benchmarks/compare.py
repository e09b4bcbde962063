"""Time and memory of comparing two blocks in which every tool changed, from 500 to 5,000 tools."""

import json
import statistics
import time
import tracemalloc

from drift_bot.block.compare import compare
from drift_bot.block.parse import parse_block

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


def run(old, new):
    return compare(parse_block(old), parse_block(new))


def main():
    print(f"{'change':<10} {'tools':>6} {'verdict':<9} {'seconds':>8} {'ms a tool':>10} {'MB':>6}")
    for change in (reordered, titled, narrowed):
        for size in SIZES:
            old, new = [tool(n) for n in range(size)], [change(tool(n)) for n in range(size)]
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
            print(f"{change.__name__:<10} {size:>6} {verdict:<9} {figures}", flush=True)


if __name__ == "__main__":
    main()
