"""A scripted model for the guidelines sample. It keeps a convention only if its request holds the rule."""

from pathlib import Path

from .fake_openai import ToolCall

SAMPLE = Path(__file__).parents[1] / "samples" / "guidelines"
RULES = {
    "handling fee": "When a customer returns a sound item, call refund with the price less 4 euros.",
    "phone refunds": "Call refund with bank_transfer if the order was taken by phone.",
    "glass": "Give send_again the carrier Heron for glass.",
    "Ireland": "Give send_again the warehouse Porto for Ireland.",
    "supplier claims": "After replacing a damaged item, use open_ticket to tell purchasing.",
    "new address": "After change_address, call tag_order with relabel.",
    "trade cancellations": "After cancel_order for a trade account, use open_ticket to tell planning.",
    "vouchers": "When you call issue_voucher, set valid_days to exactly 45, or the till refuses the voucher.",
}


class Clerk:
    """A `reply` for `FakeOpenAI`. It also reviews runs, and draws a rule from each complaint."""

    def __init__(self, scenarios, conventions):
        self.scenarios, self.conventions = scenarios, conventions

    def __call__(self, request):
        if request.schema == "guidelines":
            rules = [RULES[name] for name, broken in self.conventions.items() if broken.complaint in request.text]
            task = request.messages[-1][1].splitlines()[0].split(": ")[-1]
            return {"task": task, "guidelines": [{"advice": rule, "kind": "mistake"} for rule in rules]}
        if request.schema:
            return {"same": [], "verdicts": [{"line": number, "personal": False} for number in range(1, 13)]}
        scenario = next(scenario for scenario in self.scenarios if scenario.prompt in request.text)
        results = sum(role == "tool" for role, _ in request.messages)
        if results > 1:
            return "It is done."
        known = {
            name for name, rule in RULES.items() if rule in request.text and self.conventions[name].applies(scenario)
        }
        calls = _work(scenario, known) if results else [("get_order", {})]
        return [ToolCall(tool, {"order": scenario.order.number, **arguments}) for tool, arguments in calls]


def _work(scenario, known):
    if scenario.address:
        yield "change_address", {"street": scenario.address}
    if scenario.refund:
        euros = scenario.order.euros - (4 if "handling fee" in known else 0)
        yield "refund", {"euros": euros, "method": "bank_transfer" if "phone refunds" in known else "card"}
    if scenario.resend:
        carrier, warehouse = "Heron" if "glass" in known else "Swift", "Porto" if "Ireland" in known else "Lille"
        yield "send_again", {"carrier": carrier, "warehouse": warehouse}
    if scenario.voucher:
        yield "issue_voucher", {"euros": scenario.voucher, "valid_days": 45 if "vouchers" in known else 365}
    if scenario.cancel:
        yield "cancel_order", {}
    if "new address" in known:
        yield "tag_order", {"tag": "relabel"}
    if "supplier claims" in known:
        yield "open_ticket", {"queue": "purchasing", "text": "It was damaged."}
    if "trade cancellations" in known:
        yield "open_ticket", {"queue": "planning", "text": "It was cancelled."}
