"""Serve an account on the loopback interface, from a thread of its own, with delay and faults on demand."""

import asyncio
import base64
import ssl
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import Future

from aiohttp import web

from . import control
from .account import Account
from .faults import Fault
from .values import dumps, plain
from .wire import Refusal, Request

KEY = base64.b64encode(b"Not a secret: the Cosmos DB double takes any key.").decode()
MAX_RECORDS = 20_000
MAX_RECORD_BYTES = 128 * 1024 * 1024


class FakeCosmos:
    """A Cosmos DB account for the length of a `with` block. Every setting may be changed while it serves.

    Attributes:
        url: The endpoint. With `tls` it is https, and Entra tokens are accepted for all but management.
        requests: The latest requests in order of arrival, as `wire.Request` records. Clear it at will.
        counts: Requests by kind, and `charge` their request units, including those that `requests` has dropped.
        delay: Seconds that each request waits before it is served.
        stale_reads: Reads and queries see no more than their session token demands, however long one waits; with no
            token they miss the partition's last write. Writes always see, and return the token of, the latest state.
        short_pages: Queries answer in short and empty pages, starting with an empty one.
        full_text: When false, the full-text functions are refused with 400, as by an emulator.
        batch_conditions: When false, a batch ignores its etags and patch conditions, as an emulator has.
        partition_delete: Whether the account has the capability to delete by partition key.
        consistency: The level that the account reports. It changes nothing else.
        regions: The URLs of further regions to read from, by name.
    """

    def __init__(self, port=0, tls=False):
        self.port = port
        self.tls = tls
        self.requests = []
        self.counts = Counter()
        self.charge = 0.0
        self.delay = 0.0
        self.stale_reads = False
        self.short_pages = False
        self.full_text = True
        self.batch_conditions = True
        self.partition_delete = False
        self.consistency = "Session"
        self.regions = {}
        self._account = Account(self)
        self._faults = []
        self._healed = asyncio.Event()
        self._lock = threading.RLock()
        self._loop = None

    @property
    def url(self):
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        ready = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(ready)), name="cosmos", daemon=True)
        self._thread.start()
        ready.result()
        return self

    def __exit__(self, *_):
        loop, self._loop = self._loop, None
        if loop:
            loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()

    def documents(self, database=None, container=None):
        """Copies of all the live items, system fields included."""
        with self._lock:
            return [
                plain(item.document)
                for database_name, each_database in self._account.databases.items()
                for container_name, each_container in each_database.containers.items()
                if database in (None, database_name) and container in (None, container_name)
                for item in each_container.live()
            ]

    def fail(self, fault, *, times=1, on=None, after=0, substatus=None):
        """Strike coming requests. Of several faults, the earliest that strikes wins.

        Args:
            fault: An HTTP status, "hang", "disconnect" or "commit-then-disconnect". A hung request is served once
                healed, unless its client has gone.
            times: How many requests to strike; None means all until `heal()`.
            on: A kind of request, or a predicate on its record. None matches all, the SDK's "meta" requests too.
            after: How many matching requests to let through first.
            substatus: Sent with an HTTP status.
        """
        with self._lock:
            self._faults.append(Fault(fault, times, on, after, substatus))

    def heal(self):
        """Clear the faults and release hung requests."""
        with self._lock:
            self._faults.clear()
            healed, self._healed = self._healed, asyncio.Event()
        if self._loop:
            self._loop.call_soon_threadsafe(healed.set)

    def advance(self, seconds):
        """Move the clock behind `_ts` and TTL."""
        with self._lock:
            self._account.skew += seconds

    async def _serve(self, ready):
        loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        try:
            server = web.Server(self._handle, handler_cancellation=True, access_log=None, max_field_size=65536)
            context = _tls_context() if self.tls else None
            listener = await loop.create_server(server, "127.0.0.1", self.port, ssl=context, backlog=1024)
        except Exception as error:  # noqa: BLE001 - raised again in the thread that waits
            ready.set_exception(error)
            return
        self.port, self._loop = listener.sockets[0].getsockname()[1], loop
        ready.set_result(None)
        await self._stopping.wait()
        listener.close()
        for connection in server.connections:
            if connection.transport:
                connection.transport.abort()
        await asyncio.sleep(0)  # Lets the aborted sockets close.

    async def _handle(self, http):
        started = time.monotonic()
        request = Request(http.method, http.rel_url.raw_path, http.headers, await http.content.read(), started)
        if request.segments[:1] == ["_control"]:
            return _response(control.answer(self, request, http.query))
        self._record(request)
        try:
            reply = await self._answer(request)
            if reply is None:
                if http.transport:
                    http.transport.abort()
                return web.Response()
            response, request.status = _response(reply), reply.status
            return response
        finally:
            request.ended = time.monotonic()

    async def _answer(self, request):
        """The reply, or None to drop the connection."""
        with self._lock:
            fault, healed = next((fault for fault in self._faults if fault.strikes(request)), None), self._healed
        effect = fault and fault.effect
        if self.delay:
            await asyncio.sleep(self.delay)
        if effect == "hang":
            await healed.wait()
        elif effect == "disconnect":
            return None
        elif isinstance(effect, int):
            return Refusal("An injected fault.", effect, fault.substatus).reply()
        with self._lock:
            reply = self._account.answer(request)
        request.charge = round(reply.charge, 2)
        self.charge += request.charge
        return None if effect == "commit-then-disconnect" else reply

    def _record(self, request):
        self.requests.append(request)
        self.counts[request.kind] += 1
        if self.counts.total() % 100 == 0:
            del self.requests[:-MAX_RECORDS]
            if sum(len(record.raw) for record in self.requests) > MAX_RECORD_BYTES:
                del self.requests[: len(self.requests) // 2]


def _response(reply):
    headers = reply.headers | {"x-ms-request-charge": f"{reply.charge:.2f}", "x-ms-activity-id": str(uuid.uuid4())}
    body = None if reply.body is None else dumps(reply.body).encode()
    return web.Response(status=reply.status, body=body, headers=headers, content_type="application/json")


def _tls_context():
    import trustme  # Slow to import, and seldom needed.

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1", "localhost").configure_cert(context)
    return context
