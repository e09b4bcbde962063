"""Dummy values for the environment variables that a failed program says it lacks."""

import re

_ADDRESS = "URL|URI|ENDPOINT"
_ASKED_FOR = re.compile(
    rf"\b((?:[A-Z][A-Z0-9]*_)+(?:{_ADDRESS}|HOST|KEY|TOKEN|SECRET|PASSWORD|USER(?:NAME)?|EMAIL|ID))\b"
    r"|^KeyError: '([A-Z][A-Z0-9_]+)'"
    r"|^(\w+)\n +[Ff]ield required",  # pydantic-settings names the field, in any case
    re.MULTILINE,
)
# Addresses stay on this machine, on a port where nothing listens.
_VALUES = {_ADDRESS: "http://127.0.0.1:9", "HOST": "127.0.0.1", "PORT": "9"}


def asked_for(output: str) -> dict[str, str]:
    names = ("".join(groups).upper() for groups in _ASKED_FOR.findall(output))
    return {name: _dummy(name) for name in names if not name.startswith("ERR_")}


def _dummy(name: str) -> str:
    kind = name.rpartition("_")[2]
    return next((value for kinds, value in _VALUES.items() if re.fullmatch(kinds, kind)), "dummy")
