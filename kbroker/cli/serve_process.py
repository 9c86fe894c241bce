"""The process that `kbroker serve` runs: its log and its signals."""

import argparse
import asyncio
import logging
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from logging.handlers import MemoryHandler
from typing import TYPE_CHECKING

from kbroker import compiled
from kbroker.cli.serve_settings import settings_of, topics_of, worker_count
from kbroker.config.broker import BrokerConfig
from kbroker.controller.topic_rules import TopicSpec
from kbroker.errors import KbrokerError
from kbroker.extensions.installed import EXTENSIONS
from kbroker.node import Node
from kbroker.system.clock import Clock
from kbroker.system.descriptors import raise_descriptor_limit
from kbroker.system.disk import Disk
from kbroker.system.garbage_collector import stop_full_collections, take_over_collections

if TYPE_CHECKING:
    from kbroker.workers.parent import WorkerParent

logger = logging.getLogger(__name__)

_MAX_HELD_LOG_LINES = 1000


def serve(options: argparse.Namespace, stop_signals: Sequence[int]) -> None:
    held_log = _start_logging()
    try:
        config = settings_of(options)
        topics = topics_of(options)
        workers = worker_count(options.workers, config)
        raise_descriptor_limit()
        held_log.flushLevel = logging.WARNING  # From here on, a warning may report lost data.
        asyncio.run(_run(config, workers, topics, held_log, stop_signals))
    finally:
        held_log.buffer.clear()


async def _run(
    config: BrokerConfig,
    workers: int,
    topics: list[TopicSpec],
    held_log: MemoryHandler,
    stop_signals: Sequence[int],
) -> None:
    node: Node | WorkerParent
    if workers > 1:
        from kbroker.workers import parent

        node = parent.WorkerParent(config, workers)
    else:
        node = Node(config, Clock(), Disk(), EXTENSIONS)
    # Cancelling it ends a long recovery as well as the serving.
    serving = asyncio.create_task(_serve_until_failure(node, topics, held_log))
    for number in stop_signals:
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await serving
    finally:
        await node.stop()
        # Closing the loop brings back the default handlers, and a second signal would kill.
        signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)
        for number in stop_signals:  # A thread that is just ending has not blocked them.
            asyncio.get_running_loop().remove_signal_handler(number)
            signal.signal(number, signal.SIG_IGN)
    if isinstance(node.failure, KbrokerError):
        raise node.failure
    if node.failure:
        raise KbrokerError("stopped after the internal error above; please report it")
    logger.info("stopped")


async def _serve_until_failure(
    node: "Node | WorkerParent", topics: list[TopicSpec], held_log: MemoryHandler
) -> None:
    stop_full_collections()
    await node.start(topics)
    if not compiled.is_compiled():
        logger.info(
            "running as pure Python, which is slow per record: %s", compiled.why_pure_python()
        )
    held_log.flushLevel = logging.NOTSET
    held_log.flush()
    take_over_collections()
    print(f"kbroker ready on {node.address}", flush=True)
    await node.failed.wait()


def _start_logging() -> MemoryHandler:
    """Routine lines are held until the broker is ready, so that a failed start prints one line."""
    stream = logging.StreamHandler(sys.stderr)
    stream.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    held = MemoryHandler(_MAX_HELD_LOG_LINES, flushLevel=logging.ERROR, target=stream)
    logging.basicConfig(level=logging.INFO, handlers=[held])
    return held
