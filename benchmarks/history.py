"""Time and peak memory of `drift-bot history` on a million distinct calls.

Usage: python benchmarks/history.py [CALLS].
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.history import migration

KINDS = ("valid",) * 6 + ("legacy",) * 2 + ("hybrid", "rejected")
SOURCES = ("live",) * 17 + ("retry", "replay")


def write(path: Path, calls: int) -> Counter[str]:
    """One call a line, no two alike, in five dialects and a conversation for every three."""
    kinds: Counter[str] = Counter()
    with path.open("w") as file:
        for serial in range(calls):
            kind = KINDS[serial % len(KINDS)]
            kinds[kind] += 1
            call = f"call_{serial:024}", "search_logs", migration.arguments_for(kind, serial)
            dialect = migration.DIALECTS[serial // 3 % len(migration.DIALECTS)]
            record = {
                "timestamp": f"{migration.date(serial * 50 // calls)}T12:00:{serial % 60:02}Z",
                "conversation_id": f"c{serial // 3}",
                "source": SOURCES[serial % len(SOURCES)],
                "request": dialect([call]),
            }
            file.write(json.dumps(record) + "\n")
    return kinds


def main() -> None:
    calls = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "calls.jsonl")
        kinds = write(path, calls)
        command = [sys.executable, "-m", "drift_bot", "history", str(path), "--format", "json"]
        started = time.monotonic()
        output = subprocess.check_output([*command, *migration.save_inputs(Path(folder))])
        seconds = time.monotonic() - started
        size = path.stat().st_size
    found = json.loads(output)
    if {kind: found[kind] for kind in kinds} != kinds:
        sys.exit(f"wrong counts: expected {dict(kinds)}")
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{calls:,} calls in {size / 1e6:,.0f} MB")
    print(f"{seconds:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU)")
    print(f"{peak / 1e6:.0f} MB peak memory")


if __name__ == "__main__":
    main()
