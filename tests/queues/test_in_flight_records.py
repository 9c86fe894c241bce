"""The in-flight records beside a model that keeps each record by itself."""

import random

import pytest

from kbroker.config.broker import BrokerConfig
from kbroker.config.group import GroupConfig
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.share_fetch import AcquiredRecords
from kbroker.share import state_blocks
from kbroker.share.in_flight_records import InFlightRecords, Instant, RecordState
from tests.support.sharing import ACCEPT, REJECT, RELEASE, RENEW, acks

WAITS, LOCK_MS, LIMIT = (0, 700), 1000, 3
CONFIG = GroupConfig(
    {
        "share.retry.backoff.ms": "0,700",
        "share.record.lock.duration.ms": str(LOCK_MS),
        "share.delivery.count.limit": str(LIMIT),
        "errors.deadletterqueue.topic.name": "dlq.g",
    },
    BrokerConfig({}),
)


def after(ack_type, count, owner, now_ms):
    """A record's state, delivery count, owner and deadline."""
    if ack_type == RENEW:
        return RecordState.ACQUIRED, count, owner, now_ms + LOCK_MS
    if ack_type == REJECT or count == LIMIT:
        return (
            (RecordState.REJECTED if ack_type == REJECT else RecordState.EXHAUSTED),
            count,
            None,
            0,
        )
    return (
        (RecordState.WAITING if count > 1 else RecordState.AVAILABLE),
        count,
        None,
        now_ms + WAITS[count > 1],
    )


@pytest.mark.parametrize("seed", range(10))
def test_it_agrees_with_the_model_through_restarts(seed):
    chance, model, stored = random.Random(seed), {}, {}
    in_flight, now_ms = InFlightRecords(1000), 0
    for _ in range(400):
        member, action, now = chance.choice("ab"), chance.random(), Instant(now_ms, now_ms)
        if action < 0.3:
            offsets = in_flight.available[:5] or range(
                in_flight.end_offset, in_flight.end_offset + 20
            )
            counts = {n: model[n][1] + 1 if n in model else 1 for n in offsets}
            runs = [AcquiredRecords(n, n, count) for n, count in counts.items()]
            in_flight.end_offset = max(in_flight.end_offset, offsets[-1] + 1)
            whole = [AcquiredRecords(offsets[0], offsets[-1], 1)]
            in_flight.acquire(member, runs if in_flight.available else whole, now_ms + LOCK_MS)
            model |= {
                n: (RecordState.ACQUIRED, count, member, now_ms + LOCK_MS)
                for n, count in counts.items()
            }
        elif action < 0.8 and model:
            first = chance.choice([n for n in model if model[n][2]] or list(model))
            ack_types = dict(
                enumerate(chance.choices([ACCEPT, RELEASE, RELEASE, REJECT, RENEW], k=3), first)
            )
            batches = acks((first, first + 2, *ack_types.values()))
            if not all(n in model and model[n][2] == member for n in ack_types):
                with pytest.raises(ApiError):
                    in_flight.acknowledge(member, batches, CONFIG, now)
                continue
            in_flight.acknowledge(member, batches, CONFIG, now)
            model |= {n: after(v, model[n][1], member, now_ms) for n, v in ack_types.items()}
            model = {n: state for n, state in model.items() if ack_types.get(n) != ACCEPT}
        elif action < 0.9:
            now_ms += chance.randrange(400)
            in_flight.expire(CONFIG, Instant(now_ms, now_ms))
            for n, (state, count, owner, deadline) in model.items():
                if state is RecordState.ACQUIRED and deadline <= now_ms:
                    model[n] = after(RELEASE, count, owner, now_ms)
                elif state is RecordState.WAITING and deadline <= now_ms:
                    model[n] = RecordState.AVAILABLE, count, None, 0
        else:
            stored |= {block.number: block for block in state_blocks.take_changes(in_flight)}
            if action > 0.96:
                in_flight = state_blocks.restore(stored.values(), in_flight.end_offset, now)
                model |= {
                    n: (RecordState.AVAILABLE, s[1] - 1, None, 0) for n, s in model.items() if s[2]
                }
        assert {n: (e.state, e.delivery_count) for n, e in in_flight.entries.items()} == {
            n: state[:2] for n, state in model.items()
        }
        assert in_flight.available == sorted(
            n for n in model if model[n][0] is RecordState.AVAILABLE
        )
        assert in_flight.start_offset == min(model, default=in_flight.end_offset)
        assert in_flight.counts.total() == len(model)
    assert in_flight.archiving
