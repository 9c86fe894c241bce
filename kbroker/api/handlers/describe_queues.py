"""DescribeQueues."""

from kbroker.api.acl_rules import checked_by_handler
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_only
from kbroker.extensions.queue_status import delays_of, queues_of
from kbroker.protocol.messages.describe_queues import DescribeQueuesRequest, DescribeQueuesResponse


def handle(request: DescribeQueuesRequest, call: Call) -> DescribeQueuesResponse:
    parts, authorizer = call.delivery, call.authorizer
    return DescribeQueuesResponse(0, queues_of(parts, authorizer), delays_of(parts, authorizer))


HANDLER = ApiHandler[DescribeQueuesRequest, DescribeQueuesResponse](
    handle, code_only(DescribeQueuesResponse), acl=checked_by_handler
)
