"""The account: who may call it, and its databases and containers."""

import itertools
import re
import time
from urllib.parse import unquote

from .container import Container, rid_text
from .item_routes import ItemRequest
from .items import check_id
from .paging import Cursors
from .wire import Refusal, Reply

RANGES_ETAG = '"1"'


class Database:
    def __init__(self, name, rid):
        self.rid = rid
        self.definition = {"id": name, "_rid": rid_text(rid), "_self": f"dbs/{rid_text(rid)}/"}
        self.containers = {}


class Account:
    def __init__(self, settings):
        self.settings = settings
        self.databases = {}
        self.cursors = Cursors()
        self.skew = 0.0
        self.numbers = itertools.count(1)

    def now(self):
        return time.time() + self.skew

    def answer(self, request):
        try:
            self._authorise(request)
            return self._route(request)
        except Refusal as refusal:
            return refusal.reply()

    def _authorise(self, request):
        """Any key signs well enough, and any token is good for items."""
        match = re.fullmatch(r"type=(master|aad)&ver=1\.0&sig=.+", unquote(request.headers.get("Authorization", "")))
        if not match or (match[1] == "aad" and not self.settings.tls):
            raise Refusal("The authorization header is missing or invalid.", 401)
        if match[1] == "aad" and request.kind == "meta" and request.method != "GET":
            raise Refusal("An Entra token cannot create or change databases or containers.", 403, 5300)

    def _route(self, request):
        match request.segments:
            case [] if request.method == "GET":
                return Reply(200, self._description())
            case ["dbs", *name] if len(name) <= 1:
                return self._manage(request, self.databases, name, "Databases", self._new_database)
            case ["dbs", database, "colls", *name] if len(name) <= 1:
                parent = _find(self.databases, database)
                return self._manage(
                    request, parent.containers, name, "DocumentCollections", lambda body: self._new_in(parent, body)
                )
            case ["dbs", database, "colls", name, "pkranges"] if request.method == "GET":
                _find(_find(self.databases, database).containers, name)
                if request.headers.get("If-None-Match") == RANGES_ETAG:
                    return Reply(304, headers={"etag": RANGES_ETAG})
                ranges = [{"id": "0", "minInclusive": "", "maxExclusive": "FF", "parents": []}]
                return Reply(200, {"PartitionKeyRanges": ranges, "_count": 1}, headers={"etag": RANGES_ETAG})
            case ["dbs", database, "colls", name, "docs" | "operations", *_]:
                container = _find(_find(self.databases, database, 1003).containers, name, 1003)
                if request.headers.get("x-ms-cosmos-intended-collection-rid") not in (None, rid_text(container.rid)):
                    raise Refusal("The container has been made anew since the client read it.", substatus=1024)
                return ItemRequest(request, container, self.cursors, self.settings).answer()
        raise Refusal("The double does not serve this request.", 405)

    def _description(self):
        locations = [{"name": "Local", "databaseAccountEndpoint": f"{self.settings.url}/"}]
        return {
            "id": "double",
            "writableLocations": locations,
            "readableLocations": locations
            + [{"name": name, "databaseAccountEndpoint": f"{url}/"} for name, url in self.settings.regions.items()],
            "enableMultipleWriteLocations": False,
            "userConsistencyPolicy": {"defaultConsistencyLevel": self.settings.consistency},
        }

    def _manage(self, request, resources, name, plural, create):
        """List, create, read or delete databases or containers."""
        match request.method, name:
            case "GET", []:
                return Reply(200, {plural: [each.definition for each in resources.values()], "_count": len(resources)})
            case "POST", [] if not request.flag("x-ms-documentdb-isquery"):
                body = request.json(dict)
                if check_id(body) in resources:
                    raise Refusal(f"{body['id']!r} already exists.", 409)
                resources[body["id"]] = create(body)
                return Reply(201, resources[body["id"]].definition)
            case "GET", [name]:
                return Reply(200, _find(resources, name).definition)
            case "DELETE", [name]:
                del resources[_find(resources, name).definition["id"]]
                return Reply(204)
        raise Refusal("The double does not serve this request.", 405)

    def _new_database(self, body):
        return Database(body["id"], next(self.numbers).to_bytes(4, "big"))

    def _new_in(self, database, body):
        rid = database.rid + (2**31 + next(self.numbers)).to_bytes(4, "big")
        return Container(body, database.definition, rid, self.now)


def _find(resources, name, substatus=None):
    for resource in resources.values():
        if name in (resource.definition["id"], resource.definition["_rid"]):
            return resource
    raise Refusal(f"{name!r} does not exist.", 404, substatus)
