"""The functions and the model that every SDK's program offers as tools."""

from typing import Literal

from pydantic import BaseModel, Field

SYSTEM = "You run a shop."


def ran(tool):
    return {"ran": tool}


class Address(BaseModel):
    """Where a parcel goes."""

    street: str
    floor: int | None = Field(default=None, description="Leave out for a house.")


def reroute(order_id: str, address: Address, speed: Literal["fast", "slow"] = "slow") -> dict:
    """Send an order elsewhere — at most 500 €.

    Args:
        order_id: The order.
        address: The new destination.
        speed: How soon.
    """
    return ran("reroute")


def cancel(order_id: str) -> dict:
    """Cancel an order."""
    return ran("cancel")


FUNCTIONS = [reroute, cancel]
