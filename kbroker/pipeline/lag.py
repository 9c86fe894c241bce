"""Makes a streaming query's lag visible to Kafka's tools."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql.streaming.listener import StreamingQueryListener
from pyspark.sql.streaming.query import StreamingQuery, StreamingQueryManager

from kbroker.pipeline.broker_link import BrokerLink, Offsets, offsets_from_json
from kbroker.pipeline.streams import show_lag


def report_lag(
    query: StreamingQuery,
    group: str,
    *,
    bootstrap_servers: str = "localhost:9092",
    kafka_options: Mapping[str, str] | None = None,
) -> StreamingQuery:
    """Commits the query's position to a consumer group after each batch. Returns the query.

    The group must have no members. Spark still resumes from its checkpoint, not from the group.
    """
    spark = SparkSession.active()
    listener = _Listener(query, group, BrokerLink(spark, bootstrap_servers, kafka_options))
    # The query's own session: after a foreachBatch, the active one is a copy without events.
    StreamingQueryManager(query._jsq.sparkSession().streams()).addListener(listener)
    listener.commit()  # A short query may have ended already.
    return query


class _Listener(StreamingQueryListener):
    def __init__(self, query: StreamingQuery, group: str, link: BrokerLink) -> None:
        self._query = query
        self._run_id = str(query.runId)
        self._group = group
        self._link: BrokerLink | None = link
        self._committing = threading.Lock()

    def commit(self) -> None:
        with self._committing:
            if self._link is None:
                return
            has_ended = not self._query.isActive
            if progress := self._query._jsq.lastProgress():
                show_lag(self._link, self._group, _end_offsets(progress.sources()))
            if has_ended:
                self._link.close()
                self._link = None

    def onQueryStarted(self, event: Any) -> None:
        pass

    def onQueryProgress(self, event: Any) -> None:
        if str(event.progress.runId) == self._run_id:
            self.commit()

    def onQueryTerminated(self, event: Any) -> None:
        if str(event.runId) == self._run_id:
            self.commit()


def _end_offsets(sources: Iterable[Any]) -> Offsets:
    offsets: Offsets = {}
    for source in sources:
        if source.description().startswith("Kafka") and source.endOffset():
            offsets |= offsets_from_json(source.endOffset())
    return offsets
