"""One simulated client: it finds leaders and coordinators, and retries until it has an answer."""

import asyncio
from typing import NamedTuple

from kbroker.config.listeners import Address
from kbroker.protocol.errors import Error, MalformedError
from kbroker.protocol.messages.fetch import FetchPartition
from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.metadata import MetadataRequest, WantedTopic
from kbroker.protocol.records import read_records
from kbroker.rpc.connection import BrokerConnection
from kbroker.rpc.errors import BrokerError, ClientError, DisconnectedError, check
from kbroker.rpc.fetch import committed_batches, fetch_request
from kbroker.rpc.list_offsets import list_offsets_request

GROUP, TRANSACTION = 0, 1
BROKER_TIMEOUT_MS = 3000
PROGRESS_BOUND_S = 100  # Without faults. It outlasts a dead member's session of 45 s.
NAME_HEADER = b"name"
_REQUEST_TIMEOUT_S = 4
_FETCH_BYTES = 1024 * 1024
# Besides those that every client retries. A broker may lag behind the metadata.
_TRANSIENT = {
    Error.CONCURRENT_TRANSACTIONS,
    Error.UNKNOWN_TOPIC_ID,
    Error.UNKNOWN_TOPIC_OR_PARTITION,
}


class NotYetError(ClientError):
    """A state that the cluster must leave within the bound."""


class StrictConnection(BrokerConnection):
    """A reply that is malformed, or that answers another request, fails the run."""

    async def call(self, *arguments, **options):
        try:
            return await super().call(*arguments, **options)
        except DisconnectedError as error:
            if isinstance(cause := error.__context__, MalformedError):
                raise AssertionError(f"{self.address} sends a bad reply: {cause}") from cause
            raise


def is_transient(error):
    if isinstance(error, BrokerError):
        return error.is_retriable or error.code in _TRANSIENT
    return isinstance(error, ClientError)


class Route(NamedTuple):
    """A partition's leader, as one Metadata response gave it."""

    node_id: int
    epoch: int
    topic_id: bytes


class Entry(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None
    timestamp: int = -1
    headers: tuple = ()

    @property
    def name(self):
        """What the history calls it. A tombstone has that in a header."""
        return (self.value or dict(self.headers)[NAME_HEADER]).decode()


class Log(NamedTuple):
    start: int
    end: int
    entries: list


class Client:
    def __init__(self, simulation, name):
        self.simulation = simulation
        self.name = name
        self.rng = simulation.rng(name)
        self.cluster = simulation.client(name)
        self.failures = 0  # Attempts that may have taken effect, or may yet.
        self._addresses = {}
        self._leaders = {}
        self._epochs = {}  # The newest that it has heard of, by topic id and partition.
        self._coordinators = {}

    async def pause(self, mean_s):
        await asyncio.sleep(self.rng.uniform(0, 2 * mean_s))

    async def retry(self, attempt, *arguments):
        """Raises an error that is not transient, and fails the run if no fault explains a wait."""
        loop, delay_s, calm_since_s = asyncio.get_running_loop(), 0.05, None
        while True:
            try:
                return await attempt(*arguments)
            except ClientError as error:
                if not is_transient(error):
                    raise
                cause = error
            self.forget_routes()
            if self.simulation.is_stopping:
                calm_since_s = calm_since_s or loop.time()
                is_late = loop.time() > calm_since_s + PROGRESS_BOUND_S
                assert not is_late, f"{self.name} makes no progress without faults: {cause}"
            await self.pause(delay_s)
            delay_s = min(3 * delay_s, 1)

    def forget_routes(self):
        self.failures += 1
        self._leaders.clear()
        self._coordinators.clear()

    async def ask(self, node_id, request, version=None, timeout_s=_REQUEST_TIMEOUT_S):
        self.cluster.brokers |= self._addresses
        return await (await self.cluster.broker(node_id)).call(request, timeout_s, version)

    def address_of(self, node_id):
        return self._addresses.get(node_id)

    async def ask_any(self, request, version=None):
        """Asks a random broker, so that those with stale metadata are heard too."""
        if not self._addresses:
            self._learn(await self.cluster.metadata([]))
        return await self.ask(self.rng.choice(sorted(self._addresses)), request, version)

    async def topics(self, names=None):
        wanted = names and [WantedTopic(name=name) for name in names]
        reply = await self.ask_any(MetadataRequest(wanted, False))
        self._learn(reply)
        for topic in reply.topics:
            check(topic.error_code, f"find {topic.name}")
        return {topic.name: topic for topic in sorted(reply.topics, key=lambda each: each.name)}

    async def leader(self, key):
        return (await self.route(key)).node_id

    def epoch_of(self, topic_id, index):
        return self._epochs.get((topic_id, index), -1)

    async def is_outdated(self, key, route):
        """Whether the partition has a later leader epoch. It may wait to hear every broker."""

        async def attempt():
            for node_id in sorted(self._addresses):
                if self.epoch_of(route.topic_id, key[1]) > route.epoch:
                    break
                request = MetadataRequest([WantedTopic(name=key[0])], False)
                self._learn(await self.ask(node_id, request))

        await self.retry(attempt)
        return self.epoch_of(route.topic_id, key[1]) > route.epoch

    async def route(self, key):
        if key not in self._leaders:
            await self.topics([key[0]])
        return self._leaders[key]

    async def ask_leader(self, key, request, version=None):
        return await self.ask(await self.leader(key), request, version)

    async def ask_coordinator(self, kind, name, request, **options):
        if (kind, name) not in self._coordinators:
            found = await self.ask_any(FindCoordinatorRequest(name, kind))
            check(found.error_code, f"find the coordinator of {name}")
            self._addresses[found.node_id] = Address(found.host, found.port)
            self._coordinators[kind, name] = found.node_id
        return await self.ask(self._coordinators[kind, name], request, **options)

    async def list_offset(self, key, time_ms):
        request = list_offsets_request({key[0]: [key[1]]}, time_ms, False, BROKER_TIMEOUT_MS)
        (found,) = (await self.ask_leader(key, request)).topics[0].partitions
        check(found.error_code, f"list the offsets of {key}")
        return found.offset

    async def fetch(self, node_id, key, offset, committed):
        """The leader epoch keeps a deposed leader from calling an offset out of range (KIP-320).
        That error is thus never transient: a stock consumer would reset its position."""
        epoch = self.epoch_of((await self.route(key)).topic_id, key[1])
        wanted = FetchPartition(key[1], epoch, offset, partition_max_bytes=_FETCH_BYTES)
        reply = await self.ask(node_id, fetch_request({key[0]: [wanted]}, committed, 0))
        check(reply.error_code, f"fetch {key}")
        (fetched,) = reply.responses[0].partitions
        check(fetched.error_code, f"fetch {key} at {offset} from node {node_id}")
        return fetched

    async def read_log(self, node_id, key, end, committed):
        """All that the replica serves, once it has reached `end` and has no open transaction."""
        route = await self.route(key)
        try:
            fetched = await self.fetch(node_id, key, end, committed)
        except BrokerError as error:
            # `end` comes without an epoch, perhaps from a leader that this client has not met.
            if error.code == Error.OFFSET_OUT_OF_RANGE and await self.is_outdated(key, route):
                raise NotYetError(f"node {node_id} no longer leads {key}") from None
            raise
        start = position = fetched.log_start_offset
        entries = []
        while True:
            stable, high = fetched.last_stable_offset, fetched.high_watermark
            if stable < max(end, high):
                raise NotYetError(f"{key} on node {node_id} is stable to {stable} of {high}, {end}")
            if position >= high:
                return Log(start, high, entries)
            try:
                fetched = await self.fetch(node_id, key, position, committed)
            except BrokerError as error:
                if error.code == Error.OFFSET_OUT_OF_RANGE:
                    fetched = await self.fetch(node_id, key, high, committed)
                    if fetched.log_start_offset > position:
                        raise NotYetError(f"node {node_id} has deleted {position}") from None
                raise
            more, reached = entries_in(key, fetched, position)
            if reached == position:
                raise NotYetError(f"node {node_id} serves nothing at {position} of {high} in {key}")
            entries, position = entries + more, reached

    def _learn(self, metadata):
        self._addresses |= {b.node_id: Address(b.host, b.port) for b in metadata.brokers}
        for topic in metadata.topics:
            for each in topic.partitions:
                index, epoch = each.partition_index, each.leader_epoch
                self._leaders[topic.name, index] = Route(each.leader_id, epoch, topic.topic_id)
                known = self.epoch_of(topic.topic_id, index)
                self._epochs[topic.topic_id, index] = max(known, epoch)


def entries_in(key, fetched, position):
    """The records from `position` on, and the position after them."""
    try:
        batches = list(committed_batches(key, fetched))
    except ClientError as error:  # No retry may hide a damaged batch.
        raise AssertionError(str(error)) from None
    entries = [
        Entry(each.offset, each.key, each.value, each.timestamp, tuple(each.headers))
        for _, batch in batches
        if batch
        for each in read_records(batch)
        if each.offset >= position
    ]
    return entries, batches[-1][0].last_offset + 1 if batches else position
