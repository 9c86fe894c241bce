"""`kbroker consume`: print a topic's records, alone or as a member of a group."""

import asyncio
import sys
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from kbroker.cli import record_text, schema_options
from kbroker.cli.run_client import Options, cancel_when_stopped, with_cluster
from kbroker.client import groups, offsets
from kbroker.client.consumer import Consumer, Message, last_messages
from kbroker.client.group_member import GroupMember
from kbroker.config.times import epoch_ms
from kbroker.errors import ConfigError
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.router import Offsets, TopicPartition

if TYPE_CHECKING:
    from kbroker.views.record_decoder import DecodedMessage

_IDLE_S = 0.5


class _Printer:
    def __init__(self, options: Options) -> None:
        self.remaining: int = sys.maxsize if options.max is None else options.max
        self._options = options
        self._reader = None if options.raw and not options.json else schema_options.reader(options)

    async def print(self, messages: Iterable[Message]) -> None:
        wanted = islice(messages, self.remaining)
        if self._reader:
            async for each in self._reader.read(wanted):
                self._write(each.message, each)
        else:
            for message in wanted:
                self._write(message)
        sys.stdout.buffer.flush()

    def _write(self, message: Message, decoded: "DecodedMessage | None" = None) -> None:
        options = self._options
        if options.json:
            line = record_text.to_json(message, decoded).encode()
        elif options.raw:
            line = message.value or b""
        else:
            show = record_text.long_line if options.long else record_text.value_line
            line = show(message, decoded).encode(sys.stdout.encoding, "backslashreplace")
        sys.stdout.buffer.write(line + b"\n")
        self.remaining -= 1


@with_cluster
async def consume(cluster: ClusterClient, options: Options) -> None:
    if options.raw and sys.stdout.isatty():
        raise ConfigError("--raw bytes could steer a terminal; send them to a file or a pipe")
    if options.group is not None and (options.last is not None or options.partition):
        raise ConfigError("a group has its own offsets and partitions; leave out --group")
    keys = await cluster.partitions([options.topic])
    if options.partition:
        keys = [(options.topic, index) for index in sorted(set(options.partition))]
    cancel_when_stopped()  # So that a member leaves its group.
    try:
        await (_without_group if options.group is None else _as_member)(cluster, keys, options)
    except asyncio.CancelledError:
        if not options.follow:  # An interrupt is the normal end of --follow.
            raise


async def _without_group(
    cluster: ClusterClient, keys: list[TopicPartition], options: Options
) -> None:
    printer, committed = _Printer(options), not options.uncommitted
    ends = await offsets.ends(cluster, keys, committed=committed)
    if options.last is None:
        positions = await _first_positions(cluster, keys, options)
    else:
        positions = ends
        await printer.print(await last_messages(cluster, ends, options.last, committed=committed))
    reader = Consumer(cluster, positions, None if options.follow else ends, committed=committed)
    while printer.remaining and not reader.is_done:
        await printer.print(await reader.poll())


async def _as_member(cluster: ClusterClient, keys: list[TopicPartition], options: Options) -> None:
    """An offset is committed only after the records before it were printed."""
    printer, committed = _Printer(options), not options.uncommitted
    member = GroupMember(cluster, options.group, options.topic)
    try:
        while True:
            keys = await member.join()
            commits = await groups.committed(cluster, options.group, stable=True)
            stored = {key: commits[key].offset for key in keys if key in commits}
            positions = await _first_positions(cluster, keys, options) | stored
            ends = (
                None if options.follow else await offsets.ends(cluster, keys, committed=committed)
            )
            reader = Consumer(cluster, positions, ends, committed=committed)
            while await member.commit_and_heartbeat(
                dict(reader.positions.items() - stored.items())
            ):
                stored = dict(reader.positions)
                if reader.is_done or not printer.remaining:
                    return
                if keys:
                    await printer.print(await reader.poll())
                else:
                    await asyncio.sleep(_IDLE_S)
    finally:
        await member.leave()


async def _first_positions(
    cluster: ClusterClient, keys: list[TopicPartition], options: Options
) -> Offsets:
    if options.from_time == "latest":
        return await offsets.ends(cluster, keys, committed=not options.uncommitted)
    if options.from_time not in (None, "earliest"):
        return await offsets.at_time(cluster, keys, epoch_ms(options.from_time))
    starts = await offsets.starts(cluster, keys)
    return {key: max(start, options.offset or 0) for key, start in starts.items()}
