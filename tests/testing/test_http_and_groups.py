"""`http_url` and `alter_group`, on each kind of the kit's brokers."""

from functools import partial

import pytest

from kbroker import KbrokerError
from kbroker.protocol.messages.describe_configs import DescribeConfigsRequest, WantedConfigs
from kbroker.protocol.resources import ResourceType
from kbroker.testing import EmbeddedBroker, EmbeddedCluster
from tests.support.http import WITH_HTTP, Http
from tests.support.wire import Wire

RESET = "share.auto.offset.reset"
KINDS = {
    "thread": EmbeddedBroker,
    "child": partial(EmbeddedBroker, subprocess=True),
    "configured": partial(EmbeddedBroker, WITH_HTTP),
    "cluster": partial(EmbeddedCluster, 2),
}


@pytest.fixture(params=KINDS)
def broker(request):
    with KINDS[request.param](topics=["t"]) as broker:
        yield broker


def test_http_is_served_from_its_first_use_and_keeps_its_address(broker):
    broker.produce("t", "before")
    api = Http(broker.http_url)
    assert api.values("t") == ["before"]
    assert api.metrics()["kbroker_request_seconds_count", "Metadata"] > 0
    api("POST", "/v1/channels/news", {"data": "hello"})
    with broker.stopped():
        assert broker.http_url == api.url
    assert (broker.http_url, api.values("t")) == (api.url, ["before"])


def test_a_cluster_gives_the_url_of_a_running_node():
    with EmbeddedCluster(2) as cluster:
        assert Http(cluster.http_url).get("/v1/cluster")["node"] == 1
        cluster.kill_node(1)
        assert Http(cluster.http_url).get("/v1/cluster")["node"] == 2


def test_a_group_is_altered_on_every_node(broker):
    def values():
        request = DescribeConfigsRequest([WantedConfigs(ResourceType.GROUP, "g", [RESET])])
        for address in broker.bootstrap_servers.split(","):
            with Wire(address) as wire:
                yield wire.call(request).results[0].configs[0].value

    broker.alter_group("g", {RESET: "earliest", "share.record.lock.duration.ms": 20_000})
    assert set(values()) == {"earliest"}
    broker.alter_group("g", {RESET: None})
    assert set(values()) == {"latest"}
    with pytest.raises(KbrokerError, match=RESET):
        broker.alter_group("g", {RESET: "sooner"})
