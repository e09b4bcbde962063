"""The prompt, questions and tools that the Python agents share."""

from typing import Literal

from pydantic import BaseModel, Field

PROMPT = "You work at a parcel desk. Look a parcel up before you answer. " * 100
QUESTIONS = ("Where is parcel A1?", "Please send it to 1 High Street instead.")


class Address(BaseModel):
    street: str = Field(description="With the house number.")
    floor: int | None = None


def find_parcel(code: str, detail: Literal["short", "full"] = "short") -> str:
    """Find a parcel.

    Args:
        code: The code on its label.
        detail: How much to report.
    """
    raise SystemExit("no tool may run")


def redirect_parcel(code: str, address: Address) -> str:
    """Send a parcel to another address.

    Args:
        code: The code on its label.
        address: Where it should go.
    """
    raise SystemExit("no tool may run")
