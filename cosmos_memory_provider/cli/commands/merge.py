"""`merge`: a guest signs in."""

import argparse

from ..._util import checks
from ...bank import engine_of
from ..arguments import Commands, Once, command
from ..opening import Services
from ..output import confirm, print_result, with_progress
from ..owners import is_known


def add_to(commands: Commands) -> None:
    parser = command(commands, "merge", merge, user=True)
    parser.add_argument("--into", action=Once, required=True, metavar="USER", help="the id that the guest signed in as")
    parser.add_argument("--yes", action="store_true", help="do not ask")


async def merge(args: argparse.Namespace, services: Services) -> None:
    """Move all that a guest (--user) has to another user, and erase the guest. It is safe to run again."""
    if checks.identifier("--user", args.user) == checks.identifier("--into", args.into):
        raise ValueError("--user and --into are the same, so there is nothing to merge.")
    bank = services.bank(forgets=True)
    if known := await is_known(bank, args.user, args.namespace):
        new = "" if await is_known(bank, args.into, args.namespace) else "the new user "
        confirm(f"Move all that {args.user} has to {new}{args.into}? This cannot be undone.", yes=args.yes)
        await with_progress("Merging", bank.merge(args.user, args.into))
    else:  # a merge that was cut short while it erased the guest leaves them unknown, but not yet gone
        engine = engine_of(bank)
        await with_progress("Merging", engine.transactions.finish_cleanup(engine.db.user(args.user)))
        await engine.db.tidy()
    said = f"Merged {args.user} into {args.into}." if known else "Nothing was merged."
    result = {"merged": args.user, "into": args.into}
    print_result(result | ({} if known else {"found": False}), said, as_json=args.json)
