"""The fast path must answer, and store, exactly what the general path does."""

import random
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from kbroker.api import produce_fast_path
from kbroker.config.topic import TopicConfig
from kbroker.log import validation
from kbroker.log.batch_run import BatchRun
from kbroker.log.segment import Segment
from kbroker.protocol.apis import Api
from kbroker.protocol.batch import HEADER_BYTES, TRANSACTIONAL, BatchHeader, read_header, seal
from kbroker.protocol.codec import decode_response, encode_request
from kbroker.protocol.compression import Codec
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.delete_topics import DeleteTopicsRequest
from kbroker.protocol.records import Record, build_batch
from kbroker.replication.partition import Partition
from kbroker.system.steps import unpaced
from tests.support.clock import FakeClock
from tests.support.node import RunningNode
from tests.support.requests import PRODUCE_VERSION, create_topic, fetch, produce, produce_request
from tests.support.transactional import Transactor

TOPICS = {"a": {}, "longer-name": {"message.timestamp.type": "LogAppendTime"}}
BATCH = build_batch([Record(None, b"x", 1)])
FAULTS = "crc", "count", "resent", "future", "elsewhere", "stranger"


@pytest.fixture
def hits(monkeypatch):
    attempt, outcomes = produce_fast_path.ProduceFastPath.attempt, []

    def counted(self, *arguments):
        outcomes.append(attempt(self, *arguments))
        return outcomes[-1]

    monkeypatch.setattr(produce_fast_path.ProduceFastPath, "attempt", counted)
    return lambda: sum(outcome is not None for outcome in outcomes)


def transcript(folder, version, durability):
    rng = random.Random(version)
    with RunningNode(folder, {"durability": durability}, clock=FakeClock()) as node:
        wire, replies = node.connect(), []
        ids = {name: create_topic(wire, name, 2, configs) for name, configs in TOPICS.items()}
        for _ in range(120):
            name = rng.choices(list(TOPICS), [5, 1])[0]
            value = rng.randbytes(rng.choice([0, 57, 58, 59, 200, 16_312, 20_000]))
            batch = bytearray(build_batch([Record(None, value, 1)]))
            acks = rng.choice([-1, -1, 1, 0])
            is_spoilt = acks and rng.random() < 0.1
            batch[-1] ^= is_spoilt
            request = produce_request(name, batch, rng.choice([0, 1, 2 if acks else 0]), acks)
            request.topic_data[0].topic_id = ids[name]
            wire.send(request, version, replied=False)
            if acks:
                replies.append(wire.receive_frame().replace(ids[name], b"the id"))
        for name in TOPICS:
            for index in 0, 1:
                produce(wire, name, BATCH, index)  # So that all before it is readable.
                replies.append(bytes(fetch(wire, name, 0, index).records))
    return replies


@pytest.mark.parametrize("durability", ["os", "fsync"])
@pytest.mark.parametrize("version", Api.PRODUCE.versions[5:])
def test_both_paths_give_the_same_bytes(tmp_path, monkeypatch, hits, version, durability):
    with_fast_path = transcript(tmp_path / "with", version, durability)
    taken = hits()
    assert taken > 30
    monkeypatch.setattr(produce_fast_path, "MAX_SHAPES_PER_CONNECTION", 0)
    assert transcript(tmp_path / "without", version, durability) == with_fast_path
    assert hits() == taken


@pytest.mark.parametrize("version", [8, 12])
def test_frame_that_only_starts_alike_is_not_taken_for_a_known_one(node, wire, name, hits, version):
    create_topic(wire, name)
    wire.call(produce_request(name, BATCH), version)
    frame = wire.frame(produce_request(name, BATCH), version)
    wire.socket.sendall((len(frame) - 4 + 3).to_bytes(4) + frame[4:] + bytes(3))
    assert wire.receive().responses[0].partition_responses[0].base_offset == 1
    wire.socket.sendall((len(frame) - 4 - 5).to_bytes(4) + frame[4:-5])
    assert wire.is_closed_by_peer()
    assert hits() == 0


def test_known_request_for_a_deleted_topic_is_refused(wire, name):
    create_topic(wire, name)
    assert [produce(wire, name, BATCH).base_offset for _ in range(2)] == [0, 1]
    wire.call(DeleteTopicsRequest(topic_names=[name]), 5)
    assert produce(wire, name, BATCH).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION


def pipelined_transcript(folder, version, settings):
    """Bursts of requests that are mostly alike, with every kind of exception among them."""
    rng, clock = random.Random(version), FakeClock()
    with RunningNode(folder, settings, clock=clock) as node:
        wire, replies, sequence = node.connect(), [], 0
        topic_id = create_topic(wire, "t", 2, {"segment.ms": 150, "index.interval.bytes": 100})
        for burst in range(40):
            frames, is_idempotent = [], burst % 2
            for number in range(rng.randrange(1, 45)):
                fault = rng.choice([*FAULTS, *[""] * 40])
                time_ms = clock.now_ms() + 10 * burst + number + (fault == "future") * 2**40
                records = [Record(None, bytes(rng.choice([0, 56, 57, 58, 300])), time_ms)] * 2
                first = sequence - 2 if fault == "resent" and sequence else sequence
                producer = {"producer_id": 7, "producer_epoch": 0, "base_sequence": first}
                batch = build_batch(records, **producer if is_idempotent else {})
                if fault == "stranger":
                    batch = build_batch(
                        records, **producer | {"producer_id": 8, "base_sequence": 0}
                    )
                if fault == "count":
                    batch = seal(read_header(batch), bytes(batch[HEADER_BYTES:-1]))
                batch[-1] ^= fault == "crc"
                sequence += 2 * (is_idempotent and first == sequence and fault in ("", "resent"))
                request = produce_request("t", batch, int(fault == "elsewhere"))
                request.topic_data[0].topic_id = topic_id
                frames.append(encode_request(request, version, number))
            wire.socket.sendall(b"".join(frames))
            replies += [wire.receive_frame().replace(topic_id, b"the id") for _ in frames]
        host, port = wire.socket.getpeername()  # A refusal may name the leader's address.
        address = host.encode() + port.to_bytes(4)
        replies = [each.replace(address, b"the address") for each in replies]
    kept = (each for each in sorted(folder.glob("t-0/0*")) if each.suffix != ".snapshot")
    return replies, {each.name: each.read_bytes() for each in kept}


@pytest.mark.parametrize("durability", ["os", "fsync"])
@pytest.mark.parametrize("version", [8, 13])
def test_runs_give_the_same_replies_and_files(tmp_path, monkeypatch, version, durability):
    runs, append_run = [], Segment.append_run
    monkeypatch.setattr(Segment, "append_run", lambda *given: runs.append(append_run(*given)))
    with_runs = pipelined_transcript(tmp_path / "with", version, {"durability": durability})
    assert len(runs) > 30 and len(with_runs[1]) > 8
    monkeypatch.setattr(produce_fast_path, "MAX_SHAPES_PER_CONNECTION", 0)
    assert pipelined_transcript(tmp_path / "no", version, {"durability": durability}) == with_runs


@pytest.mark.parametrize("seed", range(5))
def test_an_ordinary_batch_is_one_that_the_full_checks_leave_as_it_is(seed):
    rng, accepted = random.Random(seed), 0
    settings = [
        *({"max.message.bytes": "70"}, {"message.timestamp.before.max.ms": "0"}),
        *({"compression.type": "gzip"}, {"message.timestamp.type": "LogAppendTime"}),
        *({"cleanup.policy": "compact"}, {"message.timestamp.after.max.ms": "0"}, {}, {}, {}),
        *({"produce.validation": "headers"}, {"produce.validation": "strict"}),
    ]
    configs = [TopicConfig(each) for each in settings]
    for _ in range(2000):
        batch = build_batch([Record(None, b"value", rng.randrange(-1, 9))] * 2, producer_id=-1)
        value = rng.choice([-1, 0, 1, 2, 4, 5, 8, 16, 32, 64, 127])
        field = rng.choice([each for each in BatchHeader._fields if each != "crc"])
        batch = seal(read_header(batch)._replace(**{field: value}), batch[HEADER_BYTES:])
        batch[-1] ^= rng.random() < 0.1
        header, config = read_header(batch), rng.choice(configs)
        if BatchRun(config, False).add(batch, 5):
            accepted += 1
            checked = unpaced(validation.validate(*validation.only_batch(batch), config, 5))
            assert checked == (batch, header)
    assert accepted > 100


def test_a_run_is_refused_while_too_few_replicas_are_in_sync(tmp_path, monkeypatch):
    def refuse(_):
        raise ApiError(Error.NOT_ENOUGH_REPLICAS)

    with RunningNode(tmp_path) as node:
        create_topic(wire := node.connect(), "t")
        assert [produce(wire, "t", BATCH).base_offset for _ in range(2)] == [0, 1]
        partition = node.node.replicas.leading("t", 0)
        monkeypatch.setattr(partition, "followers", Mock(committed_end=lambda end: end))
        monkeypatch.setattr(Partition, "check_replicas", refuse)
        wire.socket.sendall(encode_request(produce_request("t", BATCH), PRODUCE_VERSION, 0) * 5)
        for _ in range(5):
            _, reply = decode_response(Api.PRODUCE, PRODUCE_VERSION, wire.receive_frame())
            assert reply.responses[0].partition_responses[0].error_code == Error.NOT_ENOUGH_REPLICAS
        assert partition.log.end_offset == 2


def test_a_transactions_first_batch_is_checked_even_with_others_behind_it(tmp_path):
    with RunningNode(tmp_path) as node:
        create_topic(wire := node.connect(), "t")
        produce(wire, "t", BATCH)  # In a log that is not new, any sequence may come first.
        (writer := Transactor(SimpleNamespace(node=node, wire=wire))).add()

        def refusals(*sequences):
            own = {"attributes": TRANSACTIONAL, "producer_id": writer.id}
            own["producer_epoch"] = writer.epoch
            batches = (
                build_batch([Record(None, b"x", 1)], **own, base_sequence=n) for n in sequences
            )
            asked = (replace(produce_request("t", each), transactional_id="tx") for each in batches)
            wire.socket.sendall(b"".join(encode_request(each, 12, 0) for each in asked))
            replies = (decode_response(Api.PRODUCE, 12, wire.receive_frame())[1] for _ in sequences)
            return {each.responses[0].partition_responses[0].error_code for each in replies}

        assert refusals(1) == refusals(1, 2, 3) == {Error.OUT_OF_ORDER_SEQUENCE_NUMBER}


def pipelined_errors(wire, batches):
    frames = (encode_request(produce_request("t", each), PRODUCE_VERSION, 0) for each in batches)
    wire.socket.sendall(b"".join(frames))
    replies = (decode_response(Api.PRODUCE, PRODUCE_VERSION, wire.receive_frame()) for _ in batches)
    return [reply.responses[0].partition_responses[0].error_code for _, reply in replies]


@pytest.mark.parametrize("codec", [Codec.NONE, Codec.GZIP])
@pytest.mark.parametrize("mode", ["headers", "standard", "strict"])
def test_a_delay_topic_refuses_a_bad_record_on_the_fast_path(tmp_path, hits, mode, codec):
    delayed = Record(None, b"x", 1, headers=[(b"deliver-after-ms", b"86400000")])
    good, bad = (build_batch([r], attributes=codec) for r in (delayed, Record(None, b"x", 1)))
    with RunningNode(tmp_path) as node:
        create_topic(wire := node.connect(), "target")
        create_topic(wire, "t", 1, {"delay.target.topic": "target", "produce.validation": mode})
        errors = pipelined_errors(wire, [good, good, bad, good])
        assert errors == [Error.NONE, Error.NONE, Error.INVALID_RECORD, Error.NONE]
        assert hits() == 2
        assert node.node.replicas.leading("t", 0).log.end_offset == 3


class RefusingCheck:
    """Refuses a record that says "bad", and any append of two records."""

    def check_records(self, config, header, body):
        if b"bad" in body:
            raise ApiError(Error.INVALID_RECORD)
        yield from ()

    def check_append(self, topic, header, transactional_id, authorizer):
        if header.record_count == 2:
            raise ApiError(Error.POLICY_VIOLATION)


@pytest.mark.parametrize("codec", [Codec.NONE, Codec.GZIP])
def test_an_extensions_check_needs_no_setting_to_hold_on_the_fast_path(tmp_path, hits, codec):
    good, bad, two = (
        build_batch([Record(None, value, 1) for value in values], attributes=codec)
        for values in ([b"x"], [b"bad"], [b"x", b"x"])
    )
    with RunningNode(tmp_path) as node:
        create_topic(wire := node.connect(), "t", 1, {"produce.validation": "headers"})
        assert not any(pipelined_errors(wire, [good, bad, two]))
        replicas, before = node.node.replicas, hits()
        node.on_loop(replicas.add_batch_check, lambda topic, config: RefusingCheck())
        errors = pipelined_errors(wire, [good, bad, two, good])
        assert errors == [Error.NONE, Error.INVALID_RECORD, Error.POLICY_VIOLATION, Error.NONE]
        assert (hits() - before, replicas.leading("t", 0).log.end_offset) == (2, 6)
