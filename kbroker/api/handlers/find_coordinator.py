"""FindCoordinator names a key's coordinator, and creates the internal topic on first use."""

from functools import partial

from kbroker.api.acl_rules import on_name, per_item
from kbroker.api.call import Call
from kbroker.api.handler import AclRule, ApiHandler, Outcome, ResponseHook
from kbroker.controller.image import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.find_coordinator import (
    FindCoordinatorRequest,
    FindCoordinatorResponse,
    FoundCoordinator,
)
from kbroker.rpc.coordinator_lookup import coordinator_of
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps, as_steps, paced

_TOPICS = {0: OFFSETS_TOPIC, 1: TRANSACTIONS_TOPIC}  # By key type.
_BATCHED_SINCE = 4
_DENIALS = Error.GROUP_AUTHORIZATION_FAILED, Error.TRANSACTIONAL_ID_AUTHORIZATION_FAILED


def handle(
    request: FindCoordinatorRequest, call: Call
) -> Steps[FindCoordinatorResponse] | Outcome[FindCoordinatorResponse]:
    topic = _TOPICS.get(request.key_type)
    if topic is None:
        raise ApiError(Error.INVALID_REQUEST, f"There is no key type {request.key_type}.")
    if topic not in call.image.topics and _keys(request, call):
        return call.defer(_create_then_find(topic, request, call))
    return _find_all(topic, request, call)


def error_response(
    request: FindCoordinatorRequest, error: ApiError, call: Call
) -> Steps[FindCoordinatorResponse]:
    if error.code in _DENIALS:
        error.message = ""  # As in Kafka.
    found = yield from list_in_steps(map(partial(_not_found, error=error), _keys(request, call)))
    return _respond(found, call)


async def _create_then_find(
    topic: str, request: FindCoordinatorRequest, call: Call
) -> FindCoordinatorResponse:
    topics = call.topics
    try:
        await topics.ensure([topics.default_spec(topic)])
    except ApiError as error:
        raise ApiError(Error.COORDINATOR_NOT_AVAILABLE, error.message) from None
    return await paced(_find_all(topic, request, call), call.threads)


def _find_all(
    topic: str, request: FindCoordinatorRequest, call: Call
) -> Steps[FindCoordinatorResponse]:
    found: list[FoundCoordinator] = []
    for key in _keys(request, call):
        if found:
            yield None  # Hashing one long key takes milliseconds.
        found.append(_find(topic, key, call))
    return _respond(found, call)


def _keys(request: FindCoordinatorRequest, call: Call) -> list[str]:
    return request.coordinator_keys if call.version >= _BATCHED_SINCE else [request.key]


def _find(topic: str, key: str, call: Call) -> FoundCoordinator:
    state, local = coordinator_of(call.image, topic, key), call.replicas.of_topic(topic)
    address = state and call.endpoints().get(state.leader)
    is_own = state and state.leader == call.config.node_id and state.index < len(local)
    if not state or not address or (is_own and local[state.index].has_failed):
        return _not_found(key, ApiError(Error.COORDINATOR_NOT_AVAILABLE))
    return FoundCoordinator(key, state.leader, *address)


def _not_found(key: str, error: ApiError) -> FoundCoordinator:
    return FoundCoordinator(key, -1, "", -1, error.code, error.message)


def _respond(found: list[FoundCoordinator], call: Call) -> FindCoordinatorResponse:
    if call.version >= _BATCHED_SINCE:
        return FindCoordinatorResponse(coordinators=found)
    (only,) = found
    message = only.error_message or Error(only.error_code).name  # Kafka sends "NONE" too.
    return FindCoordinatorResponse(0, only.error_code, message, only.node_id, only.host, only.port)


def _authorize(
    request: FindCoordinatorRequest, call: Call
) -> Steps[ResponseHook[FindCoordinatorResponse] | None]:
    resource = Resource.TRANSACTIONAL_ID if request.key_type else Resource.GROUP
    check = on_name(Operation.DESCRIBE, resource)
    if call.version < _BATCHED_SINCE:
        return check(request.key, call)
    rule: AclRule[FindCoordinatorRequest, FindCoordinatorResponse] = per_item(
        error_response, lambda r: r.coordinator_keys, lambda r: r.coordinators, check
    )
    return (yield from as_steps(rule(request, call)))


HANDLER = ApiHandler[FindCoordinatorRequest, FindCoordinatorResponse](
    handle, error_response, acl=_authorize
)
