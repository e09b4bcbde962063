"""Run by a tree's Python, with nothing of the tree on its path: compile the files in argv.

Each line of output is a source's hash, as a wheel's RECORD spells it, and its .pyc with no stamp.
"""

import base64
import hashlib
import marshal
import sys
import warnings
from importlib.util import MAGIC_NUMBER


def main() -> None:
    warnings.simplefilter("ignore")
    for name in sys.argv[1:]:
        try:
            with open(name, "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
                source = file.read()
            code = compile(source, name, "exec", dont_inherit=True)
        except (OSError, SyntaxError, ValueError, RecursionError):  # source enters here
            continue
        digest = base64.urlsafe_b64encode(hashlib.sha256(source).digest()).rstrip(b"=")
        data = base64.b64encode(MAGIC_NUMBER + bytes(12) + marshal.dumps(code))
        sys.stdout.buffer.write(b"sha256=" + digest + b" " + data + b"\n")


if __name__ == "__main__":
    main()
