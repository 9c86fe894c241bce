"""Starts one worker's process from the parent, and restarts it whenever it ends."""

import asyncio
import logging
import os
import socket
import sys
from contextlib import suppress

from kbroker.config.broker import BrokerConfig
from kbroker.config.listeners import MAX_PORT, Address
from kbroker.controller.shared_local_store import SharedLocalStore, SharedLocalStoreClient
from kbroker.errors import StartupError
from kbroker.extensions.installed import EXTENSIONS
from kbroker.system.backoff import ExponentialBackoff
from kbroker.workers.control_socket import ControlSocket
from kbroker.workers.parent_store import serve_request

logger = logging.getLogger(__name__)

_BACKOFF = ExponentialBackoff(50, 5000)
_STOP_TIMEOUT_S = 60
_COMMAND = sys.executable, "-P", "-m", "kbroker.workers.worker"


class WorkerSupervisor:
    def __init__(
        self,
        number: int,
        config: BrokerConfig,
        shared_store: SharedLocalStore,
        lock_descriptor: int,
    ) -> None:
        self.node_id = config.node_id + number
        self.ports = {each.name: _shifted(each.bind, number).port for each in config.listeners}
        self.started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._number = number
        self._config = config
        self._shared_store = shared_store
        self._lock_descriptor = lock_descriptor
        self._process: asyncio.subprocess.Process | None = None
        self._stopping = asyncio.Event()
        self._was_ready = False

    async def run(self) -> bool:
        """Runs until `stop`, or until the first start fails. Returns whether the end was clean."""
        pause_ms = _BACKOFF.initial_ms
        while True:
            status, failure = await self._run_once()
            if self._stopping.is_set():
                return status == 0 or not self._was_ready
            ending = failure or f"it ended with status {status}"
            if not self.started.done():
                self.started.set_exception(StartupError(f"worker {self.node_id}: {ending}"))
                return True
            logger.error("worker %d is started again: %s", self.node_id, ending)
            pause_ms = _BACKOFF.after(0 if self._was_ready else pause_ms)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause_ms / 1000)
                return True

    def stop(self) -> None:
        self._stopping.set()
        if process := self._process:
            with suppress(ProcessLookupError):
                process.terminate()
            asyncio.get_running_loop().call_later(_STOP_TIMEOUT_S, _kill, process)

    async def _run_once(self) -> tuple[int, str]:
        self._was_ready, failure = False, ""
        own_end, their_end = socket.socketpair()
        try:
            with their_end:
                self._process = await asyncio.create_subprocess_exec(
                    *_COMMAND,
                    str(their_end.fileno()),
                    stdin=asyncio.subprocess.DEVNULL,
                    pass_fds=[their_end.fileno(), self._lock_descriptor],
                    # The worker must import the same kbroker as this process did.
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                    process_group=0,  # Ctrl-C is the parent's to handle.
                )
        except OSError as error:
            own_end.close()
            return 1, f"cannot start a process: {error.strerror}"
        if self._stopping.is_set():
            self.stop()
        control = await ControlSocket.over(own_end)
        client = SharedLocalStoreClient(self._shared_store)
        answers: set[asyncio.Task[None]] = set()
        control.send(settings=self._settings(), presets=list(self._config.presets))
        async for message in control:
            if "method" in message:
                answers.add(task := asyncio.create_task(serve_request(client, control, message)))
                task.add_done_callback(answers.discard)
            elif "ready" in message:
                self.ports, self._was_ready = message["ready"], True
                logger.info("worker %d is process %d", self.node_id, self._process.pid)
                if not self.started.done():
                    self.started.set_result(None)
            else:
                failure = message["failed"]
        status = await self._process.wait()
        for task in answers:
            task.cancel()
        control.close()
        client.close()  # Its session ends only when the worker can no longer write to its logs.
        return status, failure

    def _settings(self) -> dict[str, str]:
        listeners, number = self._config.listeners, self._number
        bound = (
            f"{each.name}://{each.bind._replace(port=self.ports[each.name])}" for each in listeners
        )
        advertised = (
            f"{each.name}://{_shifted(each.advertised, number)}"
            for each in listeners
            if each.advertised
        )
        own = {"node.id": str(self.node_id), "listeners": ",".join(bound)}
        for extension in EXTENSIONS:
            for name, address in extension.listen_addresses(self._config).items():
                own[name] = str(_shifted(address, number))
        if self._config.audit_path and number:
            own["audit.log.file"] = f"{self._config.audit_path}.{self.node_id}"
        return self._config.given | own | {"advertised.listeners": ",".join(advertised)}


def _shifted(address: Address, number: int) -> Address:
    if address.port + number > MAX_PORT:
        raise StartupError(f"the workers' ports, from {address.port} up, pass {MAX_PORT}")
    return address._replace(port=address.port and address.port + number)


def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
