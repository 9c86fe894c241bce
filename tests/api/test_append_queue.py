"""Requests that arrive together must be answered, and stored, as if each had come by itself."""

import errno
import random

import pytest

from kbroker.log.segment import Segment
from kbroker.protocol.apis import Api
from kbroker.protocol.batch import HEADER_BYTES, read_header, seal
from kbroker.protocol.codec import decode_response, encode_request
from kbroker.protocol.compression import Codec
from kbroker.protocol.errors import Error
from kbroker.protocol.messages.produce import ProducePartition, ProduceRequest, ProduceTopic
from kbroker.protocol.records import Record, build_batch
from kbroker.replication.replica_manager import ReplicaManager
from tests.support.clock import FakeClock
from tests.support.node import RunningNode
from tests.support.requests import create_topic, fetch_request

VERSION = 12
BATCH = bytes(build_batch([Record(None, b"x", 1)]))
FAULTS = "crc", "count", "resent", "gap", "future", "stranger", "gzip", "huge", "null"


def frame_of(batches, acks=-1):
    partitions = [ProducePartition(index, batch) for index, batch in batches]
    request = ProduceRequest(None, acks, 30_000, [ProduceTopic("t", partition_data=partitions)])
    return encode_request(request, VERSION, 0)


def answers(wire):
    _, response = decode_response(Api.PRODUCE, VERSION, wire.receive_frame())
    return [(e.error_code, e.base_offset) for e in response.responses[0].partition_responses]


def random_batch(rng, sequences, index, time_ms):
    fault = rng.choice([*FAULTS, *[""] * 150])
    size = 140_000 if fault == "huge" else rng.choice([0, 57, 300])
    records = [Record(b"k", bytes(size), time_ms + (fault == "future") * 2**40)] * 2
    first = max(0, sequences[index] + {"resent": -2, "gap": 4}.get(fault, 0))
    own = {"producer_id": 7, "producer_epoch": 0, "base_sequence": first}
    if fault == "stranger":
        own |= {"producer_id": 8, "base_sequence": 0}
    codec = Codec.GZIP if fault == "gzip" else Codec.NONE
    batch = build_batch(records, attributes=codec, **own if index else {})
    if fault == "count":
        batch = seal(read_header(batch), bytes(batch[HEADER_BYTES:-1]))
    batch[-1] ^= fault == "crc"
    sequences[index] += 2 * (first == sequences[index] and fault in ("", "resent", "gzip", "huge"))
    return None if fault == "null" else batch


def transcript(folder, durability, *, is_pipelined):
    rng, clock, sequences, replies = random.Random(0), FakeClock(), [0] * 5, []
    with RunningNode(folder, {"durability": durability}, clock=clock) as node:
        wire = node.connect()
        create_topic(wire, "t", 4, {"segment.ms": 100, "index.interval.bytes": 100})
        for burst in range(25):
            frames = []
            for number in range(rng.randrange(1, 9)):
                time_ms = clock.now_ms() + 10 * burst + number
                indexes = rng.choices(range(5), [9, 9, 9, 9, 0.3], k=rng.randrange(1, 6))
                batches = [(n, random_batch(rng, sequences, n, time_ms)) for n in indexes]
                frames.append(frame_of(batches, rng.choice([-1] * 9 + [1])))
            for group in [frames] if is_pipelined else [[each] for each in frames]:
                wire.socket.sendall(b"".join(group))
                replies += [wire.receive_frame() for _ in group]
    kept = (each for each in sorted(folder.glob("t-*/0*")) if each.suffix != ".snapshot")
    return replies, {each.relative_to(folder): each.read_bytes() for each in kept}


@pytest.mark.parametrize(("durability", "pauses"), [("os", False), ("fsync", False), ("os", True)])
def test_joined_requests_give_the_same_replies_and_files(tmp_path, monkeypatch, durability, pauses):
    if pauses:  # After every partition, so that later requests are read while a drain is under way.
        monkeypatch.setattr("kbroker.replication.append_queue._STEP_S", 0)
        monkeypatch.setattr("kbroker.system.steps.FIRST_SLICE_S", 0)
        monkeypatch.setattr("kbroker.system.scheduler.Pacer.is_due", True)
    runs, append_run = [], Segment.append_run
    monkeypatch.setattr(Segment, "append_run", lambda *given: runs.append(append_run(*given)))
    joined = transcript(tmp_path / "joined", durability, is_pipelined=True)
    assert len(runs) > 20 and len(joined[1]) > 24
    monkeypatch.setattr("kbroker.replication.append_queue.AppendQueue.add", lambda *_: False)
    assert transcript(tmp_path / "alone", durability, is_pipelined=False) == joined


@pytest.fixture
def wire(tmp_path):
    with RunningNode(tmp_path, {"durability": "os"}) as node:
        create_topic(wire := node.connect(), "t", 2)
        yield wire


BOTH = frame_of([(0, BATCH), (1, BATCH)])


def test_a_request_does_not_wait_for_the_rest_of_the_next_one(wire):
    wire.socket.sendall(BOTH + BOTH[:40])
    assert answers(wire) == [(Error.NONE, 0)] * 2
    wire.socket.sendall(BOTH[40:])
    assert answers(wire) == [(Error.NONE, 1)] * 2


def test_a_later_request_of_another_api_sees_the_write(wire):
    fetch = fetch_request("t", 0, 1)
    fetch.max_wait_ms = 0
    wire.socket.sendall(BOTH + encode_request(fetch, VERSION, 1))
    assert answers(wire) == [(Error.NONE, 0)] * 2
    _, fetched = decode_response(Api.FETCH, VERSION, wire.receive_frame())
    assert fetched.responses[0].partitions[0].high_watermark == 1


def test_a_request_before_a_malformed_one_is_stored_and_answered(wire):
    wire.socket.sendall(BOTH + (30).to_bytes(4) + BOTH[4:34])
    assert answers(wire) == [(Error.NONE, 0)] * 2
    assert wire.is_closed_by_peer()


def test_a_failed_write_refuses_its_whole_run_and_no_other(wire, monkeypatch, caplog):
    def fail_first_partition(segment, *given):
        if "t-0" in segment.path:
            raise OSError(errno.EIO, "the disk is broken")
        append_run(segment, *given)

    wire.socket.sendall(BOTH)
    assert answers(wire) == [(Error.NONE, 0)] * 2
    append_run = Segment.append_run
    monkeypatch.setattr(Segment, "append_run", fail_first_partition)
    wire.socket.sendall(frame_of([(0, BATCH), (1, BATCH)] * 2))
    refused = Error.KAFKA_STORAGE_ERROR, -1
    assert answers(wire) == [refused, (Error.NONE, 1), refused, (Error.NONE, 2)]
    assert "the disk is broken" in caplog.text
    caplog.clear()


@pytest.mark.parametrize("behind", [b"", BOTH[:40], BOTH], ids=["nothing", "a part", "another"])
def test_a_bug_in_an_append_closes_only_the_connection(tmp_path, monkeypatch, caplog, behind):
    with RunningNode(tmp_path) as node:
        create_topic(wire := node.connect(), "t", 2)
        with monkeypatch.context() as patch:
            patch.setattr(ReplicaManager, "append", lambda *_: 1 / 0)
            wire.socket.sendall(BOTH + behind)
            assert wire.is_closed_by_peer()
        (wire := node.connect()).socket.sendall(BOTH)
        assert answers(wire) == [(Error.NONE, 0)] * 2
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()
