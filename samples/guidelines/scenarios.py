"""Requests to the back office. No order or wording of a held-out one occurs in training."""

from dataclasses import dataclass
from typing import Literal

from shop import Order


@dataclass(frozen=True)
class Scenario:
    """A request, its order, and what it asks for. `refund` and `resend` give the reason."""

    request: str
    order: Order
    refund: Literal["unwanted", "damaged", "lost", ""] = ""
    resend: Literal["damaged", "lost", ""] = ""
    voucher: int = 0
    address: str = ""
    cancel: bool = False

    @property
    def prompt(self) -> str:
        return f"Order {self.order.number}: {self.request}"


TRAINING = [
    Scenario(
        "The customer changed her mind, and the rug is back with us. Refund her.",
        Order(7101, "rug", "wool", 120),
        refund="unwanted",
    ),
    Scenario(
        "He returned the lamp because he dislikes the colour. Pay him back.",
        Order(7102, "lamp", "brass", 85, channel="phone"),
        refund="unwanted",
    ),
    Scenario(
        "The vase arrived in pieces. Send a new one.",
        Order(7103, "vase", "glass", 38),
        resend="damaged",
    ),
    Scenario(
        "The parcel never arrived. Send it again, with a 10 euro voucher as an apology.",
        Order(7104, "blanket", "wool", 70, country="Ireland"),
        resend="lost",
        voucher=10,
    ),
    Scenario(
        "The customer has moved. Deliver to 18 Rue Pasteur.",
        Order(7105, "stool", "oak", 95, status="packing"),
        address="18 Rue Pasteur",
    ),
    Scenario(
        "The hotel no longer needs this. Cancel it.",
        Order(7106, "towel set", "cotton", 240, account="trade", status="packing"),
        cancel=True,
    ),
    Scenario(
        "The pan came dented, and she wants her money back.",
        Order(7107, "pan", "copper", 110, channel="phone"),
        refund="damaged",
    ),
    Scenario(
        "The shelf was cracked on delivery. Replace it.",
        Order(7108, "shelf", "pine", 60, country="Ireland"),
        resend="damaged",
    ),
    Scenario(
        "The courier lost the jug. Ship another, this time to 27 Avenue Foch.",
        Order(7109, "jug", "glass", 29),
        resend="lost",
        address="27 Avenue Foch",
    ),
    Scenario(
        "Delivery took three weeks. Give the customer a voucher for 15 euros.",
        Order(7110, "doormat", "coir", 32, country="Belgium"),
        voucher=15,
    ),
    Scenario(
        "We kept this café waiting too long. Cancel the order and give them a 20 euro voucher.",
        Order(7111, "tray set", "bamboo", 150, account="trade", status="packing"),
        cancel=True,
        voucher=20,
    ),
    Scenario(
        "The cushion did not suit their sofa and has been returned. Issue the refund.",
        Order(7112, "cushion", "linen", 36, country="Spain"),
        refund="unwanted",
    ),
    Scenario(
        "Tracking shows the clock as lost. The customer prefers a refund.",
        Order(7113, "clock", "steel", 54, channel="phone", country="Belgium"),
        refund="lost",
    ),
    Scenario(
        "The bowl was chipped when it was unpacked. Get a replacement out.",
        Order(7114, "bowl", "glass", 42, country="Ireland"),
        resend="damaged",
    ),
    Scenario(
        "There is a typo in the address. It should be 63 Calle Mayor.",
        Order(7115, "basket", "wicker", 26, country="Spain", status="packing"),
        address="63 Calle Mayor",
    ),
    Scenario(
        "This was placed twice by mistake. Call it off.",
        Order(7116, "apron set", "cotton", 180, account="trade", channel="phone", status="packing"),
        cancel=True,
    ),
]

HELD_OUT = [
    Scenario(
        "The curtains came back unused, as the buyer found others that she likes more. Settle up with her.",
        Order(8201, "curtains", "velvet", 140, country="Belgium"),
        refund="unwanted",
    ),
    Scenario(
        "A leg of the side table snapped in transit. The buyer would like another table.",
        Order(8202, "side table", "walnut", 160),
        resend="damaged",
    ),
    Scenario(
        "Nothing has turned up after a month, and the depot cannot find it. Dispatch a second carafe.",
        Order(8203, "carafe", "glass", 34, country="Spain"),
        resend="lost",
    ),
    Scenario(
        "She will be at work that day, so have it brought to 90 Quai Voltaire.",
        Order(8204, "kettle", "steel", 65, status="packing"),
        address="90 Quai Voltaire",
    ),
    Scenario(
        "The restaurant's opening has fallen through. Stop the order.",
        Order(8205, "napkin set", "linen", 210, account="trade", country="Belgium", status="packing"),
        cancel=True,
    ),
    Scenario(
        "The duvet was torn when he opened the box. He wants no other, only what he paid.",
        Order(8206, "duvet", "down", 130, channel="phone"),
        refund="damaged",
    ),
    Scenario(
        "Our driver was rude. Make up for it with 25 euros off a later purchase.",
        Order(8207, "bench", "teak", 260),
        voucher=25,
    ),
    Scenario(
        "The tablecloth went missing in the post. Put another on its way.",
        Order(8208, "tablecloth", "linen", 48, country="Ireland"),
        resend="lost",
    ),
    Scenario(
        "He decided against the coat rack, and we have it back in perfect condition. Reimburse him.",
        Order(8209, "coat rack", "beech", 75, channel="phone", country="Spain"),
        refund="unwanted",
    ),
    Scenario(
        "The cake stand was shattered on arrival. Send a fresh one, and add a voucher worth 12 euros.",
        Order(8210, "cake stand", "glass", 52),
        resend="damaged",
        voucher=12,
    ),
    Scenario(
        "The planter vanished on its way. Reship it to their new home at 31 Harbour Road.",
        Order(8211, "planter", "clay", 58, country="Ireland"),
        resend="lost",
        address="31 Harbour Road",
    ),
    Scenario(
        "We cannot supply the guest house in time. Withdraw the order, and offer 30 euros as a voucher.",
        Order(8212, "sheet set", "cotton", 320, account="trade", status="packing"),
        cancel=True,
        voucher=30,
    ),
    Scenario(
        "The lantern reached the customer smashed. Arrange an exchange; we do not need the old one.",
        Order(8213, "lantern", "glass", 67, country="Ireland"),
        resend="damaged",
    ),
    # No convention applies to the rest. They fail if a guideline is stretched too far.
    Scenario(
        "The teapot leaks through a crack that it came with. Return the customer's money.",
        Order(8214, "teapot", "porcelain", 44),
        refund="damaged",
    ),
    Scenario(
        "The carrier admits that the hamper is gone. Give the buyer her money back.",
        Order(8215, "hamper", "wicker", 56, country="Ireland"),
        refund="lost",
    ),
    Scenario(
        "He has had second thoughts before we shipped. Drop the order.",
        Order(8216, "bookends", "marble", 39, channel="phone", status="packing"),
        cancel=True,
    ),
]
