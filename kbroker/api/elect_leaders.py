"""ElectLeaders."""

from collections.abc import Iterable

from kbroker.api.call import Call
from kbroker.controller.administration import Administration, TopicPartition
from kbroker.protocol.errors import Error, RefusalError
from kbroker.protocol.messages.elect_leaders import (
    PREFERRED,
    UNCLEAN,
    ElectLeadersRequest,
    ElectLeadersResponse,
    PartitionElection,
    TopicElections,
)


async def handle(request: ElectLeadersRequest, call: Call) -> ElectLeadersResponse:
    if request.election_type not in (PREFERRED, UNCLEAN):
        raise RefusalError(
            Error.INVALID_REQUEST, f"There is no election type {request.election_type}."
        )
    services, keys = call.services, _keys(request)
    topics = [each.topic for each in request.topic_partitions or []]
    if is_for_all := request.topic_partitions is None:
        topics = list(services.image.topics)
        keys = [(t.name, p.index) for t in services.image.topics.values() for p in t.partitions]
    outcomes = await Administration(services.controller, services.config).elect(
        keys, unclean=request.election_type == UNCLEAN
    )
    return _respond(
        topics,
        (
            (key, refusal)
            for key, refusal in zip(keys, outcomes, strict=True)
            if not (is_for_all and refusal and refusal.code == Error.ELECTION_NOT_NEEDED)
        ),
    )


def refuse(request: ElectLeadersRequest, refusal: RefusalError, call: Call) -> ElectLeadersResponse:
    topics = [each.topic for each in request.topic_partitions or []]
    response = _respond(topics, ((key, refusal) for key in _keys(request)))
    response.error_code = refusal.code
    return response


def _keys(request: ElectLeadersRequest) -> list[TopicPartition]:
    return [(each.topic, i) for each in request.topic_partitions or [] for i in each.partitions]


def _respond(
    topics: list[str], outcomes: Iterable[tuple[TopicPartition, RefusalError | None]]
) -> ElectLeadersResponse:
    results = {name: TopicElections(name) for name in topics}
    for (name, index), refusal in outcomes:
        code, message = (refusal.code, refusal.message) if refusal else (Error.NONE, None)
        results[name].partition_result.append(PartitionElection(index, code, message))
    return ElectLeadersResponse(replica_election_results=list(results.values()))
