"""A topic is deleted and made again under one name. No record passes from one to the next."""

from itertools import count

from kbroker.protocol.errors import Error
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic, NewTopicConfig
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest, TopicToDelete
from kbroker.protocol.messages.fetch import FetchPartition, FetchRequest, FetchTopic
from kbroker.protocol.messages.produce import (
    ACKS_ALL,
    ProducePartition,
    ProduceRequest,
    ProduceTopic,
)
from kbroker.protocol.records import Record, build_batch
from kbroker.rpc.errors import check
from tests.simulation.client import BROKER_TIMEOUT_MS, NotYetError, entries_in
from tests.simulation.workloads.workload import REPLICAS, SETTINGS, Workload

_TOPIC = "recreated"
_KEY = _TOPIC, 0
# These versions name a topic by its id, so a late request cannot reach its successor.
_PRODUCE_VERSION, _FETCH_VERSION, _DELETE_VERSION = 13, 13, 6


class Recreation(Workload):
    name = "recreation"

    async def setup(self):
        self.deleted = set()
        self.numbers = count()
        await self._create_and_fill()

    async def run(self):
        while not self.simulation.is_stopping:
            await self.admin.pause(2)
            await self._check_records()
            await self.admin.retry(self._delete)
            await self.admin.pause(0.5)
            await self._create_and_fill()

    async def check(self):
        await self.admin.retry(self._write)
        await self._check_records()

    async def _create_and_fill(self):
        self.id = await self.admin.retry(self._create)
        self.sent, self.acknowledged = set(), {}
        for _ in range(self.rng.randint(1, 5)):
            await self.admin.retry(self._write)
            await self.admin.pause(0.3)

    async def _create(self):
        settings = [NewTopicConfig(*each) for each in SETTINGS.items()]
        topics = [NewTopic(_TOPIC, 1, REPLICAS, [], settings)]
        (outcome,) = (
            await self.admin.ask_any(CreateTopicsRequest(topics, BROKER_TIMEOUT_MS))
        ).topics
        if outcome.error_code == Error.INVALID_REPLICATION_FACTOR:
            raise NotYetError("too few brokers are up")
        if outcome.error_code != Error.TOPIC_ALREADY_EXISTS:
            check(outcome.error_code, "create the topic", outcome.error_message)
        topic_id = (await self.admin.topics([_TOPIC]))[_TOPIC].topic_id
        if topic_id in self.deleted:
            raise NotYetError("a deleted topic is still listed")
        self.done(f"{_TOPIC} exists for time {len(self.deleted) + 1}")
        return topic_id

    async def _delete(self):
        request = DeleteTopicsRequest([TopicToDelete(None, self.id)], timeout_ms=BROKER_TIMEOUT_MS)
        (outcome,) = (await self.admin.ask_any(request, _DELETE_VERSION)).responses
        if outcome.error_code != Error.UNKNOWN_TOPIC_ID:  # Then an earlier attempt deleted it.
            check(outcome.error_code, "delete the topic", outcome.error_message)
        self.deleted.add(self.id)
        self.done(f"{_TOPIC} is deleted")

    async def _write(self):
        value = b"recreated-%d" % next(self.numbers)
        self.sent.add(value)
        data = [ProducePartition(0, build_batch([Record(None, value)]))]
        topics = [ProduceTopic(topic_id=self.id, partition_data=data)]
        request = ProduceRequest(None, ACKS_ALL, BROKER_TIMEOUT_MS, topics)
        reply = await self.admin.ask_leader(_KEY, request, _PRODUCE_VERSION)
        (outcome,) = reply.responses[0].partition_responses
        check(outcome.error_code, "write", outcome.error_message)
        assert outcome.base_offset not in self.acknowledged, f"{value} replaces another record"
        self.acknowledged[outcome.base_offset] = value
        self.done(f"{value.decode()} is at {outcome.base_offset}")

    async def _check_records(self):
        found, position = {}, 0
        while position <= max(self.acknowledged):
            entries, position = await self.admin.retry(self._fetch, position)
            found |= {each.offset: each.value for each in entries}
        assert self.sent.issuperset(found.values()), f"{_TOPIC} has another's records: {found}"
        assert self.acknowledged.items() <= found.items(), f"{found} lacks {self.acknowledged}"

    async def _fetch(self, position):
        await self.admin.leader(_KEY)
        epoch = self.admin.epoch_of(self.id, 0)
        wanted = [FetchPartition(0, epoch, position, partition_max_bytes=1024 * 1024)]
        request = FetchRequest(topics=[FetchTopic(topic_id=self.id, partitions=wanted)])
        reply = await self.admin.ask_leader(_KEY, request, _FETCH_VERSION)
        (fetched,) = reply.responses[0].partitions
        check(fetched.error_code, "fetch")
        if not fetched.records:
            raise NotYetError(f"{_TOPIC} has no record at {position}")
        return entries_in(_KEY, fetched, position)
