"""Positions outlive the records that they were counted from."""

import json
import random

import pytest

from kbroker.extensions.channels import checkpointer, checkpoints, events
from kbroker.extensions.channels.events import CheckpointEnd, CheckpointPart
from kbroker.extensions.channels.settings import CHANNELS_TOPIC
from kbroker.extensions.channels.state import ChannelState
from kbroker.protocol.records import Record
from tests.support.channels import path_of, produce
from tests.support.commands import Commands
from tests.support.http import WITH_HTTP
from tests.support.waiting import wait_until

TOPIC = f"/v1/topics/{CHANNELS_TOPIC}"


def extent(api):
    (partition,) = api.get(TOPIC)["partitions"]
    return partition["start"], partition["end"]


def checkpoint_ends(api):
    records = api.get(f"{TOPIC}/records", limit=10_000)["records"]
    return [r for r in records if r["headers"].get("kbroker-event") == "checkpoint-end"]


def purge(node):
    Commands(node.address)("topics", "purge", CHANNELS_TOPIC, "--all")


def random_event(chance):
    name, client = chance.choice("abcdefgh"), chance.choice("xyz")
    publication = events.Published(
        name, json.dumps("d" * chance.randrange(9000)), "t", "u", chance.choice(["", "", *"klm"])
    )
    others = [
        events.Joined(name, client, chance.randrange(3), "ann", {"a": ["\ud83d"]}),
        events.Left(name, client),
        events.Cleared(name),
        events.LimitsChanged(name, chance.randrange(5), chance.randrange(10**6)),
        events.SettingsChanged(*(chance.randrange(1, most) for most in (9, 10**6, 10**5, 12))),
        events.LogDiverged(),
    ]
    return publication if chance.random() < 0.7 else chance.choice(others)


def content_of(state):
    orders = [
        list(each.items()) for each in (state.with_history, state.without_history, state.keys)
    ]
    return orders, vars(state) | {"notices": []}


@pytest.mark.parametrize("seed", range(30))
def test_a_checkpoint_and_what_follows_give_the_ledger_of_the_whole_log(seed):
    chance, whole = random.Random(seed), ChannelState(b"id", 0)
    log = [(random_event(chance), offset, offset * 9000) for offset in range(300)]
    base = chance.randrange(len(log))
    for entry in log[:base]:
        whole.apply(*entry)
    taken = checkpoints.snapshot(whole, base, "name")
    positions = [whole.apply(*entry) for entry in log[base:]]
    *parts, end = (events.decode(events.encode(each, 0)) for each in taken)
    restorer = checkpoints.CheckpointRestorer(b"id", end)
    for part in parts:
        restorer.take(part)
    restored = restorer.finish()
    stored = [(events.decode(events.encode(event, 0)), *rest) for event, *rest in log[base:]]
    assert [restored.apply(*entry) for entry in stored] == positions
    assert content_of(restored) == content_of(whole)


@pytest.mark.parametrize("node", [{"log.retention.check.interval.ms": 1000}], indirect=True)
def test_retention_changes_no_position_and_no_history(node, api):
    api.publish("quiet", "first")
    api("PATCH", TOPIC, {"config": {"retention.ms": 1, "segment.ms": 1}})
    for number in range(3):
        node.advance(5)
        api.publish("busy", number)
    before, (_, end) = [api.history(name) for name in ("quiet", "busy")], extent(api)
    wait_until(lambda: node.advance(1000) or extent(api)[0] >= end, pause_s=0.02)
    node.restart()
    assert [node.api.history(name) for name in ("quiet", "busy")] == before
    assert node.api.publish("quiet", 2) == {"offset": 2, "epoch": before[0]["epoch"]}


def test_a_purge_is_made_good_by_a_new_checkpoint(node, api):
    hard_to_escape = [
        text * (260_000 // size) for text, size in [("\x7f", 1), ("\\", 2), ("😀", 4)]
    ]
    last = api.publish_all("room", hard_to_escape)
    purge(node)
    wait_until(lambda: checkpoint_ends(api))
    node.restart()
    assert node.api.data("room") == hard_to_escape
    assert node.api.publish("room", 3) == last | {"offset": 4}


def test_without_its_start_and_a_checkpoint_the_epoch_changes_once(node, api, monkeypatch):
    last = api.publish_all("room", range(3))
    with monkeypatch.context() as patch:
        patch.setattr(checkpointer.ChannelCheckpointer, "next_task", lambda _: None)
        purge(node)
        node.restart()
    again = node.api.publish("room", 0)
    assert again["offset"] == 1 and again["epoch"] != last["epoch"]
    wait_until(lambda: checkpoint_ends(node.api))
    node.restart()
    assert node.api.publish("room", 0) == again | {"offset": 2}


def test_a_topic_that_is_made_anew_has_a_new_epoch(api):
    last = api.publish("room", 0)
    with api.stream("room") as stream:
        stream.until("subscribed")
        api("DELETE", TOPIC)
        with pytest.raises((EOFError, ConnectionError)):
            stream.next()
    api.publish_all("room", range(2))
    with api.stream("room", since=stream.last_id) as stream:
        assert stream.next()["event"] == "reset"
    assert api.history("room")["epoch"] != last["epoch"]


def test_a_start_reads_only_the_last_checkpoint_and_what_follows(node, api, monkeypatch):
    monkeypatch.setattr(checkpointer, "MIN_BYTES_BETWEEN_CHECKPOINTS", 10_000)
    api("PUT", path_of("room", "/history"), {"size": 1})
    produce(node.connect(), Record(b"room", b"rubbish"), *[Record(b"room", b"1")] * 3000)
    wait_until(lambda: any(json.loads(r["value"])["base"] > 2900 for r in checkpoint_ends(api)))
    node.restart()
    assert node.api.publish("room", 0)["offset"] == 3001
    assert node.api.metrics()["kbroker_channel_skipped_records_total",] == 0


@pytest.mark.parametrize(
    "rows",
    [
        None,
        b"{",
        b"1",
        b"[1]",
        b'[["publication",0,"","","1\\n\\ndata: 2"]]',
        b'[["member"]]',
        b'[["channel","room",0,%b,5,5,0]]' % (b"9" * 4300),
        b'[["channel","room",0,true,5,5,0]]',
    ],
    ids=range(8),
)
def test_a_checkpoint_that_is_not_whole_is_passed_over(node, api, rows):
    last = api.publish("room", 0)
    parts = [CheckpointPart(b"forged", rows)] if rows else []
    forged = *parts, CheckpointEnd(1, "forged", len(parts), 1, 99, 0, 0)
    produce(node.connect(), *(events.encode(each, 0) for each in forged))
    assert api.history("room")["offset"] == 1
    node.restart()
    assert node.api.publish("room", 0) == last | {"offset": 2}


def test_a_newer_format_is_refused(node, api):
    api.publish("room", 0)
    newer = CheckpointPart(b"new", b"?"), CheckpointEnd(2, "new", 1, 0, 0, 0, 0)
    produce(node.connect(), *(events.encode(each, 0) for each in newer))
    node.restart()
    status, error = node.api.error("GET", path_of("room", "/history"))
    assert status == 503 and "format 2" in error and "upgrade" in error


def test_a_backup_keeps_positions_and_histories(node, api, tmp_path_factory):
    api.publish_all("room", range(3))
    purge(node)
    wait_until(lambda: checkpoint_ends(api))
    last, folder = api.publish("room", 3), tmp_path_factory.mktemp("copy")
    Commands(node.address)("backup", folder / "file")
    Commands()("restore", folder / "file", "--data-dir", folder / "data")
    with type(node)(folder / "data", WITH_HTTP, clock=node.clock) as restored:
        assert restored.api.data("room") == [0, 1, 2, 3]
        assert restored.api.publish("room", 4) == last | {"offset": 5}


@pytest.mark.parametrize("node", [{"log.retention.check.interval.ms": 1000}], indirect=True)
def test_retention_waits_for_a_checkpoint(node, api, monkeypatch):
    monkeypatch.setattr(checkpointer.ChannelCheckpointer, "next_task", lambda _: None)
    api.publish("room", 0)
    api("PATCH", TOPIC, {"config": {"retention.ms": 1}})
    api("POST", "/v1/topics", {"name": "witness", "config": {"retention.ms": 1}})
    api.produce("witness", {"value": "gone"})
    wait_until(lambda: node.advance(1000) or not api.values("witness"))
    assert extent(api) == (0, 1)
