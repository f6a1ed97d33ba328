"""The shop's unwritten conventions, and the check of a finished run. The agent sees none of this."""

from collections.abc import Callable
from typing import NamedTuple

from scenarios import Scenario
from shop import Shop

HANDLING_FEE = 4


class Convention(NamedTuple):
    """`complaint` is what comes back, some time later, when it is broken."""

    complaint: str
    applies: Callable[[Scenario], object]
    kept: Callable[[Shop], bool]


CONVENTIONS = {
    "handling fee": Convention(
        f"Finance says the refund was too high: we keep {HANDLING_FEE} euros when a customer returns a sound item.",
        lambda scenario: scenario.refund == "unwanted",
        lambda shop: all(euros == shop.order.euros - HANDLING_FEE for euros, _ in shop.refunds),
    ),
    "phone refunds": Convention(
        "The refund bounced: orders taken by phone can only be refunded by bank transfer.",
        lambda scenario: scenario.refund and scenario.order.channel == "phone",
        lambda shop: all(method == "bank_transfer" for _, method in shop.refunds),
    ),
    "glass": Convention(
        "The carrier turned the parcel away: only Heron takes glass.",
        lambda scenario: scenario.resend and scenario.order.material == "glass",
        lambda shop: all(carrier == "Heron" for carrier, _ in shop.parcels),
    ),
    "Ireland": Convention(
        "The parcel was never picked: Porto is the one warehouse that serves Ireland.",
        lambda scenario: scenario.resend and scenario.order.country == "Ireland",
        lambda shop: all(warehouse == "Porto" for _, warehouse in shop.parcels),
    ),
    "supplier claims": Convention(
        "We missed a claim on the supplier: purchasing needs a ticket whenever a damaged item is replaced.",
        lambda scenario: scenario.resend == "damaged",
        lambda shop: "purchasing" in shop.tickets,
    ),
    "new address": Convention(
        "It went to the old address: the packers only notice a change if the order is tagged relabel.",
        lambda scenario: scenario.address,
        lambda shop: "relabel" in shop.tags,
    ),
    "trade cancellations": Convention(
        "The stock stayed reserved: planning needs a ticket when a trade account's order is cancelled.",
        lambda scenario: scenario.cancel and scenario.order.account == "trade",
        lambda shop: "planning" in shop.tickets,
    ),
    "vouchers": Convention(
        "The till refused the voucher: ours have to be valid for exactly 45 days.",
        lambda scenario: scenario.voucher,
        lambda shop: all(days == 45 for _, days in shop.vouchers),
    ),
}


def complaints(scenario: Scenario, shop: Shop) -> list[str]:
    """Judge the shop's final state. A run has passed if there are no complaints."""
    applying = {name: convention for name, convention in CONVENTIONS.items() if convention.applies(scenario)}
    found = [convention.complaint for convention in applying.values() if not convention.kept(shop)]
    as_asked = (
        len(shop.refunds) == bool(scenario.refund)
        and ("handling fee" in applying or all(euros == shop.order.euros for euros, _ in shop.refunds))
        and ("phone refunds" in applying or all(method == "card" for _, method in shop.refunds))
        and len(shop.parcels) == bool(scenario.resend)
        and sum(euros for euros, _ in shop.vouchers) == scenario.voucher
        and scenario.address.lower() in shop.address.lower()
        and shop.cancelled == scenario.cancel
    )
    return found if as_asked else [*found, "The customer did not get what was asked for."]
