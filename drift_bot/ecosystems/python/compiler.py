"""Run by a tree's Python, with nothing of the tree on its path: compile the files in argv.

It writes a list, in `marshal`'s form: each file's name, its hash as a wheel's RECORD spells it,
and its .pyc. py_compile would do the same, but takes three times as long to start.
"""

import binascii
import gc
import hashlib
import marshal
import sys
from importlib.util import MAGIC_NUMBER, source_hash

# It holds a hash of its source, and Python is to check that: https://peps.python.org/pep-0552/
_CHECKED_HASH = b"\3\0\0\0"
_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_FORM_THAT_EVERY_PYTHON_READS = 4


def main() -> None:
    gc.disable()
    compiled = []
    for name in sys.argv[1:]:
        try:
            with open(name, "rb") as file:
                source = file.read()
            code = compile(source, name, "exec", dont_inherit=True)
        except (OSError, SyntaxError, ValueError, RecursionError):  # source enters here
            continue
        digest = binascii.b2a_base64(hashlib.sha256(source).digest()).translate(_URL_SAFE, b"=\n")
        bytecode = MAGIC_NUMBER + _CHECKED_HASH + source_hash(source) + marshal.dumps(code)
        compiled.append((name, f"sha256={digest.decode()}", bytecode))
    sys.stdout.buffer.write(marshal.dumps(compiled, _FORM_THAT_EVERY_PYTHON_READS))


if __name__ == "__main__":
    main()
