"""Validates records in the registry's child processes, which end one that takes too long.

A pattern may backtrack, and references may lead to one value on ever more paths. Under such a JSON
Schema a short record could otherwise hold a job up for good.
"""

import pickle
import sys

from kbroker.errors import KbrokerError
from kbroker.schemas import workers
from kbroker.schemas.json_schema.bundle import Bundle
from kbroker.schemas.operations import all_invalid
from kbroker.schemas.schema import SchemaSource, TooCostlyError, WorkersBusyError

_RECORDS_PER_CALL = 1000


def needs_bound(bundle: Bundle) -> bool:
    """Never on Windows, which lacks the limits that the child processes set."""
    definitions = repr(bundle.root["$defs"])
    keywords = "'$ref':", "'pattern':", "'patternProperties':"
    return sys.platform != "win32" and any(keyword in definitions for keyword in keywords)


def invalid_records(source: SchemaSource, payloads: list[bytes]) -> dict[int, str]:
    """A reason under the index of each."""
    reasons: dict[int, str] = {}
    pending = [
        (start, payloads[start : start + _RECORDS_PER_CALL])
        for start in range(0, len(payloads), _RECORDS_PER_CALL)
    ]
    while pending:
        start, some = pending.pop()
        try:
            reasons |= {start + at: reason for at, reason in _in_child(source, some).items()}
        except TooCostlyError:
            if len(some) > 1:
                pending += [(index, [payload]) for index, payload in enumerate(some, start)]
            else:
                reasons[start] = "validating it takes too much time or memory"
    return reasons


def _in_child(source: SchemaSource, payloads: list[bytes]) -> dict[int, str]:
    from kbroker.schemas.worker_pool import POOL

    request = pickle.dumps((workers.MAX_CPU_S, all_invalid, (source, payloads)))
    try:
        reasons: dict[int, str] = POOL.submit("other", request).result()
    except WorkersBusyError as error:
        raise KbrokerError(f"cannot validate records: {error}") from None
    return reasons
