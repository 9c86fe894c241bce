"""The parts from which each API builds its ACL rule.

A rule runs before the handler. It denies the whole request, or removes the denied items and returns
a hook that adds their errors to the response. As in Kafka, an ACL counts at the moment when it is
checked: revoking it does not stop a request that is under way.
"""

from __future__ import annotations  # Or each request would evaluate its closures' annotations.

from collections import deque
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Protocol, TypeVar

from kbroker.api.call import Call, CallContext
from kbroker.api.handler import AclRule, ErrorResponse, Request, Response, ResponseHook
from kbroker.config.value_types import trim
from kbroker.controller.topic_policies import CONFIG_ACLS
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.resources import ResourceType
from kbroker.protocol.schema import NO_UUID, fields_of
from kbroker.security.acls import Operation, Resource
from kbroker.system.steps import Steps, as_steps

Item = TypeVar("Item")
Check = Callable[[Item, CallContext], None]  # Of a request or one of its items. Raises `ApiError`.
_ItemCheck = Callable[[Item, Call], Steps[None] | None]

_CONFIG_OWNERS: dict[int, Resource] = {
    ResourceType.TOPIC: Resource.TOPIC,
    ResourceType.GROUP: Resource.GROUP,
}


class _OfGroup(Protocol):
    @property
    def group_id(self) -> str | None: ...


class _OfTransaction(Protocol):
    transactional_id: str


class _Topic(Protocol):
    name: str


class _ConfigResource(Protocol):
    resource_type: int
    resource_name: str


def open_to_all(request: object, call: CallContext) -> None:
    """The API needs no ACL."""


def checked_by_handler(request: object, call: CallContext) -> None:
    """The handler asks `call.authorizer` itself, usually topic by topic."""


def on_cluster(*operations: Operation) -> Check[object]:
    """Any one of the operations is enough."""

    def check(_: object, call: CallContext) -> None:
        if not any(call.authorizer.may(operation, Resource.CLUSTER) for operation in operations):
            raise call.authorizer.denial(operations[0], Resource.CLUSTER)

    return check


def on_name(operation: Operation, resource: Resource) -> Check[str]:
    return lambda name, call: call.require(operation, resource, name)


def on_group(operation: Operation) -> Check[_OfGroup]:
    return lambda item, call: call.require(operation, Resource.GROUP, item.group_id or "")


def on_transactional_id(operation: Operation) -> Check[_OfTransaction]:
    resource = Resource.TRANSACTIONAL_ID
    return lambda item, call: call.require(operation, resource, item.transactional_id)


def on_topic(operation: Operation) -> Check[_Topic]:
    """For an item that has a topic's name or id."""

    def check(item: _Topic, call: CallContext) -> None:
        name = item.name
        if (topic_id := getattr(item, "topic_id", NO_UUID)) != NO_UUID:
            # If this were left to the handler, the topic might exist by then, and go unchecked.
            if not (found := call.image.topics_by_id.get(topic_id)):
                raise ApiError(Error.UNKNOWN_TOPIC_ID)
            name = found.name
        call.authorizer.require(operation, Resource.TOPIC, name or "")

    return check


def on_config_resource(operation: Operation) -> Check[_ConfigResource]:
    def check(item: _ConfigResource, call: CallContext) -> None:
        if resource := _CONFIG_OWNERS.get(item.resource_type):
            call.require(operation, resource, item.resource_name)
        else:
            call.require(operation, Resource.CLUSTER)

    return check


def check_config_acls(name: str, configs: Sequence[Any], call: CallContext) -> Steps[None]:
    """Checks the further ACLs that an extension requires for one of its settings."""
    for config in configs:
        if check := CONFIG_ACLS.get(config.name):
            check(name, trim(config.value or ""), call.authorizer)
        yield None


def check_subscription(topics: Sequence[str] | None, call: CallContext) -> Steps[None]:
    for name in topics or ():
        call.require(Operation.DESCRIBE, Resource.TOPIC, name)
        yield None


def per_item(
    error_response: ErrorResponse[Request, Response],
    items_of: Callable[[Request], list[Item]],
    results_of: Callable[[Response], list[Any]],
    check: _ItemCheck[Item],
) -> AclRule[Request, Response]:
    """For a list in the request whose items are answered by a list in the response."""

    def rule(request: Request, call: Call) -> Steps[ResponseHook[Response] | None]:
        items = items_of(request)
        allowed, denied = yield from split_denied(items, check, call)
        if not denied:
            return None
        # The list is replaced rather than changed, because the audit holds the original.
        kind: type = type(request)
        field = next(f.name for f in fields_of(kind) if getattr(request, f.name) is items)
        setattr(request, field, allowed)

        def add_errors(response: Response) -> Steps[None]:
            while denied:
                item, error = denied.popleft()
                setattr(alone := copy(request), field, [item])
                failed: Response = yield from as_steps(error_response(alone, error, call))
                results_of(response).extend(results_of(failed))
                yield None

        return add_errors

    return rule


def all_of(*rules: AclRule[Request, Response]) -> AclRule[Request, Response]:
    """The rules that deny a whole request must come first."""

    def rule(request: Request, call: Call) -> Steps[ResponseHook[Response] | None]:
        hooks: list[ResponseHook[Response] | None] = []
        for each in rules:
            hooks.append((yield from as_steps(each(request, call))))
        return chain_hooks(hooks)

    return rule


def chain_hooks(hooks: list[ResponseHook[Response] | None]) -> ResponseHook[Response] | None:
    def run_all(response: Response) -> Steps[None]:
        for hook in filter(None, hooks):
            yield from hook(response) or ()

    return run_all if any(hooks) else None


def split_denied(
    items: list[Item], check: _ItemCheck[Item], call: Call
) -> Steps[tuple[list[Item], deque[tuple[Item, ApiError]]]]:
    allowed: list[Item] = []
    denied: deque[tuple[Item, ApiError]] = deque()
    for item in items:
        if allowed or denied:
            yield None
        try:
            yield from check(item, call) or ()
            allowed.append(item)
        except ApiError as error:
            denied.append((item, error.with_traceback(None)))
    return allowed, denied
