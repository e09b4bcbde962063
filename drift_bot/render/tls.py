"""A throwaway certificate authority, by which the stand-in can answer under any host's name.

Its key stays in memory, and only the programs that drift-bot runs are told to trust it. Making it
takes a tenth of a second, so that is put off until a run needs it.
"""

import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import trustme

_lock = threading.Lock()
_authority: "trustme.CA | None" = None


def has_authority() -> bool:
    return _authority is not None


def authority() -> "trustme.CA":
    import trustme

    global _authority
    with _lock:  # or two threads could each make one
        _authority = _authority or trustme.CA(organization_name="drift-bot")
        return _authority


def trusted_certificates(*, ours: bool, the_machines: bool) -> bytes:
    """Gives what a run trusts. One that may reach real hosts needs the usual authorities too.

    Without `ours`, it gets a certificate whose key nobody has, since some clients fail on an empty
    file.
    """
    if not ours:
        return Path(__file__).with_name("placeholder.crt").read_bytes()
    bundle = [authority().cert_pem.bytes()]
    if the_machines:
        import ssl

        import certifi

        names = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
        paths = {ssl.get_default_verify_paths().cafile, *map(os.environ.get, names)}
        files = sorted(path for path in paths if path and Path(path).is_file())
        bundle += [Path(file).read_bytes() for file in files or [certifi.where()]]
    return b"\n".join(bundle)
