"""One worker: `python -m kbroker.workers.worker DESCRIPTOR`, started by the parent only."""

import asyncio
import logging
import os
import signal
import socket
import sys
from contextlib import suppress

from kbroker.config.broker import BrokerConfig
from kbroker.controller.controller import Controller
from kbroker.controller.image import TopicImage
from kbroker.errors import KbrokerError
from kbroker.extensions.installed import EXTENSIONS
from kbroker.node import Node
from kbroker.system.clock import Clock
from kbroker.system.disk import Disk
from kbroker.system.garbage_collector import stop_full_collections, take_over_collections
from kbroker.workers.control_socket import ControlSocket
from kbroker.workers.parent_store import ParentStore


class _ParentBackend:
    """A worker's `MetadataBackend`. The parent has opened the directory, and holds its lock."""

    checkpoint = None

    def __init__(self, store: ParentStore) -> None:
        self.store = store
        self.controller = Controller(store)

    async def open(self) -> list[TopicImage]:
        return await self.controller.catch_up()

    async def close(self) -> None:
        pass


async def _run_worker(end: socket.socket) -> int:
    control = await ControlSocket.over(end)
    store, loop = ParentStore(control), asyncio.get_running_loop()
    settings: asyncio.Future[tuple[dict[str, str], list[str]]] = loop.create_future()

    async def listen() -> None:
        async for message in control:
            if "settings" in message:
                settings.set_result((message["settings"], message["presets"]))
            else:
                store.on_response(message)
        os._exit(1)  # The parent was killed, and this process shares its lock.

    async def serve() -> None:
        stop_full_collections()
        await node.start()
        take_over_collections()
        control.send(ready={name: each.bound.port for name, each in node.endpoints.items()})
        await node.failed.wait()

    listening = asyncio.create_task(listen())
    config = BrokerConfig(*await settings)
    line = f"%(asctime)s %(levelname)s worker {config.node_id}: %(message)s"
    logging.basicConfig(level=logging.INFO, format=line)
    try:
        node = Node(config, Clock(), Disk(), EXTENSIONS, backend=lambda _: _ParentBackend(store))
    except KbrokerError as error:
        control.send(failed=str(error))
        return 1
    serving = asyncio.create_task(serve())
    loop.add_signal_handler(signal.SIGTERM, serving.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await serving
    except KbrokerError as error:
        control.send(failed=str(error))
        return 1
    finally:
        await node.stop()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        listening.cancel()
        control.close()
    return int(node.failure is not None)


if __name__ == "__main__":
    sys.exit(asyncio.run(_run_worker(socket.socket(fileno=int(sys.argv[1])))))
