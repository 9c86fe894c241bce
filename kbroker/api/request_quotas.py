"""Client quotas throttle produces and reads (KIP-13, KIP-219).

A produce has arrived already, so it is stored and charged. A read is charged before its records go
out, and gets none if they would pass the quota: otherwise each new connection would get a full
reply. Either way the reply goes out at once and names the throttle time, during which the
connection is muted.
"""

from functools import partial

from kbroker.api.call import CallContext
from kbroker.api.handler import ResponseHook
from kbroker.protocol.messages.produce import ProduceRequest, ProduceResponse
from kbroker.security.quotas import FETCHED, PRODUCED, QuotaMeter


def charge_produce(
    request: object, size: int, call: CallContext
) -> ResponseHook[ProduceResponse | None] | None:
    """Charges a produce. The handlers of reads use `read_quota`."""
    if not isinstance(request, ProduceRequest) or _is_exempt(call):
        return None
    delay_ms = call.quotas.charge(PRODUCED, call.authorizer.user, call.client_id, size)
    return partial(_set_throttle_time, _mute(call, delay_ms))


def read_quota(call: CallContext) -> QuotaMeter | None:
    throttle = call.quotas
    if not throttle.rates or _is_exempt(call):
        return None
    return throttle.meter(FETCHED, call.authorizer.user, call.client_id)


def throttle_read(quota: QuotaMeter, size: int, call: CallContext) -> int:
    """Mutes the connection until the quota allows `size` bytes, and returns that time."""
    return _mute(call, quota.wait_for(size))


def charge_or_throttle(quota: QuotaMeter, size: int, call: CallContext) -> int:
    """Returns 0 if the bytes were charged and may go out, and otherwise the throttle time."""
    return (throttle_read(quota, size, call) or quota.charge(size)) if size else 0


def _is_exempt(call: CallContext) -> bool:
    """The broker's own calls move records that were paid for when they were produced."""
    return call.peer.is_own and not call.authorizer.via


def _set_throttle_time(delay_ms: int, response: ProduceResponse | None) -> None:
    if response:
        response.throttle_time_ms = delay_ms


def _mute(call: CallContext, delay_ms: int) -> int:
    if delay_ms:
        call.peer.connection.mute(partial(call.scheduler.call_later, delay_ms))
    return delay_ms
