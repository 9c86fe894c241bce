"""DescribeQueues, kbroker's own API: the share partitions that this broker leads."""

from kbroker.api.acl_rules import checked_by_handler
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_only
from kbroker.protocol.messages.describe_queues import DescribeQueuesRequest, DescribeQueuesResponse
from kbroker.share.queue_status import describe_queues


def handle(request: DescribeQueuesRequest, call: Call) -> DescribeQueuesResponse:
    return DescribeQueuesResponse(0, describe_queues(call.shares, call.authorizer))


HANDLER = ApiHandler[DescribeQueuesRequest, DescribeQueuesResponse](
    handle, code_only(DescribeQueuesResponse), acl=checked_by_handler
)
