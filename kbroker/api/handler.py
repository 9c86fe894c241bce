"""The definition of one Kafka API: how it is handled, refused, authorized and audited."""

from collections.abc import Awaitable, Callable, Hashable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from kbroker.api.call import Call, CallContext
from kbroker.network.replies import DeferredResponse
from kbroker.protocol.errors import ApiError, Error
from kbroker.system.steps import Steps

Request = TypeVar("Request")
Response = TypeVar("Response")
Context = TypeVar("Context", bound=CallContext)

Outcome: TypeAlias = DeferredResponse[Response] | Response  # See `CallContext.defer`.
ErrorResponse = Callable[[Request, ApiError, Call], Steps[Response] | Response]
# Changes or inspects a response before it is encoded.
ResponseHook = Callable[[Response], Steps[None] | None]
# Raises `ApiError` to deny the whole request, or returns a hook that amends its response.
AclRule = Callable[
    [Request, Call], Steps[ResponseHook[Response] | None] | ResponseHook[Response] | None
]


@dataclass(frozen=True)
class ApiHandler(Generic[Request, Response]):
    """Each module in `handlers` ends in one, named `HANDLER`. An extension gives its own to
    `ApiRouter.add`. A function whose work can be long must be written as `Steps`."""

    handle: Callable[[Request, Call], Steps[Outcome[Response]] | Outcome[Response]]
    error_response: ErrorResponse[Request, Response]  # For an `ApiError` from `acl` or `handle`.
    _: KW_ONLY
    acl: AclRule[Request, Response]  # It has no default, so that no API is open by omission.
    # The things that a request asks about, if the answer about one can be large. Too many
    # duplicates fail the request. None names nothing, and only allows a pause.
    duplicate_keys: Callable[[Request], Iterable[Hashable | None]] | None = None
    # Whether later requests are applied while this one waits, so that one sync covers many writes.
    is_pipelined: bool = False
    sends_file_regions: bool = False
    is_audited: Callable[[Request, Call], bool] | None = None
    auto_created_topics: Callable[[Request], Iterable[str]] | None = None  # Also for the audit.


class _HasCode(Protocol):
    error_code: int


class _HasMessage(_HasCode, Protocol):
    error_message: str | None


class _CanValidate(Protocol):
    validate_only: bool


WithCode = TypeVar("WithCode", bound=_HasCode)
WithMessage = TypeVar("WithMessage", bound=_HasMessage)


def in_task(
    handle: Callable[[Request, Context], Awaitable[Response]],
) -> Callable[[Request, Context], Outcome[Response]]:
    """Decorates a handler that is a coroutine from start to end, as most admin APIs are."""
    return lambda request, call: call.defer(handle(request, call))


def code_only(empty: Callable[[], WithCode]) -> Callable[[Any, ApiError, CallContext], WithCode]:
    """The error response of an API that has a top-level error code."""

    def error_response(request: object, error: ApiError, call: CallContext) -> WithCode:
        response = empty()
        response.error_code = error.code
        return response

    return error_response


def code_and_message(
    empty: Callable[[], WithMessage],
) -> Callable[[Any, ApiError, CallContext], WithMessage]:
    def error_response(request: object, error: ApiError, call: CallContext) -> WithMessage:
        response = empty()
        response.error_code, response.error_message = error.code, error.message
        return response

    return error_response


def status_of(outcome: object) -> tuple[Error, str | None]:
    """The error code and message for an item whose outcome is an `ApiError` or a success."""
    return (outcome.code, outcome.message) if isinstance(outcome, ApiError) else (Error.NONE, None)


def always(request: object, call: CallContext) -> bool:
    return True


def unless_validate_only(request: _CanValidate, call: CallContext) -> bool:
    return not request.validate_only
