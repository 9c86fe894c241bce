"""What must hold after a run, beyond what `tests.history.checker` judges.

Each `*_faults` function does no I/O, and yields one sentence for each broken promise.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations
from math import inf
from typing import NamedTuple

from kbroker.client import configs
from kbroker.extensions.channels.settings import CHANNELS_TOPIC
from kbroker.protocol.resources import ResourceType
from kbroker.rpc.list_offsets import LATEST
from kbroker.transfer.source import compacted_topics
from tests.history.checker import transactions_of
from tests.simulation.client import Client, NotYetError

ACCEPT, RELEASE, REJECT = 1, 2, 3
DELAY_HEADER = b"deliver-after-ms"
_FAULTS_SHOWN = 8
_TOPICS_THAT_DELETE = {"aged", "bounded", "purged", CHANNELS_TOPIC}


def require_none(subject, faults):
    shown = "\n  ".join(map(str, faults[:_FAULTS_SHOWN]))
    assert not faults, f"{subject} has {len(faults)} faults:\n  {shown}"


async def check_replicas(simulation):
    """Every replica catches up, and then gives a read_committed reader the same answer."""
    client = Client(simulation, "replica-check")

    async def describe():
        topics = await client.topics()
        settings = await configs.describe(client.cluster, ResourceType.TOPIC, topics)
        return topics, compacted_topics(settings)

    async def read_replicas(key):
        partitions = (await client.topics([key[0]]))[key[0]].partitions
        (partition,) = (each for each in partitions if each.partition_index == key[1])
        nodes = sorted(partition.replica_nodes)
        if sorted(partition.isr_nodes) != nodes:
            raise NotYetError(f"the ISR of {key} is {partition.isr_nodes} of {nodes}")
        end = await client.list_offset(key, LATEST)
        logs = {node: await client.read_log(node, key, end, committed=True) for node in nodes}
        if len({log.end for log in logs.values()}) > 1:
            raise NotYetError(f"the replicas of {key} end at different offsets")
        return logs

    topics, compacted = await client.retry(describe)
    for name, topic in topics.items():
        for index in range(len(topic.partitions)):
            logs = await client.retry(read_replicas, (name, index))
            faults = replica_faults(logs, name in compacted, name in _TOPICS_THAT_DELETE)
            require_none(f"{name}-{index}", list(faults))


def replica_faults(logs, is_compacted, deletes):
    """`logs` has each node's log, up to one end. Each replica compacts and deletes on its own."""
    for node, log in logs.items():
        if log.start and not deletes:
            yield f"node {node} starts at {log.start}, though nothing deletes records"

    def answer(log, start):
        entries = [each for each in log.entries if each.offset >= start]
        if is_compacted:
            latest = {each.key: each for each in entries}
            entries = [each for each in latest.values() if each.value is not None]
        return {each.offset: each for each in entries}

    for first, node in combinations(logs, 2):
        start = max(logs[first].start, logs[node].start)
        expected, found = answer(logs[first], start), answer(logs[node], start)
        for offset in sorted(expected.keys() | found.keys()):
            if (ours := expected.get(offset)) != (theirs := found.get(offset)):
                yield f"at offset {offset}, node {first} gives {ours} and node {node} {theirs}"


def compaction_faults(histories, entries):
    """Each key must show its last write that is known to count, or a later one that may.
    `entries` is one partition under read_committed. Every write that may count has an offset."""
    transactions, sent = transactions_of(histories), _events(histories, "sent")
    writes = {}  # offset -> (the `sent` event, its outcome)
    for name, event in _events(histories, "acknowledged").items():
        transaction = sent[name]["transaction"]
        outcome = transactions[transaction].outcome if transaction else "committed"
        if event["offset"] in writes:
            yield f"offset {event['offset']} was acknowledged twice"
        writes[event["offset"]] = sent[name], outcome
    for each in entries:
        write, outcome = writes.get(each.offset, ({}, None))
        if write.get("value") != each.name:
            yield f"{each.name} is at {each.offset}, where {write.get('value')} was acknowledged"
        elif outcome == "aborted":
            yield f"{each.name} at {each.offset} was aborted, but is seen"
    allowed = defaultdict(lambda: [None])  # None stands for a key that is absent.
    for _, (write, outcome) in sorted(writes.items()):
        state = None if write["is_tombstone"] else write["value"]
        if outcome == "committed":
            allowed[write["key"]] = [state]
        elif outcome == "unknown":
            allowed[write["key"]].append(state)
    shown = {each.key: each.value and each.name for each in entries}
    for key, states in allowed.items():
        if shown.get(key) not in states:
            yield f"{key} shows {shown.get(key)}, not one of {states}"


def without_deleted(histories, starts):
    """The histories without the records that were acknowledged below their log's start."""
    return _without(histories, lambda key, offset: offset < starts[key])


def of_partition(histories, key):
    return as_backed_up(histories, key, inf, transactions_of(histories), is_settled=True)


def as_backed_up(histories, key, end, asked, is_settled):
    """The histories of one partition, as a backup that ends at `end` must show it. `asked` are the
    transactions whose commit was asked for before the backup was over. Unless all `is_settled`, a
    marker is known to lie below `end` only if its producer's next transaction does too."""
    sent, acknowledged = _events(histories, "sent"), _events(histories, "acknowledged")
    own = {name: e for name, e in sent.items() if (e["topic"], e["partition"]) == key}
    later = {name for name in own if name in acknowledged and acknowledged[name]["offset"] >= end}
    still_open = {own[name]["transaction"] for name in later}
    kept = own.keys() - later
    last = {  # By producer.
        name.rpartition("-")[0]: own[name]["transaction"]
        for name in sorted(kept & acknowledged.keys(), key=lambda n: acknowledged[n]["offset"])
    }

    def counts(event):
        if "value" in event:
            return event["value"] in kept
        name = event.get("transaction")
        if event["kind"] == "committed" and not is_settled and name in last.values():
            return False
        return name in asked and name not in still_open

    return {process: list(filter(counts, events)) for process, events in histories.items()}


def restored_offset_faults(restored, asked, ends):
    """`asked` has what the group had sent for each partition when the backup was over."""
    for key, offset in restored.items():
        if offset not in {min(each, ends[key]) for each in asked[key]}:
            yield f"the group is at {offset} of {ends[key]} in {key}, but committed {asked[key]}"


def _without(histories, is_left_out):
    sent = _events(histories, "sent")
    names = {
        name
        for name, event in _events(histories, "acknowledged").items()
        if is_left_out((sent[name]["topic"], event["partition"]), event["offset"])
    }
    return {
        process: [event for event in events if event.get("value") not in names]
        for process, events in histories.items()
    }


@dataclass
class Commit:
    """Its times are ticks of one counter, and its offset is `began`."""

    partition: int
    member: str
    epoch: int
    began: int
    confirmed: float = inf
    may_repeat: bool = True  # An attempt without an answer can arrive at any later time.

    def replaces(self, other):
        is_later = not other.may_repeat and self.began > other.confirmed
        return is_later or (self.epoch > other.epoch and self.member != other.member)


class Takeover(NamedTuple):
    """A member was assigned a partition, and read its committed offset."""

    partition: int
    member: str
    epoch: int
    began: int
    offset: int


def group_faults(commits, takeovers):
    """A partition has one owner in an epoch, who finds what was committed in earlier epochs."""
    owners, by_offset = {}, {(each.partition, each.began): each for each in commits}
    for each in takeovers:
        if owners.setdefault((each.partition, each.epoch), each.member) != each.member:
            yield f"{each} shares its partition with {owners[each.partition, each.epoch]}"
        found = by_offset.get((each.partition, each.offset))
        if not found and each.offset != -1:
            yield f"{each} found an offset that nobody committed"
        for commit in commits:
            is_earlier = commit.epoch < each.epoch and commit.confirmed < each.began
            is_missed = not found or commit.replaces(found)
            if commit.partition == each.partition and is_earlier and is_missed:
                yield f"{each} missed {commit}"


@dataclass
class Delivery:
    """Its times are ticks of one counter."""

    offset: int
    node_id: int
    began: int
    answer: int | None = None
    confirmed: float = inf


def share_faults(entries, deliveries, letters):
    """For a group that has settled all of `entries`. `letters` are offsets with values."""
    values, dead = {each.offset: each.value for each in entries}, dict(letters)
    for offset, value in letters:
        if values.get(offset) != value:
            yield f"the dead letter of offset {offset} has {value}, not {values.get(offset)}"
    for offset in values:
        own = [each for each in deliveries if each.offset == offset]
        if offset not in dead and not any(each.answer == ACCEPT for each in own):
            yield f"offset {offset} was neither accepted nor made a dead letter"
        settled = [e for e in own if e.answer in (ACCEPT, REJECT) and e.confirmed < inf]
        if len(settled) > 1:
            yield f"offset {offset} was settled twice: {settled}"
        for each in settled:
            if each.answer == REJECT and offset not in dead:
                yield f"offset {offset} was rejected, but has no dead letter"
            # A deposed leader cannot know better, but it cannot confirm an answer either.
            if any(e.began > each.confirmed and e.node_id == each.node_id for e in own):
                yield f"offset {offset} was delivered again after {each}"


def delay_faults(waiting, delivered):
    """Both are read under read_committed. A timestamp is the time of storing, or of delivery."""
    due = {e.name: e.timestamp + int(dict(e.headers)[DELAY_HEADER]) for e in waiting}
    counts = Counter(each.name for each in delivered)
    for name in due:
        if counts[name] != 1:
            yield f"{name} was delivered {counts[name]} times"
    for each in delivered:
        if each.name not in due:
            yield f"{each.name} was delivered, but never committed"
        elif each.timestamp < due[each.name]:
            yield f"{each.name} was delivered {due[each.name] - each.timestamp} ms early"


def channel_faults(positions, views):
    """`positions` has what each publication was told, or None. `views` has each node's latest
    position and its history, of which the oldest part may have expired."""
    (first, (latest, history)), *others = views.items()
    for node, view in others:
        if view != (latest, history):
            yield f"node {first} has {latest, history}, and node {node} has {view}"
    for data, times in Counter(history).items():
        if times > 1 or data not in positions:
            yield f"{data} is in the history {times} times"
    stored = dict(enumerate(history, latest.offset - len(history) + 1))
    for data, position in positions.items():
        if not position:
            continue
        has_expired = position.offset <= latest.offset - len(history)
        if position.epoch != latest.epoch:
            yield f"the channel has begun again since {data}"
        elif not has_expired and (found := stored.get(position.offset)) != data:
            yield f"{data} was confirmed at {position.offset}, which has {found}"


def _events(histories, kind):
    return {e["value"]: e for events in histories.values() for e in events if e["kind"] == kind}
