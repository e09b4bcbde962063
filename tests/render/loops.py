"""Capturing hand-written programs that build on programs/by_hand.py."""

from tests.render.trees import program, render_all

SECOND_AGENT = "loop(refuse, system='Write the reply.', tools=['send'])"


def converse(root, script, command="python app.py", **keys):
    files = {**program("by_hand.py"), "ran": "", "app.py": f"from by_hand import *\n{script}"}
    return render_all(root, "capture", command, files, **keys).samples


def ran(root):
    """What tools have logged. The file is there from the start, as a render removes new ones."""
    return (root / "checkout/ran").read_text()


def lengths(samples):
    return {label: len(sample.block().requests) for label, sample in samples.items()}
