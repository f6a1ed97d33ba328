"""`doctor`: why memory does not work here, or that it does."""

import argparse
import logging
from collections import Counter

from ..arguments import Commands, command
from ..doctor_checks import Doctor, Finding
from ..opening import Services
from ..output import print_result, say


def add_to(commands: Commands) -> None:
    command(commands, "doctor", doctor)


async def doctor(args: argparse.Namespace, services: Services) -> int:
    """Check the settings, the store and both models, and name the fix for each failure."""
    findings = []
    # It logs a page for each attempt, and the finding says the same in a line.
    logging.getLogger("azure.identity").setLevel(logging.ERROR)
    async for finding in Doctor(services, args.embedder).findings():
        findings.append(finding)
        if not args.json:
            _show(finding)
    counts = Counter(finding.result for finding in findings)
    said = f"\n{counts['ok']} passed, {counts['fail']} failed, {counts['warn']} warned, {counts['skip']} skipped."
    print_result(findings, said, as_json=args.json)
    return 1 if counts["fail"] else 0


def _show(finding: Finding) -> None:
    say(f"{finding.result.replace('fail', 'FAIL'):<6}{finding.check:<17}{finding.detail}")
    if finding.fix:
        say(f"{'':<23}{finding.fix}")
    if finding.service_said:
        say(f"{'':<23}The service said: {finding.service_said}")
