import json

import pytest

from kbroker.protocol.compression import Codec
from kbroker.protocol.errors import Error
from kbroker.protocol.records import Record, build_batch
from tests.support import requests
from tests.support.batches import with_header
from tests.support.commands import Commands
from tests.support.stored_topic import StoredTopic

kbroker = Commands()
VALUES = [b"value-%d" % number for number in range(9)]
BATCH_BYTES = 75


def flip(position):
    return lambda data: data[:position] + bytes([data[position] ^ 0x40]) + data[position + 1 :]


# Each with the segment that it strikes, and the offsets that are lost.
HARM = {
    "a record": (flip(BATCH_BYTES + 70), 1, [4]),
    "a length": (flip(BATCH_BYTES + 9), 1, [4]),
    "a base offset": (flip(BATCH_BYTES + 7), 1, [4]),
    "the last base offset": (flip(2 * BATCH_BYTES + 6), 2, [8]),
    "the first batch": (flip(16), 0, [0]),
    "zeros over two": (lambda data: data[:50] + bytes(60) + data[110:], 1, [3, 4]),
    "a short end": (lambda data: data[:-80], 2, [7, 8]),
    "a lost segment": (None, 1, [3, 4, 5]),
    "the lost first": (None, 0, [0, 1, 2]),
}


@pytest.fixture
def topic(tmp_path):
    with StoredTopic(tmp_path, {"segment.ms": 1}) as topic:
        for first in range(0, 9, 3):
            for value in VALUES[first : first + 3]:
                topic.write(value)
            topic.advance(10)
        yield topic


@pytest.mark.parametrize("name", HARM)
def test_damage_is_found_and_repair_keeps_every_other_record_at_its_offset(topic, name):
    (harm, number, lost), folder = HARM[name], topic.node.data_dir
    topic.node.stop()
    assert kbroker("log", "verify", folder) == "1 partition: no damage.\n"
    segment = topic.files(".log")[number]
    if harm:
        segment.write_bytes(damaged := harm(segment.read_bytes()))
    else:
        segment.unlink()
    found = kbroker.run("log", "verify", topic.folder)
    assert found.returncode == 1
    assert f"offsets {lost[0]} to {lost[-1]} are lost" in found.stdout.decode()
    outcome = kbroker.json("log", "repair", folder)
    (hole,) = outcome["repaired"]
    if harm:
        (copy,) = topic.files(".removed")
        assert (hole["path"], outcome["copies"]) == (str(segment), [str(copy)])
        assert copy.read_bytes() == damaged[hole["position"] :][: hole["size"]] != b""
    kbroker("log", "verify", folder)
    topic.disk = type(topic.disk)(topic.disk.root)
    topic.start()
    records = requests.read_all(topic.wire, "t")
    assert [(r.offset, r.value) for r in records] == [
        each for each in enumerate(VALUES) if each[0] not in lost
    ]
    assert topic.write(b"next") == 9


def test_damage_across_the_recovery_point_costs_no_record_behind_it(tmp_path):
    with StoredTopic(tmp_path, has_journal=False) as topic:
        for value in VALUES:
            if topic.write(value) == 4:
                topic.restart()
        topic.kill()
        (segment,) = topic.files(".log")
        segment.write_bytes(
            flip(4 * BATCH_BYTES + 70)(flip(5 * BATCH_BYTES + 70)(segment.read_bytes()))
        )
        kbroker("log", "repair", topic.folder)
        topic.disk = type(topic.disk)(topic.disk.root)
        topic.start()
        assert topic.write(b"next") == 9
        assert topic.values() == [*VALUES[:4], *VALUES[6:], b"next"]


def test_the_broker_names_the_file_and_the_offset_and_cuts_nothing(topic, caplog):
    topic.node.stop()
    segment = topic.files(".log")[1]
    segment.write_bytes(damaged := flip(BATCH_BYTES + 16)(segment.read_bytes()))
    topic.start()
    assert requests.fetch(topic.wire, "t", 5).error_code == Error.KAFKA_STORAGE_ERROR
    assert f"{segment} is damaged at position {BATCH_BYTES}, offset 4" in caplog.text
    assert segment.read_bytes() == damaged


def test_what_a_start_takes_for_a_torn_write_is_kept(tmp_path, caplog):
    with StoredTopic(tmp_path, has_journal=False) as topic:  # A journal would mend the segment.
        for value in VALUES[:3]:
            topic.write(value)
        topic.kill()
        (segment,) = topic.files(".log")
        segment.write_bytes(segment.read_bytes()[:-1])
        assert "a torn write" in kbroker("log", "verify", topic.folder)
        segment.write_bytes(damaged := flip(70)(segment.read_bytes()))
        assert kbroker.run("log", "verify", topic.folder).returncode == 1
        topic.start()
        (copy,) = topic.files(".removed")
        assert copy.read_bytes() == damaged
        assert f"{segment}, at position 0, offset 0; they are kept in {copy.name}" in caplog.text


def test_dump_works_beside_a_running_broker_and_repair_does_not(topic):
    lines = kbroker("log", "dump", topic.folder, "--offset", 7, "--records", "--json").splitlines()
    assert [r["value"] for line in lines for r in json.loads(line)["records"]] == [
        "value-7",
        "value-8",
    ]
    listed = kbroker("log", "dump", topic.files(".log")[1]).splitlines()
    assert (len(listed), listed[1]) == (4, "batch 3-3 at 0: 1 record, 75 bytes, epoch 0")
    assert "is locked" in kbroker.error("log", "repair", topic.folder)


def test_another_folder_is_refused(tmp_path):
    assert "neither a data directory" in kbroker.error("log", "verify", tmp_path)
    assert "No such file" in kbroker.error("log", "verify", tmp_path / "absent")


def test_a_malformed_batch_is_named_but_is_no_damage(tmp_path):
    with StoredTopic(tmp_path, {"produce.validation": "headers"}) as topic:
        records = [Record(None, b"x", topic.now_ms + delta) for delta in (0, 9, 1)]
        good = build_batch(records, attributes=Codec.GZIP)
        miscounted = with_header(good, record_count=1, last_offset_delta=0)
        for batch in good, miscounted, with_header(good, max_timestamp=topic.now_ms + 1):
            assert not requests.produce(topic.wire, "t", batch).error_code
    folder = topic.node.data_dir
    outcome = json.loads(kbroker("log", "verify", folder, "--json"))
    assert ([each["offset"] for each in outcome["malformed"]], outcome["findings"]) == ([3, 4], [])
    assert "retention may remove it early" in kbroker("log", "verify", folder)
