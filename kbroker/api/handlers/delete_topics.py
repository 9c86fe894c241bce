"""DeleteTopics deletes topics by name or by id."""

from collections import Counter
from collections.abc import Iterator

from kbroker.api.acl_rules import checked_by_handler
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, always, in_task
from kbroker.controller.image import TopicImage
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.delete_topics import (
    DeletedTopic,
    DeleteTopicsRequest,
    DeleteTopicsResponse,
)
from kbroker.protocol.schema import NO_UUID
from kbroker.security.acls import Operation, Resource
from kbroker.system.bulk import count_in_steps, list_in_steps
from kbroker.system.scheduler import Pacer
from kbroker.system.steps import Steps, paced

_DISABLED_ERROR_SINCE = 3

# A topic's name and its id, of which a request gives one.
_Wanted = tuple[str | None, bytes]


@in_task
async def handle(request: DeleteTopicsRequest, call: Call) -> DeleteTopicsResponse:
    if not call.config.delete_topics:
        knows_code = call.version >= _DISABLED_ERROR_SINCE
        code = Error.TOPIC_DELETION_DISABLED if knows_code else Error.INVALID_REQUEST
        raise ApiError(code, "delete.topic.enable is false.")
    await call.controller.refresh()
    results = []
    found: list[TopicImage] = []
    pacer = Pacer()
    for wanted, times in (await paced(count_in_steps(_wanted(request)))).items():
        await pacer.breathe()
        try:
            if times > 1:
                raise ApiError(Error.INVALID_REQUEST, "The request names this topic twice.")
            topic = _find(wanted, call)
            if call.authorizer.may(Operation.DELETE, Resource.TOPIC, topic.name):
                found.append(topic)
            else:
                denial = call.authorizer.denial(Operation.DELETE, Resource.TOPIC, topic.name)
                results.append(_error_result((topic.name, wanted[1]), denial))
        except ApiError as error:
            results += [_error_result(wanted, error)] * (1 if _is_well_formed(wanted) else times)
    counts = Counter(found)
    topic_ids = [topic.id for topic in counts if counts[topic] == 1]
    await call.topics.delete(topic_ids, call.scheduler.clock.now_ms())
    both_ways = ApiError(Error.INVALID_REQUEST, "The topic is given by name and by id.")
    for topic, times in counts.items():
        await pacer.breathe()
        identity = topic.name, topic.id
        results.append(
            DeletedTopic(*identity) if times == 1 else _error_result(identity, both_ways)
        )
    return DeleteTopicsResponse(responses=results)


def error_response(
    request: DeleteTopicsRequest, error: ApiError, call: Call
) -> Steps[DeleteTopicsResponse]:
    results = yield from list_in_steps(_error_result(each, error) for each in _wanted(request))
    return DeleteTopicsResponse(responses=results)


def _wanted(request: DeleteTopicsRequest) -> Iterator[_Wanted]:
    yield from ((name, NO_UUID) for name in request.topic_names)
    yield from ((topic.name, topic.topic_id) for topic in request.topics)


def _is_well_formed(wanted: _Wanted) -> bool:
    name, topic_id = wanted
    return (name is None) != (topic_id == NO_UUID)


def _find(wanted: _Wanted, call: Call) -> TopicImage:
    (name, topic_id), image = wanted, call.image
    if not _is_well_formed(wanted):
        raise ApiError(Error.INVALID_REQUEST, "Give either a topic's name or its id.")
    topic = image.topics_by_id.get(topic_id) if name is None else image.topics.get(name)
    if topic or name is not None:
        call.require(Operation.DESCRIBE, Resource.TOPIC, topic.name if topic else name or "")
    if topic is None:
        code = Error.UNKNOWN_TOPIC_ID if name is None else Error.UNKNOWN_TOPIC_OR_PARTITION
        raise ApiError(code, "There is no such topic.")
    return topic


def _error_result(wanted: _Wanted, error: ApiError) -> DeletedTopic:
    return DeletedTopic(*wanted, error.code, error.message)


HANDLER = ApiHandler[DeleteTopicsRequest, DeleteTopicsResponse](
    handle, error_response, acl=checked_by_handler, is_audited=always
)
