"""The findings about one pair of schemas. A narrowing is recorded only with its witness."""

from collections.abc import Iterable

from drift_bot.block.encoding import Json
from drift_bot.block.finding import Finding
from drift_bot.block.schema import describe
from drift_bot.block.schema.describe import Sides, Statement
from drift_bot.block.schema.witness import Place, Witnesses

_BREAKING = ("narrowed", "parameter-removed")


class SchemaFindings:
    def __init__(self, witnesses: Witnesses) -> None:
        self._witnesses = witnesses
        self.all: list[Finding] = []

    def add(
        self, rule: str, where: str, statement: Statement, sides: Sides, witness: Json = None
    ) -> None:
        finding = Finding(
            rule=rule,
            verdict="breaking" if rule in _BREAKING else "interface",
            message=statement.message,
            parameter=statement.parameter,
            pointer=where,
            old=sides[0],
            new=sides[1],
            witness=witness,
            undecided=rule == "undecided",
            extra_keys_only=rule == "narrowed" and statement.extra_keys_only,
        )
        self.all.append(finding)

    def narrowed(
        self, place: Place, values: Iterable[Json], where: str, statement: Statement, sides: Sides
    ) -> None:
        """Try `values` at `place`; if none gives a witness, the change is undecided."""
        witness = self._witnesses.find(place, values)
        self.add("undecided" if witness is None else "narrowed", where, statement, sides, witness)

    def undecided(self, place: Place, reason: str) -> None:
        self.add("undecided", place.pointer, describe.about(place, reason), describe.sides(place))
