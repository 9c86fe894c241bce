"""ElectLeaders holds preferred or unclean leader elections (KIP-460)."""

from collections.abc import Iterable, Iterator

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, always, in_task, status_of
from kbroker.controller.administration import ClusterAdministration, TopicPartition
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.elect_leaders import (
    PREFERRED,
    UNCLEAN,
    ElectLeadersRequest,
    ElectLeadersResponse,
    PartitionElection,
    TopicElections,
)
from kbroker.security.acls import Operation
from kbroker.system.bulk import list_in_steps
from kbroker.system.steps import Steps, paced


@in_task
async def handle(request: ElectLeadersRequest, call: Call) -> ElectLeadersResponse:
    if request.election_type not in (PREFERRED, UNCLEAN):
        raise ApiError(Error.INVALID_REQUEST, f"There is no election type {request.election_type}.")
    keys = await paced(list_in_steps(_keys(request)))
    topics = [each.topic for each in request.topic_partitions or []]
    if is_for_all := request.topic_partitions is None:
        topics = list(call.image.topics)
        known = list(call.image.topics.values())
        keys = await paced(list_in_steps((t.name, p.index) for t in known for p in t.partitions))
    outcomes = await ClusterAdministration(call.controller, call.config).elect(
        keys, unclean=request.election_type == UNCLEAN
    )
    return await paced(_respond(topics, zip(keys, outcomes, strict=True), is_for_all))


def error_response(
    request: ElectLeadersRequest, error: ApiError, call: Call
) -> Steps[ElectLeadersResponse]:
    topics = yield from list_in_steps(each.topic for each in request.topic_partitions or [])
    response = yield from _respond(topics, ((key, error) for key in _keys(request)), False)
    response.error_code = error.code
    return response


def _keys(request: ElectLeadersRequest) -> Iterator[TopicPartition]:
    return ((each.topic, i) for each in request.topic_partitions or [] for i in each.partitions)


def _respond(
    topics: list[str],
    outcomes: Iterable[tuple[TopicPartition, ApiError | None]],
    is_for_all: bool,
) -> Steps[ElectLeadersResponse]:
    results = dict((yield from list_in_steps((name, TopicElections(name)) for name in topics)))
    for (name, index), error in outcomes:
        code, message = status_of(error)
        if not (is_for_all and code == Error.ELECTION_NOT_NEEDED):
            results[name].partition_result.append(PartitionElection(index, code, message))
        yield None
    return ElectLeadersResponse(replica_election_results=list(results.values()))


HANDLER = ApiHandler[ElectLeadersRequest, ElectLeadersResponse](
    handle, error_response, acl=on_cluster(Operation.ALTER), is_audited=always
)
