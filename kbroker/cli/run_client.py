"""Connects a command to a cluster, and handles its signals."""

import argparse
import asyncio
import logging
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from kbroker.cli.options import client_settings, resolve_bootstrap
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.security.client_security import ClientSecurity

Options = argparse.Namespace


@contextmanager
def connected(options: Options) -> Iterator[tuple[asyncio.Runner, ClusterClient]]:
    """For a command that blocks between its async steps, where Ctrl-C must also reach it."""
    show_warnings()
    settings = client_settings(options)
    resolve_bootstrap(options, settings)
    security = ClientSecurity.of(settings)
    cluster = ClusterClient(options.bootstrap, settings.get("client.id", "kbroker"), security)
    with asyncio.Runner() as runner:
        try:
            yield runner, cluster
        finally:
            runner.run(cluster.close())


def with_cluster(
    work: Callable[[ClusterClient, Options], Coroutine[Any, Any, None]],
) -> Callable[[Options], None]:
    @wraps(work)
    def run(options: Options) -> None:
        with connected(options) as (runner, cluster):
            try:
                runner.run(work(cluster, options))
            except asyncio.CancelledError:
                raise KeyboardInterrupt from None

    return run


def cancel_when_stopped() -> None:
    """SIGTERM and a hang-up cancel the running task, as Ctrl-C does, so that it can tidy up."""
    if sys.platform == "win32":  # Its event loop takes no signal handlers.
        return
    task = asyncio.current_task()
    for number in signal.SIGTERM, signal.SIGHUP:
        if task and signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            task.get_loop().add_signal_handler(number, task.cancel)


def show_warnings() -> None:
    logging.basicConfig(format="kbroker: %(message)s", level=logging.WARNING)
