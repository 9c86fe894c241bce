"""Several processes that make one cluster."""

from contextlib import ExitStack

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
