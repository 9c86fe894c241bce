"""Asks every broker for its offsets, and derives the cluster's throughput and lag from them."""

import asyncio
from contextlib import suppress
from math import nan

from kbroker.controller.image import OFFSETS_TOPIC, TopicImage
from kbroker.extensions.http.history.series import STEP_MS, Reading, SeriesTable
from kbroker.group_coordinator.positions import all_positions
from kbroker.hooks import CoreParts
from kbroker.protocol.messages.describe_positions import (
    DescribePositionsRequest,
    DescribePositionsResponse,
    GroupPositions,
)
from kbroker.rpc.errors import ClientError
from kbroker.system.steps import Steps, paced

_ANSWER_TIMEOUT_S = 5
_Extents = dict[tuple[bytes, int], tuple[int, int]]  # Start and end, by topic id and partition.


class HistorySampler:
    def __init__(self, core: CoreParts) -> None:
        self.throughput, self.lag = SeriesTable(), SeriesTable()
        self._node_id, self._image = core.config.node_id, core.image
        self._replicas, self._groups, self._brokers = core.replicas, core.groups, core.brokers
        self._scheduler, self._clock = core.scheduler, core.scheduler.clock
        self._origin_ms = self._sampled_ms = self._clock.monotonic_ms()
        self._written: dict[bytes, float] = {}  # Each topic's summed ends in the last sample.

    def time_of(self, slot: int) -> int:
        age_ms = self._clock.monotonic_ms() - self._origin_ms - slot * STEP_MS
        return round(self._clock.now_ms() - age_ms)

    async def run(self) -> None:
        slot, self._origin_ms = 0, self._clock.monotonic_ms()
        while True:
            now_ms = self._clock.monotonic_ms()
            nodes = sorted({self._node_id, *self._image.live})
            await paced(self._record(slot, now_ms, await asyncio.gather(*map(self._ask, nodes))))
            due_ms = self._origin_ms + (slot + 1) * STEP_MS
            await self._scheduler.sleep(due_ms - self._clock.monotonic_ms())
            slot = max(slot + 1, int((self._clock.monotonic_ms() - self._origin_ms) // STEP_MS))

    async def _ask(self, node_id: int) -> DescribePositionsResponse:
        """The response is empty if the broker does not answer."""
        if node_id == self._node_id:
            return await paced(all_positions(self._replicas, self._groups))
        found = DescribePositionsResponse()
        with suppress(ClientError, TimeoutError):
            async with asyncio.timeout(_ANSWER_TIMEOUT_S):
                found = await self._brokers().ask(node_id, DescribePositionsRequest())
        return found

    def _record(
        self, slot: int, now_ms: float, replies: list[DescribePositionsResponse]
    ) -> Steps[None]:
        extents: _Extents = {}
        for led in (each for reply in replies for each in reply.led_topics):
            for n, start, end in zip(
                led.partitions, led.start_offsets, led.high_watermarks, strict=True
            ):
                extents[led.topic_id, n] = start, end
                yield None
        # After a skipped slot, nobody knows when the records were written.
        span_s = max(1, now_ms - self._sampled_ms) / 1000 if slot == self.lag.slot + 1 else nan
        rates = yield from self._rates(extents, span_s)
        self._sampled_ms = now_ms
        if slot:
            yield from self.throughput.record(slot, rates, has_all_names=True)
        lags = {}
        for group in (each for reply in replies for each in reply.groups):
            lags[group.group_id] = yield from self._lag_of(group, extents)
            yield None
        offsets_topic = self._image.topics.get(OFFSETS_TOPIC)
        shards = {index for reply in replies for index in reply.shards}
        has_all = not offsets_topic or len(shards) == len(offsets_topic.partitions)
        yield from self.lag.record(slot, lags, has_all_names=has_all)

    def _rates(self, extents: _Extents, span_s: float) -> Steps[dict[str, Reading]]:
        written, rates = {}, {}
        for topic in list(self._image.topics.values()):
            if not topic.is_internal:
                written[topic.id] = yield from _summed_ends(topic, extents)
                growth = written[topic.id] - self._written.get(topic.id, 0)
                rates[topic.name] = Reading(growth / span_s if growth >= 0 else nan)
        self._written = written
        return rates

    def _lag_of(self, group: GroupPositions, extents: _Extents) -> Steps[Reading]:
        lag = 0.0
        for each in group.topics:
            if topic := self._image.topics.get(each.name):
                positions = dict(zip(each.partitions, each.offsets, strict=True))
                for index in range(len(topic.partitions)):
                    if extent := extents.get((topic.id, index)):
                        lag += max(0, extent[1] - max(extent[0], positions.get(index, 0)))
                    else:
                        lag = nan
                    yield None
        return Reading(lag, [each.name for each in group.topics])


def _summed_ends(topic: TopicImage, extents: _Extents) -> Steps[float]:
    total = 0.0
    for index in range(len(topic.partitions)):
        total += extent[1] if (extent := extents.get((topic.id, index))) else nan
        yield None
    return total
