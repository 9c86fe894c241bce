"""Writes rejected and exhausted records to their share group's dead-letter topic (KIP-1191)."""

import logging
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from kbroker.config.broker import BrokerConfig
from kbroker.config.description import topic_config
from kbroker.config.group import DEAD_LETTER_TOPIC, DEAD_LETTERS_SET_BY, GroupConfig
from kbroker.config.setting import quote
from kbroker.controller.config_rules import broker_layers
from kbroker.controller.image import MetadataImage, TopicImage
from kbroker.controller.topic_manager import TopicManager
from kbroker.controller.topic_rules import TopicSpec
from kbroker.protocol import dead_letter
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.records import Record
from kbroker.replication.local_reads import read_offsets
from kbroker.rpc.errors import ClientError, check
from kbroker.rpc.producer import Producer, in_batches
from kbroker.security.acls import Operation, Resource
from kbroker.security.authorizer import Authorizer
from kbroker.share.in_flight_records import RecordState
from kbroker.share.share_partition import SharePartition
from kbroker.system.ids import id_text
from kbroker.system.scheduler import Scheduler
from kbroker.system.steps import Steps, paced

logger = logging.getLogger(__name__)

_ENABLE = "errors.deadletterqueue.group.enable"
_MAX_RECORDS, _MAX_BYTES = 500, 1024 * 1024
_MAX_COUNTED = 10_000
_RETRY_MS = 1000
_CAUSES = {RecordState.REJECTED: dead_letter.REJECTED, RecordState.EXHAUSTED: dead_letter.EXHAUSTED}


@dataclass(eq=False)
class DeadLetterWriter:
    _config: BrokerConfig
    _scheduler: Scheduler
    _image: MetadataImage
    _topics: TopicManager
    _producer: Producer  # Without an id: a dead letter may be repeated anyway.

    def __post_init__(self) -> None:
        self.counts = Counter[tuple[str, str]]()  # The letters written, by group and source topic.

    async def drain(self, source: SharePartition) -> None:
        """A record is archived only once its dead letter is committed, so a crash can repeat a
        letter but not lose one. Where Kafka would drop a letter, this waits and retries."""
        if len(self.counts) > _MAX_COUNTED:
            self.counts.clear()
        archiving = source.in_flight.archiving
        while archiving and not source.error:
            offsets = list(islice(archiving, _MAX_RECORDS))
            # A record with a letter must not be delivered again after a crash.
            if await source.write_state():
                continue
            try:
                done, problem = await self._send(source, sorted(offsets))
            except ClientError as error:
                done, problem = set(), str(error)
            except ApiError as error:
                done, problem = set(), error.message or str(error)
            except OSError as error:
                done, problem = set(), str(source.partition.storage.fail_read(error))
            for _ in offsets:  # Failed offsets go to the back, so that they block no others.
                if (offset := archiving.popleft()) not in done:
                    archiving.append(offset)
            source.in_flight.archive(done)
            if problem and problem != source.problem:
                logger.warning("dead letters of group %s wait: %s", quote(source.group_id), problem)
            source.problem = problem
            if not done:
                await self._scheduler.sleep(_RETRY_MS)
        source.write_state()

    async def _send(
        self, source: SharePartition, offsets: list[int]
    ) -> tuple[set[int], str | None]:
        """Returns the offsets that can be archived, and why the others cannot."""
        settings = source.config  # Read once: the ACL check must hold after a pause.
        if not settings.dead_letter_topic:
            return set(offsets), None
        self._check_acls(source.partition.topic, settings)
        topic = await self._topic(settings.dead_letter_topic)
        config = topic_config(topic.configs, broker_layers(self._image, self._config))
        if source.error:
            return set(), None
        if not config.takes_dead_letters:
            raise ClientError(f"set {_ENABLE}=true on topic {topic.name}")
        now_ms = self._scheduler.clock.now_ms()
        steps = source.partition.reading(
            _letters(source, offsets, settings.copies_dead_letters, now_ms)
        )
        letters, offsets = await paced(steps, source.partition.log.files.disk.threads)
        if source.error:
            return set(), None
        done, problem = set(offsets), None
        for batch in in_batches(letters, config.max_message_bytes):
            index = source.partition.index % len(topic.partitions)
            try:
                (outcome,) = await self._producer.send(topic.name, {index: batch})
                check(outcome.error_code, f"write to {topic.name}", outcome.error_message)
                self.counts[source.group_id, source.partition.topic] += len(batch)
            except ClientError as error:
                done, problem = done - {letter.offset for letter in batch}, str(error)
        return done, problem

    def _check_acls(self, source: str, settings: GroupConfig) -> None:
        """The broker does only what the ACLs allow the user who configured the dead letters."""
        if not settings.dead_letters_set_by:
            return
        user, _, host = settings.dead_letters_set_by.rpartition("@")
        authorizer = Authorizer(self._image.security.acls, self._config, host, logger.warning)
        authorizer.become(user)
        target = settings.dead_letter_topic
        needed = [(Operation.READ, source), (Operation.WRITE, target)]
        is_created = self._config.creates_dead_letter_topics and target not in self._image.topics
        if is_created and not authorizer.may(Operation.CREATE, Resource.CLUSTER):
            needed.append((Operation.CREATE, target))
        for operation, topic in needed:
            if not authorizer.may(operation, Resource.TOPIC, topic):
                raise ClientError(
                    f"the user in {DEAD_LETTERS_SET_BY} lacks {operation.name} on topic {topic}; "
                    f"grant it, or have a user with that right set {DEAD_LETTER_TOPIC} again"
                )

    async def _topic(self, name: str) -> TopicImage:
        config = self._config
        if not name.startswith(config.dead_letter_prefix):
            raise ClientError(
                f"the topic's name must start with {quote(config.dead_letter_prefix)}"
            )
        if name not in self._image.topics and config.creates_dead_letter_topics:
            await self._topics.ensure([TopicSpec(name, configs={_ENABLE: "true"})])
        if name not in self._image.topics:
            raise ClientError(f"create topic {quote(name)} with {_ENABLE}=true")
        return self._image.topics[name]


def _letters(
    source: SharePartition, offsets: list[int], copies: bool, now_ms: int
) -> Steps[tuple[list[Record], list[int]]]:
    """Returns the dead letters, and the offsets that they cover. A marker or a gap has none."""
    partition, log = source.partition, source.partition.log
    # Retention may drop an entry during a pause.
    entries = {offset: source.in_flight.entries[offset] for offset in offsets}
    originals = [Record(offset=offset) for offset in offsets if offset < log.start_offset]
    try:
        offsets = offsets[: (yield from read_offsets(log, offsets, originals, _MAX_BYTES))]
    except ApiError as error:
        if copies and error.code == Error.UNSUPPORTED_COMPRESSION_TYPE:
            raise
        # A record may be rejected for being malformed. Its letter still says where it is.
        done = bisect_right(offsets, originals[-1].offset) if originals else 0
        originals.append(Record(offset=offsets[done]))
        offsets = offsets[: done + 1]
    letters = []
    for original in originals:
        entry = entries[original.offset]
        origin = dead_letter.DeadLetterOrigin(
            partition.topic, partition.index, original.offset, source.group_id
        )
        headers = dead_letter.headers_for(origin, entry.delivery_count, _CAUSES[entry.state])
        copy = original if copies else Record(offset=original.offset)
        if copy.key is None and copy.value is None:
            headers.append((dead_letter.TOPIC_ID.encode(), id_text(log.topic_id).encode()))
        letters.append(
            (yield from dead_letter.with_origin(copy, headers))._replace(timestamp=now_ms)
        )
        yield None
    return letters, offsets
