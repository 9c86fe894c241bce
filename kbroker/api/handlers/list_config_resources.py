"""ListConfigResources lists the brokers, topics and groups that have configs."""

from itertools import chain

from kbroker.api.acl_rules import on_cluster
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_only
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.list_config_resources import (
    ListConfigResourcesRequest,
    ListConfigResourcesResponse,
    ListedResource,
)
from kbroker.protocol.resources import ResourceType
from kbroker.security.acls import Operation
from kbroker.system.bulk import distinct_in_steps, filter_in_steps
from kbroker.system.steps import Steps


def handle(request: ListConfigResourcesRequest, call: Call) -> Steps[ListConfigResourcesResponse]:
    if call.version == 0:  # It asks only for client metrics subscriptions.
        return ListConfigResourcesResponse()
    types = set((yield from distinct_in_steps(request.resource_types)) or ResourceType)
    if not types <= set(ResourceType):
        raise ApiError(Error.UNSUPPORTED_VERSION)
    image = call.image
    every = chain(
        [ListedResource(str(node_id), ResourceType.BROKER) for node_id in image.brokers],
        (ListedResource(name, ResourceType.TOPIC) for name in list(image.topics)),
        (
            ListedResource(name, kind)
            for kind, name in list(image.other_configs)
            if kind == ResourceType.GROUP
        ),
    )
    listed = yield from filter_in_steps(lambda each: each.resource_type in types, every)
    return ListConfigResourcesResponse(config_resources=listed)


HANDLER = ApiHandler[ListConfigResourcesRequest, ListConfigResourcesResponse](
    handle, code_only(ListConfigResourcesResponse), acl=on_cluster(Operation.DESCRIBE_CONFIGS)
)
