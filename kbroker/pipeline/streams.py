"""Running a streaming query, and acting on each batch that it commits."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql.streaming.query import StreamingQuery

from kbroker.pipeline.broker_link import BrokerLink, Offsets, offsets_from_json
from kbroker.pipeline.errors import PipelineError
from kbroker.pipeline.hadoop_paths import HadoopPath

log = logging.getLogger("kbroker.pipeline")

CHECKPOINT = "_checkpoint"
_POLL_S = 1


def default_group(job: str, destination: str) -> str:
    """A group id that shows what the job writes, and differs between jobs."""
    digest = hashlib.sha256(destination.encode()).hexdigest()[:6]
    return f"kbroker-{job}-{destination.rstrip('/').rpartition('/')[2]}-{digest}"


def committed_offsets(checkpoint: HadoopPath) -> Offsets:
    """Reads the checkpoint for the end of the last committed batch. Progress events would miss a
    batch that was committed just before a kill."""
    batches = [int(name) for name in (checkpoint / "commits").names() if name.isdigit()]
    if not batches:
        return {}
    version, *_, last_line = (checkpoint / f"offsets/{max(batches)}").read().decode().splitlines()
    if version == "v2":
        last_line = last_line.partition(":")[2]  # After the source's name.
    return {} if last_line == "-" else offsets_from_json(last_line)


def show_lag(link: BrokerLink, group: str, offsets: Offsets) -> None:
    """The group only displays the lag, so a failed commit must not stop the job."""
    try:
        if offsets:
            link.commit(group, offsets)
    except PipelineError as error:
        log.warning("cannot commit progress to group %r: %s", group, error)


@contextmanager
def stopping(query: StreamingQuery) -> Iterator[StreamingQuery]:
    try:
        yield query
    finally:
        query.stop()


def follow(
    query: StreamingQuery,
    on_batches: Callable[[list[dict[str, Any]]], None],
    should_stop: Callable[[], bool] | None,
) -> None:
    """Calls back with the progress of new batches, until the query ends or is to stop."""
    last_batch, has_ended = -1, False
    while not has_ended:
        has_ended = bool(query.awaitTermination(_POLL_S))
        if not has_ended and should_stop and should_stop():
            query.stop()
            has_ended = True
        if batches := [each for each in recent_batches(query) if each["batchId"] > last_batch]:
            last_batch = batches[-1]["batchId"]
            on_batches(batches)


def recent_batches(query: StreamingQuery) -> list[dict[str, Any]]:
    events = [json.loads(each.json()) for each in query._jsq.recentProgress()]
    return [each for each in events if "addBatch" in each["durationMs"]]
