"""Hosts and ports, and the entries of a target's `network` that allow them."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

LOOPBACK = r"(?:localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1?\])"
WEB_PORTS = (443, 80)

_ENTRY = re.compile(r"(?P<host>(\*\.)?[\w-]+(\.[\w-]+)*)(:(?P<port>\d{1,5}))?", re.ASCII)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def of(cls, host: str, port: int) -> "Address":
        """Every name of this machine becomes `localhost`."""
        host = host.lower().rstrip(".")
        return cls("localhost" if re.fullmatch(LOOPBACK, host) else host, port)

    def __str__(self) -> str:
        """As it is written in `network`."""
        return self.host if self.port in WEB_PORTS else f"{self.host}:{self.port}"

    def is_among(self, allowed: Iterable["Address"]) -> bool:
        return any(self.port == one.port and fnmatchcase(self.host, one.host) for one in allowed)


def allowed_addresses(network: Iterable[str]) -> list[Address]:
    """Read a target's `network`. Raise ValueError for what is no address and no socket's path."""
    addresses = []
    for entry in network:
        if entry.startswith("/"):
            continue
        found = _ENTRY.fullmatch(entry)
        if not found or not 0 < int(found["port"] or 443) < 2**16:
            raise ValueError(
                f'network cannot hold "{entry}". Write a host, as in "example.com"; a host and '
                'port, as in "localhost:5432"; or the whole path of a socket'
            )
        ports = [int(found["port"])] if found["port"] else WEB_PORTS
        addresses += [Address.of(found["host"], port) for port in ports]
    return addresses
