"""The kinds of rule that `rules` is made of.

A guard runs before its handler. It refuses the whole request, or takes out what the client may not
do, and then returns what puts the refusals of that into the response. Whatever walks a list is
written as steps. A right counts as of the moment when it is checked, as in Kafka: one that is
revoked in a pause does not stop the request that is under way.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

from kbroker.api.call import Call
from kbroker.protocol.apis import Api
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.schema import NO_UUID
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import filter_in_steps
from kbroker.system.steps import Steps, as_steps

Amend = Callable[[Any], Steps[None] | None]  # It is given None where there is no response.
Guard = Callable[[Any, Call], Steps[Amend | None] | Amend | None]
Check = Callable[[Any, Call], Steps[None] | None]  # Of a request or an item. Raises `ApiError`.


def cluster(*operations: Operation) -> Check:
    """Any one of them."""

    def check(_: object, call: Call) -> None:
        if not any(call.authorizer.may(operation, Resource.CLUSTER) for operation in operations):
            raise call.authorizer.denial(operations[0], Resource.CLUSTER)

    return check


def named(operation: Operation, resource: Resource, field: str | None = None) -> Check:
    """Without a field, the item is the name."""
    return lambda item, call: call.authorizer.require(
        operation, resource, (getattr(item, field) or "") if field else item
    )


def topic(operation: Operation, field: str = "name") -> Check:
    """For an item that has a name or an id."""

    def check(item: Any, call: Call) -> None:
        name = getattr(item, field)
        if (topic_id := getattr(item, "topic_id", NO_UUID)) != NO_UUID:
            # Left to the handler, it might be known by the time that it is looked up.
            if not (found := call.services.image.topics_by_id.get(topic_id)):
                raise ApiError(Error.UNKNOWN_TOPIC_ID)
            name = found.name
        call.authorizer.require(operation, Resource.TOPIC, name or "")

    return check


def unless(operation: Operation, check: Check) -> Check:
    """That right to the cluster stands for it."""
    return lambda item, call: (
        None if call.authorizer.may(operation, Resource.CLUSTER) else check(item, call)
    )


def each(asked: str, answered: str, check: Check) -> Guard:
    """For a list in the request whose items are answered by a list in the response."""

    def guard(request: Any, call: Call) -> Steps[Amend | None]:
        allowed, denied = yield from sort_out(getattr(request, asked), check, call)
        if not denied:
            return None
        setattr(request, asked, allowed)
        refuse = import_module(f"kbroker.api.handlers.{Api.of(request).name.lower()}").refuse

        def amend(response: Any) -> Steps[None]:
            while denied:
                item, refusal = denied.popleft()
                alone = replace(request, **{asked: [item]})
                refused = yield from as_steps(refuse(alone, refusal, call))
                getattr(response, answered).extend(getattr(refused, answered))
                yield None

        return amend

    return guard


def showing(answered: str, resource: Resource, field: str) -> Guard:
    """For a listing: it has only what the client may describe."""

    def guard(_: object, call: Call) -> Amend:
        def amend(response: Any) -> Steps[None]:
            shown = yield from filter_in_steps(
                lambda item: call.authorizer.may(
                    Operation.DESCRIBE, resource, getattr(item, field)
                ),
                getattr(response, answered),
            )
            setattr(response, answered, shown)

        return amend

    return guard


def all_of(*guards: Guard) -> Guard:
    """Those that refuse a whole request must come first."""

    def guard(request: Any, call: Call) -> Steps[Amend | None]:
        amends: list[Amend | None] = []
        for one in guards:
            amend = yield from as_steps(one(request, call))
            amends.append(amend)
        return joined(amends)

    return guard


def joined(amends: list[Amend | None]) -> Amend | None:
    def amend(response: Any) -> Steps[None]:
        for one in filter(None, amends):
            yield from one(response) or ()

    return amend if any(amends) else None


def sort_out(
    items: list[Any], check: Check, call: Call
) -> Steps[tuple[list[Any], deque[tuple[Any, ApiError]]]]:
    allowed: list[Any] = []
    denied: deque[tuple[Any, ApiError]] = deque()
    for item in items:
        if allowed or denied:
            yield None
        try:
            yield from check(item, call) or ()
            allowed.append(item)
        except ApiError as refusal:
            denied.append((item, refusal.with_traceback(None)))
    return allowed, denied
