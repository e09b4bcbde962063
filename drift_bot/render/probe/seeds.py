"""Gives both sides of a comparison the same random numbers, in `random` and in NumPy.

Each function of the program draws from a stream of its own. With one stream for all, a library
that began to draw one more number, say for the pause before a retry, would change every later one.

Generators that are meant to be secure are left alone, `uuid4` among them: two runs that may reach
one database must not make the same key. Masks hide what those give.
"""

from __future__ import annotations

import os
import sys

from . import notes

TYPE_CHECKING = False  # `typing` takes long to import
if TYPE_CHECKING:
    from typing import Any

_SEED = int(os.environ.get(notes.SEED_VARIABLE, "0"))
_UNPATCHED = ("Random", "SystemRandom", "getstate", "setstate")
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>")


class _Streams:
    def __init__(self, generator: Any) -> None:
        self.is_seeded = False
        """The program has chosen a seed, and so gets the numbers that it would in production."""
        self._generator = _shifted(generator) if _SEED % 2 else generator
        self._streams: dict[tuple[str, str], Any] = {}

    def of(self, frame: Any) -> Any:
        while frame.f_back and frame.f_code.co_name in _COMPREHENSIONS:
            frame = frame.f_back  # from Python 3.12 these have no frame of their own
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        key = package, frame.f_code.co_name
        if key not in self._streams:
            self._streams[key] = self._generator(f"{key} {_SEED // 2}")
        return self._streams[key]


def _shifted(generator: Any) -> Any:
    class Shifted(generator):  # type: ignore[misc]
        """Differs from its plain twin in every choice, even one between two things."""

        def random(self) -> float:
            return float((super().random() + 0.5) % 1)

        def getrandbits(self, k: int) -> int:
            return int(super().getrandbits(k) ^ ((1 << k) - 1))

        def _randbelow(self, n: int) -> int:
            drawn = n
            while drawn >= n > 0:  # as `Random` draws it
                drawn = super().getrandbits(n.bit_length())
            return (drawn + (n + 1) // 2) % n

    return Shifted


class _Function:
    """One of `random`'s. A plain function would turn into a method if a class held it."""

    def __init__(self, name: str, original: Any, streams: _Streams) -> None:
        self._original, self._streams = original, streams
        self.__name__ = self.__qualname__ = name
        self.__module__ = "random"

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.__name__ == "seed":
            self._streams.is_seeded = any(value is not None for value in (*args, *kwargs.values()))
        if self._streams.is_seeded or self.__name__ == "seed":
            return self._original(*args, **kwargs)
        # In a thread that was started on this very function, there is no caller.
        frame = sys._getframe()
        return getattr(self._streams.of(frame.f_back or frame), self.__name__)(*args, **kwargs)


def _patch_random(random: Any) -> None:
    streams = _Streams(random.Random)
    seed_as_asked = random.Random.seed

    def seed(self: Any, a: Any = None, *args: Any, **kwargs: Any) -> None:
        frame: Any = sys._getframe(1)
        while frame.f_back and frame.f_globals is vars(random):
            frame = frame.f_back
        # Runs that are not contained share the folder for temporary files.
        if a is None and frame.f_globals.get("__name__") != "tempfile":
            a = streams.of(frame).getrandbits(64)
        seed_as_asked(self, a, *args, **kwargs)

    for name in random.__all__:
        if name not in _UNPATCHED:
            setattr(random, name, _Function(name, getattr(random, name), streams))
    random.Random.seed = seed


def _patch_numpy(bit_generator: Any) -> None:
    """Every generator that is given no seed takes one from this function."""
    import random

    bit_generator.randbits = random.getrandbits


PATCHES = {"random": _patch_random, "numpy.random.bit_generator": _patch_numpy}
