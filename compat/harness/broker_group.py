"""Several processes that make one cluster."""

from contextlib import ExitStack

from kbroker.protocol.messages.metadata import MetadataRequest
from tests.support.waiting import wait_until
from tests.support.wire import Wire

NODES = 1, 2, 3


class BrokerGroup(ExitStack):
    """`with` starts them together, then kills them and removes their folders."""

    def __init__(self):
        super().__init__()
        self.nodes = {}

    def add(self, node, process):
        self.nodes[node] = process
        self.callback(process.close)
        return process

    def __getitem__(self, node):
        return self.nodes[node]

    @property
    def bootstrap_servers(self):
        return ",".join(each.bootstrap_servers for each in self.nodes.values())

    @property
    def processes(self):
        return list(self.nodes.values())

    def start(self, *nodes):
        """Those named, or else all that are not running."""
        processes = [self[n] for n in nodes] or [p for p in self.nodes.values() if not p.running]
        for process in processes:
            process.launch()
        for process in processes:
            process.await_ready()

    def kill(self, *nodes):
        for node in nodes or self.nodes:
            self[node].kill()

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

        # A wiped node copies every log, beside the load and the other workers' tests.
        wait_until(lambda: all(map(is_in_sync, self.nodes)), timeout_s=120, pause_s=0.05)

    def log_tail(self):
        return "\n".join(f"Node {node}. {each.log_tail()}" for node, each in self.nodes.items())

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, kind, error, traceback):
        if isinstance(error, Exception):
            error.add_note(self.log_tail())
        return super().__exit__(kind, error, traceback)
