"""The tests of tests/cluster and of the store's contract, with etcd in place of the local store."""

import uuid
from contextlib import AsyncExitStack, ExitStack
from functools import partial

import pytest
import pytest_asyncio

from kbroker.config.broker import BrokerConfig
from kbroker.controller.etcd_store import EtcdStore
from kbroker.controller.records import ClusterRecord
from kbroker.testing.cluster_host import ClusterHost
from tests.cluster.test_failover import *  # noqa: F403
from tests.cluster.test_moves import *  # noqa: F403
from tests.cluster.test_replication import *  # noqa: F403
from tests.controller.test_shared_store import *  # noqa: F403
from tests.support.cluster import Replicated


class _Host(ClusterHost):
    async def start_node(self, node_id):
        await self._seat(node_id).start(self._clock, self._new_disk(), self._faults)
        await self._spread_news()


@pytest.fixture
def own_prefix(etcd):
    place = {"etcd.endpoints": etcd.urls[0], "etcd.prefix": f"/{uuid.uuid4().hex}"}
    return place | {"broker.session.timeout.ms": "2000"}


@pytest.fixture
def start_cluster(tmp_path, own_prefix):
    class OnEtcd(Replicated):
        def _host_maker(self, settings, is_scratch):
            return partial(_Host, settings | own_prefix, self._specs, is_scratch, self._racks)

    with ExitStack() as clusters:
        yield lambda *arguments, **options: clusters.enter_context(
            OnEtcd(tmp_path, *arguments, **options)
        )


@pytest_asyncio.fixture
async def open_store(own_prefix):
    async with AsyncExitStack() as stores:

        def open_store():
            stores.push_async_callback((store := EtcdStore(BrokerConfig(own_prefix))).close)
            return store

        await open_store().begin("c", "h", 1, [ClusterRecord("c", "h")])
        yield open_store
