"""Three processes on etcd. Subscribers come and go at random, and the leader is killed."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import pytest
from websockets.exceptions import WebSocketException

from compat.harness.etcd import Etcd
from compat.harness.kbroker_cluster import KbrokerCluster
from compat.harness.ports import free_ports
from kbroker.extensions.channels.settings import CHANNELS_TOPIC
from tests.support.channels import Channels, path_of
from tests.support.waiting import wait_until

NAMES, COUNT, SUBSCRIBERS = ("a", "b", "c"), 400, 12
CUT_OFF = OSError, EOFError, HTTPException, WebSocketException


@pytest.fixture
def cluster(request):
    with Etcd() as etcd:
        cluster = KbrokerCluster(etcd, getattr(request, "param", {"min.insync.replicas": 2}))
        cluster.apis = {}
        for (node, broker), port in zip(cluster.nodes.items(), free_ports(3), strict=True):
            broker.settings["http.listener"] = f"127.0.0.1:{port}"
            cluster.apis[node] = Channels(f"http://127.0.0.1:{port}")
        with cluster:
            cluster.await_brokers(1, 2, 3)
            yield cluster


def publish(apis, name, acknowledged):
    chance = random.Random(name)

    def attempt(number):
        body = {"data": number, "idempotency_key": str(number)}
        with suppress(*CUT_OFF), chance.choice(apis).open("POST", path_of(name), body) as reply:
            assert reply.status in (200, 503)
            return reply.status == 200

    for number in range(COUNT):
        wait_until(lambda number=number: attempt(number), 60)
        acknowledged.append(number)


def subscribe(apis, seed):
    chance, name, since, seen = random.Random(seed), NAMES[seed % len(NAMES)], "0", []

    def visit():
        nonlocal since
        api = chance.choice(apis)
        with (
            suppress(*CUT_OFF),
            api.socket() if seed % 2 else api.stream(name, since=since) as peer,
        ):
            if seed % 2:
                peer.send("subscribe", name, since=since)
            goal = min(COUNT, len(seen) + chance.randrange(1, 40))
            while len(seen) < goal and (event := peer.next())["event"] != "error":
                assert event["event"] != "reset"
                if event["event"] == "publication":
                    seen.append((event["offset"], event["data"]))
                    since = f"{event['epoch']}:{event['offset']}"
        return len(seen) == COUNT

    wait_until(visit, 120)
    return seen


def test_every_subscriber_gets_each_publication_once_and_in_order(cluster):
    apis, acknowledged = list(cluster.apis.values()), []
    apis[0].history("a")
    cluster.await_in_sync()
    leader = cluster.partitions()[CHANNELS_TOPIC, 0].leader_id
    other = cluster.apis[leader % 3 + 1]
    with (
        ThreadPoolExecutor(SUBSCRIBERS + len(NAMES)) as pool,
        other.stream("watched") as watcher,
        cluster.apis[leader].stream("watched") as doomed,
    ):
        clients = [each.next()["client"] for each in (watcher, doomed)]
        assert other.clients("watched") == clients
        subscribers = [pool.submit(subscribe, apis, seed) for seed in range(SUBSCRIBERS)]
        publishers = [pool.submit(publish, apis, name, acknowledged) for name in NAMES]
        wait_until(lambda: len(acknowledged) > COUNT, 60)
        cluster.kill(leader)
        assert watcher.until("leave")[-1]["client"] == clients[1]
        assert other.clients("watched") == clients[:1]
        cluster.start(leader)
        for each in publishers:
            each.result()
        for each in subscribers:
            assert each.result() == [(number + 1, number) for number in range(COUNT)]
    for name in NAMES:
        first, *rest = (api.history(name) for api in apis)
        assert rest == [first, first] and len(first["publications"]) == COUNT


UNCLEAN = {"channels.replication.factor": 2, "unclean.leader.election.enable": True}


@pytest.mark.parametrize("cluster", [UNCLEAN], indirect=True)
def test_an_unclean_election_that_loses_publications_changes_the_epoch(cluster):
    cluster.apis[1].publish("a", "kept")
    cluster.await_in_sync()
    leader, follower = cluster.partitions()[CHANNELS_TOPIC, 0].replica_nodes
    witness = cluster.apis[6 - leader - follower]
    cluster[follower].stop()
    before = witness.publish("a", "lost")
    cluster.kill(leader)
    cluster.start(follower)
    wait_until(lambda: witness.history("a")["epoch"] != before["epoch"])
    after = witness.publish("a", "new")
    assert after["offset"] == before["offset"] and after["epoch"] != before["epoch"]
    history = cluster.apis[follower].history("a", since=f"{before['epoch']}:2")
    assert history["lost"] and history["epoch"] == after["epoch"]
