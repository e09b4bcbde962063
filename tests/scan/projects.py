"""Small real projects whose tool schema comes from a library with known releases."""

from tests.support.wheels import offline, wheel

SCHEMAS = {
    "same": {"type": "object", "properties": {"query": {"type": "string"}}},
    "cosmetic": {"properties": {"query": {"type": "string"}}, "type": "object"},
    "breaking": {"type": "object", "properties": {"query": {"type": "string", "maxLength": 3}}},
}
TOOLS = 'TOOLS = [{"name": "search", "description": "Find.", "input_schema": SCHEMA}]\n'
CONFIG = '[targets.agent]\nimport = "tools:TOOLS"\n'
STATIC = {
    "drift-bot.toml": '[targets.agent]\ncommand = "cat tools.json"\n',
    "tools.json": '[{"name": "search", "input_schema": {"type": "object"}}]',
}


def outcomes(ran):
    """Each repository's verdict, and the kind of each of its problems."""
    return {
        row["name"]: (row["verdict"], *(problem["kind"] for problem in row["problems"]))
        for row in ran.json["repositories"]
    }


def listed_by(command, more=""):
    """A project with nothing to install."""
    return {"drift-bot.toml": f"[targets.agent]\ncommand = '''{command}'''\n{more}"}


def release(wheels, library, version, kind="same"):
    source = "raise ImportError('gone')" if kind == "broken" else f"SCHEMA = {SCHEMAS[kind]!r}"
    wheel(wheels, library, version, source)


def project(wheels, library, pin="==1.0"):
    return {
        "drift-bot.toml": CONFIG,
        "requirements.txt": f"{offline(wheels)}{library}{pin}\n",
        "tools.py": f"from {library} import SCHEMA\n{TOOLS}",
    }


def with_future(wheels, kind):
    """A project on release 1.0 of a library whose release 2.0 makes this kind of change."""
    release(wheels, f"lib_{kind}", "1.0")
    release(wheels, f"lib_{kind}", "2.0", kind)
    return project(wheels, f"lib_{kind}")
