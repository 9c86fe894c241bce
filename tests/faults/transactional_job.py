"""An actor that writes to several partitions and commits an offset, in transactions."""

import itertools

from kbroker.protocol.messages.find_coordinator import FindCoordinatorRequest
from tests.faults.ledger import require
from tests.faults.workload import Topic, accepted, refusals
from tests.support import requests
from tests.support.transactional import (
    Transactor,
    committed_values,
    last_stable_offset,
    stable_commit,
)

_PARTITIONS = 2


class Job:
    """After a crash it starts afresh, which settles the transaction that it had open. The jobs of
    a topic share its partitions, so their transactions interleave."""

    def __init__(self, name, topic, *, v2):
        self._name, self._topic, self._v2 = name, topic, v2
        self._numbers = itertools.count()
        self._producer = None
        self._number = None  # Of the open transaction.
        self._written = {}  # Each transaction's partitions and values, by its number.
        self._committed = set()
        self._in_doubt = set()
        self._may_be_torn = set()

    def step(self, visit):
        with refusals():
            if self._number is not None and visit.random.random() < 0.5:
                self._end(is_commit=visit.random.random() < 0.7)
            else:
                self._write(visit)

    def excuse_tears(self):
        """A power cut under `durability=os` may end any transaction so far either way."""
        self._may_be_torn.update(self._written)

    def settle(self, visit):
        self._number = None
        with refusals():
            self._producer = Transactor(visit, self._name, v2=self._v2)
        accepted(visit.wire.call(FindCoordinatorRequest(self._name), 2))

    def check(self, logs, offset):
        for number in self._in_doubt:
            if offset == number:
                self._committed.add(number)
        self._in_doubt.clear()
        prefix = self._name.encode()
        for index, log in enumerate(logs):
            found = [
                value
                for value in log
                if value.startswith(prefix) and int(value.split()[1]) not in self._may_be_torn
            ]
            expected = [
                value
                for number in sorted(self._committed - self._may_be_torn)
                for where, value in self._written[number]
                if where == index
            ]
            require(found == expected, f"{self._name} in {index}: {found} is not {expected}")
        latest = max(self._committed, default=-1)
        require(
            offset == latest or max(offset, latest) in self._may_be_torn,
            f"{self._name}: offset {latest} became {offset}",
        )

    def _write(self, visit):
        if self._number is None:
            self._number = next(self._numbers)
            self._written[self._number] = []
            self._producer.send_offset(self._number, self._name, self._topic.name)
        written = self._written[self._number]
        for _ in range(visit.random.randint(1, 3)):
            visit.node.advance(visit.random.choice([0, 60]))
            index = visit.random.randrange(_PARTITIONS)
            value = f"{self._name} {self._number} {len(written)}".encode()
            written.append((index, value))
            self._producer.write(value, topic=self._topic.name, index=index)

    def _end(self, *, is_commit):
        number, self._number = self._number, None
        if is_commit:
            self._in_doubt.add(number)
        self._producer.end(is_commit)
        self._committed |= self._in_doubt
        self._in_doubt.clear()


class Jobs:
    def __init__(self, name, configs):
        self._topic = Topic(name, _PARTITIONS, configs)
        names = [f"{name}-classic", f"{name}-v2"]
        self._jobs = {each: Job(each, self._topic, v2=each.endswith("v2")) for each in names}

    def step(self, visit):
        visit.random.choice(list(self._jobs.values())).step(visit)

    def finish(self, visit):
        self.step(visit)

    def check(self, visit):
        for job in self._jobs.values() if visit.may_have_lost_tail else ():
            job.excuse_tears()
        self._topic.ensure(visit)
        for job in self._jobs.values():
            job.settle(visit)
        wire, name, logs = visit.reader, self._topic.name, []
        with refusals():
            for index in range(_PARTITIONS):
                end = requests.list_offset(wire, name, requests.LATEST, index).offset
                require(
                    last_stable_offset(wire, name, index) >= end, f"{name}-{index}: readers hang"
                )
                logs.append(committed_values(wire, name, index))
            for group, job in self._jobs.items():
                offset = stable_commit(wire, group, name)
                require(offset is not None, f"{group}: its offset stays pending")
                job.check(logs, offset)
