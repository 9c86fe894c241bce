"""DescribeProducers."""

from collections.abc import Callable

from kbroker.api.call import Call
from kbroker.controller.topic_names import check_name
from kbroker.protocol.errors import RefusalError
from kbroker.protocol.messages.describe_producers import (
    ActiveProducer,
    DescribeProducersRequest,
    DescribeProducersResponse,
    PartitionProducers,
    TopicProducers,
)


def handle(request: DescribeProducersRequest, call: Call) -> DescribeProducersResponse:
    def answer(topic: str, index: int) -> PartitionProducers:
        try:
            check_name(topic)
            producers = call.services.replicas.leading(topic, index).log.producers
        except RefusalError as refusal:
            return PartitionProducers(index, refusal.code, refusal.message or refusal.code.name)
        active = [
            ActiveProducer(
                producer_id,
                producer.epoch,
                producer.last_sequence,
                producer.last_timestamp,
                producer.coordinator_epoch,
                producers.open_transactions.get(producer_id, -1),
            )
            for producer_id, producer in producers.by_id.items()
        ]
        return PartitionProducers(index, active_producers=active)

    return _respond(request, answer)


def refuse(
    request: DescribeProducersRequest, refusal: RefusalError, call: Call
) -> DescribeProducersResponse:
    return _respond(request, lambda _, i: PartitionProducers(i, refusal.code, refusal.message))


def _respond(
    request: DescribeProducersRequest, answer: Callable[[str, int], PartitionProducers]
) -> DescribeProducersResponse:
    return DescribeProducersResponse(
        topics=[
            TopicProducers(topic.name, [answer(topic.name, i) for i in topic.partition_indexes])
            for topic in request.topics
        ]
    )
