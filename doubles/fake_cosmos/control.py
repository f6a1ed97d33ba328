"""Another process can steer the double over HTTP, with no key:

GET  /_control            settings, and counts of requests and request units since the last reset
GET  /_control/documents  all live items; ?database= and ?container= narrow them
POST /_control            a JSON object, applied in order, with any of:
    "delay": 0.01, "stale_reads": true, "short_pages": true, "full_text": false, "partition_delete": true,
    "fail": {"fault": 503, "times": null, "on": "query", "after": 0}, "heal": true, "advance": 60, "reset": true
"""

from .wire import Refusal, Reply

SWITCHES = ("stale_reads", "short_pages", "full_text", "batch_conditions", "partition_delete")


def answer(cosmos, request, query):
    try:
        match request.method, request.segments[1:]:
            case "GET", ["documents"]:
                return Reply(200, cosmos.documents(query.get("database"), query.get("container")))
            case "GET", []:
                return _status(cosmos)
            case "POST", []:
                for name, value in request.json(dict).items():
                    _apply(cosmos, name, value)
                return _status(cosmos)
        raise Refusal(__doc__, 404)
    except Refusal as refusal:
        return refusal.reply()


def _status(cosmos):
    settings = {name: getattr(cosmos, name) for name in ("delay", *SWITCHES)}
    return Reply(200, settings | {"requests": dict(cosmos.counts), "charge": round(cosmos.charge, 2)})


def _apply(cosmos, name, value):
    match name, value:
        case "delay", int() | float():
            cosmos.delay = value
        case _, bool() if name in SWITCHES:
            setattr(cosmos, name, value)
        case "fail", dict():
            try:
                cosmos.fail(**value)
            except (TypeError, ValueError) as error:
                raise Refusal(str(error)) from None
        case "heal", True:
            cosmos.heal()
        case "advance", int() | float():
            cosmos.advance(value)
        case "reset", True:
            cosmos.requests.clear()
            cosmos.counts.clear()
            cosmos.charge = 0.0
        case _:
            raise Refusal(f"Cannot apply {name!r}: {value!r}. {__doc__}")
