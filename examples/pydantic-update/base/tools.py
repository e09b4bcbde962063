"""The tools of a small billing agent."""

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field


class FindInvoices(BaseModel):
    """List a customer's invoices, newest first."""

    customer_id: str
    status: Literal["open", "paid", "void"] | None = None
    limit: int = Field(default=20, ge=1, le=100)


class SendReminder(BaseModel):
    """Email the customer about an open invoice."""

    invoice_id: str
    tone: Literal["friendly", "firm"] = "friendly"


class IssueCredit(BaseModel):
    """Credit part of an invoice back to the customer."""

    invoice_id: str
    amount: Decimal = Field(description="In the invoice's currency.")


TOOLS = [
    {
        "name": model.__name__,
        "description": model.__doc__,
        "input_schema": model.model_json_schema(),
    }
    for model in (FindInvoices, SendReminder, IssueCredit)
]
