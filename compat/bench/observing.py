"""`python -m compat.bench.observing`: what metrics cost, and how fast a lookup by key is."""

import argparse
import asyncio
import random
import re
import statistics
import time
import urllib.request

from compat.bench import load
from compat.bench.row import expect, scaled
from compat.bench.stream import Stream
from compat.bench.topics import temporary_topic
from compat.harness.kbroker_process import KbrokerProcess
from kbroker.client import search
from kbroker.protocol.records import Record, build_batch
from kbroker.rpc.cluster_client import ClusterClient
from tests.support import requests
from tests.support.wire import Wire

PLAIN = {"durability": "os"}
PARTITIONS, PER_BATCH, PER_KEY = 4, 1000, 4


def metrics_cost(scale):
    """CPU with `--http` over CPU without, for each pair of short rounds of one-record requests."""

    def cpu_s(broker):
        with temporary_topic(broker, 8) as topic:
            streams = [Stream(topic, partition) for partition in range(8)]
            return load.write(broker, streams, scaled(1000, scale)).cpu_s

    ratios, watched = [], KbrokerProcess(PLAIN, arguments=["--http", "127.0.0.1:0"])
    with KbrokerProcess(PLAIN) as plain, watched:
        url = re.search(r"are on (\S+)", watched.log())[1]
        for number in range(scaled(60, scale)):
            used = {each: cpu_s(each) for each in [plain, watched][:: 1 if number % 2 else -1]}
            ratios.append(used[watched] / used[plain])
            urllib.request.urlopen(f"{url}/metrics").close()
    return ratios


def fill(wire, total):
    """Each key comes once in each partition, at another place."""
    keys = total // PER_KEY
    for partition in range(PARTITIONS):
        for first in range(0, keys, PER_BATCH):
            numbers = (
                (n + partition * keys // PARTITIONS) % keys for n in range(first, first + PER_BATCH)
            )
            batch = build_batch([Record(b"order-%d" % n, bytes(80), 0) for n in numbers])
            expect(requests.produce(wire, "t", batch, partition=partition).error_code, 0, "a write")
    return keys


async def look_up(address, keys, count):
    cluster, times_ms, rng = ClusterClient(address), [], random.Random(0)
    while (await search.find(cluster, "t", search.SearchQuery(b"absent", scan=1))).scanned:
        await asyncio.sleep(1)
    for _ in range(count):
        query, began = search.SearchQuery(b"order-%d" % rng.randrange(keys)), time.perf_counter()
        found = await search.find(cluster, "t", query)
        times_ms.append(1000 * (time.perf_counter() - began))
        expect((len(found.messages), found.remaining), (PER_KEY, 0), "records found, and left")
    await cluster.close()
    return times_ms


def lookup_times(scale):
    total = scaled(2500, scale) * PER_BATCH * PER_KEY
    settings = PLAIN | {"key.index.enable": True, "log.retention.ms": -1}
    with KbrokerProcess(settings) as broker, Wire(broker.bootstrap_servers) as wire:
        requests.create_topic(wire, "t", partitions=PARTITIONS)
        keys = fill(wire, total)
        return total, asyncio.run(look_up(broker.bootstrap_servers, keys, scaled(1000, scale)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--only", choices=["metrics", "lookup"])
    options = parser.parse_args()
    if options.only != "lookup":
        low, middle, high = statistics.quantiles(metrics_cost(options.scale))
        print(f"CPU with metrics over CPU without: {middle:.3f} (quartiles {low:.3f}, {high:.3f})")
    if options.only != "metrics":
        total, times_ms = lookup_times(options.scale)
        p50, p99 = statistics.median(times_ms), statistics.quantiles(times_ms, n=100)[-1]
        print(f"A key among {total:,} records: p50 {p50:.2f} ms, p99 {p99:.2f} ms")


if __name__ == "__main__":
    main()
