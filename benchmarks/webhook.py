"""One partition, and a webhook that takes 20 ms."""

import multiprocessing
import time
from contextlib import contextmanager

import requests

from benchmarks import sides, stream
from hubwire.testing.servers import Reply, Server
from tests.support.daemon import Daemon

EVENTS, ENTITIES, DELAY = 600, 200, 0.02


def _serve(pipe):
    with Server() as server:
        server.respond = lambda _: time.sleep(DELAY) or Reply()
        pipe.send(server.url)
        pipe.recv()
        pipe.send([request.json for request in server.accepted])


@contextmanager
def _receiver(received):
    """In a process of its own, so that it does not share the sender's interpreter lock."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=[theirs], daemon=True)
    process.start()
    yield ours.recv()
    ours.send("stop")
    for envelope in ours.recv():
        received.setdefault(envelope["event"]["entityUrn"], []).append(envelope)
    process.join()


def throughput(folder, registry):
    records, values = stream.entity_changes(EVENTS, entities=ENTITIES)
    ours, theirs, session = {}, {}, requests.Session()
    with _receiver(theirs) as url:
        daemon = Daemon(
            registry.url, lambda event: session.post(url, data=event.as_json(), timeout=10).raise_for_status()
        )
        slow = _rate(daemon.consume, zip(records, values, strict=True))
    with _receiver(ours) as url:
        fast = _rate(
            sides.hubwire(folder, registry.url, action={"type": "webhook", "config": {"url": url}}),
            sides.payloads(records),
        )
    sides.require(ours and ours == theirs, "an entity's events differ, or came in another order.")
    yield f"daemon {slow:.0f} events/s, Hubwire {fast:.0f} events/s, {fast / slow:.1f}x; same order"


def _rate(consume, given):
    began = time.perf_counter()
    consume(given)
    return EVENTS / (time.perf_counter() - began)
