"""One seeded run: stock clients work on three brokers and three etcd members through faults."""

import random
import shutil
import time
from contextlib import ExitStack

from compat.cluster.network import Network
from compat.harness.broker_group import NODES
from compat.harness.broker_process import HOST
from compat.harness.etcd import Etcd
from compat.harness.kbroker_cluster import KbrokerCluster
from compat.harness.ports import free_ports
from kbroker.protocol.messages.alter_partition_reassignments import (
    AlterPartitionReassignmentsRequest,
    PartitionMove,
    TopicMoves,
)
from kbroker.protocol.messages.elect_leaders import ElectLeadersRequest
from tests.history.events import ISOLATIONS
from tests.history.workloads import Workloads
from tests.support.replica_files import are_alike
from tests.support.waiting import wait_until
from tests.support.wire import Wire

ETCD = "etcd"
MAX_DELAY_S = 0.1  # Longer than a transaction, so a fault can land on any step of one.
SETTINGS = {
    "min.insync.replicas": 2,
    "group.initial.rebalance.delay.ms": 0,
    "replica.lag.time.max.ms": 2000,
    # Few, so that each is busy when its leader goes.
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "log.cleaner.backoff.ms": 2000,
    "listener.security.protocol.map": "PEER:PLAINTEXT",
    "inter.broker.listener.name": "PEER",
}


class Schedule(ExitStack):
    """Each fault ends with all healed."""

    def __init__(self, folder, seed, client):
        super().__init__()
        self._folder, self._seed, self._client = folder, seed, client
        self._chance = random.Random(seed)
        self.faults = [
            self.kill_one,
            self.kill_and_restart_at_once,
            self.kill_all,
            self.freeze_one,
            self.isolate_one,
            self.cut_one_from_etcd,
            self.cut_one_way,
            self.wipe_a_disk,
            self.rolling_restart,
            self.reassign,
            self.lose_etcds_quorum,
        ]

    def start(self):
        self.etcd = self.enter_context(Etcd(3))
        self.network = self.enter_context(Network())
        self.cluster = self.enter_context(self._wired_cluster())
        self.load = self.enter_context(
            Workloads(
                self.cluster.bootstrap_servers,
                self._folder,
                seed=self._seed,
                replication_factor=3,
                topic_settings={"segment.ms": "1000"},
            )
        )
        self.load.add_idempotent_producer()
        self.load.add_transactional_producer(self._client)
        self.load.add_job()
        for isolation in ISOLATIONS:
            self.load.add_reader(isolation)
        self.load.start()

    def run(self):
        """Every fault once, in a random order."""
        for fault in self._chance.sample(self.faults, len(self.faults)):
            self.load.wait_for_progress(2)
            self.cluster.await_in_sync()
            self._ask(ElectLeadersRequest(topic_partitions=None))  # So that any victim leads some.
            self.load.wait_for_progress()
            time.sleep(self._chance.uniform(0, MAX_DELAY_S))
            victim, *others = self._chance.sample(NODES, len(NODES))
            print(time.strftime("%X"), fault.__name__, victim)
            fault(victim, others)

    def finish(self):
        """Returns the partitions whose replicas differ."""
        self.load.wait_for_progress(3)
        self.cluster.await_in_sync()
        self.load.stop()

        def unlike():
            return [
                key
                for key, state in self.cluster.partitions().items()
                if not are_alike(
                    [self.cluster[n].data_dir / f"{key[0]}-{key[1]}" for n in state.replica_nodes]
                )
            ]

        try:
            wait_until(lambda: not unlike(), pause_s=0.1)
        except AssertionError:
            return unlike()
        return []

    # The faults

    def kill_one(self, victim, others):
        self.cluster.kill(victim)
        self._await_progress_without(victim, others)
        self.cluster.start()

    def kill_and_restart_at_once(self, victim, others):
        self.cluster.kill(victim)
        self.cluster.start()

    def kill_all(self, victim, others):
        self.cluster.kill()
        self.cluster.start()

    def freeze_one(self, victim, others):
        self.cluster[victim].freeze()
        self.cluster.await_brokers(*others)
        time.sleep(self._chance.uniform(0, 5 * MAX_DELAY_S))
        self.cluster[victim].thaw()

    def isolate_one(self, victim, others):
        """Clients still reach it, and it takes itself for the leader."""
        self.network.cut(*(way for n in [*others, ETCD] for way in [(victim, n), (n, victim)]))
        self.cluster.await_brokers(*others)
        time.sleep(self._chance.uniform(0, 5 * MAX_DELAY_S))
        self.network.heal()

    def cut_one_from_etcd(self, victim, others):
        """If only the answers are lost, its writes and its session go on without its knowing."""
        self.network.cut((ETCD, victim))
        time.sleep(self._chance.uniform(1, 2))
        self.network.cut((victim, ETCD))
        self.cluster.await_brokers(*others)
        self.network.heal()

    def cut_one_way(self, victim, others):
        def has_shrunk():
            return any(len(each.isr_nodes) < 3 for each in self.cluster.partitions().values())

        self.network.cut((victim, others[0]))
        wait_until(has_shrunk, pause_s=0.05)
        self.network.heal()

    def wipe_a_disk(self, victim, others):
        self.cluster.kill(victim)
        shutil.rmtree(self.cluster[victim].data_dir)
        self.cluster.start()

    def rolling_restart(self, victim, others):
        for node in victim, *others:
            assert self.cluster[node].stop() == 0
            self.cluster.start()
            self.cluster.await_in_sync()

    def reassign(self, victim, others):
        """Everything leaves one broker, and is then copied to it anew."""
        before = {key: state.replica_nodes for key, state in self.cluster.partitions().items()}
        self._move(dict.fromkeys(before, others))
        self.load.wait_for_progress()
        self._move(before)

    def lose_etcds_quorum(self, victim, others):
        """Clients carry on meanwhile. A broker that dies is replaced only afterwards."""
        self.etcd.kill(others[0])
        self.etcd[others[1]].freeze()
        wait_until(lambda: "stay as they are" in self._new_log(victim), pause_s=0.1)
        self.load.wait_for_progress(2)
        self.cluster.kill(victim)
        self.etcd[others[1]].thaw()
        self.etcd.start()
        self._await_progress_without(victim, others)
        self.cluster.start()

    def _new_log(self, node):
        return self.cluster[node].log().rpartition("store is back")[2].rpartition("ready on")[2]

    def _await_progress_without(self, victim, others):
        self.cluster.await_brokers(*others)
        self.load.wait_for_progress()

    def _move(self, plan):
        moves = [TopicMoves(name, [PartitionMove(i, target)]) for (name, i), target in plan.items()]
        response = self._ask(AlterPartitionReassignmentsRequest(topics=moves))
        assert not any(p.error_code for topic in response.responses for p in topic.partitions)

    def _ask(self, request):
        def attempt():
            with Wire(self.cluster[1].bootstrap_servers) as wire:
                response = wire.call(request)
            return not response.error_code and response

        return wait_until(attempt, pause_s=0.1)

    def _wired_cluster(self):
        cluster = KbrokerCluster(self.etcd, SETTINGS)
        for node, broker in cluster.nodes.items():
            (peer_port,) = free_ports(1)
            members = self._chance.sample(list(self.etcd.nodes.values()), len(NODES))
            etcd = [f"http://{HOST}:{self.network.proxy(m.port, ETCD, node)}" for m in members]
            peer, own = f"PEER://{HOST}:", f"PLAINTEXT://{broker.bootstrap_servers}"
            broker.arguments = ["--node-id", str(node), "--etcd", ",".join(etcd)]
            broker.settings["listeners"] = f"{own},{peer}{peer_port}"
            broker.settings["advertised.listeners"] = f"{peer}{self.network.proxy(peer_port, node)}"
        return cluster
