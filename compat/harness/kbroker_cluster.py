"""kbroker processes on a real etcd."""

import uuid

from compat.harness.broker_group import NODES, BrokerGroup
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.ports import free_ports
from kbroker.protocol.messages.metadata import MetadataRequest
from tests.support.waiting import wait_until
from tests.support.wire import Wire


class KbrokerCluster(BrokerGroup):
    """With kbroker's defaults, apart from `settings`, and under a prefix of its own."""

    def __init__(self, etcd, settings=None, nodes=NODES):
        super().__init__()
        self.etcd, self.prefix = etcd, f"/test-{uuid.uuid4().hex}"
        self._settings = {"etcd.prefix": self.prefix, **(settings or {})}
        for node in nodes:
            self.add(node, self.new_broker(node))

    def new_broker(self, node, settings=None, **options):
        arguments = ["--node-id", str(node), "--etcd", ",".join(self.etcd.urls)]
        broker = KbrokerProcess(self._settings | (settings or {}), arguments=arguments, **options)
        (broker.port,) = free_ports(1)
        return broker

    def metadata(self, node=None):
        """As that broker sees it, or else the first that runs."""
        broker = self[node] if node else next(each for each in self.nodes.values() if each.running)
        with Wire(broker.bootstrap_servers) as wire:
            return wire.call(MetadataRequest(None, False))

    def partitions(self, node=None):
        return {
            (t.name, p.partition_index): p for t in self.metadata(node).topics for p in t.partitions
        }

    def await_brokers(self, *nodes, asking=None):
        """Until exactly these are up."""
        asking = asking or nodes[0]
        wait_until(
            lambda: {each.node_id for each in self.metadata(asking).brokers} == set(nodes),
            pause_s=0.02,
        )

    def await_in_sync(self):
        def is_in_sync(node):
            states = self.partitions(node).values()
            return all(set(each.isr_nodes) == set(each.replica_nodes) for each in states)

        wait_until(lambda: all(map(is_in_sync, self.nodes)), pause_s=0.05)
