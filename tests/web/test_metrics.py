import json
import time

from kbroker.extensions.http.metrics import SAMPLES_PER_PART
from kbroker.protocol.messages.create_topics import CreateTopicsRequest, NewTopic
from tests.support import groups, requests
from tests.support.waiting import wait_until


def test_traffic_errors_lag_and_sizes_are_counted(node, api):
    api("POST", "/v1/topics", {"name": "t", "config": {"durability": "fsync"}})
    for _ in range(3):
        api.produce("t", {"value": "a"}, {"value": "b"})
    wire, odd = node.connect(), 'a"\n\\b'
    size = len(requests.fetch(wire, "t", 0).records)
    requests.fetch(wire, "t", 99)
    groups.find_coordinator(wire, odd)
    groups.commit(wire, odd, "t", 2)
    found = api.metrics()
    assert found["kbroker_topic_records_in_total", "t"] == 6
    for name in "bytes_in_total", "bytes_out_total", "size_bytes":
        assert found[f"kbroker_topic_{name}", "t"] == size
    assert found["kbroker_group_lag", odd, "t"] == 4
    assert found["kbroker_request_seconds_count", "Produce"] == 3
    assert found["kbroker_request_errors_total", "Fetch", "OFFSET_OUT_OF_RANGE"] == 1
    assert found["kbroker_sync_seconds_count",] >= 3
    assert 0 < found["kbroker_disk_free_bytes",] < found["kbroker_disk_size_bytes",]
    assert (
        found["kbroker_under_replicated_partitions",] == found["kbroker_dropped_events_total",] == 0
    )


def test_a_stall_of_the_loop_shows(node, api):
    def long_stalls():
        found = api.metrics()
        return (
            found["kbroker_loop_stall_seconds_count",]
            - found["kbroker_loop_stall_seconds_bucket", "0.1"]
        )

    before = long_stalls()
    node.on_loop(time.sleep, 0.25)
    wait_until(lambda: long_stalls() > before)


def test_events_are_streamed(api):
    with api.open("GET", "/v1/events", kinds="append,change") as stream:
        api.produce("t", {"value": "a"})
        created, appended = json.loads(stream.readline()), json.loads(stream.readline())
    assert (created["api"], created["request"]) == ("Metadata", {"topics": [{"name": "t"}]})
    assert [appended[name] for name in ("kind", "topic", "offset", "records")] == [
        "append",
        "t",
        0,
        1,
    ]
    assert "no kind of event" in api.error("GET", "/v1/events", kinds="all")[1]


def test_family_of_many_samples_is_described_once(node, api):
    wire, names = node.connect(), [f"t{n}" for n in range(SAMPLES_PER_PART + 1)]
    wire.call(CreateTopicsRequest([NewTopic(name, 1, 1) for name in names]))
    with api.open("GET", "/metrics") as reply:
        lines = [line for line in reply.read().decode().splitlines() if "topic_size_bytes" in line]
    assert [line.split()[1] for line in lines[:2]] == ["HELP", "TYPE"]
    assert lines[2:] == [f'kbroker_topic_size_bytes{{topic="{name}"}} 0.0' for name in names]


def test_lag_per_partition_keeps_the_largest_within_its_bound(node, api, monkeypatch):
    api("POST", "/v1/topics", {"name": "t", "partitions": 3})
    api.produce("t", *({"value": "a", "partition": index} for index in (0, 0, 0, 1, 2, 2)))
    api("POST", "/v1/groups/g/reset", {"to": "earliest", "topics": ["t"], "execute": True})

    def lags():
        found = api.metrics()
        assert found["kbroker_group_lag", "g", "t"] == 6
        series = (key for key in found if key[0] == "kbroker_group_partition_lag")
        return {key[1:]: found[key] for key in series}, found[
            "kbroker_group_partition_lag_omitted",
        ]

    assert lags() == ({("g", "0", "t"): 3, ("g", "1", "t"): 1, ("g", "2", "t"): 2}, 0)
    monkeypatch.setattr("kbroker.extensions.http.metrics.MAX_PARTITION_LAGS", 2)
    assert lags() == ({("g", "0", "t"): 3, ("g", "2", "t"): 2}, 1)
