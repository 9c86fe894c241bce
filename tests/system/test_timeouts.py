"""Timeouts share their timers, and each still ends at its own time."""

from functools import partial
from random import Random

from kbroker.system.timeouts import MAX_IDLE_TIMERS, Timeouts
from tests.support.clock import FakeClock


class Subject:
    def __init__(self):
        self.clock, self.timers, self.ended = FakeClock(0), [], {}
        self.timeouts = Timeouts(self.clock, self.call_later)

    def call_later(self, delay_ms, callback):
        self.timers.append(self.clock.call_later(delay_ms, callback))
        return self.timers[-1]

    def add(self, length_ms, name):
        """Returns the function that cancels it."""

        def note():
            assert name not in self.ended
            self.ended[name] = self.clock.now_ms()

        self.timeouts.add(length_ms, note)
        return partial(self.timeouts.cancel, length_ms, note)


def test_each_timeout_ends_at_its_own_time_unless_it_was_cancelled():
    subject, random, expected, cancels = Subject(), Random(1), {}, []
    for name in range(2000):
        length_ms = random.randrange(1, 2 * MAX_IDLE_TIMERS)
        cancels.append(subject.add(length_ms, name))
        expected[name] = subject.clock.now_ms() + length_ms
        cancels[victim := max(0, name - random.randrange(30))]()
        if victim not in subject.ended:
            expected.pop(victim, None)
        subject.clock.advance(random.randrange(2))
    subject.clock.advance(100)
    assert len(expected) > 500
    assert subject.ended == expected


def test_thousands_of_one_length_end_together():
    subject = Subject()
    for name in range(3000):
        subject.add(500, name)
    subject.clock.advance(500)
    assert subject.ended == dict.fromkeys(range(3000), 500)


def test_cancelled_timeouts_of_one_length_take_one_timer():
    subject = Subject()
    for name in range(100):
        subject.add(500, name)()
    assert len(subject.timers) == 1


def test_cancelled_timeouts_of_many_lengths_leave_few_timers():
    subject = Subject()
    for length_ms in range(1000, 2000):
        subject.add(length_ms, length_ms)()
    assert sum(timer.callback is not None for timer in subject.timers) == MAX_IDLE_TIMERS
