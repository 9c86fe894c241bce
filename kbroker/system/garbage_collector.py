"""Schedules full garbage collections in a process that the broker owns.

A full collection visits every object in one step. CPython starts one whenever the heap has grown by
a quarter, so a large request would cause a dozen, though it leaves no cycles behind. Here one runs
only when the heap has doubled and has stayed that large.
"""

import asyncio
import gc
import sys
from collections import deque

_NEVER = 2**31 - 1
_SAMPLE_INTERVAL_S = 10
SAMPLE_COUNT = 12  # The samples span far longer than the largest request takes.
MIN_GROWTH_BLOCKS = 10_000
_PASSING_PEAK = 1.25  # Times the lasting size. Above it, a large request is probably running.
_URGENT_GROWTH_BLOCKS = 20_000_000  # Over a gigabyte, which is more than one request takes.


class GarbageCollector:
    def __init__(self) -> None:
        self._frozen_blocks = sys.getallocatedblocks()
        self._limit_blocks = self._frozen_blocks + MIN_GROWTH_BLOCKS
        self._recent_blocks = deque([0], SAMPLE_COUNT)

    def check(self) -> None:
        self._recent_blocks.append(blocks := sys.getallocatedblocks())
        lasting = min(self._recent_blocks)
        is_due = lasting > self._limit_blocks and blocks < _PASSING_PEAK * lasting
        if is_due or blocks > self._limit_blocks + _URGENT_GROWTH_BLOCKS:
            gc.collect()
            live = sys.getallocatedblocks()
            self._limit_blocks = live + max(live - self._frozen_blocks, MIN_GROWTH_BLOCKS)


def collect_young() -> None:
    """Call it in the pauses of long work. Each freed object delays the next young collection, so
    work that frees as much as it allocates would pile up young objects for one long step."""
    if gc.get_threshold()[2] == _NEVER:  # Otherwise the collector is a host program's.
        gc.collect(1)


def stop_full_collections() -> None:
    """Call it before the broker starts, which builds much and frees little. An embedded broker
    must not."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, _NEVER)


def take_over_collections() -> None:
    """Call it on the loop once the broker has started. An embedded broker must not."""
    gc.freeze()  # Objects from start-up stay, so later collections need not visit them.
    stop_full_collections()
    collector, loop = GarbageCollector(), asyncio.get_running_loop()

    def check() -> None:
        collector.check()
        loop.call_later(_SAMPLE_INTERVAL_S, check)

    loop.call_later(_SAMPLE_INTERVAL_S, check)
