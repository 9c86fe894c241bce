"""kbroker processes on a real etcd."""

import uuid

from compat.harness.broker_group import NODES, BrokerGroup
from compat.harness.etcd import Etcd
from compat.harness.kbroker_process import KbrokerProcess
from compat.harness.ports import free_ports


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


class KbrokerWithEtcd(KbrokerCluster):
    """With three etcd members of its own, which count as part of it."""

    name = "kbroker"

    def __init__(self, settings=None):
        super().__init__(etcd := Etcd(3), settings)
        self.callback(etcd.close)

    @property
    def processes(self):
        return super().processes + self.etcd.processes

    def start(self, *nodes):
        self.etcd.start()
        super().start(*nodes)
