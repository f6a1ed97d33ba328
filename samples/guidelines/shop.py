"""A simulated homeware shop. Its tools take any well-formed call, and say nothing of the shop's conventions."""

from dataclasses import asdict, dataclass, field
from typing import Literal

from agent_framework import Agent, SupportsChatGetResponse

from cosmos_memory_provider import GuidelineProvider

INSTRUCTIONS = """\
You work in the back office of a homeware shop. Look the order up, then carry out the request with your tools. \
Nobody can answer questions, so decide for yourself. End with one sentence on what you did."""


@dataclass(frozen=True)
class Order:
    number: int
    item: str
    material: str
    euros: int
    account: str = "private"
    channel: str = "web"
    country: str = "France"
    payment: str = "card, charged on dispatch"
    status: str = "dispatched"


@dataclass
class Shop:
    """One order, and all that has been done about it."""

    order: Order
    refunds: list[tuple[float, str]] = field(default_factory=list)
    parcels: list[tuple[str, str]] = field(default_factory=list)
    vouchers: list[tuple[float, int]] = field(default_factory=list)
    tickets: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    address: str = ""
    cancelled: bool = False

    def agent(self, client: SupportsChatGetResponse, guidelines: GuidelineProvider) -> Agent:
        tools = [self.get_order, self.refund, self.send_again, self.issue_voucher]
        tools += [self.change_address, self.cancel_order, self.open_ticket, self.tag_order]
        return Agent(client, instructions=INSTRUCTIONS, tools=tools, context_providers=[guidelines])

    def get_order(self, order: int) -> dict:
        """Look an order up."""
        self._find(order)
        return asdict(self.order)

    def refund(self, order: int, euros: float, method: Literal["card", "store_credit", "bank_transfer"]) -> str:
        """Pay money back to the customer."""
        self._find(order).refunds.append((euros, method))
        return "Refunded."

    def send_again(
        self,
        order: int,
        carrier: Literal["Swift", "Falcon", "Wren", "Heron", "Kite"],
        warehouse: Literal["Lille", "Leeds", "Ghent", "Turin", "Porto"],
    ) -> str:
        """Send the order's item again, free of charge."""
        self._find(order).parcels.append((carrier, warehouse))
        return "Sent."

    def issue_voucher(self, order: int, euros: float, valid_days: int) -> str:
        """Give the customer a voucher."""
        self._find(order).vouchers.append((euros, valid_days))
        return "Issued."

    def change_address(self, order: int, street: str) -> str:
        """Change the street and number that an order goes to."""
        self._find(order).address = street
        return "Changed."

    def cancel_order(self, order: int) -> str:
        """Cancel an order that has not been dispatched."""
        self._find(order).cancelled = True
        return "Cancelled."

    def open_ticket(
        self, order: int, queue: Literal["support", "finance", "logistics", "planning", "purchasing"], text: str
    ) -> str:
        """Write to another team."""
        self._find(order).tickets.append(queue)
        return "Opened."

    def tag_order(self, order: int, tag: str) -> str:
        """Put a tag on an order."""
        self._find(order).tags.append(tag.lower())
        return "Tagged."

    def _find(self, order: int) -> "Shop":
        if order != self.order.number:
            raise LookupError(f"There is no order {order}.")
        return self
