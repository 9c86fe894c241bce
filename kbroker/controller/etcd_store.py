"""The metadata log of a cluster, kept in etcd. docs/cluster.md describes its keys.

Every write is a transaction that succeeds only if `state/head` is as its writer last read it. The
head is never deleted. A test for "entry N is absent" would pass again after trimming, and fork the
log.
"""

import asyncio
import json
import math
import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from kbroker.config.broker import BrokerConfig
from kbroker.controller.etcd_gateway import ATTEMPT_S, EtcdGateway, EtcdRejectedError, Json
from kbroker.controller.record_serde import decode_records, encode_records, from_json
from kbroker.controller.records import MetadataRecord
from kbroker.controller.store import StoreReplacedError, StoreTail, StoreUnavailableError
from kbroker.system.heartbeat import beat_while_loop_runs
from kbroker.system.ids import new_id
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import paced

FORMAT_VERSION = 1
_MAX_INLINE_BYTES = 32 * 1024
_PART_BYTES = 512 * 1024  # etcd takes 1.5 MiB a request.
_ENTRIES_PER_READ = 100
MAX_ENTRIES_BEFORE_SNAPSHOT = 1000
_MIN_BYTES_BEFORE_SNAPSHOT = 1024 * 1024
_REWATCH_PAUSE_S = 0.25


@dataclass(frozen=True)
class EtcdHead:
    cluster_id: str
    history: str
    begun: int  # The position of this history's first snapshot.
    end: int
    snapshot: dict[str, Any]  # Its position, writer, parts, bytes, and etcd's revision then.
    bytes_since_snapshot: int = 0
    format: int = FORMAT_VERSION


class EtcdStore:
    is_shared = True

    def __init__(self, config: BrokerConfig) -> None:
        self.head: EtcdHead | None = None  # As last seen.
        self._config = config
        self._prefix = config.etcd_prefix.rstrip("/") + "/"
        self._gateway = EtcdGateway(config)
        self._head_key = self._key("state/head")
        self._head_value = ""
        self._revision = 0
        self._has_changed = asyncio.Event()
        self._watching: asyncio.Task[None] | None = None

    def __str__(self) -> str:
        return f"etcd's {self._prefix}"

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
            await asyncio.wait([self._watching])
        await self._gateway.close()

    # The log

    async def read_head(self) -> EtcdHead | None:
        found = await self._call("kv/range", {"key": self._head_key})
        return self._update_head(found) if "kvs" in found else None

    async def begin(
        self, cluster_id: str, history: str, position: int, snapshot: Sequence[MetadataRecord]
    ) -> None:
        """Starts a history, unless the prefix has one. `read_head` shows which writer won."""
        self._head_value = ""
        if stored := await self._write_snapshot(position, snapshot):
            await self._swap_head(EtcdHead(cluster_id, history, position, position, stored), [], [])

    async def read_from(self, position: int) -> StoreTail:
        page = self._range("log/", position) | {"limit": _ENTRIES_PER_READ}
        ranges = [{"request_range": each} for each in ({"key": self._head_key}, page)]
        found = (await self._call("kv/txn", {"success": ranges}))["responses"]
        head = self._update_head(found[0]["response_range"])
        if head.end < position:
            raise StoreReplacedError(self._replaced(f"ends at entry {head.end}, not {position}"))
        items = found[1]["response_range"].get("kvs", [])
        if position < head.end and (not items or items[0]["key"] != page["key"]):
            position = head.snapshot["position"]
            return StoreTail([await self._read(position, head.snapshot)], position, True, True)
        entries, pacer = [], Pacer()
        for number, item in enumerate(items):
            await pacer.breathe()
            stored = self._parse(b64decode(item["value"]))
            entries.append(await self._read(position + number, stored))
        end = position + len(entries)
        return StoreTail(entries, end, has_more=end < head.end)

    async def append(self, end: int, records: Sequence[MetadataRecord]) -> bool:
        head = self.head
        if head is None or head.end != end:
            return False
        text = await paced(encode_records(records))
        entry: Json | None
        if len(text) > _MAX_INLINE_BYTES:
            entry, size = await self._write_parts(end, text), len(text)
        else:
            entry = {"writer": new_id().hex(), "records": json.loads(text)}
            size = len(_encode(entry))
        if entry is None:
            return False
        key = self._key(f"log/{end:020d}")
        moved = replace(head, end=end + 1, bytes_since_snapshot=head.bytes_since_snapshot + size)
        reply = await self._swap_head(
            moved, [_put(key, _encode(entry))], [{"request_range": {"key": key}}]
        )
        if reply.get("succeeded"):  # etcd leaves out a field that is false.
            return True
        # The writer that came first may be an earlier attempt of this one.
        if stored := reply["responses"][1]["response_range"].get("kvs"):
            return bool(self._parse(b64decode(stored[0]["value"]))["writer"] == entry["writer"])
        if self.head and self.head.end > end:
            raise StoreUnavailableError(
                "the entry in its place was trimmed before it could be looked at"
            )
        return False

    def wants_snapshot(self) -> bool:
        head = self.head
        return head is not None and (
            head.end - head.snapshot["position"] >= MAX_ENTRIES_BEFORE_SNAPSHOT
            or head.bytes_since_snapshot > max(_MIN_BYTES_BEFORE_SNAPSHOT, head.snapshot["bytes"])
        )

    async def save_snapshot(self, end: int, records: Sequence[MetadataRecord]) -> None:
        """Entries after the previous snapshot are kept, for readers that are a little behind."""
        head = self.head
        if head is None or head.end != end:
            return
        if not (stored := await self._write_snapshot(end, records)):
            return
        trimming = [
            {"request_delete_range": self._range(folder, 0, head.snapshot["position"])}
            for folder in ("log/", "parts/")
        ]
        moved = replace(head, snapshot=stored, bytes_since_snapshot=0)
        reply = await self._swap_head(moved, trimming, [])
        if reply.get("succeeded") and self._config.etcd_compacts:
            # By default etcd keeps every old value, until its database is full.
            with suppress(EtcdRejectedError):  # Someone has compacted further.
                await self._call("kv/compaction", {"revision": head.snapshot["revision"]})

    # Sessions

    async def open_session(self) -> str:
        seconds = math.ceil(self._config.session_timeout_ms / 1000)
        lease = str((await self._call("lease/grant", {"TTL": seconds}))["ID"])
        await self._call("kv/put", {"key": self._key(f"state/sessions/{lease}"), "lease": lease})
        return lease

    async def keep_session(self, session: str, interval_s: float) -> None:
        # A silent member must leave time to try the next.
        attempt_s = min(ATTEMPT_S, self._config.session_timeout_ms / 5000)

        def renew() -> bool:
            reply = self._gateway.call_blocking("/v3/lease/keepalive", {"ID": session}, attempt_s)
            return reply is None or "TTL" in reply

        await beat_while_loop_runs(renew, interval_s, self._gateway.threads)

    async def close_session(self, session: str) -> None:
        with suppress(EtcdRejectedError):  # The session has ended already.
            await self._gateway.call("/v3/lease/revoke", {"ID": session}, retry_for_s=0)

    async def granted_time_s(self, session: str) -> float:
        return int((await self._call("lease/timetolive", {"ID": session})).get("grantedTTL", 0))

    async def is_overdue(self, session: str) -> bool:
        reply = await self._gateway.call("/v3/lease/timetolive", {"ID": session}, retry_for_s=0)
        most_left_s = int(reply.get("TTL", 0)) + 1  # etcd rounds down.
        return 3 * most_left_s <= 2 * int(reply.get("grantedTTL", 0))

    async def sessions(self) -> set[str]:
        reply = await self._call("kv/range", self._range("state/sessions/") | {"keys_only": True})
        return {b64decode(item["key"]).decode().rpartition("/")[2] for item in reply.get("kvs", [])}

    async def changed(self) -> None:
        if self._watching is None:
            self._watching = asyncio.create_task(self._watch())
        await self._has_changed.wait()
        self._has_changed.clear()

    async def _watch(self) -> None:
        """A watch event only prompts a read. Each watch starts at the current revision, so
        compaction cannot break it, and its first message prompts a read of whatever was missed."""
        while True:
            async for _ in self._gateway.watch({"create_request": self._range("state/")}):
                self._has_changed.set()
            self._has_changed.set()
            await asyncio.sleep(_REWATCH_PAUSE_S)

    # Keys and values

    async def _write_snapshot(
        self, position: int, records: Sequence[MetadataRecord]
    ) -> Json | None:
        stored = await self._write_parts(position, await paced(encode_records(records)))
        return stored and stored | {"position": position, "revision": self._revision}

    async def _write_parts(self, position: int, text: bytes) -> Json | None:
        """Returns a reference to the parts, or None if another writer came first."""
        writer = new_id().hex()
        packed = await self._gateway.threads.run(partial(zlib.compress, text, 1))
        starts = range(0, len(packed), _PART_BYTES)
        for number, start in enumerate(starts):
            part = _put(self._part_key(position, writer, number), packed[start:][:_PART_BYTES])
            reply = await self._call("kv/txn", {"compare": [self._fence()], "success": [part]})
            if not reply.get("succeeded"):
                return None
        return {"writer": writer, "parts": len(starts), "bytes": len(text)}

    async def _read(self, position: int, stored: Json) -> list[MetadataRecord]:
        packed = b""
        for number in range(stored.get("parts", 0)):
            key = self._part_key(position, stored["writer"], number)
            if not (items := (await self._call("kv/range", {"key": key})).get("kvs")):
                raise StoreUnavailableError(f"a part of entry {position} is gone from {self}")
            packed += b64decode(items[0]["value"])
        try:
            if not packed:
                return [from_json(each) for each in stored["records"]]
            text = await self._gateway.threads.run(partial(zlib.decompress, packed))
            return await paced(decode_records(text.decode()))
        except (KeyError, TypeError, ValueError, zlib.error):
            raise self._unreadable() from None

    async def _swap_head(self, head: EtcdHead, along: list[Json], otherwise: list[Json]) -> Json:
        put = _put(self._head_key, _encode(asdict(head)))
        reply = await self._call(
            "kv/txn",
            {
                "compare": [self._fence()],
                "success": [put, *along],
                "failure": [{"request_range": {"key": self._head_key}}, *otherwise],
            },
        )
        if reply.get("succeeded"):
            self.head, self._head_value = head, put["request_put"]["value"]
        else:
            self._update_head(reply["responses"][0]["response_range"])
        return reply

    def _fence(self) -> Json:
        if not self._head_value:
            return {"key": self._head_key, "target": "CREATE", "create_revision": 0}
        return {"key": self._head_key, "target": "VALUE", "value": self._head_value}

    def _update_head(self, found: Json) -> EtcdHead:
        if not (items := found.get("kvs")):
            raise StoreUnavailableError(f"{self} is empty; see 'A lost etcd' in docs/cluster.md")
        content = self._parse(b64decode(items[0]["value"]))
        if content.get("format") != FORMAT_VERSION:
            raise self._unreadable()
        head = EtcdHead(**content)
        if self.head and head.history != self.head.history:
            raise StoreReplacedError(self._replaced("was filled anew"))
        self.head, self._head_value = head, items[0]["value"]
        return head

    def _parse(self, value: bytes) -> Json:
        try:
            return dict(json.loads(value))
        except (TypeError, ValueError):
            raise self._unreadable() from None

    def _unreadable(self) -> StoreReplacedError:
        return StoreReplacedError(
            f"{self} has values of a newer release or of another program; "
            "upgrade kbroker, or choose another etcd.prefix"
        )

    def _replaced(self, how: str) -> str:
        return f"{self} {how}; see 'A lost etcd' in docs/cluster.md"

    async def _call(self, method: str, body: Json) -> Json:
        reply = await self._gateway.call(f"/v3/{method}", body)
        self._revision = int(reply["header"].get("revision", self._revision))
        return reply

    def _key(self, name: str) -> str:
        return b64encode((self._prefix + name).encode()).decode()

    def _part_key(self, position: int, writer: str, number: int) -> str:
        return self._key(f"parts/{position:020d}/{writer}/{number}")

    def _range(self, folder: str, start: int | None = None, end: int | None = None) -> Json:
        first = folder if start is None else f"{folder}{start:020d}"
        beyond = f"{folder}~" if end is None else f"{folder}{end:020d}"
        return {"key": self._key(first), "range_end": self._key(beyond)}


def _encode(content: object) -> bytes:
    return json.dumps(content, separators=(",", ":")).encode()


def _put(key: str, value: bytes) -> Json:
    return {"request_put": {"key": key, "value": b64encode(value).decode()}}
