"""Made-up values for the settings that a program wants. Addresses stay on this machine."""

import re

from drift_bot.core.addresses import Address

# Nothing listens on port 9.
NOWHERE = Address("localhost", 9)
_NOWHERE = f"127.0.0.1:{NOWHERE.port}"
_ADDRESS = re.compile(r"(?:.*_)?(?:URL|URI|ENDPOINT|DSN|CONNECTION_STRING|API_BASE)")
_SCHEMES = {
    "POSTGRES": "postgresql",
    "DATABASE": "postgresql",
    "REDIS": "redis",
    "MONGO": "mongodb",
}
_BY_LAST_WORD = {"HOST": "127.0.0.1", "PORT": "9", "EMAIL": "dummy@example.invalid"}
# Programs check that a key begins as its maker's keys do.
_KEY_PREFIX = re.compile(r"(?:xox[a-z]-|xapp-|[sprk]k[-_](?:test_|live_)?|gh[a-z]_|glpat-|ntn_)")


def dummy_value(name: str, example: str = "") -> str:
    """A value of the kind that the name, and any documented example, suggest."""
    name = name.upper()
    scheme, is_address, _ = example.partition("://")
    if is_address:
        return _address(scheme)
    if _ADDRESS.fullmatch(name):
        return _address(next((_SCHEMES[word] for word in _SCHEMES if word in name), "http"))
    if prefix := _KEY_PREFIX.match(example):
        return f"{prefix[0]}dummy"
    if name.endswith("_ID") and example.isdecimal():
        return "1"
    return _BY_LAST_WORD.get(name.rpartition("_")[2], "dummy")


def _address(scheme: str) -> str:
    if scheme.startswith("sqlite"):
        return f"{scheme}:///:memory:"
    if scheme.startswith(("postgres", "mysql", "mongodb")):
        return f"{scheme.removesuffix('+srv')}://dummy@{_NOWHERE}/dummy"
    return f"{scheme}://{_NOWHERE}"
