"""Serve the double until interrupted: `python -m doubles.fake_cosmos --port 8081`."""

import argparse
import signal
import threading

from . import FakeCosmos, control


def main():
    parser = argparse.ArgumentParser(
        prog="python -m doubles.fake_cosmos",
        description="A strict Cosmos DB double on 127.0.0.1. It takes any base64 key and prints its URL when ready.",
        epilog=control.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--port", type=int, default=0, help="0, the default, picks a free port")
    parser.add_argument("--tls", action="store_true", help="serve https and accept Entra tokens")
    parser.add_argument("--delay", type=float, default=0.0, help="seconds added to each request")
    parser.add_argument("--stale-reads", action="store_true", help="lag behind wherever the session token allows")
    parser.add_argument("--short-pages", action="store_true", help="answer queries in short and empty pages")
    parser.add_argument("--no-full-text", action="store_true", help="refuse the full-text functions")
    args = parser.parse_args()

    cosmos = FakeCosmos(port=args.port, tls=args.tls)
    cosmos.delay = args.delay
    cosmos.stale_reads = args.stale_reads
    cosmos.short_pages = args.short_pages
    cosmos.full_text = not args.no_full_text

    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with cosmos:
        print(cosmos.url, flush=True)
        while not stop.wait(0.2):  # An endless wait cannot be interrupted on Windows.
            pass


if __name__ == "__main__":
    main()
