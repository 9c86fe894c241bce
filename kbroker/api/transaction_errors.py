"""The coordinator's refusals, in the codes that each API and version knows."""

from kbroker.protocol.errors import ApiError, Error

_COORDINATOR_IS_BUSY = (
    Error.CONCURRENT_TRANSACTIONS,
    Error.COORDINATOR_LOAD_IN_PROGRESS,
    Error.COORDINATOR_NOT_AVAILABLE,
    Error.NOT_COORDINATOR,
)


def fenced_as(refusal: ApiError, *, knows_fenced: bool) -> Error:
    is_unknown = refusal.code == Error.PRODUCER_FENCED and not knows_fenced
    return Error.INVALID_PRODUCER_EPOCH if is_unknown else refusal.code


def for_write(refusal: ApiError, *, adds: bool, knows_abortable: bool, busy: Error) -> ApiError:
    """For Produce and TxnOffsetCommit. `busy` is a code on which their old clients try again."""
    code = fenced_as(refusal, knows_fenced=False)
    if not knows_abortable and code == Error.TRANSACTION_ABORTABLE:
        code = Error.INVALID_TXN_STATE
    elif code in _COORDINATOR_IS_BUSY and not (adds and code == Error.CONCURRENT_TRANSACTIONS):
        code = busy
    return ApiError(code, refusal.message)
