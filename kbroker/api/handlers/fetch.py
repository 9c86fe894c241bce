"""Fetch: reads partitions for a consumer or a follower, and waits if too few bytes are there."""

from collections.abc import Coroutine
from functools import partial
from itertools import repeat
from operator import attrgetter
from typing import Any

from kbroker.api.acl_rules import checked_by_handler
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome
from kbroker.api.request_quotas import charge_or_throttle, read_quota
from kbroker.controller.topic_policies import RESERVED_TOPICS
from kbroker.network.replies import DeferredResponse
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.fetch import (
    FetchedPartition,
    FetchedTopic,
    FetchRequest,
    FetchResponse,
)
from kbroker.protocol.schema import NO_UUID
from kbroker.replication.delayed_fetch import DelayedFetch
from kbroker.replication.fetch_pass import (
    PARTITIONS_PER_STEP,
    FetchLimits,
    FetchPass,
    Wanted,
    reads_committed,
)
from kbroker.replication.fetch_sessions import NO_SESSION, FetchSession, PartitionWatch
from kbroker.replication.partition_read import PartitionRead, TopicKey, error_entry
from kbroker.security.acls import Operation, Resource
from kbroker.security.quotas import QuotaMeter
from kbroker.system.bulk import distinct_in_steps, free_in_steps, list_in_steps
from kbroker.system.disk import FileRegion
from kbroker.system.steps import Steps, begin, detach

_STORAGE_ERROR_SINCE = 6
_FOLLOWER_READS_SINCE = 11
_IDS_SINCE = 13
_LEADER_HINT_SINCE = 16
_MANY_PARTITIONS = 256  # For work that takes about a microsecond for each.
_OPEN_SESSION, _NO_SESSION_EPOCH = 0, -1
_INDEX = attrgetter("partition")
_NO_ERROR = Error.NONE  # A global is cheaper to read than an enum's member.
_WRONG_LEADER = (Error.NOT_LEADER_OR_FOLLOWER, Error.FENCED_LEADER_EPOCH)


def handle(request: FetchRequest, call: Call) -> Steps[Outcome[FetchResponse]]:
    wanted = yield from _wanted(request, call)
    limits, sessions, session = _limits(request, call), call.fetch_sessions, None
    epoch, by_id = request.session_epoch, call.version >= _IDS_SINCE
    try:
        if epoch not in (_OPEN_SESSION, _NO_SESSION_EPOCH):
            forgotten = (
                (yield from _forgotten(request, by_id)) if request.forgotten_topics_data else []
            )
            session = sessions.resume(request.session_id, epoch, uses_topic_ids=by_id)
            yield from sessions.update(session, wanted, forgotten)
            if forgotten:
                yield from free_in_steps(forgotten)
            if not session.size:
                yield from free_in_steps(wanted)
                session = None
        else:
            if request.session_id:
                yield from sessions.close(request.session_id)
            if epoch == _OPEN_SESSION:
                session = yield from sessions.open(wanted, uses_topic_ids=by_id)
    except ApiError as error:
        return FetchResponse(error_code=error.code)
    count = len(wanted) if session is None else session.size
    if not count:
        return FetchResponse(session_id=NO_SESSION if session is None else session.id)
    fetch = _Fetch(request, call, wanted, limits, session, count)
    watched = fetch.watched
    changes_before = watched.changes
    response = yield from fetch.attempt(request.max_wait_ms <= 0)
    if response is None:
        delayed = DelayedFetch((watched,), request.max_wait_ms, fetch.retry, call.scheduler)
        if session is None or len(wanted) > _MANY_PARTITIONS:
            delayed.future.add_done_callback(fetch.end)
        if watched.changes != changes_before and count > PARTITIONS_PER_STEP:
            delayed.wake()  # A partition changed in a pause, after it had been read.
        return DeferredResponse(delayed.future)
    fetch.end()
    if not fetch.regions:
        return response
    return call.defer((yield from call.replicas.read_ahead.reply(response, fetch.regions)))


def error_response(request: FetchRequest, error: ApiError, call: Call) -> Steps[FetchResponse]:
    wanted = [] if call.version >= _IDS_SINCE else (yield from _wanted(request, call))
    reads = yield from list_in_steps(
        PartitionRead(*each, error_entry(each[1].partition, error.code)) for each in wanted
    )
    return (yield from _fill(FetchResponse(error_code=error.code), reads, [], call))


class _Fetch:
    """The state that all attempts to answer one request share."""

    def __init__(
        self,
        request: FetchRequest,
        call: Call,
        wanted: list[Wanted],
        limits: FetchLimits,
        session: FetchSession | None,
        partition_count: int,
    ) -> None:
        self._request = request
        self.watched = PartitionWatch() if session is None else session
        self.regions: list[FileRegion] = []  # The answer's records that are still in their files.
        self._call, self._wanted, self._session = call, wanted, session
        watch, has_session = self.watched.watch, session is not None
        self._pass = FetchPass(call.replicas, limits, watch, partition_count, has_session)

    def attempt(self, time_is_up: bool) -> Steps[FetchResponse | None]:
        call, session, fetch_pass = self._call, self._session, self._pass
        wanted = self._wanted if session is None else session.to_read()
        reads, response = (yield from fetch_pass.run(wanted, time_is_up)), None
        if fetch_pass.is_answer and call.quotas.rates:
            response = yield from self._throttled(reads)
        if fetch_pass.is_answer and response is None:
            if session is None:
                response = yield from _fill(FetchResponse(), reads, self.regions, call)
            else:
                news = yield from session.report(reads)
                response = FetchResponse(0, _NO_ERROR, session.id if session.size else NO_SESSION)
                yield from _fill(response, news, self.regions, call)
            if response.node_endpoints and fetch_pass.limits.replica_id >= 0:
                response.node_endpoints.clear()  # A follower knows where the brokers are.
        if len(reads) > _MANY_PARTITIONS:
            yield from free_in_steps(reads)
        return response

    def _throttled(self, reads: list[PartitionRead]) -> Steps[FetchResponse | None]:
        """Charges the reads, or returns the empty reply that Kafka sends instead. The session
        has not recorded the reads yet, so its next fetch repeats them."""
        call, session, size = self._call, self._session, 0
        for count, read in enumerate(reads, 1):
            size += len(read.entry.records or b"")
            if not count % _MANY_PARTITIONS:
                yield None
        quota = _quota(self._request, call)
        if not (quota and (delay_ms := charge_or_throttle(quota, size, call))):
            return None
        if session and self._request.session_epoch == _OPEN_SESSION:
            # A client would take the session's first reply for a full one.
            yield from call.fetch_sessions.close(session.id)
            session = None
        session_id = session.id if session and session.size else NO_SESSION
        return FetchResponse(delay_ms, session_id=session_id)

    def retry(
        self, time_is_up: bool
    ) -> FetchResponse | Coroutine[Any, Any, FetchResponse | None] | None:
        return begin(self.attempt(time_is_up), self._call.replicas.threads)

    def end(self, _: object = None) -> None:
        call, watched = self._call, self.watched
        if isinstance(watched, PartitionWatch) and not watched.release_some():
            detach(watched.close(), call.scheduler, call.threads)
        if len(self._wanted) > _MANY_PARTITIONS:
            detach(free_in_steps(self._wanted), call.scheduler, call.threads)


def _forgotten(request: FetchRequest, by_id: bool) -> Steps[list[tuple[TopicKey, int]]]:
    forgotten = []
    for topic in request.forgotten_topics_data:
        for index in topic.partitions:
            forgotten.append((topic.topic_id if by_id else topic.topic, index))
            yield None
        yield None
    return forgotten


def _limits(request: FetchRequest, call: Call) -> FetchLimits:
    config, min_bytes, max_bytes = call.config, request.min_bytes, request.max_bytes
    if max_bytes > config.max_fetch_bytes:
        max_bytes = config.max_fetch_bytes
    # A version has only one of the two fields.
    replica_id = request.replica_id if request.replica_id >= 0 else request.replica_state.replica_id
    if call.quotas.rates and (quota := _quota(request, call)):
        max_bytes = int(min(max_bytes, max(1, quota.allowance_bytes)))
    return FetchLimits(
        min_bytes if min_bytes < max_bytes else max_bytes,
        max_bytes,
        reads_committed(request.isolation_level),
        replica_id,
        request.replica_state.replica_epoch,
        replica_id < 0 and call.version >= _FOLLOWER_READS_SINCE,
        request.rack_id,
        config.sends_to_own_rack,
        partial(_check_reader, call, replica_id)
        if call.authorizer.is_checked or replica_id >= 0
        else None,
    )


def _quota(request: FetchRequest, call: Call) -> QuotaMeter | None:
    """No quota holds for followers, nor for other brokers that read an extension's topic."""
    if max(request.replica_id, request.replica_state.replica_id) >= 0:
        return None
    is_reserved = len(request.topics) == 1 and request.topics[0].topic in RESERVED_TOPICS
    if is_reserved and request.session_epoch == _NO_SESSION_EPOCH and call.is_from_other_broker():
        return None
    return read_quota(call)


def _check_reader(call: Call, replica_id: int, topic: TopicKey) -> None:
    """Runs at each read, since during a session an ACL may be revoked or a topic be created."""
    if replica_id >= 0:
        config = call.config
        is_inter_broker_listener = call.peer.listener_name == config.peer_listener
        if not (
            is_inter_broker_listener
            and call.authorizer.may(Operation.CLUSTER_ACTION, Resource.CLUSTER)
        ):
            call.authorizer.denial(Operation.CLUSTER_ACTION, Resource.CLUSTER)
            raise ApiError(Error.TOPIC_AUTHORIZATION_FAILED)
    elif isinstance(topic, str):
        call.authorizer.require(Operation.READ, Resource.TOPIC, topic)
    elif found := call.image.topics_by_id.get(topic):
        call.authorizer.require(Operation.READ, Resource.TOPIC, found.name)
    else:
        raise ApiError(Error.UNKNOWN_TOPIC_ID)


def _wanted(request: FetchRequest, call: Call) -> Steps[list[Wanted]]:
    """A partition that is named twice is read once."""
    wanted: list[Wanted] = []
    named: set[tuple[TopicKey, int]] = set()
    for topic in request.topics:
        keys = repeat(topic.topic_id if call.version >= _IDS_SINCE else topic.topic)
        positions = topic.partitions
        if len(request.topics) + len(wanted) + len(positions) <= _MANY_PARTITIONS:
            wanted += zip(keys, positions)  # noqa: B905
            named.update(zip(keys, map(_INDEX, positions)))  # noqa: B905
            continue
        for start in range(0, len(positions) + 1, _MANY_PARTITIONS):
            yield None
            wanted += zip(keys, positions[start : start + _MANY_PARTITIONS])  # noqa: B905
    if len(named) == len(wanted):
        return wanted
    return (yield from distinct_in_steps(wanted, lambda each: (each[0], each[1].partition)))


def _fill(
    response: FetchResponse, reads: list[PartitionRead], regions: list[FileRegion], call: Call
) -> Steps[FetchResponse]:
    current = None
    entries: list[FetchedPartition] = []
    for start in range(0, len(reads), _MANY_PARTITIONS):
        if start:
            yield None
        for read in reads[start : start + _MANY_PARTITIONS]:
            if read.topic != current:
                current, entries = read.topic, []
                name, topic_id = (current, NO_UUID) if isinstance(current, str) else ("", current)
                response.responses.append(FetchedTopic(name, topic_id, entries))
            entries.append(read.entry)
            if read.is_at_end:
                continue
            if records := read.entry.records:
                if read.partition:
                    read.partition.traffic.bytes_out += len(records)
                if isinstance(records, FileRegion):
                    regions.append(records)
            elif read.entry.error_code:
                _fit_error(read.topic, read.entry, response, call)
    return response


def _fit_error(
    topic: TopicKey, entry: FetchedPartition, response: FetchResponse, call: Call
) -> None:
    if entry.error_code in _WRONG_LEADER and call.version >= _LEADER_HINT_SINCE:
        index, endpoints = entry.partition_index, response.node_endpoints
        entry.current_leader = call.name_leader(topic, index, endpoints)
    elif entry.error_code == Error.KAFKA_STORAGE_ERROR and call.version < _STORAGE_ERROR_SINCE:
        entry.error_code = Error.NOT_LEADER_OR_FOLLOWER  # An older client would not retry.


HANDLER = ApiHandler[FetchRequest, FetchResponse](
    handle, error_response, acl=checked_by_handler, sends_file_regions=True
)
