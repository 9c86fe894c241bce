"""`kbroker serve`: its flags. The broker's code loads only when the command runs."""

import argparse
import os
import signal

_EPILOG = """\
Settings come from, weakest first: defaults, --config, KAFKA_* variables, flags.

examples:
  kbroker serve --dev --topic orders:3 --http localhost:8080
  kbroker serve --dev --schema-registry localhost:8081
  kbroker serve --data-dir /var/lib/kbroker --listen 0.0.0.0:9092 --advertise db1:9092
  kbroker serve --config server.properties --set log.retention.hours=24
  kbroker serve --node-id 2 --listen db2:9092 --etcd http://db1:2379,http://db2:2379
"""


def declare(parser: argparse.ArgumentParser) -> None:
    parser.epilog, parser.formatter_class = _EPILOG, argparse.RawDescriptionHelpFormatter
    add = parser.add_argument
    add("--data-dir", metavar="DIR", help="where data is kept (default: ./kbroker-data)")
    add("--listen", metavar="HOST:PORT", help="default: localhost:9092; port 0 picks a free one")
    add("--advertise", metavar="HOST:PORT", help="the address for clients, if not --listen's")
    add("--http", metavar="HOST:PORT", help="serve the console, the HTTP API and metrics there")
    add("--schema-registry", metavar="HOST:PORT", help="serve a schema registry's REST API there")
    add("--config", metavar="FILE", help="a server.properties file")
    add("--set", metavar="KEY=VALUE", action="append", default=[], help="one setting; repeatable")
    add("--topic", metavar="NAME[:PARTITIONS]", action="append", default=[], help="create a topic")
    add("--dev", action="store_true", help="no syncing, no rebalance delay, any replication factor")
    add("--node-id", metavar="N", help="this broker's id (default: 1)")
    add("--etcd", metavar="URL[,URL]", help="join the cluster whose metadata is there")
    add("--workers", metavar="N", default="1", help="serve with N processes, on PORT to PORT+N-1")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    # Loading is most of the start-up. A signal that comes meanwhile finds nothing to clean up.
    stop_signals = signal.SIGTERM, signal.SIGINT
    for number in stop_signals:
        signal.signal(number, lambda *_: os._exit(0))
    from kbroker.cli.serve_process import serve

    serve(options, stop_signals)
