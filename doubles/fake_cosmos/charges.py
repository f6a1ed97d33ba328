"""A simple model of request units: good for comparing designs, not for predicting a bill.

It is fitted to Microsoft's published figures: a 1 KB read costs 1 and a 1 KB write 5; an insert with 1,536 floats
about 35 (65 with diskANN); a replace twice an insert, and a patch no less; a keyed top 10 on small data under 40, for
which the index lists five candidates a result. The slopes are assumptions. Indexes other than a vector's are free, and
a sort costs nothing, although on the service one without a composite index can cost far more than its rows.

A turn gains its vector by a delete and a create in one batch, which costs less here than a replace. The service also
indexes the turn again, so the real saving is smaller.
"""

REFUSED = 1.0
QUERY_PAGE = 2.5
CANDIDATES_PER_RESULT = 5


def read(size):
    """1 for the first KB, rising to about 10 at 100 KB."""
    return 1 + 0.09 * max(0, size / 1024 - 1)


def write(item, policy):
    """Five reads of the item without its vectors, plus each vector in proportion to its length. Deletes too."""
    size, indexing = item.size, 0
    for path, vector in item.vectors.items():
        size -= 8 * len(vector)
        indexing += (60 if policy.vector_indexes.get(path) == "diskANN" else 30) * len(vector) / 1536
    return 5 * read(size) + indexing


def replace(item, policy):
    """A replace, a patch, or an upsert of an item that exists."""
    return 2 * write(item, policy)


def load(items):
    """0.04 for each KB of the whole items that a query opens, vectors included, whatever it returns of them."""
    return 0.04 * sum(item.size for item in items) / 1024


def scan(rows, dimensions=0):
    """0.02 for each row that a query reads, and as much again for each 1,536 dimensions that it compares there."""
    return 0.02 * rows * (1 + dimensions / 1536)


def page(size):
    """Each page of results: a flat price, and 0.1 for each KB returned."""
    return QUERY_PAGE + 0.1 * size / 1024
