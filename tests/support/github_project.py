"""A tiny agent whose three tools come from three packages, for stories about pull requests."""

from tests.support.wheels import offline, wheel

PACKAGES = ("alpha", "beta", "gamma")
CONFIG = """\
model = "anthropic:claude-sonnet-4-6"
targets.agent.import = "tools:TOOLS"
traffic = { requests-per-minute = 600, seconds-to-first-token = 3, prefix-tokens = 20000 }
"""
_TOOLS = """\
import alpha, beta, gamma

TOOLS = [
    {"name": p.__name__, "description": p.WORDING, "input_schema": {"type": "object"}}
    for p in (alpha, beta, gamma)
]
"""
# Version 1.1 changes nothing. Versions 2 and 3 each reword the package's tool.
_WORDING = {"1": "Finds things.", "1.1": "Finds things.", "2": "Looks things up.", "3": "Searches."}


class Project:
    def __init__(self, folder):
        self.wheels = folder
        for name in PACKAGES:
            for version, wording in _WORDING.items():
                wheel(folder, name, version, f"WORDING = {wording!r}")

    def files(self, config=CONFIG):
        return {"drift-bot.toml": config, "tools.py": _TOOLS} | self.pins()

    def pins(self, **versions):
        """On adjacent lines, so that git cannot merge two updates."""
        pins = "".join(f"{name}=={versions.get(name, 1)}\n" for name in PACKAGES)
        return {"requirements.txt": offline(self.wheels) + pins}
