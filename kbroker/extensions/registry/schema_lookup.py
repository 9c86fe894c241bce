"""What the checks of all validated topics ask of the registry, and what they wait for."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar, TypeVarTuple

from kbroker.errors import KbrokerError
from kbroker.extensions.registry.errors import RegistryError
from kbroker.extensions.registry.state import RegistryState
from kbroker.extensions.registry.store import SchemaStore
from kbroker.protocol.errors import ApiError, Error
from kbroker.schemas.record_names import RecordNames, record_names
from kbroker.schemas.schema import SchemaSource
from kbroker.schemas.workers import SchemaRunner, WorkersBusyError
from kbroker.system.clock import Clock
from kbroker.system.steps import Steps, awaiting

_MAX_NAMED_SCHEMAS = 1024
_PAUSE_AFTER_FAILURE_MS = 250

Args = TypeVarTuple("Args")
R = TypeVar("R")


class SchemaLookup:
    def __init__(
        self, store: Callable[[], SchemaStore], run: Callable[[], SchemaRunner], clock: Clock
    ) -> None:
        self._store, self._run, self._clock = store, run, clock
        self.names: dict[SchemaSource, RecordNames] = {}
        self._failure, self._failed_ms = "", -float("inf")

    @property
    def state(self) -> RegistryState:
        return self._store().state

    def catch_up(self) -> Steps[None]:
        """Raises a retriable `ApiError`. For a moment after a failure it does not try, or each
        batch of a request would wait as long again."""
        if self._clock.monotonic_ms() >= self._failed_ms + _PAUSE_AFTER_FAILURE_MS:
            try:
                yield from awaiting(self._store().catch_up_confirmed)
            except RegistryError as error:
                self._failure, self._failed_ms = str(error), self._clock.monotonic_ms()
            else:
                return
        raise _retriable(f"The schema registry cannot be read now: {self._failure}")

    def load_names(self, source: SchemaSource) -> Steps[RecordNames]:
        if (names := self.names.get(source)) is None:
            names = self.names[source] = yield from self.run(record_names, source)
            if len(self.names) > _MAX_NAMED_SCHEMAS:
                del self.names[next(iter(self.names))]
        return names

    def run(self, function: Callable[[*Args], R], *args: *Args) -> Steps[R]:
        """Raises `InvalidSchemaError`, or `ApiError` if no worker can do it."""
        try:
            return (yield from awaiting(partial(self._run(), function, *args)))
        except WorkersBusyError as error:
            raise _retriable(str(error)) from None
        except KbrokerError as error:  # This broker lacks the extra.
            raise ApiError(Error.POLICY_VIOLATION, str(error)) from None


def _retriable(message: str) -> ApiError:
    """Every client sends the batch again after this code, and knows that it was not stored."""
    return ApiError(Error.NOT_ENOUGH_REPLICAS, message)
