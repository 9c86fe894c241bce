"""Bounds duplicates, so that a small request cannot draw a huge reply by repeating a name."""

from collections.abc import Hashable, Iterable
from itertools import chain

from kbroker.protocol.errors import ApiError, Error
from kbroker.system.bulk import distinct_in_steps, free_in_steps
from kbroker.system.steps import Steps

MAX_DUPLICATES = 100


def check_duplicates(keys: Iterable[Hashable | None]) -> Steps[None]:
    count = 0

    def counted(name: Hashable | None) -> Hashable | None:
        nonlocal count
        count += name is not None
        return name

    names = yield from distinct_in_steps(chain([None], map(counted, keys)))
    duplicates = count - (len(names) - 1)
    yield from free_in_steps(names)
    if duplicates > MAX_DUPLICATES:
        raise ApiError(Error.INVALID_REQUEST, f"It has more than {MAX_DUPLICATES} repeats.")
