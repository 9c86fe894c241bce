"""ShareFetch: applies a member's acknowledgements, and acquires records for it (KIP-932)."""

import asyncio
from typing import Any

from kbroker.api.acl_rules import on_group
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, Outcome, code_and_message
from kbroker.api.request_quotas import read_quota, throttle_read
from kbroker.api.share_requests import (
    Acknowledgements,
    group_and_member,
    leader_if_moved,
    readable_partition,
)
from kbroker.controller.image import OFFSETS_TOPIC
from kbroker.group_coordinator.consumer.member_assignment import PartitionId
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.share_fetch import (
    SharedPartition,
    SharedTopic,
    ShareFetchRequest,
    ShareFetchResponse,
)
from kbroker.replication.delayed_fetch import DelayedFetch, Watched
from kbroker.security.acls import Operation
from kbroker.security.quotas import QuotaMeter
from kbroker.share.acquisition import AcquireLimits
from kbroker.share.share_partition import SharePartition
from kbroker.share.share_sessions import CLOSING, OPENING, ShareSession
from kbroker.system.bulk import list_in_steps
from kbroker.system.completion import Pending
from kbroker.system.steps import Steps, paced, unpaced

_RECORD_LIMIT = 1  # The acquire mode in which `max_records` is exact.
_LOADING_MS = 500  # Even a fetch that does not wait for records waits this long for their state.
_MAX_PARTITIONS_AT_ONCE = 32  # A fetch with more looks at them in steps.

Entries = dict[PartitionId, SharedPartition]


def handle(request: ShareFetchRequest, call: Call) -> Steps[Outcome[ShareFetchResponse]]:
    named = [(t.topic_id, p.partition_index) for t in request.topics for p in t.partitions]
    has_acks = any(p.acknowledgement_batches for t in request.topics for p in t.partitions)
    session = yield from _session_for(request, named, has_acks, call)
    topics = request.topics if has_acks else []
    acknowledgements = Acknowledgements()
    yield from acknowledgements.apply(session, topics, request.is_renew_ack, call)
    entries: Entries = {}
    listed = named if request.share_session_epoch == OPENING else []
    blanks = yield from list_in_steps((key, SharedPartition(key[1])) for key in listed)
    delayed: Pending[Any] | None = None
    fetch = _Fetch(request, session, entries, call)
    if request.share_session_epoch == CLOSING:
        call.shares.sessions.end(session)
    elif not request.is_renew_ack:
        delayed = yield from fetch.start()

    def respond() -> ShareFetchResponse:
        for key, blank in blanks:
            entries.setdefault(key, blank)
        for key, code, message in acknowledgements.outcomes():
            entry = entries.setdefault(key, SharedPartition(key[1]))
            entry.acknowledge_error_code, entry.acknowledge_error_message = code, message
        return _respond(session, entries, fetch.throttle_ms, call)

    return call.defer(acknowledgements.when_persisted(respond, delayed))


def _session_for(
    request: ShareFetchRequest, named: list[PartitionId], has_acks: bool, call: Call
) -> Steps[ShareSession]:
    queues, member = call.shares, group_and_member(request.group_id, request.member_id)
    limits = request.max_bytes, request.min_bytes, request.max_records, request.max_wait_ms
    if request.is_renew_ack and any(limits):
        raise ApiError(Error.INVALID_REQUEST, "A fetch that renews locks must ask for nothing.")
    if request.share_session_epoch != OPENING:
        session = queues.sessions.resume(*member, request.share_session_epoch)
        if not session.partitions.keys() >= set(named):
            yield from queues.verify(session.group_id)
    elif has_acks:
        raise ApiError(Error.INVALID_REQUEST, "A session's first fetch acknowledges nothing.")
    else:
        session = yield from queues.open_session(*member, call.peer)
    forgotten = [(t.topic_id, n) for t in request.forgotten_topics_data for n in t.partitions]
    if not session.is_closed:  # It may have ended during a pause.
        queues.sessions.update(session, named, forgotten)
    return session


class _Fetch:
    """Acquires records for one request, and puts them into `entries`."""

    def __init__(
        self, request: ShareFetchRequest, session: ShareSession, entries: Entries, call: Call
    ) -> None:
        self._request, self._session, self._entries, self._call = request, session, entries, call
        self._loaded: dict[PartitionId, SharePartition] = {}
        self.throttle_ms = 0

    def _load(self) -> Steps[None]:
        session, call = self._session, self._call
        keys = list(session.partitions)
        turn = session.epoch % (len(keys) or 1)  # So that no partition starves.
        for key in keys[turn:] + keys[:turn]:
            try:
                if (partition := readable_partition(key, call)).topic == OFFSETS_TOPIC:
                    raise ApiError(Error.INVALID_TOPIC_EXCEPTION, "It holds the queues' state.")
                self._loaded[key] = call.shares.load(session.group_id, partition)
            except ApiError as error:
                self._set_error(key, error)
            if len(keys) > _MAX_PARTITIONS_AT_ONCE:
                yield None

    def start(self) -> Steps[Pending[Any] | None]:
        """Returns what to wait for, unless the fetch is answered at once."""
        yield from self._load()
        if (yield from self._attempt(False)):
            return None
        wait_ms, loaded = self._request.max_wait_ms, self._loaded.values()
        if wait_ms <= 0:
            wait_ms = _LOADING_MS
        scheduler = self._call.scheduler
        if len(self._session.partitions) > _MAX_PARTITIONS_AT_ONCE:
            return scheduler.start(self._wait_in_steps(wait_ms))
        watched: list[Watched] = [self._session, *loaded]
        return DelayedFetch(watched, wait_ms, self._attempt_at_once, scheduler).future

    async def _wait_in_steps(self, wait_ms: int) -> None:
        """Tries once more before it waits, since a change during a pause woke nobody."""
        call, woken, ended = self._call, asyncio.Event(), asyncio.Event()
        watched: list[Watched] = [self._session, *self._loaded.values()]
        wake = woken.set

        def end() -> None:
            ended.set()
            woken.set()

        timer = call.scheduler.call_later(wait_ms, end)
        try:
            for each in watched:
                each.watchers[wake] = None
            while not await paced(self._attempt(ended.is_set()), call.threads):
                await woken.wait()
                woken.clear()
                await asyncio.sleep(0)
        finally:
            timer.cancel()
            for each in watched:
                each.watchers.pop(wake, None)

    def _attempt_at_once(self, time_is_up: bool) -> bool | None:
        return unpaced(self._attempt(time_is_up))

    def _attempt(self, time_is_up: bool) -> Steps[bool | None]:
        may_pause = len(self._session.partitions) > _MAX_PARTITIONS_AT_ONCE
        request, loaded = self._request, self._loaded
        if self._session.is_closed or not loaded or request.max_bytes <= 0:
            return True
        is_loading = not all(each.is_serving or each.error for each in loaded.values())
        if request.max_wait_ms <= 0 and is_loading and not time_is_up:
            return None
        time_is_up = time_is_up or request.max_wait_ms <= 0
        max_bytes = min(request.max_bytes, self._call.config.max_fetch_bytes)
        if quota := read_quota(self._call):
            max_bytes = int(min(max_bytes, quota.allowance_bytes))
        enough = 0 if time_is_up else min(request.min_bytes, max_bytes)
        available_bytes = 0
        for each in loaded.values() if enough > 1 else ():
            available_bytes += each.available_bytes(enough) if each.is_serving else 0
            if may_pause:
                yield None
        is_short = enough > 1 and enough > available_bytes
        config = self._call.groups.configs.of(self._session.group_id)
        is_exact = request.share_acquire_mode == _RECORD_LIMIT or config.limits_records
        is_answer = time_is_up
        limits = AcquireLimits(request.max_records, max_bytes, request.batch_size, is_exact)
        for key, share_partition in list(loaded.items()):
            if may_pause:
                yield None
                if self._session.is_closed:  # Its locks were released, and it must acquire no more.
                    return True
            try:
                if share_partition.error:
                    raise ApiError(share_partition.error)
                if not is_short and (entry := self._acquire(share_partition, limits, quota)):
                    self._entries[key], is_answer = entry, True
            except ApiError as error:
                self._set_error(key, error)
                del loaded[key]
                is_answer = is_answer or not loaded or error.code == Error.NOT_LEADER_OR_FOLLOWER
        if quota and limits.over_quota_bytes and not limits.has_any:
            self.throttle_ms = throttle_read(quota, limits.over_quota_bytes, self._call)
            return True
        return is_answer or None

    def _acquire(
        self, share_partition: SharePartition, limits: AcquireLimits, quota: QuotaMeter | None
    ) -> SharedPartition | None:
        """The quota is applied before any record is acquired. Kafka applies it afterwards, and so
        counts a delivery that the member never saw."""
        if quota:
            limits.quota_bytes = quota.available_bytes()
        entry = share_partition.acquire(self._session.member_id, limits)
        if quota and entry:
            quota.charge(len(entry.records or b""))
        return entry

    def _set_error(self, key: PartitionId, error: ApiError) -> None:
        self._entries[key] = SharedPartition(key[1], error.code, error.message)


def _respond(
    session: ShareSession, entries: Entries, throttle_ms: int, call: Call
) -> ShareFetchResponse:
    lock_ms = call.groups.configs.of(session.group_id).lock_ms
    response = ShareFetchResponse(throttle_ms, acquisition_lock_timeout_ms=lock_ms)
    topics: dict[bytes, list[SharedPartition]] = {}
    for key, entry in entries.items():
        if code := entry.error_code or entry.acknowledge_error_code:
            entry.current_leader = leader_if_moved(key, code, response.node_endpoints, call)
        topics.setdefault(key[0], []).append(entry)
    response.responses = [SharedTopic(*each) for each in topics.items()]
    return response


HANDLER = ApiHandler[ShareFetchRequest, ShareFetchResponse](
    handle,
    code_and_message(ShareFetchResponse),
    acl=on_group(Operation.READ),
    sends_file_regions=True,
)
