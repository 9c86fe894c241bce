"""Tests of the client commands that hold for any Kafka. A module that imports them provides
`address`."""

import json
import subprocess
import time
import uuid

import pytest

from tests.support import stock
from tests.support.commands import Commands
from tests.support.waiting import TIMEOUT_S, wait_until

HOUR_MS = 3_600_000


@pytest.fixture
def kbroker(address):
    return Commands(address)


@pytest.fixture
def name():
    return f"n{uuid.uuid4().hex}"


def write_hours_ago(kbroker, topic, hours, partitions=1):
    """Each record's value is its age."""
    now_ms = round(time.time() * 1000)
    records = [
        {"value": str(age), "timestamp": now_ms - age * HOUR_MS, "partition": n % partitions}
        for n, age in enumerate(hours)
    ]
    kbroker("topics", "create", topic, "--partitions", partitions)
    lines = "\n".join(map(json.dumps, records)).encode()
    kbroker("produce", topic, "--format", "records", stdin=lines)


def test_ping(kbroker, address):
    assert list(kbroker.json("ping")["brokers"].values()) == [address]


def test_a_topics_life(kbroker, name):
    created = kbroker(
        "topics", "create", name, "--partitions", 2, "--config", "retention.ms=9999999"
    )
    assert created == f"Created topic {name} with 2 partitions.\n"
    assert "exists already" in kbroker.error("topics", "create", name)
    kbroker("produce", name, "--partition", 1, stdin=b"a\nb\nc\n")
    misspelt = kbroker.error("topics", "alter", name, "--unset", "retension.ms")
    assert "is not a topic setting (did you mean retention.ms?)" in misspelt
    changes = "--unset", "retention.ms", "--config", "cleanup.policy=compact,delete"
    kbroker("topics", "alter", name, "--partitions", 3, *changes)

    wait_until(lambda: len(kbroker.json("topics", "describe", name)["partitions"]) == 3)
    described = kbroker.json("topics", "describe", name)
    assert described["config"] == {"cleanup.policy": "compact,delete"}
    assert [each["end"] for each in described["partitions"]] == [0, 3, 0]
    [listed] = (each for each in kbroker.json("topics", "list") if each["topic"] == name)
    assert listed == {"topic": name, "partitions": 3, "replicas": 1, "offsets": 3, "bytes": 85}

    assert "no such topic" in kbroker.error("topics", "delete", name, f"{name}-typo")
    assert kbroker("topics", "delete", name) == f"Deleted {name}.\n"


def test_purge_before_a_time(kbroker, name):
    write_hours_ago(kbroker, name, [9, 8, 7, 1], partitions=2)
    preview = kbroker("topics", "purge", name, "--before", "5h", "--dry-run")
    assert preview.endswith("Would remove 3 offsets.\n")
    assert kbroker("topics", "purge", name, "--before", "5h").endswith("Removed 3 offsets.\n")
    assert kbroker("consume", name) == "1\n"


def test_any_record_survives_the_way_through_json(kbroker, address, name):
    writer = stock.producer(address, compression_type="zstd")
    writer.produce(name, b"\xff\0", "é", headers=[("a", b"\xfe"), ("a", None)], partition=0)
    writer.produce(name, None, None, partition=0)
    writer.produce(name, b"", b"", partition=0)
    assert writer.flush(TIMEOUT_S) == 0
    printed = kbroker("consume", name, "--json").encode()
    kbroker("produce", f"{name}-copy", "--format", "records", stdin=printed)
    assert stock.contents(address, f"{name}-copy") == stock.contents(address, name)


def test_where_consume_starts_and_stops(kbroker, name):
    write_hours_ago(kbroker, name, [6, 5, 4, 3, 2, 1], partitions=2)
    assert kbroker("consume", name, "--last", 3).split() == ["3", "2", "1"]
    assert sorted(kbroker("consume", name, "--from", "150m").split()) == ["1", "2"]
    assert kbroker("consume", name, "--partition", 1, "--offset", 1, "--max", 1) == "3\n"


def test_only_committed_records_are_shown(kbroker, address, name):
    kbroker("topics", "create", name)
    stock.open_transaction(address, name, name, "kept", "too").commit_transaction()
    stock.open_transaction(address, name, name, "aborted", "also").abort_transaction()
    still_open = stock.open_transaction(address, name, name, "open")
    assert kbroker("consume", name).split() == ["kept", "too"]
    assert kbroker("consume", name, "--last", 2).split() == ["kept", "too"]
    assert len(kbroker("consume", name, "--uncommitted").split()) == 5
    still_open.abort_transaction()


def test_a_group_reads_on_and_is_rewound(kbroker, name):
    write_hours_ago(kbroker, name, [4, 3, 2, 1])
    consume = "consume", name, "--group", name
    assert kbroker(*consume, "--max", 3).split() == ["4", "3", "2"]
    [listed] = (each for each in kbroker.json("groups", "list") if each["group"] == name)
    assert listed == {"group": name, "state": "Empty", "members": 0, "lag": 1, "topics": [name]}

    def reset(*arguments):
        return kbroker.json("groups", "reset", name, *arguments)["partitions"][0]["new"]

    assert [reset("--to-earliest"), reset("--to-latest"), reset("--to-offset", 99)] == [0, 4, 4]
    assert kbroker(*consume) == "1\n"
    assert reset("--to-time", "150m", "--execute") == 2
    assert kbroker(*consume).split() == ["2", "1"]
    kbroker("groups", "delete", name)
    assert "no such group" in kbroker.error("groups", "describe", name)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_live_group_is_described_and_not_rewound(kbroker, address, name, protocol):
    write_hours_ago(kbroker, name, [3, 2, 1])
    with stock.consumer(address, name, group_protocol=protocol, client_id="ann") as reader:
        reader.subscribe([name])
        reader.commit(stock.take(reader, 1)[0], asynchronous=False)
        found = kbroker.json("groups", "describe", name)
        assert (found["protocol"], found["lag"]) == (protocol, 2)
        assert [(each["committed"], each["client"]) for each in found["partitions"]] == [(1, "ann")]
        refusal = kbroker.error("groups", "reset", name, "--to-earliest", "--execute")
        assert "it has members; stop them first" in refusal


def test_a_follower_shares_a_group_with_a_stock_consumer(kbroker, address, name):
    kbroker("topics", "create", name, "--partitions", 2)
    command = kbroker.line("consume", name, "--group", name, "--follow")

    def shares():
        found = kbroker.run("groups", "describe", name, "--json").stdout
        return [len(each["partitions"]) for each in json.loads(found)["members"]] if found else []

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        try:
            wait_until(lambda: shares() == [2])
            with stock.consumer(address, name) as reader:
                reader.subscribe([name])
                wait_until(lambda: reader.poll(0.05) or reader.assignment())
                [own] = reader.assignment()
                for index in range(2):
                    kbroker("produce", name, "--partition", index, stdin=b"%d" % index)
                assert stock.take(reader, 1)[0].value() == b"%d" % own.partition
                assert follower.stdout.readline() == f"{1 - own.partition}\n"
                follower.terminate()  # A shell's background jobs ignore SIGINT.
                assert follower.wait(TIMEOUT_S) == 0
                assert len(shares()) == 1
        finally:
            follower.kill()
