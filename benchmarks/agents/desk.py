"""The prompt, questions and tools that the Python agents share."""

from typing import Literal

from pydantic import BaseModel, Field

PROMPT = "You work at a parcel desk. Look a parcel up before you answer. " * 100
QUESTIONS = ("Where is parcel A1?", "Please send it to 1 High Street instead.")


class Address(BaseModel):
    street: str = Field(description="With the house number.")
    floor: int | None = None


class Receipt(BaseModel):
    code: str
    to: Address


def find_parcel(code: str, detail: Literal["short", "full"] = "short") -> dict:
    """Find a parcel.

    Args:
        code: The code on its label.
        detail: How much to report.
    """
    return {"code": code, "city": "Zürich", "late": False, "kilos": 1.5, "stops": ["depot", None]}


def redirect_parcel(code: str, address: Address) -> Receipt:
    """Send a parcel to another address.

    Args:
        code: The code on its label.
        address: Where it should go.
    """
    return Receipt(code=code, to=Address(street="Bahnhofstraße 1"))
