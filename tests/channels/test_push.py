"""Server-Sent Events and WebSocket: order, recovery, filters, presence and slow clients."""

import asyncio
import json
import socket
import threading
from urllib.parse import urlsplit

import pytest

from kbroker.extensions.channels import reader
from kbroker.extensions.channels.http import broadcaster
from kbroker.extensions.channels.http.api import HEARTBEAT_MS
from kbroker.extensions.channels.http.subscriber import MAX_SUBSCRIPTIONS
from kbroker.extensions.channels.settings import CHANNELS_TOPIC
from kbroker.protocol.records import Record
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import on_thread
from tests.support import requests
from tests.support.channels import path_of, produce
from tests.support.eager_tasks import eager_task_factory
from tests.support.waiting import TIMEOUT_S, wait_until


def kinds(events):
    return [each["event"] for each in events]


def raw_request(api, target, version="1.1"):
    peer = socket.socket()
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    peer.settimeout(30)
    peer.connect((urlsplit(api.url).hostname, urlsplit(api.url).port))
    peer.sendall(f"GET {target} HTTP/{version}\r\nHost: localhost\r\n\r\n".encode())
    return peer


def test_a_subscriber_gets_what_follows_in_its_own_channel(node, api):
    api.publish("room", "before")
    with api.stream("room") as stream:
        api.publish("other", "elsewhere")
        at = api.publish("room", {"text": "a\nb"}, tag="t")
        subscribed, publication = stream.until("publication")
    assert (subscribed["offset"], subscribed["recovered"]) == (1, True)
    assert stream.last_id == f"{at['epoch']}:2"
    assert publication == at | {
        "event": "publication",
        "channel": "room",
        "time_ms": node.clock.now_ms(),
        "tag": "t",
        "data": {"text": "a\nb"},
    }


def test_a_client_that_comes_back_after_a_restart_gets_exactly_what_it_missed(node, api):
    with api.stream("room") as stream:
        stream.until("subscribed")
    produce(node.connect(), *(Record(b"room", b"%d" % n) for n in range(250)))
    node.restart()
    with node.api.stream("room", {"Last-Event-ID": stream.last_id}, since=200) as stream:
        node.api.publish("room", 250)
        assert stream.data(251) == list(range(251))


@pytest.mark.parametrize("node", [{"channels.history.size": 2}], indirect=True)
@pytest.mark.parametrize("since", ["1", "5", "another:3"])
def test_a_client_is_told_when_the_history_does_not_reach_back(api, since):
    last = api.publish_all("room", range(4))
    with api.socket() as client:
        reset, subscribed = client.ask("subscribe", "room", since=since), client.next()
        api.publish("room", "live")
        assert client.data(1) == ["live"]
    assert reset.items() >= last.items() and "no longer reaches back" in reset["reason"]
    assert subscribed["recovered"] is False


def test_one_socket_carries_many_channels_and_publishes(api):
    sizes = 0, 10, 30, 65_400, 65_500, 200_000  # Around each length that a frame can state.
    with api.socket() as client:
        assert [client.ask("subscribe", name, id=2**41)["id"] for name in "ab"] == [2**41] * 2
        for size in sizes:
            api.publish("a", "x" * size)
        assert client.data(len(sizes)) == ["x" * size for size in sizes]
        assert client.ask("unsubscribe", "a")["event"] == "unsubscribed"
        api.publish("a", "unseen")
        client.send("publish", "b", data=1, id=8)
        publication, published = client.until("published")
    assert (publication["channel"], published["offset"], published["id"]) == ("b", 1, 8)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (b"{}", "sent as text"),
        ("[", "the command: Expecting value"),
        ('{"op": []}', "op must be one of"),
        ('{"op": "subscribe"}', "channel: it is empty"),
        ('{"op": "subscribe", "channel": "a", "since": "x"}', "EPOCH:OFFSET"),
        ('{"op": "subscribe", "channel": "a", "presence": 1}', "true or false"),
        ('{"op": "subscribe", "channel": "taken"}', "already"),
        ('{"op": "publish", "channel": "a"}', 'needs "data"'),
    ],
)
def test_a_bad_command_is_answered_and_the_socket_goes_on(api, command, cause):
    with api.socket() as client:
        client.ask("subscribe", "taken")
        client.connection.send(command)
        assert cause in client.next()["error"]
        api.publish("taken", 1)
        assert client.data(1) == [1]


def test_a_connections_subscriptions_are_bounded(api):
    with api.socket() as client:
        replies = [
            client.ask("subscribe", f"c{n}", presence=False) for n in range(MAX_SUBSCRIPTIONS + 1)
        ]
    assert kinds(replies) == ["subscribed"] * MAX_SUBSCRIPTIONS + ["error"]


def test_a_tag_filter_holds_live_and_in_recovery_and_its_position_moves_on(node, api):
    for tag in "abc":
        api.publish("room", f"old {tag}", tag=tag)
    with api.stream("room", since=0, tag="a,c") as stream:
        for tag in "", "c", "b":
            last = api.publish("room", f"new {tag}", tag=tag)
        assert stream.data(3) == ["old a", "old c", "new c"]
        node.advance(HEARTBEAT_MS)
        assert stream.next()["event"] == "position"
    assert stream.last_id == f"{last['epoch']}:6"


def test_members_are_listed_and_their_coming_and_going_is_told(api):
    with api.stream("room") as first, api.stream("room", presence="false") as hidden:
        ann = first.next()["client"]
        with api.socket() as second:
            bob = second.ask("subscribe", "room")["client"]
            assert api.clients("room") == [ann, bob]
        seen = first.until("leave")
        assert api.clients("room") == [ann]
        api.publish("room", 1)
        assert kinds(hidden.until("publication")) == ["subscribed", "publication"]
    assert [(each["event"], each["client"]) for each in seen] == [("join", bob), ("leave", bob)]
    wait_until(lambda: not api.clients("room"))
    assert api.metrics()["kbroker_channel_connections",] == 0


def test_members_from_before_a_restart_are_dismissed(node, api):
    with api.stream("room") as stream:
        stream.until("subscribed")
        node.restart()
    wait_until(lambda: not node.api.clients("room"))


def test_a_member_that_was_dismissed_by_mistake_joins_again(node, api):
    with api.stream("room") as stream:
        leave = json.dumps({"client": (client := stream.next()["client"])}).encode()
        produce(node.connect(), Record(b"room", leave, headers=[(b"kbroker-event", b"leave")]))
        assert kinds(stream.until("join")) == ["leave", "join"]
        assert api.clients("room") == [client]


def test_a_slow_client_is_dropped_beside_a_quick_one_and_can_recover(api):
    def dropped():
        return api.metrics()["kbroker_channel_dropped_clients_total",]

    with api.stream("room") as quick, raw_request(api, path_of("room", "/events")):
        wait_until(lambda: len(api.clients("room")) == 2)
        count = 0
        while not dropped():
            assert (count := api.publish("room", "x" * 200_000)["offset"]) < 100
            assert quick.until("publication")[-1]["offset"] == count
        wait_until(lambda: len(api.clients("room")) == 1)
    with api.stream("room", since=0) as back:
        assert kinds(back.until("subscribed")).count("publication") == count
    assert dropped() == 1


def test_a_proxy_that_speaks_http_1_0_gets_no_chunks(api):
    with raw_request(api, path_of("room", "/events"), "1.0") as peer, peer.makefile("rb") as reply:
        while reply.readline() != b"\r\n":
            pass
        lines = [reply.readline() for _ in range(3)]
    assert lines == [b"retry: 1000\n", b"\n", b"event: subscribed\n"]


def test_the_log_is_read_once_however_many_subscribe(api):
    def bytes_read_for_one():
        before = api.metrics()["kbroker_topic_bytes_out_total", "kbroker-channels"]
        api.publish("room", 1)
        return api.metrics()["kbroker_topic_bytes_out_total", "kbroker-channels"] - before

    api.publish("room", 0)
    alone, streams = bytes_read_for_one(), [api.stream("room") for _ in range(20)]
    assert bytes_read_for_one() == alone > 0
    for each in streams:
        with each:
            assert each.data(1) == [1]


@pytest.mark.parametrize("node", [{"channels.client.buffer.bytes": 2**31 - 1}], indirect=True)
def test_one_that_is_behind_is_dropped_early_while_too_much_is_unsent_in_all(
    node, api, monkeypatch
):
    monkeypatch.setattr(broadcaster, "MAX_UNSENT_BYTES_IN_ALL", 1000)
    with raw_request(api, path_of("room", "/events")):
        wait_until(lambda: api.clients("room"))
        while not api.metrics()["kbroker_channel_dropped_clients_total",]:
            assert api.publish("room", "x" * 200_000)["offset"] < 100


def test_pushes_go_on_under_an_eager_task_factory(node, api):
    node.on_loop(lambda: asyncio.get_running_loop().set_task_factory(eager_task_factory))
    with api.stream("room") as stream:
        for number in range(3):
            api.publish("room", number)
            assert stream.data(1) == [number]


def test_one_that_subscribes_while_the_reader_pauses_gets_nothing_from_before(
    node, api, monkeypatch
):
    api.publish("room", 0)
    wire, may_read, is_held = node.connect(), threading.Semaphore(0), threading.Event()

    def read_when_allowed(header, batch, real=reader.records_of):
        is_held.set()
        yield from on_thread(lambda: may_read.acquire(timeout=TIMEOUT_S))
        return (yield from real(header, batch))

    monkeypatch.setattr(reader, "records_of", read_when_allowed)
    monkeypatch.setattr(Pacer, "is_due", False)  # So it pauses nowhere else.
    produce(wire, Record(b"room", b"1"))
    assert is_held.wait(TIMEOUT_S)
    # The next fetch has a publication, the subscriber's join and another publication.
    produce(wire, Record(b"room", b"2"))
    stored = len(requests.read_all(wire, CHANNELS_TOPIC))
    with api.socket() as client:
        client.send("subscribe", "room")
        wait_until(lambda: len(requests.read_all(wire, CHANNELS_TOPIC)) > stored)
        produce(wire, Record(b"room", b"3"))
        may_read.release(3)
        assert client.next()["offset"] == 3
        may_read.release(100)
        assert client.next().get("data") == 3
