"""Seeded damage to a JSON message: to one of its values, or to its bytes."""

import json

_VALUES = [None, True, 0, -1, 1e999, "", "x", "\ud800", [], [[]], [None], {}, {"name": 1}, 10**30]
_TOO_DEEP = b"[" * 200_000  # for any Python's parser
_BYTES = [b"", b"\0", b"\xff", b"\n", b'"', b"{", b"}", _TOO_DEEP, b"9" * 5000, b"\xef\xbb\xbf"]


def mutated(rng, message):
    if rng.random() < 0.6:
        return json.dumps(with_other_value(rng, message)).encode()
    data = json.dumps(message).encode()
    at = rng.choice([index + 1 for index, byte in enumerate(data) if byte in b':,{"'])
    return data[:at] + rng.choice(_BYTES) + data[at + rng.choice([0, 1, 7, len(data)]) :]


def with_other_value(rng, value):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.15:
        return rng.choice(_VALUES)
    copy = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.15:
        del copy[key]
    else:
        copy[key] = with_other_value(rng, value[key])
    return copy
