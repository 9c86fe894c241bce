"""A cluster whose node 3 can go down with the only transaction coordinator."""

from contextlib import contextmanager
from types import SimpleNamespace

from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from kbroker.protocol.messages.list_transactions import ListTransactionsRequest
from kbroker.system.clock import Clock
from tests.support.cluster import Replicated
from tests.support.transactional import Transactor
from tests.support.waiting import wait_until

_SETTINGS = {
    "durability": "os",
    "min.insync.replicas": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
}


@contextmanager
def cluster_in_a_transaction(folder):
    """Topic `t` is on nodes 2 and 3, and has one record of the open transaction `tx`."""
    with Replicated(folder, settings=_SETTINGS) as cluster:
        cluster.create((2, 3))
        wait_until(lambda: not cluster.call(1, FindCoordinatorRequest("tx", 1), 2).error_code)
        cluster.move_leader("__transaction_state", 0, 3)
        with cluster.connect(3) as coordinator, cluster.connect(2) as leader:
            host = SimpleNamespace(wire=coordinator, node=SimpleNamespace(clock=Clock()))
            wait_until(lambda: not coordinator.call(ListTransactionsRequest()).error_code)
            producer = Transactor(host, v2=True)
            host.wire = leader
            producer.write(b"open")
        yield cluster
