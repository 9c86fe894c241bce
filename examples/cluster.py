"""Three brokers and etcd on this machine, until Ctrl-C: `python examples/cluster.py`.

It needs `etcd` on the PATH (on Debian, apt install etcd-server).
"""

import argparse
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

HOST = "127.0.0.1"
NODES = 1, 2, 3
SETTINGS = "default.replication.factor=3", "min.insync.replicas=2"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, default=Path("kbroker-cluster"))
    parser.add_argument("--port", type=int, default=9092, help="the first of three")
    parser.add_argument("--etcd-port", type=int, default=2389, help="the first of two")
    options = parser.parse_args()
    if not shutil.which("etcd"):
        sys.exit("etcd is not on the PATH: install it (on Debian, apt install etcd-server)")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder: Path = options.data_dir
    folder.mkdir(parents=True, exist_ok=True)
    etcd, peer = (f"http://{HOST}:{options.etcd_port + step}" for step in (0, 1))

    with suppress(KeyboardInterrupt), ExitStack() as on_exit:

        def start(name: str, *command: str) -> subprocess.Popen[bytes]:
            log = on_exit.enter_context(open(folder / f"{name}.log", "ab"))
            # In a group of its own, so that Ctrl-C stops the brokers first and etcd last.
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, process_group=0)
            on_exit.enter_context(process)
            on_exit.callback(process.terminate)
            return process

        start(
            *("etcd", "etcd", f"--data-dir={folder / 'etcd'}"),
            *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
            f"--initial-cluster=default={peer}",
        )
        addresses = {node: f"{HOST}:{options.port + node - 1}" for node in NODES}
        for node, address in addresses.items():
            broker = start(
                *(f"node-{node}", sys.executable, "-m", "kbroker", "serve", f"--etcd={etcd}"),
                *(f"--node-id={node}", f"--listen={address}", f"--data-dir={folder}/node-{node}"),
                *(f"--set={setting}" for setting in SETTINGS),
            )
            if not (broker.stdout and broker.stdout.readline()):
                sys.exit(f"broker {node} did not start; see {folder}/node-{node}.log and etcd.log")
            print(f"broker {node} is process {broker.pid}")
        print(f"cluster ready on {','.join(addresses.values())}; logs are in {folder}", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
