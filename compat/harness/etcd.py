"""Real etcd on loopback."""

import base64
import json
import re
import urllib.request

from compat.harness.broker_group import BrokerGroup
from compat.harness.broker_process import HOST, BrokerProcess
from compat.harness.ports import free_ports
from compat.harness.programs import require


class EtcdMember(BrokerProcess):
    name = "etcd"
    ready_pattern = re.compile(rb"serving (insecure )?client (requests|traffic)")

    def __init__(self, flags):
        super().__init__()
        self.flags = flags

    def _prepare(self):
        flags = {"data-dir": self.data_dir, **self.flags}
        return [require("etcd"), *(f"--{name}={value}" for name, value in flags.items())]


class Etcd(BrokerGroup):
    """With etcd's defaults, apart from `flags`."""

    def __init__(self, count=1, flags=None):
        require("etcd")
        super().__init__()
        scheme = "https" if "cert-file" in (flags or {}) else "http"
        ports = {node: free_ports(2) for node in range(1, count + 1)}
        peers = {node: f"http://{HOST}:{pair[1]}" for node, pair in ports.items()}
        self.urls = [f"{scheme}://{HOST}:{pair[0]}" for pair in ports.values()]
        for node, url in zip(ports, self.urls, strict=True):
            own = {
                "name": f"member-{node}",
                "initial-cluster": ",".join(f"member-{n}={peer}" for n, peer in peers.items()),
                **dict.fromkeys(["listen-client-urls", "advertise-client-urls"], url),
                **dict.fromkeys(["listen-peer-urls", "initial-advertise-peer-urls"], peers[node]),
            }
            self.add(node, EtcdMember(own | (flags or {}))).port = ports[node][0]

    def call(self, method, **body):
        request = urllib.request.Request(f"{self.urls[0]}/v3/{method}", json.dumps(body).encode())
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=30) as reply:
            return json.load(reply)

    def keys(self, prefix):
        found = self.call("kv/range", **key_range(prefix), keys_only=True).get("kvs", [])
        return [base64.b64decode(item["key"]).decode().removeprefix(prefix) for item in found]


def key_range(prefix):
    first, beyond = (base64.b64encode(key.encode()).decode() for key in (prefix, f"{prefix}~"))
    return {"key": first, "range_end": beyond}
