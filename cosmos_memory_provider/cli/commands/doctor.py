"""`doctor`: why memory does not work here, or that it does."""

import argparse
import logging
from collections import Counter

from ..arguments import Commands, command
from ..doctor_checks import Doctor, Finding
from ..opening import Services
from ..output import print_json, say


def add_to(commands: Commands) -> None:
    command(commands, "doctor", doctor)


async def doctor(args: argparse.Namespace) -> int:
    """Check the settings, the store and both models, and name the fix for each failure."""
    findings = []
    signing_in = logging.getLogger("azure.identity")
    level = signing_in.level
    signing_in.setLevel(logging.ERROR)  # it logs a page for each attempt, and the finding says the same in a line
    try:
        async with Services(args) as services:
            async for finding in Doctor(services, args.store, args.embedder).findings():
                findings.append(finding)
                if not args.json:
                    _show(finding)
    finally:
        signing_in.setLevel(level)
    counts = Counter(finding.result for finding in findings)
    if args.json:
        print_json(findings)
    else:
        say(f"\n{counts['ok']} passed, {counts['fail']} failed, {counts['warn']} warned, {counts['skip']} skipped.")
    return 1 if counts["fail"] else 0


def _show(finding: Finding) -> None:
    say(f"{finding.result.replace('fail', 'FAIL'):<6}{finding.check:<17}{finding.detail}")
    if finding.fix:
        say(f"{'':<23}{finding.fix}")
    if finding.service_said:
        say(f"{'':<23}The service said: {finding.service_said}")
