"""Remote calls from a worker to its parent's metadata store: the client and the server side."""

import asyncio
import itertools
from collections.abc import Sequence
from typing import Any

from kbroker.controller.record_serde import decode_records, encode_records
from kbroker.controller.records import MetadataRecord
from kbroker.controller.shared_local_store import SharedLocalStoreClient
from kbroker.controller.store import StoreTail
from kbroker.system.scheduler import Pacer, resolve
from kbroker.system.steps import paced
from kbroker.workers.control_socket import ControlSocket, Message


class ParentStore:
    is_shared = True

    def __init__(self, control: ControlSocket) -> None:
        self._control = control
        self._numbers = itertools.count()
        self._calls: dict[int, asyncio.Future[Message]] = {}
        self._change: asyncio.Future[Message] | None = None
        self._wants_snapshot = False

    def on_response(self, message: Message) -> None:
        self._wants_snapshot = message["wants_snapshot"]
        resolve(self._calls.pop(message["number"]), message)

    async def read_from(self, position: int) -> StoreTail:
        entries, *rest = await self._call("read_from", position)
        pacer = Pacer()
        return StoreTail(
            [await paced(decode_records(entry), pacer=pacer) for entry in entries], *rest
        )

    async def append(self, end: int, records: Sequence[MetadataRecord]) -> bool:
        return bool(await self._call("append", end, await _text_of(records)))

    def wants_snapshot(self) -> bool:
        return self._wants_snapshot

    async def save_snapshot(self, end: int, records: Sequence[MetadataRecord]) -> None:
        await self._call("save_snapshot", end, await _text_of(records))

    async def open_session(self) -> str:
        return str(await self._call("open_session"))

    async def keep_session(self, session: str, interval_s: float) -> None:
        await asyncio.Event().wait()  # The session lasts as long as this process.

    async def close_session(self, session: str) -> None:
        await self._call("close_session", session)

    async def granted_time_s(self, session: str) -> float:
        return 0

    async def is_overdue(self, session: str) -> bool:
        return False

    async def sessions(self) -> set[str]:
        return set(await self._call("sessions"))

    async def changed(self) -> None:
        """If the caller is cancelled, its request stays open for the next caller."""
        self._change = self._change or self._ask("changed")
        await asyncio.shield(self._change)
        self._change = None

    def _ask(self, method: str, *arguments: object) -> asyncio.Future[Message]:
        number = next(self._numbers)
        self._calls[number] = asyncio.get_running_loop().create_future()
        self._control.send(number=number, method=method, arguments=arguments)
        return self._calls[number]

    async def _call(self, method: str, *arguments: object) -> Any:
        response = await self._ask(method, *arguments)
        if "error" in response:
            raise OSError(response["error"])
        return response["result"]


async def serve_request(
    client: SharedLocalStoreClient, control: ControlSocket, request: Message
) -> None:
    outcome: Message
    try:
        outcome = {"result": await _apply(client, request["method"], request["arguments"])}
    except OSError as error:
        outcome = {"error": error.strerror or str(error)}
    control.send(number=request["number"], wants_snapshot=client.wants_snapshot(), **outcome)


async def _text_of(records: Sequence[MetadataRecord]) -> str:
    """Records travel as text inside a message, so that they can be parsed in slices."""
    return (await paced(encode_records(records))).decode()


async def _apply(client: SharedLocalStoreClient, method: str, arguments: list[Any]) -> object:
    match method:
        case "read_from":
            entries, *rest = await client.read_from(*arguments)
            return [[await _text_of(entry) for entry in entries], *rest]
        case "append" | "save_snapshot":
            end, records = arguments
            return await getattr(client, method)(end, await paced(decode_records(records)))
        case "sessions":
            return list(await client.sessions())
    return await getattr(client, method)(*arguments)
