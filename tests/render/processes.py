"""Watching processes that a test started."""

import subprocess
import time


def wait_for(condition, what):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.02)


def wait_until_gone(pid):
    def gone():
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        return state.strip()[:1] in (b"", b"Z")  # in a container, nobody may reap an orphan

    wait_for(gone, f"process {pid} to end")
