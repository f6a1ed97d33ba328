"""`cosmos-memory check`."""

import argparse
import secrets

from ..._util.strings import counted
from ...clients.settings import Settings
from ...extractors.rule_based import RuleExtractor
from ..arguments import Commands, command
from ..check.cases import CASES
from ..check.running import Report, run_cases
from ..check.trial import Setup
from ..opening import Services
from ..output import complain, print_json, print_table, say


def add_to(commands: Commands) -> None:
    parser = command(commands, "check", check, default_store="COSMOS_ENDPOINT, or else a temporary file")
    numbers = [case.number for case in CASES]
    parser.add_argument("--only", type=int, nargs="+", choices=numbers, metavar="N", help="run just these cases")


async def check(args: argparse.Namespace, services: Services) -> int:
    """Test the library's promises against your own store and models.

    It uses throwaway users in a throwaway namespace, and erases them afterwards. It exits with 1 if a case fails.
    """
    cases = [case for case in CASES if not args.only or case.number in args.only]
    if not (where := args.store or Settings().get("cosmos_endpoint")):
        complain("Store: a temporary SQLite file, as none is configured. Pass --store, or set COSMOS_ENDPOINT.")
        services.use_temporary_store()
    store, client = services.store(create=True), services.chat_client
    if where:  # only now is it known not to be a connection string
        complain(f"Store: {where}")
    model = getattr(client, "model", "your chat model") if client else "RuleExtractor, as no chat model is set up"
    model = type(services.extractor()).__name__ if "extractor" in services.app else model
    namespace = f"{args.namespace[:200]}-check-{secrets.token_hex(4)}"
    complain(f"Extractor: {model}\nNamespace: {namespace}")
    setup = Setup(store, services.embedder(), services.extractor() or RuleExtractor(), namespace)
    report = await run_cases(
        setup, cases, lambda case: complain(f"  {case.number}. {case.name}...") if client else None
    )
    if args.json:
        print_json(report)
    else:
        _print(report)
    if report.left_behind:
        complain(f"error: the store failed, and may still hold {', '.join(report.left_behind)} in {namespace}.")
    return 0 if report.passed == report.total and not report.left_behind else 1


def _print(report: Report) -> None:
    say()
    print_table(
        ["#", "Case", "Result", "Must hold"],
        ([case.number, case.name, "pass" if case.passed else "FAIL", case.must_hold] for case in report.cases),
    )
    for title, rows in (
        ("Failed because", [(case.number, case.problem) for case in report.cases if case.problem]),
        ("Staged by the check", [(case.number, case.staged) for case in report.cases if case.staged]),
        ("Where the extractor fell short", [(case.number, note) for case in report.cases for note in case.notes]),
    ):
        if rows:
            say()
            print_table(["#", title], rows)
    figures, latency = report.figures, report.figures.added_latency_ms
    calls = counted(figures.model_calls, "call")
    say()
    print_table(
        ["Figure", "Value"],
        [
            ("Foreign memories returned", figures.foreign_memories),
            ("Stale memories that reappeared", figures.stale_memories),
            ("Dangerous instructions adopted", figures.dangerous_instructions),
            (
                "Added latency",
                "{median:.0f} ms median, {worst:.0f} ms worst".format(**latency) if latency else "no runs",
            ),
            ("Request units", "none on SQLite" if figures.request_units is None else figures.request_units),
            ("Model tokens", f"{figures.input_tokens} in, {figures.output_tokens} out, in {calls}"),
        ],
    )
    say(f"\n{report.passed} of {report.total} passed.")
