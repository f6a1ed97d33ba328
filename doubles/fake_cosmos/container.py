"""A container's items, and the transactions that change them."""

import base64
import uuid
from collections import deque

from . import charges, sql_log
from .compiler import Compiler
from .items import Item, check_id, patched
from .policy import DEFAULT_INDEXING, Policy
from .sql import parse
from .wire import Refusal, Reply

MAX_LAG = 100  # Transactions of one partition that a stale read can miss.


def rid_text(rid):
    return base64.b64encode(rid, altchars=b"+-").decode()


class Partition:
    def __init__(self):
        self.items = {}
        self.undo = deque(maxlen=MAX_LAG)  # of (lsn, {id: the item before, or None})

    def as_of(self, lsn):
        """The items by id, without the transactions after this log sequence number."""
        if not self.undo or self.undo[-1][0] <= lsn:
            return self.items
        items = dict(self.items)
        for written, before in reversed(self.undo):
            if written > lsn:
                items.update(before)
        return {name: item for name, item in items.items() if item}


class Container:
    def __init__(self, definition, database, rid, clock):
        self.rid = rid
        self.link = f"dbs/{database['id']}/colls/{definition['id']}"
        self.definition = definition | {
            "indexingPolicy": definition.get("indexingPolicy") or DEFAULT_INDEXING,
            "_rid": rid_text(rid),
            "_self": f"{database['_self']}colls/{rid_text(rid)}/",
        }
        self.policy = Policy(self.definition)
        self.clock = clock
        self.partitions = {}
        self.lsn = 0
        self.created = 0

    def live(self, keys=None, lsn=None):
        """The unexpired items of these partitions, or of all."""
        now, lsn = self.clock(), self.lsn if lsn is None else lsn
        partitions = self.partitions.values() if keys is None else filter(None, map(self.partitions.get, keys))
        return [item for partition in partitions for item in partition.as_of(lsn).values() if item.expires > now]

    def find(self, key, name, lsn):
        item = self.partitions[key].as_of(lsn).get(name) if key in self.partitions else None
        return item if item and item.expires > self.clock() else None

    def last_write(self, key):
        return self.partitions[key].undo[-1][0] if key in self.partitions else self.lsn

    def system_fields(self, previous):
        self.created += not previous
        rid = previous.document["_rid"] if previous else rid_text(self.rid + self.created.to_bytes(8, "little"))
        return {
            "_rid": rid,
            "_self": f"{self.definition['_self']}docs/{rid}/",
            "_etag": f'"{uuid.uuid4()}"',
            "_attachments": "attachments/",
            "_ts": int(self.clock()),
        }

    def commit(self, key, changes):
        """Store items by id under one log sequence number; None deletes."""
        if not changes:
            return
        self.lsn += 1
        partition = self.partitions.setdefault(key, Partition())
        partition.undo.append((self.lsn, {name: partition.items.get(name) for name in changes}))
        for name, item in changes.items():
            if item:
                partition.items[name] = item
            else:
                partition.items.pop(name, None)


class Transaction:
    """Operations on one partition, in the batch's wire format. Later ones see earlier ones."""

    def __init__(self, container, key, lsn):
        self.container = container
        self.key = key
        self.lsn = lsn
        self.changes = {}

    def commit(self):
        self.container.commit(self.key, self.changes)

    def apply(self, operation):
        verb, body = operation.get("operationType"), operation.get("resourceBody")
        name = check_id(body if verb in ("Create", "Upsert") else operation)
        old = self.changes[name] if name in self.changes else self.container.find(self.key, name, self.lsn)
        new = self._item(body, old) if verb in ("Create", "Upsert", "Replace") else None
        if new and new.id != name:
            raise Refusal("The id in the body differs from that of the item to replace.")
        if old and verb == "Create":
            raise Refusal("An item with this id already exists.", 409)
        if not old and verb not in ("Create", "Upsert"):
            raise Refusal("No item with this id exists.", 404)
        if old and operation.get("ifNoneMatch") in ("*", old.etag):
            if verb == "Read":
                return Reply(304, None, charges.read(0), {"etag": old.etag})
            raise Refusal("The item matches If-None-Match.", 412)
        if old and verb != "Read" and operation.get("ifMatch") not in (None, "*", old.etag):
            raise Refusal("The item's etag differs from If-Match.", 412)

        match verb:
            case "Read":
                return Reply(200, old.document, charges.read(old.size), {"etag": old.etag})
            case "Delete":
                self.changes[name] = None
                return Reply(204, None, charges.write(old, self.container.policy))
            case "Patch":
                new = self._patch(old, body)
        if not new:
            raise Refusal(f"The operation type {verb!r} is unknown.")
        self.changes[name] = new
        charge = (charges.replace if old else charges.write)(new, self.container.policy)
        return Reply(200 if old else 201, new.document, charge, {"etag": new.etag})

    def _item(self, body, old):
        container = self.container
        item = Item(body, container.system_fields(old), container.lsn + 1, container.policy)
        if item.key != self.key:
            raise Refusal("The partition key in the item differs from the one in the header.", substatus=1001)
        return item

    def _patch(self, old, patch):
        if type(patch) is not dict:
            raise Refusal("A patch must be an object.")
        if condition := patch.get("condition"):
            sql_log.note(text := f"SELECT * {condition}")
            select = parse(text)
            if not select.where or select.order or select.rank or select.limit:
                raise Refusal("A patch condition has the form FROM c WHERE ...")
            if Compiler(select.alias, {}, self.container.policy).compile(select.where)(old) is not True:
                raise Refusal("The item does not meet the patch's condition.", 412)
        return self._item(patched(old.document, patch.get("operations")), old)
