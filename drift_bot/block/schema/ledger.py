"""The findings about one pair of schemas. A narrowing gets in only with its witness."""

from collections.abc import Iterable

from drift_bot.block.encoding import Json
from drift_bot.block.finding import Finding
from drift_bot.block.schema import describe
from drift_bot.block.schema.witness import Place, Witnesses

Sides = tuple[str | None, str | None]
"""A finding's old and new values."""

_BREAKING = ("narrowed", "parameter-removed")


class Ledger:
    def __init__(self, witnesses: Witnesses) -> None:
        self._witnesses = witnesses
        self.findings: list[Finding] = []

    def add(self, rule: str, where: str, message: str, sides: Sides, witness: Json = None) -> None:
        finding = Finding(
            rule=rule,
            verdict="breaking" if rule in _BREAKING else "interface",
            message=message,
            pointer=where,
            old=sides[0],
            new=sides[1],
            witness=witness,
            undecided=rule == "undecided",
        )
        self.findings.append(finding)

    def narrowed(
        self, place: Place, values: Iterable[Json], where: str, message: str, sides: Sides
    ) -> None:
        """Try `values` at `place`; if none gives a witness, the change is undecided."""
        witness = self._witnesses.find(place, values)
        self.add("undecided" if witness is None else "narrowed", where, message, sides, witness)

    def undecided(self, place: Place, reason: str) -> None:
        self.add("undecided", place.pointer, describe.about(place, reason), describe.sides(place))
