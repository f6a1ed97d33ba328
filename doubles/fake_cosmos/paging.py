"""Cut results into pages, and resume them from continuation tokens."""

import itertools

from . import charges
from .values import UNDEFINED, size_of
from .wire import Refusal, Reply

MAX_PAGE_BYTES = 4 * 1024 * 1024
MAX_CURSORS = 1000
SHORT_PAGES = (0, 1, 2, 0, 5, 17, 50)


def page_size(request, default=100):
    try:
        size = int(request.headers.get("x-ms-max-item-count", default))
    except ValueError:
        size = 0
    if size == 0 or size < -1:
        raise Refusal("The page size must be -1 or a positive number.")
    return 1_000_000 if size == -1 else size


class Cursors:
    """Unfinished results. Their order is fixed, but a later page shows each item as it is by then, or skips it."""

    def __init__(self):
        self.results = {}
        self.numbers = itertools.count()

    def first_page(self, result, size, short):
        reply = self._page(str(next(self.numbers)), result, 0, 0, size, short, lambda item: item)
        reply.charge += result.charge
        return reply

    def next_page(self, token, size, short, refresh):
        match token.split(":"):
            case [cursor, page, position] if cursor in self.results and page.isdecimal() and position.isdecimal():
                return self._page(cursor, self.results[cursor], int(page), int(position), size, short, refresh)
        raise Refusal("The continuation token is invalid.")

    def _page(self, cursor, result, page, position, size, short, refresh):
        if short:
            size = min(size, SHORT_PAGES[page % len(SHORT_PAGES)])
        rows, used = [], 0
        while position < len(result.entries) and len(rows) < size:
            row = result.entries[position]
            if result.render:
                row = result.render(item) if (item := refresh(row)) else UNDEFINED
            if row is not UNDEFINED:
                weight = size_of(row)
                if rows and used + weight > MAX_PAGE_BYTES:
                    break
                rows.append(row)
                used += weight
            position += 1
        reply = Reply(200, {"Documents": rows, "_count": len(rows)}, charges.page(used))
        reply.headers["x-ms-item-count"] = str(len(rows))
        if position < len(result.entries):
            reply.headers["x-ms-continuation"] = f"{cursor}:{page + 1}:{position}"
            self.results[cursor] = self.results.pop(cursor, result)
            if len(self.results) > MAX_CURSORS:
                del self.results[next(iter(self.results))]
        return reply
