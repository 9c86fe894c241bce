"""Queues and delays on batches that take many steps to open."""

from kbroker.protocol.compression import Codec
from kbroker.protocol.records import Record
from tests.queues.queue_broker import TAKES_LETTERS
from tests.support.batches import empty_headers
from tests.support.sharing import REJECT

MANY = 20_000


def test_tags_are_found_in_a_batch_that_is_scanned_in_the_background(broker):
    broker.configure({"share.filter.tags": "a"})
    tagged = Record(None, bytes(1 << 20), headers=empty_headers(MANY, (b"tag", b"a")))
    broker.write(*[Record()] * MANY, tagged, Record(), tagged, attributes=Codec.GZIP)
    (entry,) = broker.worker().fetch(max_wait_ms=10**9).responses[0].partitions
    offsets = [n for run in entry.acquired_records for n in (run.first_offset, run.last_offset)]
    assert offsets == [MANY, MANY, MANY + 2, MANY + 2]


def test_a_dead_letter_keeps_very_many_headers(broker):
    broker.create("dlq.g", TAKES_LETTERS)
    broker.configure({"errors.deadletterqueue.topic.name": "dlq.g"})
    broker.configure({"errors.deadletterqueue.copy.record.enable": "true"})
    headers = empty_headers(MANY, (b"__dlq.errors.topic", b"earlier"), (b"own", b"1"))
    broker.write(Record(b"k", b"v", headers=headers), attributes=Codec.GZIP)
    assert (ann := broker.worker()).take() and not ann.settle((0, 0, REJECT))
    (letter,) = broker.read("dlq.g", 1)
    assert next(iter(letter.headers)) == (b"__dlq.errors.topic", b"t")
    assert list(letter.headers)[6:] == list(headers)[1:]


def test_a_delayed_record_keeps_very_many_headers(broker):
    broker.create("later", {"delay.target.topic": "t"})
    headers = empty_headers(MANY, (b"deliver-at-ms", b"1"))
    waiting = Record(headers=[(b"deliver-after-ms", b"1000000")])
    records = *[waiting] * MANY, Record(b"k", b"v", headers=headers)
    broker.write(*records, topic="later", attributes=Codec.GZIP)
    (delivered,) = broker.read("t", 1)
    assert (delivered.value, list(delivered.headers)) == (b"v", list(headers))
