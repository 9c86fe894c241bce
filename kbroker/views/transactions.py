"""Open transactions as JSON, including the hanging ones that no coordinator knows."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from kbroker.client.broker_answers import ask_brokers
from kbroker.protocol.messages.describe_open_transactions import (
    CoordinatedTransaction,
    DescribeOpenTransactionsRequest,
    PartitionTransaction,
)
from kbroker.rpc.cluster_client import ClusterClient
from kbroker.rpc.router import TopicPartition
from kbroker.system.scheduler import Pacer
from kbroker.views.overview import Json, states

# A transaction hangs if it was open in its partition both before and after every coordinator
# denied knowing it. The brokers answer in any order, so that takes three surveys.
_SURVEYS_FOR_HANGING = 3

_Place = tuple[int, str, int]  # A producer id, a topic and a partition.


class _Survey:
    """What the brokers said at about one moment."""

    def __init__(self, replies: dict[int, Any], silent: dict[int, str]) -> None:
        self.answered, self.silent = list(replies), silent
        self.coordinated: list[CoordinatedTransaction] = [
            txn for reply in replies.values() for txn in reply.coordinated
        ]
        self.written: dict[_Place, PartitionTransaction] = {
            (each.producer_id, each.topic, each.partition): each
            for reply in replies.values()
            for each in reply.in_partitions
        }
        served = {shard.index for reply in replies.values() for shard in reply.shards}
        self.has_every_shard = all(len(served) >= each.shard_count for each in replies.values())
        owned = {(txn.producer_id, *key) for txn in self.coordinated for key in _keys(txn)}
        self.unowned = {
            (place, each.first_offset) for place, each in self.written.items() if place not in owned
        }


async def open_transactions(cluster: ClusterClient, now_ms: int) -> Json:
    """The oldest come first. `unknown` says in sentences what the list may lack."""
    partitions = await states(cluster)
    survey = await _survey(cluster, cluster.brokers, {})
    suspects = survey.unowned
    for _ in range(_SURVEYS_FOR_HANGING - 1):
        if suspects and survey.has_every_shard:
            survey = await _survey(cluster, survey.answered, survey.silent)
            suspects &= survey.unowned
    unheard = {key for key, state in partitions.items() if state.leader_id not in survey.answered}
    rows, pacer = [], Pacer()
    for txn in survey.coordinated:
        rows.append(_coordinated_json(txn, survey, unheard, now_ms))
        await pacer.breathe()
    by_producer = defaultdict[tuple[int, int], list[PartitionTransaction]](list)
    for place, _ in sorted(suspects):
        written = survey.written[place]
        by_producer[written.producer_id, written.producer_epoch].append(written)
    state = "Hanging" if survey.has_every_shard else "Unknown"
    rows += (_unowned_json(parts, state, now_ms) for parts in by_producer.values())
    rows.sort(key=lambda row: -row["age_ms"])
    return {"transactions": rows, "unknown": _unknown(survey, len(unheard))}


async def _survey(cluster: ClusterClient, nodes: Iterable[int], silent: dict[int, str]) -> _Survey:
    replies, newly_silent = await ask_brokers(cluster, nodes, DescribeOpenTransactionsRequest())
    return _Survey(replies, silent | newly_silent)


def _keys(txn: CoordinatedTransaction) -> list[TopicPartition]:
    return [(each.topic, index) for each in txn.topics for index in each.partitions]


def _coordinated_json(
    txn: CoordinatedTransaction, survey: _Survey, unheard: set[TopicPartition], now_ms: int
) -> Json:
    return {
        "transactional_id": txn.transactional_id,
        "producer_id": txn.producer_id,
        "producer_epoch": txn.producer_epoch,
        "state": txn.state,
        "started_ms": txn.start_time_ms,
        "age_ms": max(0, now_ms - txn.start_time_ms),
        "timeout_ms": txn.timeout_ms,
        "partitions": [
            _partition_json(key, survey.written.get((txn.producer_id, *key)), key not in unheard)
            for key in _keys(txn)
        ],
    }


def _unowned_json(parts: list[PartitionTransaction], state: str, now_ms: int) -> Json:
    """A partition knows only when the producer last wrote, so the age is a lower bound."""
    return {
        "transactional_id": None,
        "producer_id": parts[0].producer_id,
        "producer_epoch": parts[0].producer_epoch,
        "state": state,
        "started_ms": None,
        "age_ms": max(0, now_ms - min(each.last_write_ms for each in parts)),
        "timeout_ms": None,
        "partitions": [_partition_json((each.topic, each.partition), each, True) for each in parts],
    }


def _partition_json(
    key: TopicPartition, written: PartitionTransaction | None, is_heard: bool
) -> Json:
    place = {"topic": key[0], "partition": key[1]}
    if written is None:
        return place | {"holds_back": False if is_heard else None}
    return place | {
        "holds_back": written.first_offset <= written.last_stable_offset,
        "first_offset": written.first_offset,
        "last_stable_offset": written.last_stable_offset,
        "end": written.high_watermark,
    }


def _unknown(survey: _Survey, unheard: int) -> list[str]:
    notes = list(survey.silent.values())
    if not survey.has_every_shard:
        notes.append(
            "A transaction coordinator is unavailable. Its transactions appear only as their "
            "partitions see them, and it is unknown whether they hang."
        )
    if unheard:
        notes.append(f"Partitions whose leader could not be asked about transactions: {unheard:,}.")
    return notes
