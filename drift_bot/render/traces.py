"""What the runs of one render met: whom they asked, who was refused, and what they read."""

from collections import defaultdict
from dataclasses import dataclass, field

from drift_bot.core.addresses import Address
from drift_bot.render.dummies import NOWHERE
from drift_bot.render.probe import notes
from drift_bot.render.run import Run

# Where local model servers listen unless told otherwise: Ollama, LM Studio, Jan and Docker's.
MODEL_PORTS = (11434, 1234, 1337, 12434)
# vLLM, llama.cpp, SGLang and gateways share theirs with much else.
COMMON_PORTS = (8000, 8080, 30000, 4000, 8443)
_KEPT_NOTES = (notes.LOADED, notes.MISSING)


@dataclass(frozen=True)
class WayIn:
    """How a program gets to the stand-in, beyond the web's two ports at its provider's name."""

    ports: frozenset[int] = frozenset()
    by_base_urls: bool = False


@dataclass
class Traces:
    """Taken from each run as it closes."""

    way_in: WayIn = field(default_factory=WayIn)
    contained: bool = False
    notes: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    read: frozenset[str] | None = frozenset()
    reached_outside: bool = False
    exceeded_cap: str | None = None
    stand_in_addresses: set[str] = field(default_factory=set)
    served_ports: set[int] = field(default_factory=set)
    answered: set[Address] = field(default_factory=set)
    turned_away: set[Address] = field(default_factory=set)
    unserved: set[str] = field(default_factory=set)
    """What was asked of a provider, and is neither a model's path nor a login."""
    unheard: set[Address] = field(default_factory=set)
    """Where a client connected and sent no request."""

    def refused(self) -> tuple[str, ...]:
        """As `network` would name them."""
        return tuple(sorted({str(address) for address in self.turned_away - {NOWHERE}}))

    def gaps(self) -> list[str]:
        gaps = []
        if self.unserved:
            gaps.append(f"The stand-in does not serve {', '.join(sorted(self.unserved))}.")
        for address in sorted(self.answered):
            if address.host == "localhost" and address.port in COMMON_PORTS:
                gaps.append(
                    f"Requests were compared as they were sent to {address}. If that is the "
                    "project's own gateway, start it with `serve` to compare what it sends on."
                )
        return gaps

    def take_from(self, run: Run) -> None:
        box, stand_in = run.sandbox, run.stand_in
        self.contained = box.contained
        for name in _KEPT_NOTES:
            self.notes[name].update(run.notebook.read(name))
        read = box.read()
        self.read = None if read is None or self.read is None else self.read | read
        self.reached_outside |= box.reached_outside()
        self.exceeded_cap = self.exceeded_cap or box.exceeded_cap()
        self.stand_in_addresses.add(box.own_address)
        self.answered |= stand_in.answered
        self.unheard |= stand_in.unheard
        self.turned_away |= box.refused()
        for address in self.unheard - self.answered - stand_in.refused.keys():
            if not stand_in.stands_for(address.host):
                self.turned_away.add(address)
        for address, path in list(stand_in.refused.items()):
            if address in self.answered or stand_in.stands_for(address.host):
                self.unserved.add(f"{address}{path}")
            else:
                self.turned_away.add(address)
        if run.target.serve:
            self.served_ports.add(int(run.env["PORT"]))
            self.turned_away.discard(Address("localhost", int(run.env["PORT"])))
