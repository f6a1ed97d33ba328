"""Naming users and spaces in messages, and pointing out one that is mistyped."""

from collections.abc import Collection

from .._util.strings import counted
from ..bank import MemoryBank, engine_of
from ..console import lookup
from ..engine import listing
from ..models import Owner, Space
from .output import complain


def counted_owners(owners: Collection[Owner]) -> str:
    spaces = sum(isinstance(owner, Space) for owner in owners)
    counts = [counted(count, noun) for count, noun in ((len(owners) - spaces, "user"), (spaces, "space")) if count]
    return " and ".join(counts) or "0 users"


def named(owner: Owner) -> str:
    return f"the space {owner}" if isinstance(owner, Space) else owner


async def is_known(bank: MemoryBank, owner: Owner, namespace: str) -> bool:
    """Whether the store has `owner`. If not, say so and name the near matches."""
    if await lookup.exists(bank, owner):
        return True
    if isinstance(owner, Space):
        complain(f"No such space in the namespace {namespace}: {owner}. `cosmos-memory spaces` lists them.")
        return False
    complain(f"No such user in the namespace {namespace}: {owner}. Ids are exact.")
    for user_id, elsewhere in await listing.similar_users(engine_of(bank).transactions, owner):
        complain(f"  Did you mean {user_id}, in the namespace {elsewhere}?")
    return False
