"""Holds compaction back while a job reads up to fixed end offsets. Compaction could otherwise
replace a record before an end offset with one after it."""

import asyncio
import logging
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from kbroker.client.compaction_hold import CompactionHold
from kbroker.errors import KbrokerError
from kbroker.pipeline.broker_link import BrokerLink, TopicPartition
from kbroker.pipeline.errors import PipelineError
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.security.client_security import ClientSecurity

log = logging.getLogger("kbroker.pipeline")


@contextmanager
def holding_compaction(link: BrokerLink, topics: list[str]) -> Iterator[None]:
    """Read the end offsets inside this block. It warns of each topic that was written to while
    compaction was not held."""
    compacted = [name for name in topics if _may_be_compacted(link, name)]
    if not compacted:
        yield
        return
    partitions = link.partitions(compacted)
    taken, finished = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as thread:  # Spark blocks this thread, and a lease needs renewing.
        held = thread.submit(asyncio.run, _hold(link.settings, compacted, taken, finished))
        try:
            taken.wait()
            before = link.latest(partitions)
            yield
        finally:
            finished.set()
    unheld = [key for key in partitions if key not in held.result()]
    after = link.latest(unheld) if unheld else {}
    for name in sorted({key[0] for key in unheld if after[key] > before[key]}):
        log.warning(
            "this run may lack keys of %r that were written again meanwhile, because compaction "
            "could not be held back; the next run reads their new values",
            name,
        )


def _may_be_compacted(link: BrokerLink, topic: str) -> bool:
    try:
        return "compact" in link.topic_setting(topic, "cleanup.policy")
    except PipelineError:  # A job does not need permission to describe configs.
        return True


async def _hold(
    settings: Mapping[str, str],
    topics: list[str],
    taken: threading.Event,
    finished: threading.Event,
) -> set[TopicPartition]:
    """Returns the partitions that were held on all their replicas until `finished` was set."""
    try:
        cluster = ClusterClient(settings["bootstrap.servers"], security=ClientSecurity.of(settings))
        try:
            described = await cluster.topics(topics)
            async with CompactionHold(cluster) as hold:
                await hold.take(topics)
                taken.set()
                await asyncio.to_thread(finished.wait)
                return {
                    (name, index)
                    for name, topic in described.items()
                    for index, each in enumerate(topic.partitions)
                    if all([await hold.held_below(n, (name, index)) for n in each.replica_nodes])
                }
        finally:
            await cluster.close()
    except KbrokerError:  # Spark's client has ways to log in that kbroker's lacks.
        return set()
    finally:
        taken.set()
