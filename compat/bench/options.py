"""What the default durability, the check of every record and TLS each cost kbroker."""

import ssl
import tempfile
from contextlib import ExitStack
from pathlib import Path

from compat.bench.rows import latency, read, requests, write
from compat.harness.broker_process import HOST
from compat.harness.kbroker_process import KbrokerProcess
from tests.support.certificates import Authority

TITLE = "What an option costs"
_ROWS = requests.ROW, latency.ROW, write.SMALL_BATCHES, write.LARGE_BATCHES, read.ROW


def measure(scale, rounds):
    found, plain = {}, {"durability": "os"}
    with ExitStack() as stack:
        authority = Authority(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        tls = {"listeners": f"SSL://{HOST}:0", "ssl.keystore.location": authority.issue("broker")}
        brokers = {
            name: stack.enter_context(KbrokerProcess(settings))
            for name, settings in {
                "`durability=os`": plain,
                "`durability=fsync`": {},
                "`os`, `produce.validation=headers`": plain | {"produce.validation": "headers"},
                "`os`, TLS": plain | tls,
            }.items()
        }
        brokers["`os`, TLS"].client_tls = ssl.create_default_context(cafile=authority.path)
        for row in _ROWS * rounds:
            for name, broker in brokers.items():
                for figure, value in zip(row.figures, row.measure(broker, scale / 5), strict=True):
                    found.setdefault(figure.label, {}).setdefault(name, []).append(value)
    return found
