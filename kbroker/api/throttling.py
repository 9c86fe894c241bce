"""Charging a produce or a fetch to its client's quota."""

from functools import partial

from kbroker.api.call import Call
from kbroker.api.guards import Amend
from kbroker.delivery.search import size_of
from kbroker.protocol.messages.fetch import FetchRequest, FetchResponse
from kbroker.protocol.messages.find_records import FindRecordsRequest, FindRecordsResponse
from kbroker.protocol.messages.produce import ProduceRequest, ProduceResponse
from kbroker.protocol.messages.share_fetch import ShareFetchRequest, ShareFetchResponse
from kbroker.security.quotas import FETCHED, PRODUCED
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps


def meter(request: object, size: int, call: Call) -> Amend | None:
    """The reply goes out at once and names a time. For that long, no further request is read."""
    if call.peer.is_own and not call.access.via:
        return None  # Delayed records were paid for when they were produced.
    if isinstance(request, ProduceRequest):
        return partial(_tell_producer, _charge(PRODUCED, size, call))
    if isinstance(request, FetchRequest):
        is_follower = max(request.replica_id, request.replica_state.replica_id) >= 0
        return None if is_follower else partial(_charge_reader, call)
    if isinstance(request, ShareFetchRequest):
        return partial(_charge_reader, call)
    if isinstance(request, FindRecordsRequest):
        return partial(_charge_searcher, call)
    return None


def _charge_searcher(call: Call, response: FindRecordsResponse) -> Steps[None]:
    size = 0
    for partition in response.partitions:
        size += sum((yield from list_in_steps(map(size_of, partition.records))))
        yield None
    response.throttle_time_ms = _charge(FETCHED, size, call)


def _tell_producer(delay_ms: int, response: ProduceResponse | None) -> None:
    if response:
        response.throttle_time_ms = delay_ms


def _charge_reader(call: Call, response: FetchResponse | ShareFetchResponse) -> Steps[None]:
    size = 0
    for topic in response.responses:
        for partition in topic.partitions:
            size += len(partition.records or b"")
            yield None
    response.throttle_time_ms = _charge(FETCHED, size, call)


def _charge(kind: str, size: int, call: Call) -> int:
    delay_ms = call.services.throttle.charge(kind, call.access.user, call.client_id, size)
    if delay_ms:
        call.peer.connection.mute(partial(call.services.scheduler.call_later, delay_ms))
    return delay_ms
