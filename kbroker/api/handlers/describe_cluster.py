"""DescribeCluster gives the cluster's id, controller and brokers (KIP-700)."""

from kbroker.api.acl_rules import open_to_all
from kbroker.api.call import Call
from kbroker.api.handler import ApiHandler, code_and_message
from kbroker.protocol.errors import ApiError, Error
from kbroker.protocol.messages.describe_cluster import (
    DescribeClusterRequest,
    DescribeClusterResponse,
    DescribedBroker,
)
from kbroker.security.acls import Resource

_BROKERS, _CONTROLLERS = 1, 2


def handle(request: DescribeClusterRequest, call: Call) -> DescribeClusterResponse:
    if request.endpoint_type == _CONTROLLERS:
        raise ApiError(Error.MISMATCHED_ENDPOINT_TYPE, "This is a broker, not a controller.")
    if request.endpoint_type != _BROKERS:
        message = f"There is no endpoint type {request.endpoint_type}."
        raise ApiError(Error.UNSUPPORTED_ENDPOINT_TYPE, message)
    image = call.image
    response = DescribeClusterResponse(
        cluster_id=image.cluster_id,
        controller_id=call.controller_id,
        brokers=[
            DescribedBroker(
                node_id, host, port, image.brokers[node_id].rack, node_id not in image.live
            )
            for node_id, (host, port) in call.endpoints(
                with_fenced=request.include_fenced_brokers
            ).items()
        ],
    )
    if request.include_cluster_authorized_operations:
        response.cluster_authorized_operations = call.authorizer.operations_on(Resource.CLUSTER)
    return response


HANDLER = ApiHandler[DescribeClusterRequest, DescribeClusterResponse](
    handle, code_and_message(DescribeClusterResponse), acl=open_to_all
)
