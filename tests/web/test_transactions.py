import asyncio
import json
from types import SimpleNamespace

import pytest

from kbroker.protocol.messages.end_txn import EndTxnRequest
from kbroker.rpc.internal_client import InternalClient
from kbroker.security.acls import CLUSTER_NAME, Operation, Resource
from tests.support import requests
from tests.support.http import WITH_HTTP, Http
from tests.support.outage import cluster_in_a_transaction
from tests.support.secured import SecuredNode, allowing
from tests.support.transactional import (
    Refused,
    Transactor,
    committed_values,
    lose_at_coordinator,
    stable_commit,
)
from tests.support.waiting import wait_until

ABORT = "/v1/transactions/abort"


@pytest.fixture
def host(tmp_path):
    with SecuredNode(tmp_path / "data", WITH_HTTP | {"audit.log.file": tmp_path / "audit"}) as node:
        requests.create_topic(node.admin, "t", 2)
        yield SimpleNamespace(node=node, wire=node.admin, api=Http(node.web.url, "admin"))


def listed(api):
    return api.get("/v1/transactions")["transactions"]


def by_id(row):
    names = "transactional_id", "producer_id", "producer_epoch", "started_ms"
    return {name: row[name] for name in names}


def in_partition(row, place=0):
    part = {name: row["partitions"][place][name] for name in ("topic", "partition", "first_offset")}
    return part | {name: row[name] for name in ("producer_id", "producer_epoch")}


@pytest.mark.parametrize("v2", [False, True])
def test_an_abort_covers_every_partition_fences_the_producer_and_is_audited(host, tmp_path, v2):
    stuck, other = Transactor(host, "stuck", v2=v2), Transactor(host, "other")
    stuck.write(b"a")
    stuck.write(b"b", index=1)
    stuck.send_offset(1)
    other.write(b"c")
    rows = {row["transactional_id"]: row for row in listed(host.api)}
    held = {name: [p["holds_back"] for p in row["partitions"]] for name, row in rows.items()}
    assert held == {"stuck": [True, True, True], "other": [False]}
    other.commit()
    assert committed_values(host.wire) == []
    host.api("POST", ABORT, by_id(rows["stuck"]))
    assert [committed_values(host.wire, index=n) for n in (0, 1)] == [[b"c"], []]
    assert (stable_commit(host.wire), listed(host.api)) == (-1, [])
    with pytest.raises(Refused):
        stuck.commit()
    wait_until(lambda: "AbortTransaction" in (tmp_path / "audit").read_text())
    events = map(json.loads, (tmp_path / "audit").read_text().splitlines())
    (event,) = (each for each in events if each.get("api") == "AbortTransaction")
    assert (event["user"], event["outcome"]) == ("admin", "done")
    assert event["request"]["transactional_id"] == "stuck"


@pytest.mark.parametrize("v2", [False, True])
def test_a_later_transaction_of_the_same_producer_is_not_aborted(host, v2):
    producer = Transactor(host, v2=v2)
    producer.write(b"a")
    (shown,) = listed(host.api)
    producer.commit()
    assert host.api.error("POST", ABORT, by_id(shown))[0] == 409
    wait_until(lambda: host.node.clock.now_ms() > shown["started_ms"])
    producer.write(b"b")
    for stale in by_id(shown), in_partition(shown):
        assert host.api.error("POST", ABORT, stale)[0] == 409
    producer.commit()
    assert committed_values(host.wire) == [b"a", b"b"]


def test_a_hanging_transaction_is_found_and_aborted(host):
    Transactor(host, "lost").write(b"a")
    later = Transactor(host)
    later.write(b"b")
    later.commit()
    lose_at_coordinator(host.node, "lost")
    (row,) = listed(host.api)
    assert (row["state"], row["partitions"][0]["holds_back"]) == ("Hanging", True)
    assert host.api.error("POST", ABORT, in_partition(row) | {"first_offset": 1})[0] == 409
    assert committed_values(host.wire) == []
    host.api("POST", ABORT, in_partition(row))
    assert (committed_values(host.wire), listed(host.api)) == ([b"b"], [])


def test_a_write_while_the_coordinators_are_asked_stops_the_abort(host, monkeypatch):
    (producer := Transactor(host, v2=True)).write(b"a")
    lose_at_coordinator(host.node, "tx")
    (row,), ask = listed(host.api), InternalClient.ask

    async def ask_then_write(*arguments):
        reply = await ask(*arguments)
        await asyncio.to_thread(producer.write, b"b")
        return reply

    monkeypatch.setattr(InternalClient, "ask", ask_then_write)
    status, message = host.api.error("POST", ABORT, in_partition(row))
    assert status == 409 and "still writing" in message
    assert [each["state"] for each in listed(host.api)] == ["Hanging"]


def test_a_transaction_whose_id_is_hidden_neither_hangs_nor_is_aborted_in_part(host):
    sees = [allowing(user, Operation.DESCRIBE, Resource.TOPIC, "t") for user in ("ann", "eve")]
    host.node.new_user(
        "ann", *sees, allowing("ann", Operation.ALTER, Resource.CLUSTER, CLUSTER_NAME)
    )
    for name in "eve", "joe":
        host.node.new_user(name)
    ann, eve, joe = (Http(host.node.web.url, name) for name in ("ann", "eve", "joe"))
    (producer := Transactor(host)).write(b"a")
    (row,) = listed(ann)
    assert (row["transactional_id"], row["state"], listed(joe)) == (None, "Ongoing", [])
    assert eve.error("POST", ABORT, in_partition(row))[0] == 403
    status, message = ann.error("POST", ABORT, in_partition(row))
    assert status == 409 and "a coordinator knows it" in message
    producer.commit()
    assert committed_values(host.wire) == [b"a"]


def test_an_abort_needs_a_whole_identity(api):
    producer = {"producer_id": 2**40, "producer_epoch": 0}
    named = producer | {"transactional_id": "tx", "started_ms": 2**41}
    for body in producer, named | {"topic": "t"}, named | {"producer_epoch": 2**15}:
        assert api.error("POST", ABORT, body)[0] == 400


def test_without_its_coordinator_a_transaction_is_unknown_and_stays(tmp_path):
    with cluster_in_a_transaction(tmp_path) as cluster:
        api = Http(cluster.http_url)
        (row,) = listed(api)
        assert api.error("POST", ABORT, in_partition(row))[0] == 409
        cluster.kill_node(3)
        found = api.get("/v1/transactions")
        assert [each["state"] for each in found["transactions"]] == ["Unknown"]
        assert "coordinator is unavailable" in found["unknown"][0]
        assert api.error("POST", ABORT, in_partition(row))[0] == 503
        cluster.start_node(3)
        wait_until(lambda: [each["state"] for each in listed(api)] == ["Ongoing"])
        api("POST", ABORT, by_id(row))
        wait_until(lambda: not listed(api))


def test_a_transaction_that_is_decided_to_commit_is_not_aborted(tmp_path):
    with cluster_in_a_transaction(tmp_path) as cluster:
        api = Http(cluster.http_url)
        (row,) = listed(api)
        cluster.delay_next("WriteTxnMarkers", 30)
        with cluster.connect(3) as wire:
            wire.send(EndTxnRequest("tx", row["producer_id"], row["producer_epoch"], True), 3)
            wait_until(lambda: [each["state"] for each in listed(api)] == ["PrepareCommit"])
            for body in by_id(row), in_partition(row):
                assert api.error("POST", ABORT, body)[0] == 409
            cluster.advance_clock(30)
            assert [each.value for each in cluster.read("t", 1)] == [b"open"]
