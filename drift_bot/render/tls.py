"""A throwaway certificate authority, by which the stand-in can answer under any host's name.

Its key stays in memory, and only the programs that drift-bot runs are told to trust it.
"""

import os
import ssl
import threading
from functools import cache, lru_cache
from pathlib import Path

import trustme

_lock = threading.Lock()


@cache
def _new_authority() -> trustme.CA:
    return trustme.CA(organization_name="drift-bot")


def _authority() -> trustme.CA:
    with _lock:  # or two threads could each make one
        return _new_authority()


def trusted_certificates(*, with_the_machines: bool) -> bytes:
    """What a run trusts. One that may reach real hosts needs the usual authorities too."""
    bundle = _authority().cert_pem.bytes()
    if not with_the_machines:
        return bundle
    names = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
    paths = {ssl.get_default_verify_paths().cafile, *map(os.environ.get, names)}
    files = [Path(path) for path in paths if path and Path(path).is_file()]
    if not files:
        import certifi

        files = [Path(certifi.where())]
    return b"\n".join([bundle, *(file.read_bytes() for file in sorted(files))])


@lru_cache(maxsize=256)
def server_context(host: str) -> ssl.SSLContext:
    """For a client that asked for `host`, or that names another host in its handshake."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    names = [host, "127.0.0.1"] if host == "localhost" else [host]
    _authority().issue_cert(*names).configure_cert(context)
    # HTTP/2 only for clients that offer nothing else, such as the AWS SDK for JavaScript.
    context.set_alpn_protocols(["http/1.1", "h2"])
    context.sni_callback = _switch_to_named_host
    return context


def _switch_to_named_host(
    connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object
) -> None:
    if name:
        connection.context = server_context(name.lower())
