"""CPU time for each record, and how it grows."""

import statistics
import time

from benchmarks import sides, stream
from hubwire.handlers.marshaller import parse
from tests.support.daemon import Daemon
from tests.support.project import ECE, MCL, only

RECORDS = 5000
ROUNDS = 15


def cpu_seconds(work, *arguments):
    """Of the whole process, so Hubwire's threads count."""
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def per_record(folder, registry):
    logs, changes = stream.change_logs(RECORDS), stream.entity_changes(RECORDS)
    for name, (_, values) in (("change logs", logs), ("entity changes", changes)):
        sizes = sorted(map(len, values))
        mean, median = statistics.mean(sizes), sizes[RECORDS // 2]
        yield f"{name}: mean {mean:,.0f} B, median {median:,} B, largest {sizes[-1]:,} B"
    for index, (name, data, filters) in enumerate(
        [
            ("change logs, 2% kept", logs, only(MCL, {"aspectName": "globalTags"})),
            ("change logs, all delivered", logs, []),
            ("entity changes, 2% kept", changes, only(ECE, {"category": "TAG"})),
            ("entity changes, all delivered", changes, []),
        ]
    ):
        yield f"{name}: {_side_by_side(folder / str(index), registry, *data, filters)}"


def _side_by_side(folder, registry, records, values, filters):
    ours, theirs = folder / "hubwire.jsonl", folder / "daemon.jsonl"
    hubwire = sides.hubwire(
        folder, registry.url, filters=filters, action={"type": "file", "config": {"path": str(ours)}}
    )
    batches, pairs = sides.payloads(records), list(zip(records, values, strict=True))
    with theirs.open("w", encoding="utf-8") as out:
        daemon = Daemon(
            registry.url, lambda event: out.write(f"{event.as_json()}\n") and None, filters=filters
        )
        hubwire(batches)
        daemon.consume(pairs)
        out.flush()
        delivered = sides.read_envelopes(ours)
        sides.require(
            delivered and delivered == sides.read_envelopes(theirs), "the two delivered different events."
        )
        kept = len(delivered)
        del delivered
        rounds = [
            (
                cpu_seconds(daemon.consume, pairs),
                cpu_seconds(hubwire, batches),
                cpu_seconds(lambda: all(map(parse, batches))),
            )
            for _ in range(ROUNDS)
        ]
    slow, fast, floor = (
        statistics.median(column) / len(records) * 1e6 for column in zip(*rounds, strict=True)
    )
    ratios = [daemon_cpu / hubwire_cpu for daemon_cpu, hubwire_cpu, _ in rounds]
    return (
        f"daemon {slow:.0f} µs, Hubwire {fast:.1f} µs, {slow / fast:.1f}x (rounds {min(ratios):.1f} to "
        f"{max(ratios):.1f}); floor {floor:.1f} µs; {kept:,} equal envelopes"
    )


def growth(folder, registry):
    action = {"type": "file", "config": {"path": "/dev/null"}}
    records, _ = stream.entity_changes(10_000)

    def seconds(name, count, filters, *, cold=False):
        """For one batch, averaged over all the records so that both sizes do the same work."""
        batches = sides.payloads(records[:count] if cold else records, size=count)
        times, consume = [], None
        for _ in range(ROUNDS + 1):
            if cold or consume is None:
                consume = sides.hubwire(folder / name, registry.url, filters=filters, action=action)
            times.append(cpu_seconds(consume, batches) / len(batches))
        return statistics.median(times[1:])

    ratio = seconds("many", 10_000, []) / seconds("few", 1000, [])
    yield f"1,000, then 10,000 records in a batch: {ratio:.1f}x the time"
    shapes = {
        "one list of 500, then 5,000 values": lambda urns: only(ECE, {"entityUrn": urns}),
        "500, then 5,000 alternatives": lambda urns: only(ECE, *({"entityUrn": urn} for urn in urns)),
    }
    for name, shape in shapes.items():
        small, large = (
            seconds(
                f"{name}{size}", 1000, shape([f"urn:li:dataset:{index}" for index in range(size)]), cold=True
            )
            for size in (500, 5000)
        )
        yield f"a filter with {name}: {large / small:.1f}x the time, loading the file included"


def small_batches(folder, registry):
    """What an invocation costs by itself, which decides the bill at low rates."""
    records, _ = stream.entity_changes(500)
    action = {"type": "file", "config": {"path": "/dev/null"}}
    for name, filters in (("filtered", only(ECE, {"category": "NONE"})), ("delivered", [])):
        consume = sides.hubwire(folder / name, registry.url, filters=filters, action=action)
        batches = sides.payloads(records, size=1)
        consume(batches[:1])
        yield f"a batch of one record, {name}: {cpu_seconds(consume, batches) / len(batches) * 1e6:.0f} µs"
