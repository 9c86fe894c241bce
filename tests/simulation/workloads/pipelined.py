"""Up to five produce requests in flight, each for many partitions, with some large batches."""

import asyncio
from typing import NamedTuple

from kbroker.protocol.apis import Api
from kbroker.protocol.codec import decode_response, encode_request
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.produce import (
    ACKS_ALL,
    ProducePartition,
    ProduceRequest,
    ProduceTopic,
)
from kbroker.rpc.errors import ClientError
from tests.history.events import UNCOMMITTED
from tests.simulation.client import BROKER_TIMEOUT_MS, NotYetError, is_transient
from tests.simulation.workloads.producers import Producer, padded
from tests.simulation.workloads.workload import Workload, together

_MAX_IN_FLIGHT = 5
_LARGE_BYTES = 64 * 1024
_TIMEOUT_S = 4


class _Batch(NamedTuple):
    names: list
    content: bytes


class _PipeliningProducer(Producer):
    """It has its own connections, because kbroker's wait for each answer."""

    def __init__(self, workload, name):
        super().__init__(workload, name)
        self._host = asyncio.get_running_loop().new_process(self.client.name)
        self._streams = {}  # By node.

    async def send_window(self, window):
        """`window` has each request's drafts by partition. Each leader gets its part of each."""
        pending = [
            {key: _Batch(*self._next_batch(key, drafts)) for key, drafts in request.items()}
            for request in window
        ]
        while any(pending):
            await self.client.retry(self._send_pending, pending)

    async def _send_pending(self, pending):
        by_leader, routes = {}, {}
        for number, batches in enumerate(pending):
            for key in batches:
                # A partition takes any sequence from a new producer, so none may pass the first.
                if key in self._acknowledged_by or key not in routes:
                    routes[key] = routes.get(key) or await self.client.route(key)
                    requests = by_leader.setdefault(routes[key].node_id, {})
                    requests.setdefault(number, []).append(key)
        outcomes = await asyncio.gather(
            *(self._exchange(*each, pending, routes) for each in by_leader.items()),
            return_exceptions=True,
        )
        errors = [each for each in outcomes if each]
        if errors:  # One that no retry mends must not hide behind another.
            raise min(errors, key=is_transient)

    async def _exchange(self, node_id, requests, pending, routes):
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                reader, writer = await self._connect(node_id)
                for number, keys in requests.items():
                    writer.write(self._frame(number, keys, pending[number]))
                    if self.client.rng.random() < 0.5:  # The next one meets a sync under way.
                        await self.client.pause(0.001)
                refusals = []
                for number in requests:
                    payload = await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
                    answered, reply = decode_response(Api.PRODUCE, self._produce_version, payload)
                    assert answered == number, f"node{node_id} answers {answered} before {number}"
                    refused = self._settle(node_id, reply, requests[number], pending[number])
                    for key, each in refused.items():
                        # The gap that an earlier batch has left closes when both are sent again.
                        follows_gap = any(key in earlier for earlier in pending[:number])
                        if not follows_gap or each.error_code != Error.OUT_OF_ORDER_SEQUENCE_NUMBER:
                            refusals.append((key, each))
        except (OSError, EOFError, ClientError) as error:
            if streams := self._streams.pop(node_id, None):
                streams[1].transport.abort()
            raise NotYetError(f"node{node_id} does not answer: {error!r}") from None
        if len(requests) == _MAX_IN_FLIGHT:
            self.client.simulation.count("five produce requests in flight")
        errors = []
        for key, each in refusals:
            try:
                await self._check_written(key, routes[key], each)
            except ClientError as error:
                errors.append(error)
        if errors:
            raise min(errors, key=is_transient)

    async def _connect(self, node_id):
        if node_id not in self._streams:
            if not (address := self.client.address_of(node_id)):
                raise NotYetError("a partition has no leader")
            with self._host.entered():
                self._streams[node_id] = await asyncio.open_connection(*address)
        return self._streams[node_id]

    def _frame(self, number, keys, batches):
        topics = {name: ProduceTopic(name, partition_data=[]) for name, _ in keys}
        for key in keys:
            topics[key[0]].partition_data.append(ProducePartition(key[1], batches[key].content))
        request = ProduceRequest(None, ACKS_ALL, BROKER_TIMEOUT_MS, list(topics.values()))
        return encode_request(request, self._produce_version, number, self.client.name)

    def _settle(self, node_id, reply, keys, batches):
        """Takes the acknowledged ones out of `batches`, and returns the other outcomes."""
        outcomes = {(t.name, p.index): p for t in reply.responses for p in t.partition_responses}
        assert sorted(outcomes) == sorted(keys), f"{keys} were sent, and {outcomes} answered"
        written = {}
        for key, each in outcomes.items():
            if not each.error_code:
                names, content = batches.pop(key)
                self._note_acknowledged(key, names, each.base_offset)
                self._acknowledged_by[key] = node_id
                written[names[0]] = *key, each.base_offset
                if len(content) > _LARGE_BYTES:
                    self.client.simulation.count("large batch written")
        if written:
            self._workload.done(f"{self._process} wrote {written}")
        return {key: each for key, each in outcomes.items() if each.error_code}


class Pipelined(Workload):
    name = "pipelined"

    async def setup(self):
        self.keys = await self.create("wide", self.rng.randint(4, 6))
        self.keys += await self.create("narrow", 2)

    def drafts(self, rng):
        if rng.random() < 0.02:
            return [padded(rng, rng.randint(_LARGE_BYTES, 2 * _LARGE_BYTES))]
        return super().drafts(rng)

    async def run(self):
        await together(
            self._keep_pipelining("producer-a"),
            self._keep_pipelining("producer-b"),
            self.keep_reading("reader", self.keys, UNCOMMITTED),
        )

    async def check(self):
        self.check_history(await self.read_all(await self.write_last(self.keys)))

    async def _keep_pipelining(self, name):
        producer = _PipeliningProducer(self, name)
        rng = producer.client.rng
        await producer.start()
        while not self.simulation.is_stopping:
            keys = rng.sample(self.keys, rng.randint(1, len(self.keys)))
            window = [
                {key: self.drafts(rng) for key in keys if rng.random() < 0.8}
                for _ in range(rng.choice([1, 2, 3, _MAX_IN_FLIGHT, _MAX_IN_FLIGHT]))
            ]
            await producer.send_window(window)
            await producer.client.pause(2)
