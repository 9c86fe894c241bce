"""Idempotent and transactional producers, which note each request and answer in a history."""

import asyncio
from itertools import count
from typing import NamedTuple

from kbroker.controller.image import TRANSACTIONS_TOPIC
from kbroker.protocol.batch import TRANSACTIONAL
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.add_offsets_to_txn import AddOffsetsToTxnRequest
from kbroker.protocol.messages.add_partitions_to_txn import AddPartitionsToTxnRequest
from kbroker.protocol.messages.common import TopicPartitions
from kbroker.protocol.messages.end_txn import EndTxnRequest
from kbroker.protocol.messages.init_producer_id import InitProducerIdRequest
from kbroker.protocol.messages.produce import (
    ACKS_ALL,
    ProducePartition,
    ProduceRequest,
    ProduceTopic,
)
from kbroker.protocol.messages.txn_offset_commit import (
    TxnCommitPartition,
    TxnCommitTopic,
    TxnOffsetCommitRequest,
)
from kbroker.protocol.records import Record, build_batch
from kbroker.rpc.coordinator_lookup import coordinator_of
from kbroker.rpc.errors import BrokerError, DisconnectedError, check
from tests.simulation.client import BROKER_TIMEOUT_MS, GROUP, NAME_HEADER, TRANSACTION, NotYetError

_TRANSACTION_TIMEOUT_MS = 10_000
# What a producer hears once the coordinator has timed its transaction out, or a late
# InitProducerId has bumped its epoch.
_FENCED = {
    Error.INVALID_PRODUCER_EPOCH,
    Error.INVALID_TXN_STATE,
    Error.PRODUCER_FENCED,
    Error.TRANSACTION_ABORTABLE,
}


class Draft(NamedTuple):
    """A record without its value, which the producer makes unique."""

    key: bytes | None = None
    is_tombstone: bool = False
    headers: tuple = ()
    source: str | None = None
    timestamp: int = -1


def padded(rng, size):
    return Draft(headers=((b"padding", rng.randbytes(size)),))


class Producer:
    """Each producer id or epoch is one process of the history, as order holds only within one."""

    transactional_id = None

    def __init__(self, workload, name):
        self.client = workload.client(name)
        self.is_ready = False
        self._workload = workload
        self._numbers = count()
        self._transaction = None
        self._produce_version = 12
        self._acknowledged_by = {}  # The last node to do so, by partition.

    async def start(self):
        self._process = f"{self.client.name}/{next(self._numbers)}"
        self._set_id(await self.client.retry(self._init_producer_id))
        self.is_ready = True

    async def write(self, key, drafts, patience_s=None):
        """Returns the first offset, or None if it gave up and cannot know the outcome."""
        if not self.is_ready:
            await self.start()
        try:
            async with asyncio.timeout(patience_s):
                return await self.send(key, drafts)
        except TimeoutError:
            self.is_ready = False
            self.client.forget_routes()
            self.client.simulation.count("write with an unknown outcome")
            return None

    async def send(self, key, drafts):
        names, batch = self._next_batch(key, drafts)
        first = await self.client.retry(self._produce, key, batch)
        self._note_acknowledged(key, names, first)
        self._workload.done(f"{self._process} wrote {names[0]} to {key[0]}-{key[1]} at {first}")
        return first

    def _next_batch(self, key, drafts):
        names = [f"{self.client.name}-{next(self._numbers)}" for _ in drafts]
        place = {"topic": key[0], "partition": key[1], "transaction": self._transaction}
        for name, draft in zip(names, drafts, strict=True):
            self._note("sent", value=name, **place, **draft._asdict())
        sequence = self._sequences.get(key, 0)
        batch = build_batch(
            list(map(_record, names, drafts)),
            attributes=TRANSACTIONAL if self.transactional_id else 0,
            producer_id=self._id,
            producer_epoch=self._epoch,
            base_sequence=sequence,
        )
        self._sequences[key] = sequence + len(drafts)
        return names, batch

    def _note_acknowledged(self, key, names, first):
        for offset, name in enumerate(names, first):
            self._note("acknowledged", value=name, partition=key[1], offset=offset)

    async def _produce(self, key, batch):
        topics = [ProduceTopic(key[0], partition_data=[ProducePartition(key[1], batch)])]
        request = ProduceRequest(self.transactional_id, ACKS_ALL, BROKER_TIMEOUT_MS, topics)
        route = await self.client.route(key)
        reply = await self.client.ask(route.node_id, request, self._produce_version)
        (outcome,) = reply.responses[0].partition_responses
        await self._check_written(key, route, outcome)
        self._acknowledged_by[key] = route.node_id
        return outcome.base_offset

    async def _check_written(self, key, route, outcome):
        """For a batch whose predecessors are all acknowledged. A stock producer takes a gap before
        it for lost records. Only a deposed leader may see one, as it lacks later batches."""
        if (
            outcome.error_code == Error.OUT_OF_ORDER_SEQUENCE_NUMBER
            and self._acknowledged_by.get(key, route.node_id) != route.node_id
            and await self.client.is_outdated(key, route)
        ):
            raise NotYetError(f"node {route.node_id} no longer leads {key}")
        check(outcome.error_code, f"write to {key} as {self._process}", outcome.error_message)

    async def _init_producer_id(self):
        reply = await self.client.ask_any(InitProducerIdRequest(None))
        check(reply.error_code, "get a producer id")
        return reply

    def _set_id(self, reply):
        self._id, self._epoch, self._sequences = reply.producer_id, reply.producer_epoch, {}

    def _note(self, kind, **fields):
        self._workload.record(self._process, kind, **fields)


class TransactionalProducer(Producer):
    """The seed picks its protocol: that of KIP-890, or the older one that adds partitions."""

    def __init__(self, workload, name):
        super().__init__(workload, name)
        self.transactional_id = self.client.name
        self._is_old = self.client.rng.random() < 0.4
        self._produce_version = 11 if self._is_old else 12
        self._unanswered_inits = 0  # Each may yet arrive, and fence this producer once.

    async def transact(self, writes, offsets=None):
        """Commits, aborts or abandons, by the seed. Returns whether it knows of a commit.
        `writes` is a list of partitions with drafts, and `offsets` are for its own group."""
        if not self.is_ready:
            await self.start()
        client, failures = self.client, self.client.failures
        ending = client.rng.choices(["commit", "abort", "abandon"], [14, 5, 1])[0]
        self._transaction = f"{client.name}-transaction-{next(self._numbers)}"
        self._note("begun", transaction=self._transaction)
        self.is_ready = False
        began = asyncio.get_running_loop().time(), self._coordinator_epochs()
        try:
            async with asyncio.timeout(client.rng.choice([3, 30, 30])):
                for key, drafts in writes:
                    if self._is_old:
                        await client.retry(self._add_partition, key)
                    await self.send(key, drafts)
                    await client.pause(0.1)
                if offsets:
                    await self._send_offsets(offsets)
                if ending == "abandon":
                    return False
                await self._end(ending == "commit")
        except (TimeoutError, BrokerError) as error:
            if isinstance(error, BrokerError) and not self._explain_fencing(error, *began):
                raise
            client.forget_routes()
            client.simulation.note(f"{self._transaction} is given up: {error!r}")
            client.simulation.count("transaction given up")
            return False
        # The older protocol would apply a late copy of a request to the next transaction.
        self.is_ready = not self._is_old or client.failures == failures
        return ending == "commit"

    def _coordinator_epochs(self):
        """The leader epoch of its coordinator, as each node knows it."""
        images = self.client.simulation.images
        found = [coordinator_of(each, TRANSACTIONS_TOPIC, self.transactional_id) for each in images]
        return {each.leader_epoch for each in found if each}

    def _explain_fencing(self, error, began_s, epochs):
        """Returns whether it has a cause. A stock producer would abort, or fail for good."""
        if error.code not in _FENCED:
            return False
        age_ms = 1000 * (asyncio.get_running_loop().time() - began_s)
        if age_ms >= _TRANSACTION_TIMEOUT_MS or self.client.simulation.moves_clocks:
            return True
        if len(epochs | self._coordinator_epochs()) > 1:
            return True  # As in Kafka, a deposed coordinator judges by the last epoch that it knew.
        self._unanswered_inits -= 1
        return self._unanswered_inits >= 0

    async def _init_producer_id(self):
        request = InitProducerIdRequest(self.transactional_id, _TRANSACTION_TIMEOUT_MS)
        try:
            return await self._ask_coordinator(request)
        except DisconnectedError:
            self._unanswered_inits += 1
            raise

    async def _add_partition(self, key):
        topics = [TopicPartitions(key[0], [key[1]])]
        request = AddPartitionsToTxnRequest([], *self._identity, topics)
        reply = await self.client.ask_coordinator(TRANSACTION, self.client.name, request, version=3)
        (added,) = reply.results_by_topic_v3_and_below[0].results_by_partition
        check(added.partition_error_code, f"add {key} to {self._transaction}")

    async def _send_offsets(self, offsets):
        group = self.client.name
        listed = [[*key, offset] for key, offset in offsets.items()]
        self._note("offsets_sent", group=group, offsets=listed, transaction=self._transaction)
        if self._is_old:
            request = AddOffsetsToTxnRequest(*self._identity, group)
            await self.client.retry(self._ask_coordinator, request)
        topics = [TxnCommitTopic(t, partitions=[TxnCommitPartition(n, at)]) for t, n, at in listed]
        request = TxnOffsetCommitRequest(group, group, self._id, self._epoch, topics=topics)

        async def attempt():
            version = 4 if self._is_old else 5
            reply = await self.client.ask_coordinator(GROUP, group, request, version=version)
            for topic in reply.topics:
                for each in topic.partitions:
                    check(each.error_code, f"add offsets to {self._transaction}")

        await self.client.retry(attempt)

    async def _end(self, commits):
        asked, ended = ("commit_asked", "committed") if commits else ("abort_asked", "aborted")
        self._note(asked, transaction=self._transaction)
        request = EndTxnRequest(*self._identity, commits)
        reply = await self.client.retry(self._ask_coordinator, request, 4 if self._is_old else 5)
        self._note(ended, transaction=self._transaction)
        self._workload.done(f"{self._transaction} is {ended}")
        if not self._is_old:
            self._set_id(reply)

    async def _ask_coordinator(self, request, version=None):
        name = self.transactional_id
        reply = await self.client.ask_coordinator(TRANSACTION, name, request, version=version)
        check(reply.error_code, f"send {type(request).__name__} for {name}")
        return reply

    @property
    def _identity(self):
        return self.transactional_id, self._id, self._epoch


def _record(name, draft):
    if draft.is_tombstone:
        return Record(draft.key, None, headers=[(NAME_HEADER, name.encode())])
    return Record(draft.key, name.encode(), timestamp=draft.timestamp, headers=draft.headers)
