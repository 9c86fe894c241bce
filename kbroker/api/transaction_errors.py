"""Maps the transaction coordinator's errors to the codes that each API and version knows."""

from kbroker.protocol.errors import ApiError, Error
from kbroker.transactions.verification import COORDINATOR_IS_BUSY


def fenced_as(error: ApiError, *, knows_fenced: bool) -> Error:
    is_unknown = error.code == Error.PRODUCER_FENCED and not knows_fenced
    return Error.INVALID_PRODUCER_EPOCH if is_unknown else error.code


def for_write(error: ApiError, *, adds: bool, knows_abortable: bool, busy: Error) -> ApiError:
    """For Produce and TxnOffsetCommit. `busy` is a code on which their older clients retry."""
    code = fenced_as(error, knows_fenced=False)
    if not knows_abortable and code == Error.TRANSACTION_ABORTABLE:
        code = Error.INVALID_TXN_STATE
    elif code in COORDINATOR_IS_BUSY and not (adds and code == Error.CONCURRENT_TRANSACTIONS):
        code = busy
    return ApiError(code, error.message)
