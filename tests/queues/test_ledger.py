"""The ledger beside a model that keeps each record by itself."""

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


def after(verdict, count, owner, now_ms):
    """A record's status, deliveries, owner and deadline."""
    if verdict == RENEW:
        return RecordState.LOCKED, count, owner, now_ms + LOCK_MS
    if verdict == REJECT or count == LIMIT:
        return (
            (RecordState.REJECTED if verdict == REJECT else RecordState.EXHAUSTED),
            count,
            None,
            0,
        )
    return (
        (RecordState.WAITING if count > 1 else RecordState.READY),
        count,
        None,
        now_ms + WAITS[count > 1],
    )


@pytest.mark.parametrize("seed", range(10))
def test_it_agrees_with_the_model_through_restarts(seed):
    chance, model, stored = random.Random(seed), {}, {}
    ledger, now_ms = InFlightRecords(1000), 0
    for _ in range(400):
        member, action, now = chance.choice("ab"), chance.random(), Instant(now_ms, now_ms)
        if action < 0.3:
            offsets = ledger.ready[:5] or range(ledger.end_offset, ledger.end_offset + 20)
            counts = {n: model[n][1] + 1 if n in model else 1 for n in offsets}
            runs = [AcquiredRecords(n, n, count) for n, count in counts.items()]
            ledger.end_offset = max(ledger.end_offset, offsets[-1] + 1)
            whole = [AcquiredRecords(offsets[0], offsets[-1], 1)]
            ledger.lock(member, runs if ledger.ready else whole, now_ms + LOCK_MS)
            model |= {
                n: (RecordState.LOCKED, count, member, now_ms + LOCK_MS)
                for n, count in counts.items()
            }
        elif action < 0.8 and model:
            first = chance.choice([n for n in model if model[n][2]] or list(model))
            verdicts = dict(
                enumerate(chance.choices([ACCEPT, RELEASE, RELEASE, REJECT, RENEW], k=3), first)
            )
            batches = acks((first, first + 2, *verdicts.values()))
            if not all(n in model and model[n][2] == member for n in verdicts):
                with pytest.raises(ApiError):
                    ledger.acknowledge(member, batches, CONFIG, now)
                continue
            ledger.acknowledge(member, batches, CONFIG, now)
            model |= {n: after(v, model[n][1], member, now_ms) for n, v in verdicts.items()}
            model = {n: state for n, state in model.items() if verdicts.get(n) != ACCEPT}
        elif action < 0.9:
            now_ms += chance.randrange(400)
            ledger.pass_time(CONFIG, Instant(now_ms, now_ms))
            for n, (status, count, owner, deadline) in model.items():
                if status is RecordState.LOCKED and deadline <= now_ms:
                    model[n] = after(RELEASE, count, owner, now_ms)
                elif status is RecordState.WAITING and deadline <= now_ms:
                    model[n] = RecordState.READY, count, None, 0
        else:
            stored |= {block.number: block for block in state_blocks.take_changes(ledger)}
            if action > 0.96:
                ledger = state_blocks.restore(stored.values(), ledger.end_offset, now)
                model |= {
                    n: (RecordState.READY, s[1] - 1, None, 0) for n, s in model.items() if s[2]
                }
        assert {n: (e.status, e.deliveries) for n, e in ledger.entries.items()} == {
            n: state[:2] for n, state in model.items()
        }
        assert ledger.ready == sorted(n for n in model if model[n][0] is RecordState.READY)
        assert ledger.start_offset == min(model, default=ledger.end_offset)
        assert ledger.counts.total() == len(model)
    assert ledger.dying
