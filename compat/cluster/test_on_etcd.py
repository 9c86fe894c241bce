"""The tests of tests/cluster and of the store's contract, with etcd in place of the local store."""

import uuid
from contextlib import AsyncExitStack, ExitStack

import pytest
import pytest_asyncio

from kbroker.config.broker import BrokerConfig
from kbroker.controller.etcd_store import EtcdStore
from kbroker.controller.records import ClusterRecord
from kbroker.testing import node as kit
from tests.cluster.test_failover import *  # noqa: F403
from tests.cluster.test_initial_users import *  # noqa: F403
from tests.cluster.test_moves import *  # noqa: F403
from tests.cluster.test_replication import *  # noqa: F403
from tests.controller.test_shared_store import *  # noqa: F403
from tests.support.cluster import Replicated


@pytest.fixture
def own_prefix(etcd):
    place = {"etcd.endpoints": etcd.urls[0], "etcd.prefix": f"/{uuid.uuid4().hex}"}
    return place | {"broker.session.timeout.ms": "2000"}


@pytest.fixture
def start_cluster(tmp_path, own_prefix, monkeypatch):
    class NodeOnEtcd(kit.TestNode):
        def __init__(self, settings):
            super().__init__(settings | own_prefix)

        async def start(self, *arguments, shared_store):
            await super().start(*arguments)

    monkeypatch.setattr("kbroker.testing.cluster_host.TestNode", NodeOnEtcd)
    with ExitStack() as clusters:
        yield lambda *arguments, **options: clusters.enter_context(
            Replicated(tmp_path, *arguments, **options)
        )


@pytest_asyncio.fixture
async def open_store(own_prefix):
    async with AsyncExitStack() as stores:

        def open_store():
            stores.push_async_callback((store := EtcdStore(BrokerConfig(own_prefix))).close)
            return store

        await open_store().begin("c", "h", 1, [ClusterRecord("c", "h")])
        yield open_store
