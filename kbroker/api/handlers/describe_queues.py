"""DescribeQueues."""

from kbroker.api.call import Call
from kbroker.extensions.queue_status import delays_of, queues_of
from kbroker.protocol.errors import ApiError
from kbroker.protocol.messages.describe_queues import DescribeQueuesRequest, DescribeQueuesResponse


def handle(request: DescribeQueuesRequest, call: Call) -> DescribeQueuesResponse:
    parts, authorizer = call.services.delivery, call.authorizer
    return DescribeQueuesResponse(0, queues_of(parts, authorizer), delays_of(parts, authorizer))


def refuse(request: DescribeQueuesRequest, refusal: ApiError, call: Call) -> DescribeQueuesResponse:
    return DescribeQueuesResponse(refusal.code)
