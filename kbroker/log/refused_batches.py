"""The batches that a broker has refused and that their producers will send again.

A partition takes any sequence from a producer that it does not know. So a batch that is in flight
behind a refused one could be stored first, and the refused one would then be lost. The broker keeps
this memory, and not the partition, because the refusal may be that there is no such partition yet.

An entry can be out of date: another leader may have stored the batch, or its producer may have
given up on it. So a later batch is refused only once, with an error that clients retry. A client
resends in order, and if it begins with the later batch, it no longer has the earlier one.
"""

from collections.abc import Sequence
from typing import NamedTuple

from kbroker.log.producer_state import is_later
from kbroker.protocol.batch import BatchHeader
from kbroker.protocol.errors import ApiError, Error

MAX_REFUSED_BATCHES = 10_000

# The names and ids by which requests may have referred to one topic.
TopicKeys = Sequence[str | bytes]
_Key = tuple[str | bytes, int, int, int]  # The topic, the partition, the producer and its epoch.


class EarlierBatchRefusedError(ApiError):
    def __init__(self, header: BatchHeader, lowest: int) -> None:
        super().__init__(
            Error.NOT_LEADER_OR_FOLLOWER,
            f"Producer {header.producer_id} sent sequence {header.base_sequence} after {lowest} "
            "was refused. It must send them again, in order.",
        )


class _Refused(NamedTuple):
    lowest: int
    retried_through: int  # Up to this sequence, a batch that arrives is its producer's oldest.
    refused_ms: int


class RefusedBatches:
    def __init__(self) -> None:
        self._entries: dict[_Key, _Refused] = {}

    def admit(self, topic: TopicKeys, index: int, header: BatchHeader, forgotten_ms: int) -> None:
        """Forgets the producer, or raises `EarlierBatchRefusedError` and changes nothing."""
        keys = _keys(topic, index, header)
        entry = self._lowest(keys, forgotten_ms)
        if entry and is_later(header.base_sequence, entry.retried_through):
            raise EarlierBatchRefusedError(header, entry.lowest)
        self._forget(keys)

    def note(
        self,
        topic: TopicKeys,
        index: int,
        header: BatchHeader,
        refusal: ApiError,
        now_ms: int,
        forgotten_ms: int,
    ) -> None:
        keys, sequence = _keys(topic, index, header), header.base_sequence
        entry = self._lowest(keys, forgotten_ms)
        if entry is None or not is_later(sequence, entry.retried_through):
            entry = _Refused(sequence, sequence, now_ms)
        elif isinstance(refusal, EarlierBatchRefusedError):
            entry = entry._replace(retried_through=sequence)
        self._forget(keys)
        self._entries[keys[0]] = entry
        if len(self._entries) > MAX_REFUSED_BATCHES:
            del self._entries[next(iter(self._entries))]

    def _lowest(self, keys: list[_Key], forgotten_ms: int) -> _Refused | None:
        entries = filter(None, map(self._entries.get, keys))
        return min((each for each in entries if each.refused_ms > forgotten_ms), default=None)

    def _forget(self, keys: list[_Key]) -> None:
        for key in keys:
            self._entries.pop(key, None)


def _keys(topic: TopicKeys, index: int, header: BatchHeader) -> list[_Key]:
    return [(each, index, header.producer_id, header.producer_epoch) for each in topic]
