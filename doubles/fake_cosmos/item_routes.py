"""Answer the requests that concern a container's items."""

import json
import re
from email.utils import parsedate_to_datetime
from functools import lru_cache

from azure.cosmos import PartitionKey

from . import charges, planning, sql_log
from .container import Transaction
from .items import MAX_BYTES
from .paging import page_size
from .query import Query, Result
from .wire import Refusal, Reply

KEY_HEADER = "x-ms-documentdb-partitionkey"
RANGE_HEADER = "x-ms-documentdb-partitionkeyrangeid"


class ItemRequest:
    """One request to one container. `lsn` is the point in the container's history that it sees."""

    def __init__(self, request, container, cursors, settings):
        self.request = request
        self.headers = request.headers
        self.container = container
        self.cursors = cursors
        self.settings = settings
        self.lsn = container.lsn
        self.key = None

    def answer(self):
        try:
            reply = self._route()
        except Refusal as refusal:
            reply = refusal.reply()
            reply.charge = charges.REFUSED if refusal.status in (404, 409, 412) else 0
        lsn = self.container.lsn if self.request.kind in ("write", "batch") else self.lsn
        reply.headers |= {
            "x-ms-session-token": f"0:-1#{lsn}",
            "x-ms-alt-content-path": self.container.link.encode("ascii", "backslashreplace").decode(),
            "x-ms-content-path": self.container.definition["_rid"],
            RANGE_HEADER: "0",
        }
        return reply

    def _route(self):
        request = self.request
        if len(request.raw) > MAX_BYTES:
            raise Refusal("The request is larger than 2 MB.", 413)
        if KEY_HEADER in self.headers:
            try:
                self.key = self.container.policy.key(json.loads(self.headers[KEY_HEADER]))
            except ValueError:
                raise Refusal("The partition key header is not JSON.") from None
        elif request.kind in ("read", "write", "batch"):
            raise Refusal("This operation needs a partition key.")
        if request.kind in ("read", "query", "feed") and "A-IM" not in self.headers:
            self.lsn = self._visible_lsn()

        match request.kind, request.method, request.segments[4:]:
            case "plan", _, _:
                return Reply(200, planning.plan(self._compile(request.json(dict))))
            case "query", _, _:
                return self._query()
            case "batch", _, _:
                return self._batch()
            case "feed", _, _ if "A-IM" in self.headers:
                return self._change_feed()
            case "feed", _, _:
                return self._paged(lambda: Result(self._scope(), 0, lambda item: item.document))
            case _, "POST", ["docs"]:
                return self._point("Upsert" if request.flag("x-ms-documentdb-is-upsert") else "Create")
            case _, "GET" | "PUT" | "PATCH" | "DELETE" as method, ["docs", name]:
                return self._point({"GET": "Read", "PUT": "Replace"}.get(method, method.title()), self._id(name))
            case _, "POST", ["operations", "partitionkeydelete"]:
                if not self.settings.partition_delete:
                    raise Refusal("The account lacks the capability DeleteAllItemsByPartitionKey.")
                self.container.commit(self.key, {item.id: None for item in self._scope()})
                return Reply(200)
        raise Refusal("The double does not serve this request.", 405)

    def _visible_lsn(self):
        """A stale replica has come as far as the session token demands; with no token, it misses the last write."""
        container = self.container
        if not (token := self.headers.get("x-ms-session-token")):
            return max(0, container.last_write(self.key) - 1) if self.settings.stale_reads else container.lsn
        if not (match := re.fullmatch(r"0:-?\d+#(\d+)", token)):
            raise Refusal(f"The session token {token!r} is invalid.")
        if int(match[1]) > container.lsn:
            raise Refusal("The read session is not available for the session token.", 404, 1002)
        return int(match[1]) if self.settings.stale_reads else container.lsn

    def _id(self, name):
        """Given a whole item, the SDK follows its `_self` link, which holds resource ids in place of names."""
        if self.request.segments[3] == self.container.definition["_rid"]:
            return next((item.id for item in self._scope() if item.document["_rid"] == name), name)
        return name

    def _scope(self):
        """The items under the request's key, under its key prefix, or in the whole container."""
        keys = None if self.key is None else [self.key]
        if keys is None and "x-ms-start-epk" in self.headers:
            start, end = self.headers["x-ms-start-epk"], self.headers["x-ms-end-epk"]
            keys = [key for key in self.container.partitions if start <= _effective_key(key) < end]
        return self.container.live(keys, self.lsn)

    def _point(self, verb, name=None):
        transaction = Transaction(self.container, self.key, self.lsn)
        reply = transaction.apply(
            {
                "operationType": verb,
                "id": name,
                "resourceBody": None if verb in ("Read", "Delete") else self.request.json(dict),
                "ifMatch": self.headers.get("If-Match"),
                "ifNoneMatch": self.headers.get("If-None-Match"),
            }
        )
        transaction.commit()
        if self._minimal(verb):
            reply.body = None
        return reply

    def _minimal(self, verb):
        return verb != "Read" and self.headers.get("Prefer") == "return=minimal"

    def _batch(self):
        operations = self.request.json(list)
        if not 1 <= len(operations) <= 100 or not all(type(operation) is dict for operation in operations):
            raise Refusal("A batch takes 1 to 100 operations.")
        transaction, results, steps = Transaction(self.container, self.key, self.lsn), [], []
        for index, operation in enumerate(operations):
            if not self.settings.batch_conditions:
                operation.pop("ifMatch", None)
                if operation.get("operationType") == "Patch":
                    operation["resourceBody"].pop("condition", None)
            try:
                reply = transaction.apply(operation)
            except Refusal as refusal:
                results = [{"statusCode": 424, "requestCharge": 0} for _ in operations]
                results[index] = {"statusCode": refusal.status, "requestCharge": 1, "message": str(refusal)}
                return Reply(207, results, charges.REFUSED)
            result = {"statusCode": reply.status, "requestCharge": round(reply.charge, 2)}
            if "etag" in reply.headers:
                result["eTag"] = reply.headers["etag"]
            if reply.body and not self._minimal(operation["operationType"]):
                result["resourceBody"] = reply.body
            results.append(result)
            name = f"{operation['operationType'].lower()} {(reply.body or {}).get('type', 'item')}"
            steps.append((name, result["requestCharge"]))
        transaction.commit()
        self.request.steps = steps
        return Reply(200, results, sum(result["requestCharge"] for result in results))

    def _compile(self, body):
        sql_log.note(body.get("query"))
        return Query(body, self.container.policy, self.settings.full_text)

    def _query(self):
        step, body = planning.split_step(self.request.json(dict))
        query = self._compile(body)
        if step and query.components:
            # The SDK reads only the first page of these steps.
            result = planning.run_step(step, query, self._scope())
            return self.cursors.first_page(result, page_size(self.request, default=-1), short=False)
        if step:
            return self._paged(lambda: planning.run_step(step, query, self._scope()))
        if self.key is None and RANGE_HEADER not in self.headers:
            if not self.request.flag("x-ms-documentdb-query-enablecrosspartition"):
                raise Refusal("A cross-partition query is required but disabled.")
            if planning.needs_plan(query):
                raise Refusal("The gateway cannot serve this cross-partition query without a plan.", substatus=1004)
        return self._paged(lambda: query.run(self._scope()))

    def _paged(self, run):
        size, short = page_size(self.request), self.settings.short_pages
        if token := self.headers.get("x-ms-continuation"):
            return self.cursors.next_page(
                token, size, short, lambda old: self.container.find(old.key, old.id, self.lsn)
            )
        return self.cursors.first_page(run(), size, short)

    def _change_feed(self):
        """The latest version of each changed item, and no deletes. A page never splits a transaction."""
        if self.headers["A-IM"].lower() != "incremental feed":
            raise Refusal("Only the latest-version change feed is available.")
        position = self.headers.get("If-None-Match", "0").strip('"')
        if position != "*" and not position.isdecimal():
            raise Refusal("The change feed's continuation is invalid.")
        after = self.lsn if position == "*" else int(position)
        items = sorted((item for item in self._scope() if item.lsn > after), key=lambda item: item.lsn)
        if (since := self.headers.get("If-Modified-Since")) and "If-None-Match" not in self.headers:
            items = [item for item in items if item.document["_ts"] >= parsedate_to_datetime(since).timestamp()]
        if not items:
            return Reply(304, None, charges.read(0), {"etag": f'"{self.lsn}"'})
        last = items[: 1 if self.settings.short_pages else page_size(self.request)][-1].lsn
        items = [item for item in items if item.lsn <= last]
        body = {"Documents": [item.document | {"_lsn": item.lsn} for item in items], "_count": len(items)}
        return Reply(200, body, charges.page(sum(item.size for item in items)), {"etag": f'"{last}"'})


@lru_cache(maxsize=100_000)
def _effective_key(key):
    """The hash by which the SDK addresses a key prefix. Only the SDK's own function is sure to agree with it."""
    return PartitionKey._get_hashed_partition_key_string(json.loads(key), kind="MultiHash")
