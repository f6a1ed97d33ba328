"""What an import leaves beside the memories."""

from ..storage.records import Record


class Receipt(Record):
    """The preview's documents that one transaction took in, so that none is taken twice or comes back once forgotten.

    `keys` are digests of the service's own resource ids, and say nothing of any text.
    """

    type = "receipt"

    keys: tuple[str, ...]
